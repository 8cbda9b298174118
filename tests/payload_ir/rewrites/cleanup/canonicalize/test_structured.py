import pytest

from tests.support.cleaning import canonical, ops, outline


def generic(inputs, outputs, body, returned="%r0"):
    """The body's arguments are `%e0`, `%e1` and so on."""
    operands = range(len(inputs) + len(outputs))
    maps, types = ", ".join("affine_map<(d) -> (d)>" for _ in operands), ", ".join("T8" for _ in outputs)
    results = ", ".join(f"%r{n}" for n in range(len(outputs)))
    text = f"""{results} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
      ins({", ".join(inputs)} : {", ".join("T8" for _ in inputs)}) outs({", ".join(outputs)} : {types}) {{
    ^bb0({", ".join(f"%e{n}: f32" for n in operands)}):
      {body}
    }} -> ({types})
    return {returned} : T8"""
    return canonical(text, "%s: T8, %t: T8")


def test_repeated_and_unused_inputs_go():
    module = generic(["%s", "%t", "%s"], ["%t"], "%v = arith.mulf %e0, %e2 : f32\nlinalg.yield %v : f32")
    assert [value.name for value in ops(module, "linalg.generic")[0].operands] == ["s", "t"]


@pytest.mark.parametrize(("read", "results"), [("%e0", 1), ("%e1", 2)])
def test_an_unused_result_goes_unless_another_needs_its_value(read, results):
    body = f"%u = math.exp %e0 : f32\n%v = arith.addf {read}, %e2 : f32\nlinalg.yield %u, %v : f32, f32"
    assert len(ops(generic(["%s"], ["%s", "%t"], body, "%r1"), "linalg.generic")[0].results) == results


def test_a_plain_copy_goes():
    assert outline(generic(["%s"], ["%t"], "linalg.yield %e0 : f32")) == ""


def test_an_unused_input_that_gives_a_loop_its_extent_stays():
    body = """%r = linalg.generic {indexing_maps = [affine_map<(d, e) -> (e)>, affine_map<(d, e) -> (d)>], iterator_types = ["parallel", "reduction"]}
      ins(%s : T3) outs(%t : T8) {
    ^bb0(%unused: f32, %sum: f32):
      %v = arith.addf %sum, %x : f32
      linalg.yield %v : f32
    } -> T8
    return %r : T8"""
    assert len(ops(canonical(body, "%s: T3, %t: T8"), "linalg.generic")[0].operands) == 2
