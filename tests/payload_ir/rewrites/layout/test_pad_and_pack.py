"""pad, pack, pack_transpose, and the lowering of packs."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.core.attributes import scalar
from payload_ir.core.types import F32, I32
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.decompose import decompose
from payload_ir.rewrites.layout.lower_packing import lower_pack, lower_unpack
from payload_ir.rewrites.layout.pack import pack
from payload_ir.rewrites.layout.pack_transpose import pack_transpose
from payload_ir.rewrites.layout.pad import COPY_BACK_OPS, pad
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
from tests.support.scheduling import check

NEUTRAL = [
    *[row_reduction(name) for name in ("addf", "mulf", "maximumf", "minimumf", "maxnumf")],
    *[row_reduction(name, "i32") for name in ("muli", "andi", "minsi", "maxsi", "minui")],
    generic("ik", [("3x5", "i, k"), ("3", "i")], "%e = math.exp %x0 : f32\n%y = arith.addf %acc, %e : f32"),
]
SCALED_SUM = generic(
    "ik", [("3x5", "i, k"), ("3", "i"), ("3", "i")], "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %acc, %p : f32"
)
LAST_ELEMENT = generic("ik", [("3x5", "i, k"), ("3", "i")], "%y = arith.negf %x0 : f32")
LOOKUP = generic(
    "ik",
    [("3x5", "i, k"), ("3", "i")],
    """%i = linalg.index 0 : index
    %k = linalg.index 1 : index
    %e = tensor.extract %a[%i, %k] : tensor<3x5xf32>
    %y = arith.addf %acc, %e : f32""",
)
GUARDED = [POSITION_SUM, SCALED_SUM, LAST_ELEMENT, LOOKUP]
REVERSED = generic("i", [("5", "4 - i"), ("5", "i")], "%y = arith.negf %x0 : f32")


def pad_rows(rewriter, op):
    return pad(rewriter, op, {0: 2, 1: 4})


def pack_rows(rewriter, op):
    return pack(rewriter, op, [2, 4])


@pytest.mark.parametrize("rewrite", [pad_rows, pack_rows])
@pytest.mark.parametrize("text", NEUTRAL)
def test_padding_is_neutral_where_a_value_is(text, rewrite):
    assert not ops(rewritten(text, rewrite), "arith.cmpi")


@pytest.mark.parametrize("rewrite", [pad_rows, pack_rows])
@pytest.mark.parametrize("text", GUARDED)
def test_the_body_skips_padding_where_no_value_is_neutral(text, rewrite):
    assert ops(rewritten(text, rewrite), "arith.cmpi")


@pytest.mark.parametrize("rewrite", [pad_rows, pack_rows])
def test_zero_padding_never_meets_an_infinity(rewrite):
    arguments = np.ones((3, 5), np.float32), np.full(3, np.inf, np.float32), np.zeros(3, np.float32)
    assert np.isposinf(evaluate.prepare(rewritten(SCALED_SUM, rewrite))(*arguments)).all()


def test_a_divisor_is_not_padded_with_zero():
    body = "%two = arith.constant 2 : i32\n%d = arith.addi %x1, %two : i32\n%y = arith.divui %x0, %d : i32"
    text = generic("i", [("5", "i")] * 3, body, "i32")
    assert not ops(rewritten(text, pad, {0: 4}), "scf.if")
    assert ops(rewritten(text, pad, {0: 4}, [scalar(-2, I32)] * 3), "scf.if")


@pytest.mark.parametrize("copy_back", COPY_BACK_OPS)
def test_pad_rounds_a_matmul_up(copy_back):
    module = rewritten(MATMUL, pad, {0: 4, 1: 4, 2: 4}, copy_back=copy_back)
    assert Structured(*ops(module, "linalg.matmul")).static_extents == [8, 4, 8]
    assert len(ops(module, copy_back)) == (copy_back != "none")


def test_pad_makes_a_bounded_tile_static():
    body = """%n = affine.min affine_map<(d) -> (d + 2, 4)>(%b)
    %s = tensor.extract_slice %a[0] [%n] [1] : tensor<9xf32> to tensor<?xf32>
    %r = linalg.dot ins(%s, %s : tensor<?xf32>, tensor<?xf32>) outs(%c : tensor<f32>) -> tensor<f32>"""
    module = rewritten(function(["tensor<9xf32>", "index", "tensor<f32>"], body), pad, {0: 1})
    assert Structured(*ops(module, "linalg.dot")).static_extents == [4]


def test_pad_rounds_unbounded_sizes_at_run_time():
    assert len(ops(rewritten(DYNAMIC_MATMUL, pad, {2: 4}), "tensor.pad")) == 2


@pytest.mark.parametrize("loop", range(7))
def test_pad_any_loop_of_a_convolution(loop):
    assert ops(rewritten(STRIDED_CONVOLUTION, pad, {loop: 7}), "tensor.pad")


def test_nofold_copies_an_operand_that_needs_no_padding():
    (copy,) = ops(rewritten(MATMUL, pad, {}, nofold=[False, True]), "tensor.pad")
    assert "nofold" in copy.attributes and copy.result.shaped.shape == (7, 3)


def test_pad_refusals():
    zeros = [scalar(0, F32)] * 2
    assert_refused("not neutral", row_reduction("maximumf"), pad, {1: 4}, zeros)
    assert_refused("3 operands, but 2", MATMUL, pad, {1: 4}, zeros)
    assert_refused("cannot pad tensor", row_reduction("addi", "i32"), pad, {1: 4}, zeros)
    assert_refused("cannot go at its end", REVERSED, pad, {0: 4})
    assert_refused("no loop 3", MATMUL, pad, {3: 4})
    assert_refused("multiple of -1", MATMUL, pad, {0: -1})
    assert_refused("cannot copy back", MATMUL, pad, {0: 4}, copy_back="memcpy")


@pytest.mark.parametrize("text", [MATMUL, DYNAMIC_MATMUL])
def test_pack_a_matmul(text):
    module = rewritten(text, pack, [2, 3, 4])
    assert Structured(*ops(module, "linalg.generic")).static_extents[3:] == [2, 3, 4]
    assert [len(ops(module, name)) for name in ("linalg.pack", "linalg.unpack")] == [3, 1]


def test_pack_the_channels_of_a_convolution():
    assert len(ops(rewritten(STRIDED_CONVOLUTION, pack, [0, 0, 0, 4, 0, 0, 2]), "linalg.pack")) == 3


def test_pack_refusals():
    assert_refused("no one dimension to cut", STRIDED_CONVOLUTION, pack, [0, 2])
    assert_refused("depends on their order", HORNER, pack, [2, 2])
    assert_refused("3 loops", MATMUL, pack, [1, 1, 1, 1])


@pytest.mark.parametrize("on, shape", [("linalg.pack", (2, 3, 4, 2)), ("linalg.unpack", (1, 3, 3, 2))])
def test_pack_transpose(on, shape):
    module = rewritten(str(rewritten(MATMUL, pack, [2, 3, 4])), pack_transpose, [1, 0], [1, 0], on=on)
    assert shape in [op.result.shaped.shape for op in ops(module, "linalg.pack")]


def test_pack_transpose_refusals():
    assert_refused("neither a pack", MATMUL, pack_transpose, [1, 0])
    assert_refused("no order", str(rewritten(MATMUL, pack, [2, 3, 4])), pack_transpose, [0, 0], on="linalg.pack")
    shared = str(rewritten(named("add", "4", "4", "4"), pack, [2]))
    module = payload_ir.parse(shared)
    first, second, _ = (op.result for op in ops(module, "linalg.pack"))
    ops(module, "linalg.generic")[0].assign_operand(1, first)
    assert not second.uses
    assert_refused("2 uses", str(module), pack_transpose, on="linalg.pack")


LAYOUTS = [
    ("5x7", "3x2x2x4", "inner_dims_pos = [0, 1] inner_tiles = [2, 4]"),
    ("5x7x2", "2x3x2x4x2", "outer_dims_perm = [2, 0, 1] inner_dims_pos = [1, 0] inner_tiles = [4, 2]"),
    ("5x7", "1x1x6x8", "inner_dims_pos = [0, 1] inner_tiles = [6, 8]"),
    ("5x1", "1x1x6", "inner_dims_pos = [0] inner_tiles = [6]"),
    ("5x7", "?x?x4", "inner_dims_pos = [1] inner_tiles = [4]"),
    ("?x?", "5x2x4", "inner_dims_pos = [1] inner_tiles = [4]"),
    ("5x7", "5x?x?", "inner_dims_pos = [1] inner_tiles = [%four]"),
]


def round_trip(plain, packed, layout):
    """Packs `%a` and unpacks it, giving the packed tensor too."""
    sizes = {"?x?x4": "%five, %two", "5x?x?": "%two, %four"}.get(packed, "")
    known = "tensor<5x7xf32>" if "?" in plain else f"tensor<{plain}xf32>"
    plain, packed = f"tensor<{plain}xf32>", f"tensor<{packed}xf32>"
    return f"""func.func @main(%known: {known}, %padding: f32) -> ({packed}, {plain}) {{
      %two = arith.constant 2 : index
      %four = arith.constant 4 : index
      %five = arith.constant 5 : index
      %a = tensor.cast %known : {known} to {plain}
      %e = tensor.empty({sizes}) : {packed}
      %p = linalg.pack %a padding_value(%padding : f32) {layout} into %e : {plain} -> {packed}
      %u = linalg.unpack %p {layout} into %a : {packed} -> {plain}
      return %p, %u : {packed}, {plain}
    }}"""


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "name, rewrite",
    [
        ("linalg.pack", lower_pack),
        ("linalg.pack", decompose),
        ("linalg.unpack", lower_unpack),
        ("linalg.unpack", decompose),
    ],
)
def test_lowering_keeps_results(layout, name, rewrite):
    module = rewritten(round_trip(*layout), rewrite, on=name)
    assert not ops(module, name)
    assert len(ops(module, "tensor.pad")) == (rewrite is lower_pack)


@pytest.mark.parametrize("name, rewrite", [("linalg.pack", lower_pack), ("linalg.unpack", lower_unpack)])
def test_a_single_tile_needs_no_transpose(name, rewrite):
    assert not ops(rewritten(round_trip(*LAYOUTS[2]), rewrite, on=name), "linalg.transpose")
    assert ops(rewritten(round_trip(*LAYOUTS[2]), rewrite, False, on=name), "linalg.transpose")
    assert_refused(f"expected `{name}`", MATMUL, rewrite)


def test_zeros_pad_a_window_even_beside_an_infinity():
    text = """func.func @main(%x: tensor<6xf32>, %w: tensor<3xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
      %r = linalg.conv_1d ins(%x, %w : tensor<6xf32>, tensor<3xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    arguments = np.float32([1, 2, 3, np.inf, 5, 6]), np.ones(3, np.float32), np.zeros(4, np.float32)
    check(text, 'pad(match("linalg.conv_1d"), multiples=[0, 4], values=[0, 0, 0])', *arguments)
