"""Each arith and math op, on a ragged vector and on scalars."""

import numpy as np
import pytest

import payload_ir
from tests.support.native import OTHER_CPUS, assert_matches_reference, function
from tests.support.scheduling import scheduled

SHAPE = (2, 11)
INTEGER_OPS = (
    "addi subi muli andi ori xori minsi maxsi minui maxui divsi divui remsi remui ceildivsi ceildivui floordivsi"
)
FLOAT_OPS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
UNARY_MATH = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2
    round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
DTYPES = {
    "f16": "f2",
    "bf16": "f4",
    "f32": "f4",
    "f64": "f8",
    "i8": "i1",
    "i13": "i2",
    "i32": "i4",
    "i64": "i8",
    "index": "i8",
}


def operands(element):
    generator = np.random.default_rng(1)
    if element[0] == "i":
        a, b = generator.integers(-120, 120, (2, *SHAPE))
        return a.astype(DTYPES[element]), np.where(b == 0, 7, b).astype(DTYPES[element])
    a, b = generator.normal(0, 2, (2, *SHAPE)).astype(DTYPES[element])
    a[1, :5], b[1, 3:8] = [np.inf, -np.inf, np.nan, 0, 2.5], [0, np.nan, np.inf, -0.5, 2]
    return a, b


def check(element, ops, arguments=None, **options):
    """Each op is its text, with `T` for the operands' type and `T[x]` for the same shape of x, and its result's element."""
    a, b = arguments or operands(element)
    for wrap, values in ((lambda e: f"vector<2x11x{e}>", (a, b)), (lambda e: e, (a[0, 0], b[0, 0]))):
        lines = [
            f"%r{i} = {text}".replace("T[r]", wrap(result)).replace("T", wrap(element))
            for i, (text, result) in enumerate(ops)
        ]
        results = {f"%r{i}": wrap(result) for i, (_, result) in enumerate(ops)}
        assert_matches_reference(
            function(f"%a: {wrap(element)}, %b: {wrap(element)}", "\n".join(lines), results), *values, **options
        )


@pytest.mark.parametrize("element", ["i8", "i13", "i32", "index"])
def test_integer_ops(element):
    ops = [(f"arith.{name} %a, %b : T", element) for name in INTEGER_OPS.split()]
    ops += [(f"math.{name} %a : T", element) for name in ("absi", "ctlz", "cttz", "ctpop")]
    ops += [
        (f"arith.cmpi {p}, %a, %b : T", "i1")
        for p in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
    ]
    check(element, ops)


def test_shifts_and_powers():
    a, b = operands("i32")
    ops = [(f"{name} %a, %b : T", "i32") for name in ("arith.shli", "arith.shrsi", "arith.shrui", "math.ipowi")]
    check("i32", ops, (a, b % 31))
    check("i32", ops[-1:], (a % 5 * 2 - 3, b % 7 - 3))


@pytest.mark.parametrize(
    "name", ["mulsi_extended %a, %b : T", "mului_extended %a, %b : T", "addui_extended %a, %b : T, vector<2x11xi1>"]
)
def test_ops_with_two_results(name):
    type = "vector<2x11xi64>"
    results = {"%x": type, "%y": "vector<2x11xi1>" if "add" in name else type}
    assert_matches_reference(
        function(f"%a: {type}, %b: {type}", f"%x, %y = arith.{name}".replace("T", type), results), *operands("i64")
    )


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_float_ops(element):
    ops = [(f"arith.{name} %a, %b : T", element) for name in FLOAT_OPS.split()]
    ops += [(f"arith.cmpf {predicate}, %a, %b : T", "i1") for predicate in FLOAT_PREDICATES.split()]
    ops += [(f"math.{name} %a : T", "i1") for name in ("isnan", "isinf", "isfinite", "isnormal")]
    check(element, [*ops, ("arith.negf %a : T", element), ("math.copysign %b, %b : T", element)], tolerance=0)


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_math_ops(element):
    ops = [(f"math.{name} %a : T", element) for name in UNARY_MATH.split()]
    check(element, ops + [(f"math.{text} : T", element) for text in ("atan2 %a, %b", "powf %a, %b", "fma %a, %b, %a")])


CASTS = {
    "f64": {"truncf": ["f32", "f16", "bf16"], "fptosi": ["i8", "i64"], "bitcast": ["i64"]},
    "f32": {"truncf": ["f16", "bf16"], "extf": ["f64"], "fptosi": ["i32"], "bitcast": ["i32"]},
    "bf16": {"extf": ["f32", "f64"], "bitcast": ["i16"]},
    "f16": {"extf": ["f32"], "fptosi": ["i13"], "bitcast": ["i16"]},
    "i32": {"extsi": ["i64"], "extui": ["i40"], "trunci": ["i1", "i4"], "sitofp": ["f16", "bf16", "f64"], "uitofp": ["f32", "bf16"], "index_cast": ["index"], "index_castui": ["index"]},
}  # fmt: skip


@pytest.mark.parametrize("element", CASTS)
def test_casts_are_exact(element):
    a, b = (np.nan_to_num(x, posinf=1 + 2**-8 + 2**-40, neginf=1e-40) for x in operands(element))
    ops = [(f"arith.{name} %a : T to T[r]", result) for name, results in CASTS[element].items() for result in results]
    check(element, ops, (a, b), tolerance=0)


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
def test_other_processors(element):
    names = (
        "arith.maximumf %a, %b",
        "arith.minimumf %a, %b",
        "arith.maxnumf %a, %b",
        "math.exp %a",
        "math.erf %a",
        "math.roundeven %a",
    )
    check(element, [(f"{name} : T", element) for name in names], cpus=OTHER_CPUS)


def test_the_low_byte_of_a_float_is_taken_in_vectors():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<8xi8> {
      %wide = arith.fptosi %x : tensor<8xf32> to tensor<8xi64>
      %byte = arith.trunci %wide : tensor<8xi64> to tensor<8xi8>
      return %byte : tensor<8xi8>
    }"""
    x = np.array([0.9, 200.5, -3.7, 513, 2**31 - 128, 2**31 + 256, -(2**31) - 256, 2**40], np.float32)
    module = scheduled(text, "vectorize()", cpu="haswell")
    assert payload_ir.compile(module)(x).tolist() == [0, -56, -3, 1, -128, 0, 0, 0]
    assert "cvttss2si" not in payload_ir.compile(module, cpu="haswell").assembly
