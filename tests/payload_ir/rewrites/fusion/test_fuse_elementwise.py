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


@pytest.mark.parametrize(("third", "passes"), [("%z", 1), ("%a", 2), ("%y", 2)])
def test_ops_that_share_three_inputs_become_one_pass_unless_one_needs_the_other(third, passes):
    def of_three(result, op, last):
        maps = ", ".join(["affine_map<(i, j) -> (i, j)>"] * (3 + len(last)))
        return f"""{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
            ins(%x, %y, {", ".join(last)} : {", ".join([MATRIX] * (2 + len(last)))}) outs(%x : {MATRIX}) {{
          ^bb0(%p: f32, %q: f32, {"".join(f"%r{at}: f32, " for at in range(len(last)))}%out: f32):
            %s = arith.{op} %p, %q : f32
            %t = arith.{op} %s, %r{len(last) - 1} : f32
            linalg.yield %t : f32
        }} -> {MATRIX}"""

    seen = f"%seen = tensor.insert_slice %a into %z[0, 0] [3, 19] [1, 1] : {MATRIX} into {MATRIX}"
    text = f"""func.func @main(%x: {MATRIX}, %y: {MATRIX}, %z: {MATRIX}) -> ({MATRIX}, {MATRIX}) {{
      {of_three("%a", "addf", ["%z"])}
      {seen if third == "%a" else ""}
      {of_three("%b", "subf", ["%z", "%seen"] if third == "%a" else [third])}
      return %a, %b : {MATRIX}, {MATRIX}
    }}"""
    assert count(check(text, "fuse_elementwise()"), "linalg.generic") == passes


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


def test_a_chain_between_a_reshape_and_its_inverse_becomes_one_op():
    wide = "tensor<1x3x19xf32>"

    def binary(result, op, a, b):
        maps = ", ".join(["affine_map<(b, i, j) -> (b, i, j)>"] * 3)
        return f"""{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "parallel"]}}
            ins({a}, {b} : {wide}, {wide}) outs(%empty : {wide}) {{
          ^bb0(%left: f32, %right: f32, %out: f32):
            %new = arith.{op} %left, %right : f32
            linalg.yield %new : f32
        }} -> {wide}"""

    text = f"""func.func @main(%x: {MATRIX}) -> {MATRIX} {{
      %empty = tensor.empty() : {wide}
      %e = linalg.exp ins(%x : {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}
      %w = tensor.expand_shape %e [[0, 1], [2]] output_shape [1, 3, 19] : {MATRIX} into {wide}
      {binary("%square", "mulf", "%w", "%w")}
      {binary("%sum", "addf", "%square", "%w")}
      {binary("%cubic", "mulf", "%sum", "%w")}
      %flat = tensor.collapse_shape %cubic [[0, 1], [2]] : {wide} into {MATRIX}
      %y = linalg.tanh ins(%flat : {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}
      return %y : {MATRIX}
    }}"""
    after = check(text, "fuse_elementwise()")
    assert [count(after, name) for name in ("linalg.generic", "math.exp", "math.tanh", "arith.mulf")] == [1, 1, 1, 2]
