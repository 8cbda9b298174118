import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.analysis.kinds import Kind
from tests.support.fusing import random_graph
from tests.support.scheduling import check, count
from transform_script.language.files import write_schedule
from transform_script.suggesting.work import classify


def layer(op, inputs, output, element="f32", attributes="", ending=None):
    """One named op on a destination that is an argument."""
    *ins, out = (f"tensor<{shape}x{element}>" for shape in (*inputs, output))
    arguments = ", ".join(f"%a{i}: {type}" for i, type in enumerate([*ins, out]))
    names = ", ".join(f"%a{i}" for i in range(len(ins)))
    return f"""func.func @main({arguments}) -> {out} {{
      %r = linalg.{op} {attributes} ins({names} : {", ".join(ins)}) outs(%a{len(ins)} : {out}) {ending or f"-> {out}"}
      return %r : {out}
    }}"""


def window(stride, dilation):
    return f"{{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}"


LAYERS = {
    "odd": (Kind.CONTRACTION, layer("matmul", ["13x7", "7x37"], "13x37")),
    "dynamic": (Kind.CONTRACTION, layer("matmul", ["?x?", "?x?"], "?x?")),
    "skinny": (Kind.CONTRACTION, layer("matmul", ["1x9", "9x50"], "1x50")),
    "batched": (Kind.CONTRACTION, layer("batch_matmul", ["3x9x5", "3x5x18"], "3x9x18")),
    "matvec": (Kind.CONTRACTION, layer("matvec", ["19x21", "21"], "19")),
    "f64": (Kind.CONTRACTION, layer("matmul", ["9x7", "7x11"], "9x11", "f64")),
    "bf16": (Kind.CONTRACTION, layer("matmul", ["9x3", "3x19"], "9x19", "bf16")),
    "i32": (Kind.CONTRACTION, layer("matmul", ["9x7", "7x19"], "9x19", "i32")),
    "strided": (
        Kind.CONVOLUTION,
        layer("conv_2d_nchw_fchw", ["1x2x7x9", "10x2x3x3"], "1x10x3x4", attributes=window(2, 1)),
    ),
    "dilated": (
        Kind.CONVOLUTION,
        layer("conv_2d_nhwc_hwcf", ["1x7x9x2", "3x3x2x10"], "1x3x5x10", attributes=window(1, 2)),
    ),
    "depthwise": (
        Kind.CONVOLUTION,
        layer("depthwise_conv_2d_nchw_chw", ["1x3x5x13", "3x3x3"], "1x3x3x11", attributes=window(1, 1)),
    ),
    "pooling": (Kind.POOLING, layer("pooling_nchw_max", ["1x3x7x19", "3x3"], "1x3x3x9", attributes=window(2, 1))),
    "elementwise": (Kind.ELEMENTWISE, layer("add", ["5x19", "5x19"], "5x19")),
    "transpose": (Kind.COPY, layer("transpose", ["19x5"], "5x19", ending="permutation = [1, 0]")),
}


def suggested_text(module, cpu=None):
    return write_schedule(transform_script.suggest(module, cpu=cpu), "text")


