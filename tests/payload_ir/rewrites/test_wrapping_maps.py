import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.scheduling import scheduled

HASH = """func.func @main(%out: memref<6xindex>, %table: memref<97xindex>) {{
  affine.for %i = 0 to 6 {{
    %h = affine.apply affine_map<(d) -> (((d + 1) * {factor}) mod 97)>(%i)
    %least = affine.min affine_map<(d) -> (d * {factor}, 5)>(%i)
    %found = affine.load %table[%h] : memref<97xindex>
    %sum = arith.addi %found, %least : index
    affine.store %sum, %out[%i] : memref<6xindex>
  }}
  return
}}"""


@pytest.mark.parametrize("factor", [6364136223846793005, 97 << 56])
@pytest.mark.parametrize(
    "schedule", ["", 'unroll(match_loop("i"), 6)\ncanonicalize()', 'unroll(match_loop("i"), 2)\ncanonicalize()']
)
def test_a_hash_in_an_affine_map_wraps(factor, schedule):
    counter, module = np.arange(6), payload_ir.parse(HASH.format(factor=factor))
    wanted = (counter + 1) * factor % 97 + np.minimum(counter * factor, 5)
    after = scheduled(module, schedule)
    for run in (
        evaluate.prepare(module),
        payload_ir.compile(module),
        evaluate.prepare(after),
        payload_ir.compile(after),
    ):
        out = np.zeros(6, np.int64)
        run(out, np.arange(97))
        assert out.tolist() == wanted.tolist()


DATA = """func.func @main(%x: index) -> (index, i1) {{
  %c0 = arith.constant 0 : index
  %natural = arith.maxsi %x, %c0 : index
  {computed}
  %negative = arith.cmpi slt, %r, %c0 : index
  return %r, %negative : index, i1
}}"""


@pytest.mark.parametrize(
    "computed",
    [
        "%r = affine.apply affine_map<(d) -> ((d * 4) floordiv 4)>(%natural)",
        "%r = affine.apply affine_map<(d) -> ((d * 3) mod 3)>(%natural)",
        "%r = affine.apply affine_map<(d) -> (d + 9)>(%natural)",
        "%r = affine.min affine_map<(d) -> (d + 9, d)>(%natural)",
        "%r = affine.max affine_map<(d) -> (d * 2, 1)>(%natural)",
        "%s = affine.apply affine_map<(d) -> (d * 6)>(%natural)\n%r = affine.apply affine_map<(d) -> (d ceildiv 2)>(%s)",
    ],
)
def test_a_map_with_a_small_factor_wraps_where_it_is_data(computed):
    module = payload_ir.parse(DATA.format(computed=computed))
    reference, cleaned = evaluate.prepare(module), evaluate.prepare(scheduled(module, "canonicalize()"))
    native = payload_ir.compile(module)
    for x in (7, (1 << 63) - 3, (1 << 62) + 1):
        assert cleaned(x) == native(x) == reference(x)


def test_a_subscript_stays_a_map_and_so_does_data_that_cannot_wrap():
    payload = """func.func @main(%n: index, %out: memref<?xindex>) {
      affine.for %i = 0 to 9 {
        %at = affine.apply affine_map<(d)[s] -> (d + s * 4)>(%i)[%n]
        %data = affine.apply affine_map<(d) -> (d * 4)>(%i)
        memref.store %data, %out[%at] : memref<?xindex>
      }
      return
    }"""
    assert str(scheduled(payload, "cse()")).count("affine.apply") == 2
