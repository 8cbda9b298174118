"""decompose and img2col."""

import pytest

from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.algebra.img2col import img2col
from tests.support.linalg import MATMUL, STRIDED_CONVOLUTION, assert_refused, function, named, ops, rewritten
from tests.support.scheduling import check, count

T = "tensor<3x4xf32>"
D = "tensor<?x?xf32>"
INDICES = "%i = arith.constant dense<[[2], [0]]> : tensor<2x1xi32>\n"
POSITION = "%n = arith.subi %i, %j : index\n%m = arith.index_cast %n : index to i32\n%v = arith.sitofp %m : i32 to f32"

CASES = {
    "softmax": function([T], f"%r = linalg.softmax dimension(0) ins(%a : {T}) outs(%a : {T}) -> {T}"),
    "dynamic softmax": function([D], f"%r = linalg.softmax dimension(1) ins(%a : {D}) outs(%a : {D}) -> {D}"),
    "softmax on buffers": """func.func @main(%a: memref<3x4xf32>, %b: memref<3x4xf32>) {
        linalg.softmax dimension(1) ins(%a : memref<3x4xf32>) outs(%b : memref<3x4xf32>)
        return }""",
    "pad": function(
        ["f32", "index", D],
        f"%r = tensor.pad %c low[1, %b] high[%b, 2] {{ ^bb0(%i: index, %j: index): tensor.yield %a : f32 }} : {D} to {D}",
    ),
    "pad by position": function(
        [T],
        f"""%r = tensor.pad %a low[1, 0] high[0, 2] {{ ^bb0(%i: index, %j: index): {POSITION}
        tensor.yield %v : f32 }} : {T} to tensor<4x6xf32>""",
        "tensor<4x6xf32>",
    ),
    "generate": function(
        ["index"],
        f"""%r = tensor.generate %a {{ ^bb0(%i: index, %j: index): {POSITION}
        tensor.yield %v : f32 }} : tensor<3x?xf32>""",
        "tensor<3x?xf32>",
    ),
    "splat": function(["f32", "index"], "%r = tensor.splat %a[%b] : tensor<2x?xf32>", "tensor<2x?xf32>"),
    "concat": function(
        [T, "tensor<3x?xf32>", "tensor<3x0xf32>"],
        f"%r = tensor.concat dim(1) %a, %b, %a, %c : ({T}, tensor<3x?xf32>, {T}, tensor<3x0xf32>) -> {D}",
        D,
    ),
    "square": function([D], f"%r = arith.mulf %a, %a : {D}"),
    "select by a scalar": function(["i1", T, T], f"%r = arith.select %a, %b, %c : {T}"),
    "compare": function([T, T], f"%r = arith.cmpf olt, %a, %b : {T}", "tensor<3x4xi1>"),
    "bitcast": function([T], f"%r = tensor.bitcast %a : {T} to tensor<3x4xi32>", "tensor<3x4xi32>"),
    "bitcast to unsigned": function([T], f"%r = tensor.bitcast %a : {T} to tensor<3x4xui32>", "tensor<3x4xui32>"),
    "bitcast from unsigned": function(
        ["tensor<3xui8>"], "%r = tensor.bitcast %a : tensor<3xui8> to tensor<3xi8>", "tensor<3xi8>"
    ),
    "gather": function(
        [T],
        f"{INDICES}%r = tensor.gather %a[%i] gather_dims([1]) : ({T}, tensor<2x1xi32>) -> tensor<2x3x1xf32>",
        "tensor<2x3x1xf32>",
    ),
    "scatter": function(
        ["tensor<2x4xf32>", T],
        f"{INDICES}%r = tensor.scatter %a into %b[%i] scatter_dims([0]) unique : (tensor<2x4xf32>, {T}, tensor<2x1xi32>) -> {T}",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_decompose_leaves_nothing_to_decompose(name):
    assert not any(map(can_decompose, rewritten(CASES[name], decompose).walk()))


def test_decompose_refusals():
    assert_refused("no decomposition", MATMUL, decompose)
    assert_refused("unknown rank", function(["tensor<*xf32>"], "%r = math.exp %a : tensor<*xf32>"), decompose)
    assert_refused("floats", CASES["softmax"].replace("f32", "i32"), decompose)


@pytest.mark.parametrize(
    "text, columns",
    [
        (STRIDED_CONVOLUTION, (2, 24, 18)),
        (named("conv_2d_nhwc_fhwc", "?x5x6x2", "4x3x2x2", "?x3x5x4"), (None, 15, 12)),
        (named("conv_2d_nchw_fchw", "2x3x5x6", "4x3x2x2", "2x4x4x5"), (2, 12, 20)),
        (named("conv_2d_ngchw_gfchw", "1x2x3x4x4", "2x5x3x2x2", "1x2x5x3x3"), (1, 2, 12, 9)),
        (named("conv_1d", "7", "3", "5", element="i32"), (3, 5)),
        (named("depthwise_conv_2d_nhwc_hwc", "2x5x6x3", "2x2x3", "2x4x5x3"), (2, 3, 20, 4)),
        (named("depthwise_conv_2d_nhwc_hwc", "1x5x6x3", "2x2x3", "1x4x5x3"), (1, 3, 4, 5, 2, 2)),
    ],
)
def test_img2col(text, columns):
    module = rewritten(text, img2col)
    assert columns in [op.result.shaped.shape for op in ops(module, "linalg.generic")]
    assert "conv" not in str(module)


def test_img2col_refusals():
    assert_refused("not a convolution", MATMUL, img2col)
    assert_refused("static", named("conv_2d", "?x?", "3x3", "?x?"), img2col)


@pytest.mark.parametrize("schedule", ["", 'decompose(match("linalg.softmax"))'])
@pytest.mark.parametrize("output", ["%in", "%shifted", "%other"])
def test_softmax_on_buffers_reads_all_before_it_writes(output, schedule):
    view = "memref<?x5xf32, strided<[8, 1], offset: ?>>"
    payload = f"""
    func.func @main(%a: memref<6x8xf32>, %b: memref<6x8xf32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 4 : index
      %in = memref.subview %a[%c0, 1] [%n, 5] [1, 1] : memref<6x8xf32> to {view}
      %shifted = memref.subview %a[%c1, 2] [%n, 5] [1, 1] : memref<6x8xf32> to {view}
      %other = memref.subview %b[%c1, 2] [%n, 5] [1, 1] : memref<6x8xf32> to {view}
      linalg.softmax dimension(0) ins(%in : {view}) outs({output} : {view})
      return
    }}"""
    assert count(check(payload, schedule), "linalg.softmax") == (not schedule)
