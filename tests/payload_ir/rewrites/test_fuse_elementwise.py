from tests.support.scheduling import check, count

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


def test_reductions_of_one_tensor_become_one_pass_that_both_handles_hold():
    fill = f"%one = arith.constant 1.0 : f32\n%ones = linalg.fill ins(%one : f32) outs(%start : {COLUMN}) -> {COLUMN}"
    text = payload(reduce("%a", "addf"), fill, reduce("%b", "maximumf", init="%ones"))
    schedule = 'a, b = match("linalg.generic")\nfuse_elementwise()\n'
    assert count(check(text, schedule), "linalg.generic") == 1
    assert count(check(text, schedule + "vectorize(b)"), "linalg.generic") == 0


def test_a_reduction_that_starts_from_the_other_stays_apart():
    after = check(payload(reduce("%a", "addf"), reduce("%b", "maximumf", init="%a")), "fuse_elementwise()")
    assert count(after, "linalg.generic") == 2