@pytest.mark.parametrize("generalize", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_are_known_by_their_maps_and_become_vector_code(name, generalize):
    kind, text = LAYERS[name]
    module = payload_ir.parse(text)
    (op,) = (op for op in module.walk() if classify(op))
    if generalize:
        module = transform_script.apply(module, transform_script.parse(f'generalize(match("{op.name}"))'))
    assert [work.kind for op in module.walk() if (work := classify(op))] == [kind]
    schedule = suggested_text(module)
    assert "Left alone" not in schedule
    assert count(check(module, schedule), "vector.transfer_read")


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_gets_a_schedule_that_applies(seed):
    text, arguments = random_graph(seed)
    check(text, suggested_text(payload_ir.parse(text)), *arguments)


def test_a_depthwise_convolution_is_cut_into_planes():
    conv = layer("depthwise_conv_2d_nchw_chw", ["1x32x34x34", "32x3x3"], "1x32x32x32", attributes=window(1, 1))
    assert "tile(window, sizes=[0, 0, 0, 1], parallel=true)" in suggested_text(payload_ir.parse(conv))


def test_column_sums_take_a_few_rows_at_a_time():
    sums = layer("reduce { arith.addi }", ["70x500"], "500", "i32", ending="dimensions = [0]")
    text = suggested_text(payload_ir.parse(sums))
    assert "tile(reduce, sizes=[0, 256], parallel=true)\ntile(reduce, sizes=[8])" in text
    check(sums, text)


def test_an_unknown_op_is_left_alone_with_a_comment():
    module = payload_ir.parse(
        LAYERS["odd"][1].replace("return %r", '%s = "my.op"(%r) : (tensor<13x37xf32>) -> tensor<13x37xf32>\nreturn %s')
    )
    text = suggested_text(module)
    assert "# Left alone, since nothing is known of them: 'my.op'" in text
    scheduled = transform_script.apply(module, transform_script.parse(text))
    assert (count(scheduled, "my.op"), count(scheduled, "linalg.matmul")) == (1, 0)


@pytest.mark.parametrize(("cpu", "columns"), [("haswell", 16), ("skylake-avx512", 64)])
def test_the_register_tile_suits_the_processor_and_is_open_to_tuning(cpu, columns):
    text = suggested_text(payload_ir.parse(layer("matmul", ["768x512", "512x1024"], "768x1024")), cpu)
    assert "param product_rows = 6 in [3, 4, 5, 6, 7, 8, 9]" in text
    assert f"param product_width = {columns} in" in text and "sizes=[product_rows, product_width]" in text
    assert "parallel=true" in text


@pytest.mark.parametrize(
    "text",
    [
        layer("matmul", ["9x0", "0x19"], "9x19"),
        layer("matmul", ["0x7", "7x19"], "0x19"),
        layer("batch_matmul", ["0x9x5", "0x5x18"], "0x9x18"),
        layer("conv_2d_nchw_fchw", ["1x0x7x9", "10x0x3x3"], "1x10x3x4", attributes=window(2, 1)),
        layer("reduce { arith.addf }", ["70x0"], "70", ending="dimensions = [1]"),
    ],
)
def test_sizes_may_be_zero(text):
    check(text, suggested_text(payload_ir.parse(text)))


def test_a_dynamic_depth_is_not_given_as_a_number():
    assert "?x? results of ? terms each" in suggested_text(payload_ir.parse(LAYERS["dynamic"][1]))


@pytest.mark.parametrize("op", ["matmul", "add"])
def test_ops_on_buffers_run_in_parallel(op):
    type = "memref<200x200xi32>"
    text = f"""func.func @main(%a: {type}, %b: {type}, %c: {type}) {{
      linalg.{op} ins(%a, %b : {type}, {type}) outs(%c : {type})
      return
    }}"""
    scheduled = transform_script.apply(module := payload_ir.parse(text), transform_script.suggest(module))
    assert count(scheduled, "scf.forall") and count(scheduled, "vector.transfer_read")
    a, b, c = np.random.default_rng(0).integers(0, 9, (3, 200, 200), np.int32)
    expected = c + a @ b if op == "matmul" else a + b
    assert np.array_equal(payload_ir.compile(scheduled, threads=2)(a, b, c)[2], expected)


@pytest.mark.parametrize(("left", "shape", "packs"), [("k, i", "301x37", 2), ("i, k", "37x301", 1)])
def test_a_left_operand_is_packed_if_it_lies_transposed(left, shape, packs):
    maps = ", ".join(f"affine_map<(i, j, k) -> ({each})>" for each in (left, "k, j", "i, j"))
    text = layer("matmul", [shape, "301x101"], "37x101", attributes=f"indexing_maps = [{maps}]")
    schedule = str(transform_script.suggest(payload_ir.parse(text), cpu="haswell"))
    assert schedule.count("pack_operand") == packs
    check(text, schedule)
