import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.dot_products import extreme_values, imitate, product, product_case
from tests.support.scheduling import check, count, refusal, scheduled

GROUP = 'op = match(kind=["contraction", "convolution"])\ngroup_terms(op)\n'
TILED = """
panels = tile_and_fuse(op, sizes=[0, 32], parallel=true)
tile_and_fuse(op, sizes=[6, 16])
pack_operand(op, operand=0)
pack_operand(op, operand=1, at=panels)
vectorize()
"""


def assert_runs(monkeypatch, cpu, payload, schedule, arguments, expected):
    """On the reference engine, and as that processor's code with each instruction's meaning in its place."""
    cpu = imitate(monkeypatch, cpu)
    module = scheduled(payload, schedule, cpu)
    for kernel in (evaluate.prepare(module), payload_ir.compile(module, cpu=cpu, threads=2)):
        np.testing.assert_array_equal(kernel(*arguments), expected)
    return module


@pytest.mark.parametrize(
    ("cpu", "left", "right", "sizes", "transposed"),
    [
        ("haswell", "i8", "u8", (13, 35, 21), False),
        ("haswell", "i8", "i8", (1, 9, 40), True),
        ("haswell", "u8", "i8", (2, 35, 12), False),
        ("haswell", "f16", "bf16", (9, 17, 5), True),
        ("znver4", "i8", "i8", (13, 35, 22), False),
        ("znver4", "u8", "u8", (20, 9, 8), True),
        ("znver4", "i8", "u8", (1, 5, 72), True),
        ("znver4", "bf16", "bf16", (9, 35, 7), True),
        ("haswell", "u16", "i16", (9, 9, 3), False),
        ("neoverse-n1", "u8", "i8", (9, 10, 9), False),
    ],
)
def test_products_are_exact(monkeypatch, cpu, left, right, sizes, transposed):
    schedule = GROUP + (TILED if sizes[0] > 8 else "vectorize()")
    case = left, right, *sizes, transposed
    module = assert_runs(monkeypatch, cpu, product(*case), schedule, *product_case(*case))
    assert count(module, "tensor.expand_shape") == (0 if left == "f16" else 2)


def test_dynamic_sizes_and_their_check(monkeypatch):
    payload, (arguments, expected) = product("i8", "i8", "?", "?", "?"), product_case("i8", "i8", 7, 18, 11)
    module = assert_runs(monkeypatch, "alderlake", payload, GROUP + "vectorize()", arguments, expected)
    with pytest.raises(payload_ir.Error):
        evaluate.prepare(module)(arguments[0], arguments[1][:10], arguments[2])


QUANTIZED = """
func.func @main(%a: tensor<{0}xi8>, %b: tensor<{1}xi8>, %y: i32, %z: i32, %c: tensor<{2}xi32>) -> tensor<{2}xi32> {{
  %r = linalg.{3} ins(%a, %b, %y, %z : tensor<{0}xi8>, tensor<{1}xi8>, i32, i32) outs(%c : tensor<{2}xi32>) -> tensor<{2}xi32>
  return %r : tensor<{2}xi32>
}}"""


@pytest.mark.parametrize("cpu", ["haswell", "znver4"])
def test_zero_points_leave_the_inner_loop(monkeypatch, cpu):
    (a, b, c), _ = product_case("i8", "i8", 9, 20, 7)
    y, z = np.int32(-128), np.int32(2**30 + 77)
    payload, expected = QUANTIZED.format("9x7", "7x20", "9x20", "quantized_matmul"), c + (a - np.full(1, y)) @ (b - np.full(1, z))  # fmt: skip
    np.testing.assert_array_equal(evaluate.prepare(payload_ir.parse(payload))(a, b, y, z, c), expected)
    module = assert_runs(monkeypatch, cpu, payload, GROUP + TILED, [a, b, y, z, c], expected)
    assert not any(count(op, "arith.subi") for op in module.walk() if op.name == "scf.for" and count(op, "scf.for") == 1 and count(op, "vector.contract"))  # fmt: skip


