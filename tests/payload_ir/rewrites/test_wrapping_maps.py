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
