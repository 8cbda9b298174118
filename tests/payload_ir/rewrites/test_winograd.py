import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.native.lowering.precompute import precomputed_ops
from tests.support.scheduling import count, refusal, scheduled

CONV = 'match(kind="convolution")'


def convolution(layout, *shapes, attributes="", element="f32"):
    x, w, y = (f"tensor<{shape}x{element}>" for shape in shapes)
    return f"""func.func @main(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
      %r = linalg.conv_2d_{layout} {attributes} ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""


NCHW = convolution("nchw_fchw", "2x3x9x12", "5x3x3x3", "2x5x7x9")
NHWC = convolution("nhwc_fhwc", "2x10x10x5", "2x3x3x5", "2x8x8x2")
WIDE = convolution("nhwc_hwcf", "1x1x11x2", "1x5x2x3", "1x1x7x3")


def assert_close(payload, after, engine=evaluate.prepare, tolerance=2e-4):
    before, random = evaluate.prepare(payload_ir.parse(payload)), np.random.default_rng(0)
    arrays = [random.standard_normal(each.shape, dtype=np.float32) for each in before.signature.parameters]
    np.testing.assert_allclose(engine(after)(*arrays), before(*arrays), atol=tolerance)


@pytest.mark.parametrize(("payload", "tile"), [(NCHW, 4), (NHWC, 2), (WIDE, 2)], ids=["F(4,3)", "F(2,3)", "F(2,5)"])
@pytest.mark.parametrize("form", ["products", "ops", "loops"])
def test_each_form_gives_the_convolution(payload, tile, form):
    schedule = f"fast_math()\nw, x, p, y = winograd({CONV}, {tile}, as_products={str(form == 'products').lower()})\n"
    after = scheduled(payload, schedule + "decompose(w + x + y, in_loops=true)" * (form == "loops"))
    assert count(after, "linalg.batch_matmul") == (form != "products")
    assert count(after, "linalg.winograd_input_transform") == (form == "ops")
    assert count(after, "scf.for") == 10 * (form == "loops")
    assert_close(payload, after)


def test_tiles_of_the_transforms_run_as_native_code():
    schedule = f"""fast_math()\nw, x, p, y = winograd({CONV}, as_products=false)
    tile(w, [2, 0, 0, 2])\ntile(x, [0, 0, 1, 2, 0, 2])\ntile(y, [0, 0, 1, 2, 1, 0])"""
    after = scheduled(NCHW, schedule)
    assert count(after, "scf.for") == 8
    assert_close(NCHW, after)
    assert_close(NCHW, after, payload_ir.compile)


def test_a_constant_filter_is_transformed_at_compile_time():
    weights = np.arange(90, dtype=np.float32).reshape(2, 3, 3, 5).tolist()
    payload = NHWC.replace("%w: tensor<2x3x3x5xf32>, ", "").replace(
        "%r =", f"%w = arith.constant dense<{weights}> : tensor<2x3x3x5xf32>\n%r ="
    )
    after = scheduled(payload, f"fast_math()\nwinograd({CONV})")
    product = [op for op in after.walk() if op.name == "linalg.generic"][4]
    assert product.group("inputs")[1].op in precomputed_ops(product.block)


def padded(number):
    pad = f"""%v = arith.constant {number} : f32
      %x = tensor.pad %small low[0, 0, 1, 2] high[0, 0, 1, 0] {{
      ^bb0(%n: index, %c: index, %i: index, %j: index):
        tensor.yield %v : f32
      }} : tensor<2x3x7x10xf32> to tensor<2x3x9x12xf32>"""
    plain = convolution("nchw_fchw", "2x3x9x12", "5x3x3x3", "2x5x7x10")
    return plain.replace("%x: tensor<2x3x9x12xf32>", "%small: tensor<2x3x7x10xf32>").replace("%r =", pad + "\n%r =")


@pytest.mark.parametrize(("number", "pads"), [(0.0, 1), (3.0, 2)])
def test_zeros_for_whole_tiles_join_those_of_the_payload(number, pads):
    after = scheduled(padded(number), f"fast_math()\nwinograd({CONV})")
    assert count(after, "tensor.pad") == pads
    assert_close(padded(number), after)


MARK = "{fastmath = #arith.fastmath<reassoc>}"


@pytest.mark.parametrize(
    "shapes",
    [("nchw_fchw", "2x40x24x29", "48x40x3x3", "2x48x22x27"), ("nhwc_hwcf", "1x26x26x48", "3x3x48x64", "1x24x24x64")],
    ids=["strips", "whole"],
)
def test_suggest_uses_it_only_on_a_marked_op(shapes):
    assert "winograd(" not in str(transform_script.suggest(payload_ir.parse(convolution(*shapes))))
    payload = convolution(*shapes, attributes=MARK)
    schedule = transform_script.suggest(payload_ir.parse(payload))
    assert "winograd(" in str(schedule) and "fast_math(" not in str(schedule)
    assert_close(payload, scheduled(payload, schedule), payload_ir.compile, 2e-3)


def test_suggest_leaves_a_marked_op_with_few_channels():
    payload = convolution("nchw_fchw", "1x3x34x34", "16x3x3x3", "1x16x32x32", attributes=MARK)
    assert "winograd(" not in str(transform_script.suggest(payload_ir.parse(payload)))


STRIDED = convolution("nhwc_fhwc", "1x9x9x1", "1x3x3x1", "1x4x4x1", attributes="{strides = dense<2> : tensor<2xi64>}")
REFUSALS = {
    "allow that with `fast_math`": (NHWC, f"winograd({CONV})"),
    "has a stride": (STRIDED, f"fast_math()\nwinograd({CONV})"),
    "no transform for tiles of 4": (WIDE, f"fast_math()\nwinograd({CONV})"),
    "products of floats": (NHWC.replace("f32", "i32"), f"winograd({CONV})"),
    "needs static sizes": (NHWC.replace("<2x10", "<?x10"), f"fast_math()\nwinograd({CONV})"),
    "is not a convolution": (NHWC, f"fast_math()\nw, x, p, y = winograd({CONV})\nwinograd(p)"),
    "mixes all positions": (NHWC, f"fast_math()\nw, x, p, y = winograd({CONV}, as_products=false)\ntile(x, [2])"),
    "not a Winograd transform": (NHWC, f"decompose({CONV}, in_loops=true)"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    assert message in refusal(*REFUSALS[message])


def test_a_transform_of_the_wrong_shape_is_not_read():
    text = str(scheduled(NHWC, f"fast_math()\nwinograd({CONV}, as_products=false)"))
    with pytest.raises(payload_ir.Error, match="cannot turn"):
        payload_ir.parse(text.replace("F_4_3", "F_2_3"))
