"""Clamped, mirrored and wrapped subscripts are plain loads away from the edges."""

import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.fusing import ops_named, results_of
from tests.support.scheduling import check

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
    "affine clamp": """%b = affine.max affine_map<(j) -> (j - 3, 0)>(%j)
        %at = affine.min affine_map<(j)[n] -> (n, j)>(%b)[%c39]""",
    "remainder": """%a = arith.addi %j, %c3 : index
        %at = arith.remsi %a, %c39 : index""",
    "a sum that wraps": """%n = arith.index_cast %j : index to i32
        %big = arith.constant 2147483627 : i32
        %a = arith.addi %n, %big : i32
        %b = arith.maxsi %a, %big : i32
        %c = arith.subi %b, %big : i32
        %at = arith.index_cast %c : i32 to index""",
}


CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index %i{n} = arith.constant {n} : i32" for n in (0, 3, 39))


def source(subscript):
    return f"""
    func.func @main(%image: tensor<3x40xf32>) -> tensor<3x46xf32> {{
      {CONSTANTS}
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
    }}"""


def payload(subscript):
    return payload_ir.parse(source(subscript))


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


GUARDS = {
    "range": """%low = arith.cmpi sge, %at, %c0 : index
        %high = arith.cmpi sge, %c39, %at : index
        %inside = arith.andi %low, %high : i1""",
    "unsigned": "%inside = arith.cmpi ule, %at, %c39 : index",
    "a hole": """%range = arith.cmpi ule, %at, %c39 : index
        %solid = arith.cmpi ne, %at, %c3 : index
        %inside = arith.andi %range, %solid : i1""",
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_is_tested_once_for_each_block_of_the_interior(name):
    read = "tensor.extract %image[%i, %at] : tensor<3x40xf32>"
    guarded = f"""scf.if %inside -> f32 {{ %found = {read}
        scf.yield %found : f32 }} else {{ %none = arith.constant -1.0 : f32
        scf.yield %none : f32 }}"""
    text = source("%at = arith.subi %j, %c3 : index\n" + GUARDS[name]).replace(read, guarded)
    assert ops_named(check(text, 'vectorize(match("linalg.generic"), sizes=[1, 4])'), "vector.transfer_read")


@pytest.mark.parametrize("name", SUBSCRIPTS)
def test_the_trips_of_a_loop_read_the_interior_in_vectors(name):
    text = f"""func.func @main(%image: memref<40xf32>) -> memref<46xf32> {{
      {CONSTANTS}
      %result = memref.alloc() : memref<46xf32>
      affine.for %j = 0 to 46 {{
        {SUBSCRIPTS[name]}
        %pixel = memref.load %image[%at] : memref<40xf32>
        affine.store %pixel, %result[%j] : memref<46xf32>
      }}
      return %result : memref<46xf32>
    }}"""
    assert ops_named(check(text, 'vectorize(match_loop("j"), sizes=[4])'), "vector.transfer_read")
