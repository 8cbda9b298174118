"""`hoist_subsets` on elements and vectors of buffers."""

import numpy as np
import pytest

from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import is_loop
from tests.support.cleaning import checked, main, outline
from tests.support.scheduling import check, scheduled

HOIST = "hoist_subsets(distinct_arguments=true)"
SUMS = {
    "memref": """scf.for %k = %c0 to %n step %c1 {
      %u = memref.load %m[%a] : M8
      %v = memref.load %o[%k] : M8
      %s = arith.addf %u, %v : f32
      memref.store %s, %m[%a] : M8 }""",
    "affine": """affine.for %k = 0 to min affine_map<()[n] -> (n, 8)>()[%n] {
      %u = affine.load %m[symbol(%a)] : M8
      %v = affine.load %o[%k] : M8
      %s = arith.addf %u, %v : f32
      affine.store %s, %m[symbol(%a)] : M8 }""",
    "vector": """affine.for %k = 0 to %n {
      %u = affine.vector_load %m[symbol(%a)] : M8, V4
      %v = vector.load %o[%k] : M8, V4
      %s = arith.addf %u, %v : V4
      vector.store %s, %m[%a] : M8, V4 }""",
}


def accesses_in_innermost(module):
    loop = [op for op in module.walk() if is_loop(op)][-1]
    return sum(access_of(op) is not None for op in loop.walk())


@pytest.mark.parametrize("kind", SUMS)
def test_a_sum_stays_in_a_register(kind):
    assert accesses_in_innermost(checked(main(SUMS[kind]), HOIST)) == 1
    assert accesses_in_innermost(scheduled(main(SUMS[kind]), "hoist_subsets()")) == 3


def test_a_loop_that_does_not_run_touches_nothing():
    module = checked(main(SUMS["memref"]), HOIST, n=0, a=100)
    assert outline(module) == "cmpi if{load}{poison} for{load addf} cmpi if{store}{}"


@pytest.mark.parametrize(("end", "left"), [("%j", 1), ("8", 3)])
def test_other_elements_of_the_buffer_must_be_apart(end, left):
    bound = "affine_map<(j) -> (j)>(%j)" if end == "%j" else end
    body = f"""affine.for %j = 0 to 8 {{ affine.for %k = 0 to {bound} {{
      %u = affine.load %m[%j] : M8
      %v = affine.load %m[%k] : M8
      %s = arith.subf %u, %v : f32
      affine.store %s, %m[%j] : M8 }} }}"""
    module = checked(main(body), HOIST)
    assert accesses_in_innermost(module) == left and "apart_from" not in str(module)


@pytest.mark.parametrize(
    "other",
    [
        'cf.assert %true, "guards"',
        "scf.if %p { memref.store %x, %m[%k] : M8 }",
        "%h = memref.subview %m[0] [4] [1] : M8 to memref<4xf32, strided<[1]>>\n"
        "memref.store %x, %h[%k] : memref<4xf32, strided<[1]>>",
    ],
)
def test_what_may_guard_or_change_the_sum_keeps_it_in_memory(other):
    module = checked(main(SUMS["memref"].replace("{", "{" + other, 1)), HOIST)
    assert "iter_args" not in str(module) and "apart_from" not in str(module)


def test_an_element_of_a_carried_tensor():
    body = """%r = scf.for %k = %c0 to %c5 step %c1 iter_args(%u = %t) -> T8 {
      %v = tensor.extract %u[%c2] : T8
      %s = arith.addf %v, %v : f32
      %w = tensor.insert %s into %u[%c2] : T8
      scf.yield %w : T8 }
    return %r : T8"""
    module = check(main(body, "%t: T8"), HOIST, np.arange(8, dtype=np.float32))
    assert outline(module) == "extract for{addf} insert"
