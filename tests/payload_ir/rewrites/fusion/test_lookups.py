"""Stages that look their elements up, as torch-mlir's replicating and reflecting pads do."""

import numpy as np
import pytest

import payload_ir
from tests.support.scheduling import check, count, scheduled

ROW = 'iterator_types = ["parallel"]'
PLANE = 'iterator_types = ["parallel", "parallel"]'
SAME = "affine_map<(i, j) -> (i, j)>"


def smoothed(table, lower=2):
    """Columns come from a table of subscripts, and rows from an argument. Each result adds two of those rows."""
    return f"""func.func @main(%image: tensor<12x20xf32>, %rows: tensor<12xindex>) -> tensor<9x22xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c19 = arith.constant 19 : index
      %e = tensor.empty() : tensor<22xindex>
      %columns = linalg.generic {{indexing_maps = [affine_map<(j) -> (j)>], {ROW}}} outs(%e : tensor<22xindex>) {{
      ^bb0(%out: index):
        %j = linalg.index 0 : index
        %a = arith.{table} %j, %c1 : index
        %b = arith.maxsi %a, %c0 : index
        %c = arith.minsi %b, %c19 : index
        linalg.yield %c : index
      }} -> tensor<22xindex>
      %f = tensor.empty() : tensor<12x22xf32>
      %wide = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, {SAME}], {PLANE}}}
          ins(%rows, %columns : tensor<12xindex>, tensor<22xindex>) outs(%f : tensor<12x22xf32>) {{
      ^bb0(%i: index, %j: index, %out: f32):
        %pixel = tensor.extract %image[%i, %j] : tensor<12x20xf32>
        linalg.yield %pixel : f32
      }} -> tensor<12x22xf32>
      %top = tensor.extract_slice %wide[0, 0] [9, 22] [1, 1] : tensor<12x22xf32> to tensor<9x22xf32>
      %low = tensor.extract_slice %wide[{lower}, 0] [9, 22] [1, 1] : tensor<12x22xf32> to tensor<9x22xf32>
      %g = tensor.empty() : tensor<9x22xf32>
      %sum = linalg.add ins(%top, %low : tensor<9x22xf32>, tensor<9x22xf32>) outs(%g : tensor<9x22xf32>) -> tensor<9x22xf32>
      return %sum : tensor<9x22xf32>
    }}"""


IMAGE, ROWS = np.arange(240, dtype=np.float32).reshape(12, 20), np.arange(12)[::-1].copy()
STRIPS = 'sum = match("linalg.add")\ntile_and_fuse(sum, sizes=[4], parallel=true)\n'


@pytest.mark.parametrize(("table", "ops"), [("subi", 1), ("shrui", 2)])
def test_a_table_is_merged_if_its_subscripts_are_mostly_consecutive(table, ops):
    assert count(check(smoothed(table), "fuse_elementwise()", IMAGE, ROWS), "linalg.generic") == ops


@pytest.mark.parametrize(("sliding", "tiles"), [("", 1), ("tile_and_fuse(sum, sizes=[1], slide=true)", 2)])
def test_tiles_with_halos_stand_for_a_stage_that_can_fail(sliding, tiles):
    assert count(check(smoothed("subi", 3), STRIPS + sliding, IMAGE, ROWS), "tensor.extract") == tiles


@pytest.mark.parametrize("lower", [2, 3], ids=["a row that nobody reads", "a row of a halo"])
@pytest.mark.parametrize("sliding", ["", "tile_and_fuse(sum, sizes=[1], slide=true)"])
def test_its_last_row_still_fails(lower, sliding):
    kernel = payload_ir.compile(scheduled(smoothed("subi", lower), STRIPS + sliding))
    with pytest.raises(payload_ir.Error, match="out of bounds"):
        kernel(IMAGE, np.arange(1, 13))
