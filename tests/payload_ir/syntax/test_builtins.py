"""Types and attributes print as they were read, and mean what they say."""

import math

import pytest

import payload_ir
from payload_ir.core import floats
from payload_ir.core.types import FLOAT_WIDTHS, FloatType


def attribute(text, before=""):
    return payload_ir.parse(f'{before}\n"my.op"() {{held = {text}}} : () -> ()').body.first.attributes["held"]


@pytest.mark.parametrize(
    "text",
    [
        *FLOAT_WIDTHS,
        *("i0", "i1", "si7", "ui64", "i4096", "index", "none", "complex<f16>", "tuple<>", "tuple<i1, tuple<f32>>"),
        *("() -> ()", "(i1, f32) -> index", "() -> ((i1) -> i1)", "!my.thing", '!my.box<"a>b", [1]>'),
        *("tensor<f32>", "tensor<?x0x3xbf16>", "tensor<*xi8>", 'tensor<4xf32, "sparse">', "tensor<2xvector<3xi1>>"),
        *("vector<f32>", "vector<2x[4]xf32>", "memref<*xf32, 3>", "memref<2xmemref<?xi8>>"),
        *("memref<2x?xf32, strided<[?, -1], offset: ?>, 1>", "memref<4x4xf32, affine_map<(d0, d1) -> (d1, d0)>>"),
        *("unit", "true", "-128 : i8", "255 : ui8", "0 : i0", "7 : index", f"{1 << 100} : i128", f"{1 << 9000:#x} : i9999"),
        *("-0.000000e+00 : f32", "0x7FC00001 : f32", "0xFF80 : bf16", "4.480000e+02 : f8E4M3FN", "0x80 : f8E5M2FNUZ"),
        *("1.000000e-01 : f128", "0x3FFF0000000000000000000000000001 : f128", "1.500000e+00 : f80", "4.000000e+00 : tf32"),
        *('"tab\\09quote\\22\\FF"', '"typed" : i32', '@a::@"b c"', "[1, 2 : i32, [unit]]", '{a, "b c" = {}}'),
        *("array<i1: true, false>", "array<f32: 1.000000e+00>", "array<i64>", "dense<> : tensor<0xf32>"),
        *("dense<[[1, -2], [3, 4]]> : tensor<2x2xi4>", "dense<1.000000e+00> : vector<8xf8E8M0FNU>"),
        *("dense<(1,2)> : tensor<3xcomplex<i8>>", 'dense<["a", "b"]> : tensor<2x!my.string>'),
        f"dense<{list(range(101))}> : tensor<101xi24>",
        *("sparse<[[0]], [5]> : tensor<9xi32>", "dense_resource<weights> : tensor<2xf32>", "distinct[0]<1 : i32>"),
        *("affine_map<(d0)[s0] -> (d0 * 2 - s0, d0 floordiv 4, -d0)>", "affine_set<(d0) : (d0 - 1 >= 0)>"),
        *('loc("a.py":1:2)', "#my.flag", "#my.pair<1, 2> : i32"),
    ],
    ids=lambda text: text[:50],
)  # fmt: skip
def test_it_prints_as_written(text):
    assert str(attribute(text)) == text


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("255 : i8", "-1 : i8"),
        ("0x10", "16 : i64"),
        ("0x3F800000 : f32", "1.0 : f32"),
        ("dense<[7, 7]> : tensor<2xi32>", "dense<7> : tensor<2xi32>"),
        ('dense<"0x010000FFFFFF"> : tensor<2xi24>', "dense<[1, -1]> : tensor<2xi24>"),
        ('dense<"0x010F"> : tensor<2xi4>', "dense<[1, -1]> : tensor<2xi4>"),
        ('dense<"0x05"> : tensor<3xi1>', "dense<[true, false, true]> : tensor<3xi1>"),
        ('dense<"0xFF"> : tensor<30xi1>', "dense<true> : tensor<30xi1>"),
        ("memref<4xf32, affine_map<(i) -> (i)>, 0>", "memref<4xf32>"),
        ("tensor< 2 x // a comment\n f32 >", "tensor<2xf32>"),
    ],
)
def test_two_spellings_of_one_attribute(text, same):
    assert attribute(text) == attribute(same)


