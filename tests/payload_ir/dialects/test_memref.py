"""The memref and bufferization dialects."""

import pytest

import payload_ir
from payload_ir.core.definition import DEFINITIONS

FUNCTION = """memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {alignment = 64 : i64}
memref.global @state : memref<f32> = uninitialized
memref.global @outside : memref<4xf32>
func.func @f(%m: memref<4x8xf32>, %d: memref<?xf32>, %b: memref<64xi8>, %s: memref<2xindex>, %u: memref<*xf32>,
             %t: tensor<4x8xf32>, %i: index, %x: f32, %c: i1) {
  BODY
  return
}"""

EVERY_OP = """
%a = memref.alloc(%i) {alignment = 64 : i64} : memref<?x2xf32>
%sym = memref.alloca()[%i] : memref<4xf32, affine_map<(d0)[s0] -> (d0 + s0)>>
%re = memref.realloc %d(%i) : memref<?xf32> to memref<?xf32>
memref.dealloc %a : memref<?x2xf32>
%scoped = memref.alloca_scope -> (f32) { memref.alloca_scope.return %x : f32 }
memref.alloca_scope { }
%g = memref.get_global @table : memref<2xi32>
%l = memref.load %m[%i, %i] {nontemporal = true} : memref<4x8xf32>
memref.store %l, %d[%i] : memref<?xf32>
memref.copy %d, %u : memref<?xf32> to memref<*xf32>
%old = memref.atomic_rmw maximumf %x, %d[%i] : (f32, memref<?xf32>) -> f32
%any = memref.generic_atomic_rmw %d[%i] : memref<?xf32> { ^bb0(%v: f32): memref.atomic_yield %x : f32 }
memref.prefetch %d[%i], write, locality<2>, data : memref<?xf32>
memref.dma_start %m[%i, %i], %d[%i], %i, %g[%i], %i, %i : memref<4x8xf32>, memref<?xf32>, memref<2xi32>
memref.dma_wait %g[%i], %i : memref<2xi32>
%n = memref.dim %d, %i : memref<?xf32>
%r = memref.rank %u : memref<*xf32>
%p = memref.extract_aligned_pointer_as_index %m : memref<4x8xf32> -> index
%meta:4 = memref.extract_strided_metadata %d : memref<?xf32> -> memref<f32>, index, index, index
%sub = memref.subview %m[%i, 0] [1, 4] [1, 2] : memref<4x8xf32> to memref<4xf32, strided<[2], offset: ?>>
%ri = memref.reinterpret_cast %u to offset: [0], sizes: [%i], strides: [2] : memref<*xf32> to memref<?xf32, strided<[2]>>
%cast = memref.cast %d : memref<?xf32> to memref<4xf32>
%far = memref.memory_space_cast %d : memref<?xf32> to memref<?xf32, 1>
%wide = memref.expand_shape %sub [[0, 1]] output_shape [2, 2] : memref<4xf32, strided<[2], offset: ?>> into memref<2x2xf32, strided<[4, 2], offset: ?>>
%flat = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>
%shaped = memref.reshape %d(%s) : (memref<?xf32>, memref<2xindex>) -> memref<?x?xf32>
%tr = memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
%view = memref.view %b[%i][%i] : memref<64xi8> to memref<?x2xf32>
%al = memref.assume_alignment %m, 16 : memref<4x8xf32>
%apart:2 = memref.distinct_objects %m, %d : memref<4x8xf32>, memref<?xf32>
%at = bufferization.alloc_tensor(%i) size_hint = %i : tensor<?xf32>
%ac = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : tensor<4x8xf32>
bufferization.dealloc_tensor %at : tensor<?xf32>
%mt = bufferization.materialize_in_destination %t in %ac : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
bufferization.materialize_in_destination %t in restrict writable %m : (tensor<4x8xf32>, memref<4x8xf32>) -> ()
%tt = bufferization.to_tensor %d restrict writable : memref<?xf32> to tensor<?xf32>
%tb = bufferization.to_buffer %t read_only : tensor<4x8xf32> to memref<4x8xf32>
%cl = bufferization.clone %d : memref<?xf32> to memref<?xf32>
%kept:2 = bufferization.dealloc (%cl : memref<?xf32>) if (%c) retain (%d, %m : memref<?xf32>, memref<4x8xf32>)
bufferization.dealloc
"""


