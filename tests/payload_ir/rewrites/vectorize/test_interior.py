"""Clamped, mirrored and wrapped subscripts are plain loads away from the edges."""

import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.fusing import ops_named, results_of

# Each computes %at, within 0..39, from %j.
SUBSCRIPTS = {
    "clamp": """%a = arith.subi %j, %c3 : index
        %b = arith.maxsi %c0, %a : index
        %at = arith.minsi %b, %c39 : index""",
    "clamp by selects": """%a = affine.apply affine_map<(j) -> (j - 3)>(%j)
        %low = arith.cmpi slt, %a, %c0 : index
        %b = arith.select %low, %c0, %a : index
        %inside = arith.cmpi sge, %c39, %b : index
        %at = arith.select %inside, %b, %c39 : index""",
    "mirror in i32": """%n = arith.index_cast %j : index to i32
        %a = arith.subi %n, %i3 : i32
        %b = math.absi %a : i32
        %c = arith.subi %i39, %b : i32
        %d = math.absi %c : i32
        %e = arith.subi %i39, %d : i32
        %at = arith.index_cast %e : i32 to index""",
    "a sum that wraps": """%n = arith.index_cast %j : index to i32
        %big = arith.constant 2147483627 : i32
        %a = arith.addi %n, %big : i32
        %b = arith.maxsi %a, %big : i32
        %c = arith.subi %b, %big : i32
        %at = arith.index_cast %c : i32 to index""",
}


def payload(subscript):
    return payload_ir.parse(f"""
    func.func @main(%image: tensor<3x40xf32>) -> tensor<3x46xf32> {{
      {" ".join(f"%c{n} = arith.constant {n} : index %i{n} = arith.constant {n} : i32" for n in (0, 3, 39))}
      %empty = tensor.empty() : tensor<3x46xf32>
      %result = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}} outs(%empty : tensor<3x46xf32>) {{
      ^bb0(%out: f32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        {subscript}
        %pixel = tensor.extract %image[%i, %at] : tensor<3x40xf32>
        linalg.yield %pixel : f32
      }} -> tensor<3x46xf32>
      return %result : tensor<3x46xf32>
    }}""")


def vectorized(module, tiling=""):
    schedule = f'op = match("linalg.generic")\n{tiling}\nvectorize(op, sizes=[1, 4])'
    return transform_script.apply(module, transform_script.parse(schedule))


@pytest.mark.parametrize("tiling", ["", "tile(op, sizes=[2, 12])"])
@pytest.mark.parametrize("name", SUBSCRIPTS)
def test_the_interior_is_read_in_vectors_and_the_edges_keep_their_values(name, tiling):
    before, image = payload(SUBSCRIPTS[name]), np.arange(120, dtype=np.float32).reshape(3, 40)
    after = vectorized(before, tiling)
    assert {op.parent.name for op in ops_named(after, "vector.transfer_read")} == {"scf.if"}
    for got in (results_of(after, [image])[0], payload_ir.compile(after)(image)):
        np.testing.assert_array_equal(got, results_of(before, [image])[0])


def test_only_blocks_at_an_edge_go_lane_by_lane():
    after = vectorized(payload(SUBSCRIPTS["clamp"]))
    marked = payload_ir.parse(
        str(after)
        .replace("tensor.extract %image", "tensor.extract %edge")
        .replace("@main(", "@main(%edge: tensor<3x40xf32>, ")
    )
    (from_edge,) = results_of(marked, [np.ones((3, 40), np.float32), np.zeros((3, 40), np.float32)])
    assert from_edge[0].tolist() == [1] * 4 + [0] * 36 + [1] * 6


def test_a_shifted_read_past_the_end_still_fails():
    after = vectorized(payload("%at = arith.addi %j, %c3 : index"))
    assert not ops_named(after, "tensor.extract")
    with pytest.raises(payload_ir.Error, match="out of bounds"):
        payload_ir.compile(after)(np.zeros((3, 40), np.float32))
