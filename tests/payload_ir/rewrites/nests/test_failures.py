"""A nest that fails still fails after a loop step."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.scheduling import refusal, scheduled

CHECKS = {
    "assertion": '%fine = arith.cmpi ne, %v, %zero : i32\ncf.assert %fine, "is zero"',
    "unused quotient": "%unused = arith.divsi %v, %v : i32",
    "unused load": "%at = arith.index_cast %v : i32 to index\n%less = affine.apply affine_map<(d) -> (d - 1)>(%at)\n"
    "%unused = memref.load %b[%less, %j] : M",
}
NESTS = """func.func private @tell(i32)
func.func @main(%a: M, %b: M, %c: M) {{
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to 6 {{ affine.for %j = 0 to 6 {{
    %v = affine.load %a[%i, %j] : M
    {check}
    {first}
  }} }}
  affine.for %k = 0 to 6 {{ {second} }}
  return
}}"""


def nests(check, first="affine.store %v, %c[%i, %j] : M", second="affine.store %zero, %c[%k, 0] : M"):
    return NESTS.format(check=CHECKS[check], first=first, second=second).replace(" M", " memref<6x6xi32>")


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "step",
    [
        "fuse_loops(i, k)", "interchange(i, order=[1, 0])", "tile(i, sizes=[4, 4])", "unroll_and_jam(i, 4)",
        "parallelize(i)", "coalesce(i)", "skew(j, by=i, factor=1)", "vectorize(j)",
    ],
)  # fmt: skip
def test_the_error_stays(check, step):
    handles = "".join(f'{name} = match_loop("{name}")\n' for name in "ijk")
    kernel = evaluate.prepare(scheduled(nests(check), f"{handles}{step}\ncanonicalize()"))
    a, b, c = np.ones((3, 6, 6), np.int32)
    kernel(a, b, c)
    a[4, 5] = 0
    with pytest.raises(payload_ir.Error):
        kernel(a, b, c)


def test_a_call_does_not_pass_an_assertion_that_may_guard_it():
    payload = nests("assertion", first="", second="func.call @tell(%zero) : (i32) -> ()")
    payload = payload.replace("affine.load %a[%i, %j] : memref<6x6xi32>", "arith.index_cast %j : index to i32")
    assert "`cf.assert` must come before a `func.call`" in refusal(
        payload, 'fuse_loops(match_loop("i"), match_loop("k"))'
    )
