import pytest

from tests.support.scheduling import check, count, scheduled

ROWS = '{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}'
MATRIX, COLUMN = "tensor<3x19xf32>", "tensor<3xf32>"


def payload(*lines):
    body = "\n".join(lines)
    return f"""func.func @main(%x: {MATRIX}, %start: {COLUMN}) -> ({COLUMN}, {COLUMN}) {{
      {body}
      return %a, %b : {COLUMN}, {COLUMN}
    }}"""


def reduce(result, combiner, source="%x", init="%start"):
    return f"""{result} = linalg.generic {ROWS} ins({source} : {MATRIX}) outs({init} : {COLUMN}) {{
      ^bb0(%in: f32, %sum: f32):
        %new = arith.{combiner} %in, %sum : f32
        linalg.yield %new : f32
    }} -> {COLUMN}"""


def test_a_costly_producer_is_computed_once_and_still_yielded():
    exp = f"%e = linalg.exp ins(%x : {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}"
    after = check(payload(exp, reduce("%a", "addf", "%e"), reduce("%b", "maximumf", "%e")), "fuse_elementwise()")
    assert (count(after, "math.exp"), count(after, "linalg.exp")) == (1, 0)


def test_an_op_that_came_to_have_two_results_is_merged_into_their_only_reader():
    text = f"""func.func @main(%x: {MATRIX}) -> {MATRIX} {{
      %e = linalg.exp ins(%x : {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}
      %p = linalg.mul ins(%e, %x : {MATRIX}, {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}
      %d = linalg.sub ins(%p, %e : {MATRIX}, {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}
      return %d : {MATRIX}
    }}"""
    after = check(text, "fuse_elementwise()")
    assert (count(after, "linalg.generic"), count(after, "math.exp")) == (1, 1)


def test_reductions_of_one_tensor_become_one_pass_that_both_handles_hold():
    fill = f"%one = arith.constant 1.0 : f32\n%ones = linalg.fill ins(%one : f32) outs(%start : {COLUMN}) -> {COLUMN}"
    text = payload(reduce("%a", "addf"), fill, reduce("%b", "maximumf", init="%ones"))
    schedule = 'a, b = match("linalg.generic")\nfuse_elementwise()\n'
    assert count(check(text, schedule), "linalg.generic") == 1
    assert count(check(text, schedule + "vectorize(b)"), "linalg.generic") == 0


def test_a_reduction_that_starts_from_the_other_stays_apart():
    after = check(payload(reduce("%a", "addf"), reduce("%b", "maximumf", init="%a")), "fuse_elementwise()")
    assert count(after, "linalg.generic") == 2


def test_a_sum_stays_apart_from_a_reduction_that_cannot_be_split():
    schedule = 'a, b = match("linalg.generic")\nfuse_elementwise()\ntile_reduction(a, sizes=[0, 4])'
    check(payload(reduce("%a", "addf"), reduce("%b", "subf")), schedule)


@pytest.mark.parametrize(("guard", "passes"), [('cf.assert %safe, "a divisor is zero"', 2), ("", 1)])
def test_a_reduction_that_may_trap_stays_behind_its_guard(guard, passes):
    quotients = reduce("%b", "addi").replace(
        "%new = arith.addi %in,", "%q = arith.divsi %n, %in : f32\n%new = arith.addi %q,"
    )
    text = payload(reduce("%a", "addi"), guard, quotients).replace("%start:", "%safe: i1, %n: f32, %start:")
    assert count(scheduled(text.replace("f32", "i32"), "fuse_elementwise()"), "linalg.generic") == passes
