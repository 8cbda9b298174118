"""Each kind of producer, read one row at a time through a rank-reducing slice, two loops deep."""

import pytest

from tests.support.cleaning import checked, main, ops

ARGUMENTS = "%t: T4x6, %tall: T6x4, %small: T2x3, %flat: T24, %cube: T2x2x6, %blocks: T2x2x2x3"
ROWS = """
%r = scf.for %i = %c0 to %c4 step %c2 iter_args(%outer = %t) -> T4x6 {
  %inner = scf.for %j = %c0 to %c2 step %c1 iter_args(%out = %outer) -> T4x6 {
    %at = affine.apply affine_map<(i, j) -> (i + j)>(%i, %j)
    %row = tensor.extract_slice %made[%at, 0] [1, 6] [1, 1] : T4x6 to T6
    %new = tensor.insert_slice %row into %out[%at, 0] [1, 6] [1, 1] : T6 into T4x6
    scf.yield %new : T4x6
  }
  scf.yield %inner : T4x6
}
return %r : T4x6"""
SAME = "affine_map<(i, j) -> (i, j)>"
PRODUCERS = {
    "linalg.transpose": "%made = linalg.transpose ins(%tall : T6x4) outs(%t : T4x6) permutation = [1, 0]",
    "tensor.pad": "%made = tensor.pad %small low[1, 2] high[1, 1] { ^bb0(%u: index, %v: index): tensor.yield %x : f32 } : T2x3 to T4x6",
    "linalg.unpack": "%made = linalg.unpack %blocks inner_dims_pos = [0, 1] inner_tiles = [2, 3] into %t : T2x2x2x3 -> T4x6",
    "linalg.pack": "%made = linalg.pack %flat inner_dims_pos = [0] inner_tiles = [6] into %t : T24 -> T4x6",
    "tensor.expand_shape": "%made = tensor.expand_shape %flat [[0, 1]] output_shape [4, 6] : T24 into T4x6",
    "tensor.collapse_shape": "%made = tensor.collapse_shape %cube [[0, 1], [2]] : T2x2x6 into T4x6",
    "linalg.generic": f"""%first, %made = linalg.generic {{indexing_maps = [{SAME}, {SAME}], iterator_types = ["parallel", "parallel"]}}
      outs(%t, %t : T4x6, T4x6) {{
    ^bb0(%u: f32, %v: f32):
      %sum = arith.addf %u, %x : f32
      %product = arith.mulf %sum, %v : f32
      linalg.yield %sum, %product : f32, f32
    }} -> (T4x6, T4x6)""",
}


@pytest.mark.parametrize("name", PRODUCERS)
def test_only_a_tile_is_computed_in_the_inner_loop(name):
    module = checked(
        main(PRODUCERS[name] + ROWS, ARGUMENTS), f'fuse_producer(match("{name}"), into=match("scf.for")[1])'
    )
    tiles = ops(module, name)
    assert tiles and all(
        ops(module, "scf.for")[1].contains(tile) and tile.results[0].type.shape != (4, 6) for tile in tiles
    )
