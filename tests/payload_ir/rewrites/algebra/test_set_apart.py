import pytest

from tests.support.cleaning import main
from tests.support.scheduling import check, count, refusal

STEP = 'distribute(match("linalg.generic"))'
SCALED = "%half = arith.constant 0.5 : f32\n%s = arith.mulf %half, %l : f32\n%t = arith.mulf %s, %r : f32"


def product(kind, work, outs="%w"):
    body = (
        f"""{"%z = " * (kind == "T")}linalg.generic {{iterator_types = ["parallel", "parallel", "reduction"],
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]}}
      ins(%u, %v : {kind}5x5, {kind}5x5) outs({outs} : {kind}5x5) {{
    ^bb0(%l: f32, %r: f32, %old: f32):
      {work}
      %sum = arith.addf %old, %t : f32
      linalg.yield %sum : f32
    }}"""
        + " -> T5x5\nreturn %z : T5x5" * (kind == "T")
    )
    return main(body, ", ".join(f"%{name}: {kind}5x5" for name in "uvw"))


@pytest.mark.parametrize("kind", "TM")
@pytest.mark.parametrize(
    ("work", "ops"),
    [(SCALED, 2), ("%s = arith.negf %l : f32\n%e = math.absf %r : f32\n%t = arith.mulf %s, %e : f32", 3)],
)
def test_work_on_one_input_is_done_first(kind, work, ops):
    module = check(product(kind, work), STEP)
    assert count(module, "linalg.generic") == ops
    assert count([op for op in module.walk() if op.name == "linalg.generic"][-1], "arith.mulf") == 1


@pytest.mark.parametrize(
    ("work", "outs", "cause"),
    [
        ("%t = arith.mulf %l, %r : f32", "%w", "nothing to distribute"),
        ("%s = arith.negf %l : f32\n%e = arith.mulf %s, %r : f32\n%t = arith.mulf %e, %l : f32", "%w", "nothing to"),
        (SCALED, "%u", "overlap"),
    ],
)
def test_refusals(work, outs, cause):
    assert cause in refusal(product("M", work, outs), STEP)