@pytest.mark.parametrize(
    "case",
    [
        ("1x7x7x3", "3x3x3x9", "1x3x3x9", "conv_2d_nhwc_hwcf_q {strides = dense<2> : tensor<2xi64>}"),
        ("1x6x4x5", "8x6x2x2", "1x8x3x4", "conv_2d_nchw_fchw_q"),
        ("2x3x4", "2x4x5", "2x3x5", "quantized_batch_matmul"),
    ],
    ids=lambda case: case[-1].split()[0],
)
def test_other_quantized_ops(case):
    assert count(check(QUANTIZED.format(*case), GROUP + "vectorize()", cpu="x86-64"), "tensor.expand_shape") == 2


def test_a_zero_point_for_each_column(monkeypatch):
    payload = product("i8", "i8", 8, 9, 6)
    for old, new in {
        "%c: tensor": "%z: tensor<9xi8>, %c: tensor",
        "(k, j)>": "(k, j)>, affine_map<(i, j, k) -> (j)>",
        "%b : tensor<8x6xi8>, tensor<6x9xi8>": "%b, %z : tensor<8x6xi8>, tensor<6x9xi8>, tensor<9xi8>",
        "%sum: i32):": "%zero: i8, %sum: i32):\n%wide_zero = arith.extsi %zero : i8 to i32",
        "%term = arith.muli %wide_x, %wide_y": "%d = arith.subi %wide_y, %wide_zero : i32\n%term = arith.muli %wide_x, %d",
    }.items():
        payload = payload.replace(old, new)
    (a, b, c), _ = product_case("i8", "i8", 8, 9, 6)
    z = extreme_values("i8", 9)
    schedule = 'group_terms(match("linalg.generic"))\nvectorize()'
    assert_runs(monkeypatch, "alderlake", payload, schedule, [a, b, z, c], c + a @ (b.astype(np.int32) - z))


def test_zero_points_of_an_op_that_widens_both_factors(monkeypatch):
    cast_maps = ", ".join(f"affine_map<(i, k) -> ({each})>" for each in ("i, k", "i", "i, k"))
    maps = ", ".join(f"affine_map<(i, j, k) -> ({each})>" for each in ("i, k", "j, k", "i, j"))
    wide, square = "tensor<25x10xi32>", "tensor<25x25xi32>"
    payload = f"""
func.func @main(%a: tensor<25x10xi8>, %z: tensor<25xi8>, %c: {square}) -> {square} {{
  %empty = tensor.empty() : {wide}
  %x = linalg.generic {{indexing_maps = [{cast_maps}], iterator_types = ["parallel", "parallel"]}}
      ins(%a, %z : tensor<25x10xi8>, tensor<25xi8>) outs(%empty : {wide}) {{
  ^bb0(%in: i8, %zero: i8, %out: i32):
    %wide = arith.extsi %in : i8 to i32
    %wide_zero = arith.extsi %zero : i8 to i32
    %difference = arith.subi %wide, %wide_zero : i32
    linalg.yield %difference : i32
  }} -> {wide}
  %r = linalg.matmul indexing_maps = [{maps}] ins(%x, %x : {wide}, {wide}) outs(%c : {square}) -> {square}
  return %r : {square}
}}"""
    (a, _, c), _ = product_case("i8", "i8", 25, 25, 10)
    z = extreme_values("i8", 25)
    x = a.astype(np.int32) - z[:, None]
    assert wide not in str(assert_runs(monkeypatch, "haswell", payload, GROUP + "vectorize()", [a, z, c], c + x @ x.T))
    along_the_terms = payload.replace("(i, k) -> (i)>", "(i, k) -> (k)>").replace("<25xi8>", "<10xi8>")
    assert "is not a sum of products" in refusal(along_the_terms, GROUP)


def test_without_an_instruction_integers_are_left():
    payload = product("i8", "i8", 8, 8, 8)
    assert str(scheduled(payload, GROUP, "cortex-a53")) == str(payload_ir.parse(payload))


def test_other_ops_are_refused():
    payload = product("i8", "i8", 8, 8, 8)
    wrong = payload.replace("arith.addi", "arith.maxsi")
    assert "is not a sum of products of 8- or 16-bit" in refusal(wrong, 'group_terms(match("linalg.generic"))')
    assert "on buffers" in refusal(payload, "bufferize()\n" + GROUP)