def test_aliases_are_spelled_out_even_in_text_that_is_kept():
    found = attribute('[#map, #my.box<!row, "!row">]', "!row = tensor<4xf32>\n#map = affine_map<(i) -> (i)>")
    assert str(found) == '[affine_map<(d0) -> (d0)>, #my.box<tensor<4xf32>, "!row">]'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("256 : i8", "does not fit"),
        ("128 : si8", "does not fit"),
        ("-1 : ui8", "does not fit"),
        ("1.5 : i32", "does not fit"),
        ("1 : f32", "is not an `f32`"),
        ("i99999999", "at most 16,777,215 bits"),
        ("f33", "is not a type"),
        ("complex<index>", "integer or float parts"),
        ("array<i3: 1>", "whole bytes"),
        ("vector<0xf32>", "positive constant sizes"),
        ("tensor<2xtensor<2xf32>>", "cannot hold"),
        ("memref<2xf32, strided<[1, 1]>>", "do not fit its shape"),
        ("dense<[1, 2]> : tensor<3xi32>", "do not have the shape"),
        ("dense<[[1], [2, 3]]> : tensor<2x2xi32>", "differ in length"),
        ('dense<"0xZZ"> : tensor<i8>', "not hexadecimal"),
        ('dense<["a"]> : tensor<1xi8>', "a string is not"),
        ("dense<1> : tensor<?xi32>", "static shape"),
        ("affine_map<(i, j) -> (i * j)>", "not affine"),
        ("affine_map<(i) -> (j)>", "no dimension or symbol"),
        ("affine_set<(d0) : (d0 > 3)>", "expected `>=`"),
        ("{a, a}", "given twice"),
        ('"\\q"', "unknown escape"),
        ("#missing", "`#missing` is not defined"),
    ],
)
def test_it_is_refused(text, message):
    with pytest.raises(payload_ir.Error, match=message):
        attribute(text)


SMALL_FLOATS = [FloatType(name) for name, width in FLOAT_WIDTHS.items() if width <= 8]


@pytest.mark.parametrize("type", SMALL_FLOATS, ids=str)
def test_every_number_of_a_small_float_keeps_its_bits(type):
    numbers = {bits: value for bits in range(1 << type.width) if not math.isnan(value := floats.decode(bits, type))}
    assert [floats.encode(value, type) for value in numbers.values()] == list(numbers)


@pytest.mark.parametrize(
    ("name", "largest", "least"),
    [
        ("f4E2M1FN", 6, 2**-1),
        ("f6E2M3FN", 7.5, 2**-3),
        ("f6E3M2FN", 28, 2**-4),
        ("f8E3M4", 15.5, 2**-6),
        ("f8E4M3", 240, 2**-9),
        ("f8E4M3FN", 448, 2**-9),
        ("f8E4M3FNUZ", 240, 2**-10),
        ("f8E4M3B11FNUZ", 30, 2**-13),
        ("f8E5M2", 57344, 2**-16),
        ("f8E5M2FNUZ", 57344, 2**-17),
        ("f8E8M0FNU", 2**127, 2**-127),
    ],
)
def test_the_range_of_a_small_float(name, largest, least):
    values = [floats.decode(bits, FloatType(name)) for bits in range(1 << FLOAT_WIDTHS[name])]
    positive = [value for value in values if 0 < value < math.inf]
    assert (max(positive), min(positive)) == (largest, least)


@pytest.mark.parametrize(
    ("name", "value", "bits"),
    [
        ("bf16", 1 + 2**-8, 0x3F80),  # ties go to even
        ("bf16", 1 + 3 * 2**-8, 0x3F82),
        ("bf16", 1.7e308, 0x7F80),
        ("tf32", -2.0, 0x60000),
        ("f80", 1.0, 0x3FFF_8000_0000_0000_0000),
        ("f128", -2.0, 0xC000 << 112),
        ("f8E4M3FN", 1e9, 0x7F),  # it has no infinity
        ("f8E4M3FNUZ", -0.0, 0),
        ("f4E2M1FN", -1e9, 0xF),  # nor a NaN
    ],
)
def test_rounding(name, value, bits):
    assert floats.encode(value, FloatType(name)) == bits