def test_every_op_is_read_and_printed():
    module = payload_ir.parse(FUNCTION.replace("BODY", EVERY_OP))
    declared = {name for name in DEFINITIONS if name.startswith(("memref.", "bufferization."))}
    assert declared <= {op.name for op in module.walk()}
    again = payload_ir.parse(str(module))
    for ours, theirs in zip(module.walk(), again.walk(), strict=True):
        assert (ours.name, ours.attributes) == (theirs.name, theirs.attributes)
        assert [v.type for v in (*ours.operands, *ours.results)] == [
            v.type for v in (*theirs.operands, *theirs.results)
        ]


INVALID = {
    "memref.alloc() : memref<?xf32>": "a size for each",
    "memref.alloc() {alignment = 3} : memref<4xf32>": "power of two",
    "memref.alloc() : memref<4xf32, strided<[?]>>": "each symbol",
    "memref.realloc %d : memref<?xf32> to memref<?xf32>": "needs a size",
    "memref.load %m[%i] : memref<4x8xf32>": "2 indices",
    "memref.copy %m, %d : memref<4x8xf32> to memref<?xf32>": "cannot copy",
    "memref.get_global @table : memref<3xi32>": "is a memref<2xi32>",
    "memref.get_global @f : memref<3xi32>": "no `memref.global`",
    "memref.atomic_rmw addi %x, %d[%i] : (f32, memref<?xf32>) -> f32": "cannot do `addi`",
    "memref.prefetch %d[%i], read, locality<4>, data : memref<?xf32>": "from 0 to 3",
    "memref.dma_start %m[%i], %d[%i], %i, %d[%i] : memref<4x8xf32>, memref<?xf32>, memref<?xf32>": "their indices",
    "memref.cast %m : memref<4x8xf32> to memref<5x8xf32>": "cannot turn",
    "memref.cast %m : memref<4x8xf32> to memref<4x8xf32, strided<[9, 1]>>": "cannot turn",
    "memref.memory_space_cast %d : memref<?xf32> to memref<4xf32, 1>": "only the memory space",
    "memref.subview %m[0, 4] [4, 4] [1, 1] : memref<4x8xf32> to memref<4x4xf32>": "offset: 4",
    "memref.subview %m[0, 6] [4, 4] [1, 1] : memref<4x8xf32> to memref<4x4xf32, strided<[8, 1], offset: 6>>": "reaches",
    "memref.subview %m[0, 0] [4, 8] [1, 1] : memref<4x8xf32> to memref<8xf32>": "do not give",
    "memref.reinterpret_cast %d to offset: [0], sizes: [3], strides: [1] : memref<?xf32> to memref<4xf32>": "sizes",
    "memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32, strided<[2]>>": "gives memref<32xf32>",
    "memref.reshape %d(%s) : (memref<?xf32>, memref<2xindex>) -> memref<?xf32>": "a shape of 1",
    "memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32>": "strided",
    "memref.view %b[%i][] : memref<64xi8> to memref<?xf32>": "a size for each",
    "memref.extract_strided_metadata %d : memref<?xf32> -> memref<f32>, index": "3 values",
    "bufferization.alloc_tensor() : tensor<?xf32>": "1 sizes",
    "bufferization.to_tensor %d : memref<?xf32> to tensor<4xf32>": "cannot change the shape",
    "bufferization.materialize_in_destination %t in %m : (tensor<4x8xf32>, memref<4x8xf32>) -> ()": "writable",
}


@pytest.mark.parametrize("line", INVALID)
def test_an_invalid_op_is_refused(line):
    with pytest.raises(payload_ir.Error) as refused:
        payload_ir.parse(FUNCTION.replace("BODY", line))
    assert INVALID[line] in refused.value.message
