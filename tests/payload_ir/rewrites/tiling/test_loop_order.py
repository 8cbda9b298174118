"""generalize, interchange, split, convert_to_loops and tile_reduction."""

import pytest

from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import generalize
from payload_ir.rewrites.loops.to_loops import convert_to_loops
from payload_ir.rewrites.tiling.interchange import interchange
from payload_ir.rewrites.tiling.split import split
from payload_ir.rewrites.tiling.tile_reduction import tile_reduction
from tests.support.linalg import (
    DYNAMIC_MATMUL,
    HORNER,
    MATMUL,
    POSITION_SUM,
    STRIDED_CONVOLUTION,
    assert_refused,
    function,
    generic,
    named,
    ops,
    rewritten,
    row_reduction,
)

PAYLOADS = [MATMUL, DYNAMIC_MATMUL, STRIDED_CONVOLUTION, POSITION_SUM, HORNER]
ON_BUFFERS = """
func.func @main(%a: memref<5x7xf32>, %b: memref<7x3xf32>, %c: memref<5x3xf32>) {
  linalg.matmul ins(%a, %b : memref<5x7xf32>, memref<7x3xf32>) outs(%c : memref<5x3xf32>)
  return
}"""
NOT_STRUCTURED = function(["tensor<4xf32>"], "%r = arith.addf %a, %a : tensor<4xf32>")


@pytest.mark.parametrize("text", [*PAYLOADS, ON_BUFFERS])
def test_generalize_leaves_one_generic(text):
    assert len(ops(rewritten(text, generalize, changes="linalg.generic" not in text), "linalg.generic")) == 1


def test_generalize_keeps_annotations_and_drops_properties():
    text = named("conv_1d_nwc_wcf", "1x5x2", "2x2x3", "1x2x3", attributes="{strides = dense<2> : tensor<1xi64>, hot}")
    (op,) = ops(rewritten(text, generalize, changes="linalg.generic" not in text), "linalg.generic")
    assert "hot" in op.attributes and "strides" not in op.attributes


@pytest.mark.parametrize("rewrite, arguments", [(generalize, []), (interchange, [[0]]), (convert_to_loops, [])])
def test_an_op_without_loops_is_refused(rewrite, arguments):
    assert_refused("not a structured op", NOT_STRUCTURED, rewrite, *arguments)


def test_interchange_moves_the_reduction_outermost():
    (op,) = ops(rewritten(MATMUL, interchange, [2, 0, 1]), "linalg.generic")
    assert Structured(op).reductions == (True, False, False)
    assert Structured(op).static_extents == [7, 5, 3]


def test_interchange_renumbers_indices():
    (op,) = ops(rewritten(POSITION_SUM, interchange, [1, 0]), "linalg.generic")
    assert Structured(op).static_extents == [5, 3]


def test_interchange_refuses_an_order_that_matters():
    assert_refused("depends on their order", HORNER, interchange, [1, 0])


def test_interchange_refuses_what_is_no_permutation():
    assert_refused("no order", MATMUL, interchange, [0, 0, 1])


@pytest.mark.parametrize("text", [*PAYLOADS, ON_BUFFERS])
def test_split_makes_two_parts(text):
    module = rewritten(text, split, 0, [1])
    assert sum(op.definition.indexing is not None for op in module.walk()) == 2


def test_split_a_reduction_many_ways():
    parts = ops(rewritten(MATMUL, split, 2, [2, 4, 3, 1]), "linalg.matmul")
    assert [Structured(part).static_extents[2] for part in parts] == [2, 4, 1]


def test_split_past_the_end_changes_nothing():
    assert not ops(rewritten(MATMUL, split, 0, [9], changes=False), "tensor.extract_slice")
    assert len(ops(rewritten(DYNAMIC_MATMUL, split, 0, [1000]), "linalg.matmul")) == 2


def test_split_refusals():
    assert_refused("depends on their order", HORNER, split, 1, [2])
    assert_refused("no loop 3", MATMUL, split, 3, [2])
    assert_refused("size -1", MATMUL, split, 0, [-1])
    assert_refused("cannot be split", NOT_STRUCTURED, split, 0, [1])


@pytest.mark.parametrize(
    "text, depth",
    [(MATMUL, 3), (DYNAMIC_MATMUL, 3), (POSITION_SUM, 2), (HORNER, 2), (ON_BUFFERS, 3), (named("add", "", "", ""), 0)],
)
def test_convert_to_loops_leaves_no_linalg(text, depth):
    module = rewritten(text, convert_to_loops)
    assert len(ops(module, "scf.for")) == depth
    assert "linalg." not in str(module)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(
    "text, sizes",
    [
        (MATMUL, [0, 0, 3]),
        (MATMUL, [2, 0, 100]),
        (DYNAMIC_MATMUL, [0, 0, 2]),
        (STRIDED_CONVOLUTION, [0, 0, 0, 0, 2, 0, 2]),
        (POSITION_SUM, [0, 2]),
        (generic("ik", [("3x5", "i, k"), ("3x1", "i, 0")], "%y = arith.addf %x0, %acc : f32"), [0, 2]),
        *[(row_reduction(name), [0, 2]) for name in ("mulf", "maximumf", "minimumf", "maxnumf", "minnumf")],
        *[(row_reduction(name, "i8"), [0, 4]) for name in ("muli", "andi", "xori", "maxsi", "minsi", "minui")],
    ],
)
def test_tile_reduction_keeps_results(text, sizes, parallel):
    module = rewritten(text, tile_reduction, sizes, parallel)
    assert len(ops(module, "linalg.reduce")) == 1
    assert bool(ops(module, "scf.forall")) == parallel


def test_a_serial_tile_reduces_nothing():
    (tile,) = ops(rewritten(MATMUL, tile_reduction, [0, 0, 4]), "linalg.generic")
    assert not any(Structured(tile).reductions)


def test_tile_reduction_by_count_keeps_a_partial_result_per_tile():
    (fill,) = ops(rewritten(MATMUL, tile_reduction, [0, 0, 2], True, count_tiles=True), "linalg.fill")
    assert fill.result.shaped.shape == (5, 3, 2)


def test_partial_sums_lose_their_overflow_flags():
    text = row_reduction("addi", "i32").replace("%x0 :", "%x0 overflow<nsw> :")
    assert "nsw" not in str(rewritten(text, tile_reduction, [0, 2]))


def test_tile_reduction_refusals():
    assert_refused("associative", row_reduction("subf"), tile_reduction, [0, 2])
    assert_refused("no size for a reduction loop", MATMUL, tile_reduction, [2])
    assert_refused("no reduction loop", named("add", "4", "4", "4"), tile_reduction, [2])
    assert_refused("reduces along loops", MATMUL, tile_reduction, [2, 0, 2], reductions=[0])
    assert_refused("parallel", STRIDED_CONVOLUTION, tile_reduction, [0, 0, 0, 0, 2, 0, 2], True, reductions=[4])
