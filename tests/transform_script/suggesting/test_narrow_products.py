"""What is suggested for products of narrow numbers, and for those of a few rows."""

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.native.runtime.compiling import compile_module
from tests.support.dot_products import imitate, product, product_case
from tests.support.scheduling import check, count

IDENTITY = "affine_map<(i, j) -> (i, j)>"


def suggested(payload, cpu=None):
    module = payload_ir.parse(payload)
    schedule = transform_script.suggest(module, cpu=cpu)
    assert "Left alone" not in str(schedule)
    return transform_script.apply(module, schedule, cpu=cpu)


def widened(name, source, shape, narrow, cast):
    return f"""
  %{name}_empty = tensor.empty() : tensor<{shape}xf32>
  %{name} = linalg.generic {{indexing_maps = [{IDENTITY}, {IDENTITY}], iterator_types = ["parallel", "parallel"]}}
      ins(%{source} : tensor<{shape}x{narrow}>) outs(%{name}_empty : tensor<{shape}xf32>) {{
  ^bb0(%in: {narrow}, %out: f32):
    %wide = arith.{cast} %in : {narrow} to f32
    linalg.yield %wide : f32
  }} -> tensor<{shape}xf32>"""


def linear(rows, parameters, ops):
    """`c + x @ w.T`, where the ops give `x` and `w`."""
    maps = ", ".join(f"affine_map<(i, j, k) -> ({each})>" for each in ("i, k", "j, k", "i, j"))
    result = f"tensor<{rows}x40xf32>"
    return f"""
func.func @main({parameters}, %c: {result}) -> {result} {{{ops}
  %r = linalg.matmul indexing_maps = [{maps}] ins(%x, %w : tensor<{rows}x64xf32>, tensor<40x64xf32>) outs(%c : {result}) -> {result}
  return %r : {result}
}}"""


@pytest.mark.parametrize(("cpu", "mnemonic"), [("cascadelake", "vpdpbusd"), ("znver4", "vpdpbusd"), ("neoverse-v1", "sdot")])  # fmt: skip
def test_int8_uses_the_instruction(monkeypatch, cpu, mnemonic):
    case = "i8", "i8", 25, 64, 30, cpu == "znver4"
    module, (arguments, expected) = suggested(product(*case), cpu), product_case(*case)
    assert f"\t{mnemonic}\t" in compile_module(module, cpu=cpu).assembly
    np.testing.assert_array_equal(payload_ir.compile(module, cpu=imitate(monkeypatch, cpu))(*arguments), expected)


def test_factors_that_other_ops_widen():
    ops = widened("x", "a", "24x64", "bf16", "extf") + widened("w", "b", "40x64", "bf16", "extf")
    payload = linear(24, "%a: tensor<24x64xbf16>, %b: tensor<40x64xbf16>", ops)
    assert "vdpbf16ps" in compile_module(suggested(payload, "znver4"), cpu="znver4").assembly
    assert "no_denormals" in str(check(payload, 'group_terms(match("linalg.matmul"))', cpu="znver4"))


@pytest.mark.parametrize("rows", [1, 4, 12])
def test_weights_with_a_scale_for_each_group_are_never_stored_wide(rows):
    maps = ", ".join(f"affine_map<(j, g, k) -> ({each})>" for each in ("j, g, k", "j, g", "j, g, k"))
    ops = f"""{widened("cast", "b", "40x64", "i8", "sitofp")}
  %groups = tensor.expand_shape %cast [[0], [1, 2]] output_shape [40, 4, 16] : tensor<40x64xf32> into tensor<40x4x16xf32>
  %empty = tensor.empty() : tensor<40x4x16xf32>
  %scaled = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%groups, %s : tensor<40x4x16xf32>, tensor<40x4xf32>) outs(%empty : tensor<40x4x16xf32>) {{
  ^bb0(%in: f32, %scale: f32, %out: f32):
    %product = arith.mulf %in, %scale : f32
    linalg.yield %product : f32
  }} -> tensor<40x4x16xf32>
  %w = tensor.collapse_shape %scaled [[0], [1, 2]] : tensor<40x4x16xf32> into tensor<40x64xf32>"""
    payload = linear(rows, f"%x: tensor<{rows}x64xf32>, %b: tensor<40x64xi8>, %s: tensor<40x4xf32>", ops)
    text = str(check(payload, transform_script.suggest(payload_ir.parse(payload))))
    assert "tensor<40x64xf32>" not in text
    assert "tensor<40x4x16xf32>" not in text


def test_a_few_rows_read_a_large_operand_row_by_row():
    case = "i8", "i8", 2, 1100, 300
    module = payload_ir.parse(product(*case))
    schedule = transform_script.suggest(module, cpu="x86-64")
    assert "product_terms" in str(schedule)
    arguments, expected = product_case(*case)
    after = transform_script.apply(module, schedule, cpu="x86-64")
    assert count(after, "linalg.generic") == 0
    np.testing.assert_array_equal(payload_ir.compile(after)(*arguments), expected)


def test_a_product_that_rows_are_quantized_for_keeps_its_instruction():
    maps = {"map": IDENTITY, "row": "affine_map<(i, j) -> (i)>"}
    payload = """
func.func @main(%x: tensor<32x64xf32>, %w: tensor<64x32xi8>, %start: tensor<32xf32>, %c: tensor<32x32xi32>) -> tensor<32x32xi32> {{
  %peak = linalg.reduce {{ arith.maximumf }} ins(%x : tensor<32x64xf32>) outs(%start : tensor<32xf32>) dimensions = [1]
  %empty = tensor.empty() : tensor<32x64xi8>
  %q = linalg.generic {{indexing_maps = [{map}, {row}, {map}], iterator_types = ["parallel", "parallel"]}}
      ins(%x, %peak : tensor<32x64xf32>, tensor<32xf32>) outs(%empty : tensor<32x64xi8>) {{
  ^bb0(%in: f32, %most: f32, %out: i8):
    %scaled = arith.mulf %in, %most : f32
    %narrow = arith.fptosi %scaled : f32 to i8
    linalg.yield %narrow : i8
  }} -> tensor<32x64xi8>
  %r = linalg.matmul ins(%q, %w : tensor<32x64xi8>, tensor<64x32xi8>) outs(%c : tensor<32x32xi32>) -> tensor<32x32xi32>
  return %r : tensor<32x32xi32>
}}""".format(**maps)
    assert "vpdpbusd" in compile_module(suggested(payload, "znver4"), cpu="znver4").assembly
