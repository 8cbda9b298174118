"""A schedule changes no bit of a result, unless it reorders a wide reduction or says `fast_math`."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.bits import assert_same_bits
from tests.support.linalg import function, generic, named, ops, row_reduction
from tests.support.native import runnable_cpus
from tests.support.scheduling import check, count, refusal, scheduled

OP = 'match("linalg.generic")'
EDGES = [
    0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    0.5,
    2.5,
    -1.5,
    1,
    -1,
    2,
    3,
    4,
    -2,
    300,
    7e4,
    3e9,
    -3e9,
    1e19,
    3e38,
    1e-40,
    -99,
]


def run(payload, schedule, *arguments, cpu=None):
    return payload_ir.compile(scheduled(payload, schedule, cpu), cpu=cpu)(*arguments)


def pointwise(body, size):
    return generic("i", [(str(size), "i")] * 3, body)


def through(integer, sign):
    return f"%n = arith.fpto{sign}i %x0 : f32 to {integer}\n%y = arith.{sign}itofp %n : {integer} to f32"


def shifted(name):
    operands = "%m = arith.bitcast %x0 : f32 to i32\n%n = arith.fptosi %x1 : f32 to i32"
    return f"{operands}\n%s = arith.{name} %m, %n : i32\n%y = arith.sitofp %s : i32 to f32"


BODIES = [
    *(f"%y = math.{name} %x0 : f32" for name in ("exp", "log", "erf", "tanh", "rsqrt", "sin", "round")),
    *(f"%y = {name} %x0, %x1 : f32" for name in ("math.powf", "arith.maximumf", "arith.minimumf", "arith.maxnumf")),
    *(through(integer, sign) for integer in ("i8", "i32", "i64") for sign in "su"),
    *map(shifted, ("shli", "shrsi", "shrui")),
    "%p = arith.mulf %x0, %x0 : f32\n%q = arith.mulf %x1, %x1 : f32\n%y = arith.subf %p, %q : f32",
    "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %acc, %p : f32",
]


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize("body", BODIES)
def test_vectors_give_the_bits_of_scalars(body, cpu):
    numbers = np.array([*EDGES, *np.random.default_rng(0).normal(0, 3, 9)], "f4")
    a, b = (grid.ravel() for grid in np.meshgrid(numbers, numbers))
    text = pointwise(body, a.size)
    assert_same_bits(run(text, "vectorize()", a, b, a, cpu=cpu), run(text, "", a, b, a, cpu=cpu))


@pytest.mark.parametrize("op", ["math.exp %k", "math.tanh %k", "math.rsqrt %k", "math.sin %k", "math.powf %x0, %k"])
def test_a_constant_gives_the_bits_of_an_argument(op):
    x = np.linspace(0.1, 9, 64, dtype="f4")
    variable = payload_ir.compile(payload_ir.parse(pointwise(f"%y = {op.replace('%k', '%x1')} : f32", 64)))
    for number in (0.7, 3.0, -2.0):
        text = pointwise(f"%k = arith.constant {number} : f32\n%y = {op} : f32", 64)
        assert_same_bits(run(text, "canonicalize()", x, x, x), variable(x, np.full_like(x, number), x))


@pytest.mark.parametrize(("operand", "flags", "left"), [("0.7", "", 1), ("0.0", "", 0), ("0.7", "fastmath<afn>", 0)])
def test_approximated_functions_fold_only_where_the_result_is_fixed_or_free(operand, flags, left):
    text = function([], f"%c = arith.constant {operand} : f32\n%r = math.exp %c {flags} : f32", "f32")
    assert count(scheduled(text, "canonicalize()"), "math.exp") == left


def plane_sum(element, update="arith.addf %acc, %x0"):
    return generic("jk", [("6x50", "j, k"), ("", "")], f"%y = {update} : {element}", element)


REORDERING = [f"interchange({OP}, [1, 0])", f"tile({OP}, [2, 8])", f"pack({OP}, [2, 5])", f"split({OP}, 1, [7])"]
REORDERING += [f"tile_reduction({OP}, [0, 8])", f"vectorize({OP}, along=1)"]


@pytest.mark.parametrize("step", REORDERING)
def test_a_narrow_sum_is_reordered_only_after_fast_math(step):
    assert "order" in refusal(plane_sum("f16"), step)
    x, zero = np.ones((6, 50), "f2"), np.zeros((), "f2")
    assert run(plane_sum("f16"), f"fast_math()\n{step}", x, zero) == 300


@pytest.mark.parametrize("step", ["vectorize()", f"vectorize({OP}, whole=true)", f"pad({OP}, [4, 64])"])
def test_a_narrow_sum_keeps_its_order(step):
    text, x = row_reduction("addf", "f16", "9x70"), np.random.default_rng(0).normal(size=(9, 70)).astype("f2")
    after = scheduled(text, step)
    assert str(after) != str(payload_ir.parse(text))
    for kernel in (payload_ir.compile(after), evaluate.prepare(after)):
        assert_same_bits(kernel(x, np.zeros(9, "f2")), np.add.accumulate(x, 1)[:, -1])


def test_a_narrow_vector_is_summed_in_order():
    text = function(["vector<40xf16>"], "%r = vector.reduction <add>, %a : vector<40xf16> into f16", "f16")
    x, module = np.array([2048, *[1] * 39], "f2"), payload_ir.parse(text)
    assert payload_ir.compile(module)(x) == evaluate.prepare(module)(x) == 2048


@pytest.mark.parametrize("step", REORDERING)
def test_a_reordered_sum_loses_its_promises(step):
    assert "nsw" not in str(scheduled(plane_sum("i8", "arith.addi %acc, %x0 overflow<nsw>"), step))
    after = str(scheduled(plane_sum("f32", "arith.addf %acc, %x0 fastmath<ninf,nsz>"), step))
    assert "ninf" not in after


def test_a_sum_that_keeps_its_order_keeps_its_promises():
    assert "nsw" in str(scheduled(plane_sum("i8", "arith.addi %acc, %x0 overflow<nsw>"), f"tile({OP}, [1, 8])"))


@pytest.mark.parametrize(
    "step", [f"pad({OP}, [0, 8])", f"pack({OP}, [0, 8])", f"tile_reduction({OP}, [0, 8])", "vectorize()"]
)
@pytest.mark.parametrize("combiner", ["maxnumf", "maximumf"])
def test_no_filler_breaks_a_promise(combiner, step):
    after = str(check(plane_sum("f32", f"arith.{combiner} %acc, %x0 fastmath<nnan,ninf>"), step))
    assert "nnan" not in after and "ninf" not in after


@pytest.mark.parametrize("step", [f"pad({OP}, [0, 0, 8])", f"pack({OP}, [0, 0, 8])", f"vectorize({OP}, along=2)"])
def test_a_sum_of_minus_zeros_stays_one(step):
    a, b, c = np.zeros((2, 37), "f4"), np.full((37, 3), -1, "f4"), np.full((2, 3), -0.0, "f4")
    assert_same_bits(
        run(named("matmul", "2x37", "37x3", "2x3"), f'generalize(match("linalg.matmul"))\n{step}', a, b, c), c
    )


def test_fast_math_marks_a_named_op_through_its_text():
    marked = scheduled(named("matmul", "4x8", "8x4", "4x4", element="bf16"), "fast_math()")
    assert str(ops(marked, "arith.addf")[0].attributes["fastmath"]) == "#arith.fastmath<reassoc, arcp, contract>"
    assert count(scheduled(marked, 'tile_reduction(match("linalg.matmul"), [0, 0, 4])'), "linalg.reduce") == 1


def test_fast_math_reaches_the_parts_of_a_softmax():
    type = "tensor<4x8xf32>"
    text = function([type, type], f"%r = linalg.softmax dimension(1) ins(%a : {type}) outs(%b : {type}) -> {type}")
    marked = scheduled(text, "fast_math()")
    assert "arcp" in str(ops(scheduled(marked, 'decompose(match("linalg.softmax"))'), "arith.divf")[0])


def test_fast_math_fuses_any_product():
    text = pointwise("%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %acc, %p : f32", 64)
    plain, fast = (scheduled(text, f"{first}\nvectorize()", "haswell") for first in ("", "fast_math()"))
    assert "vfmadd" not in payload_ir.compile(plain, cpu="haswell").assembly
    assert "vfmadd" in payload_ir.compile(fast, cpu="haswell").assembly


@pytest.mark.parametrize("options", ["", ", along=2", ", sizes=[2, 8, 4]", ", whole=true"])
@pytest.mark.parametrize(("narrow", "wide"), [("f32", "f32"), ("bf16", "f32"), ("i8", "i32")])
def test_a_sum_of_products_becomes_a_contraction_of_its_narrow_factors(narrow, wide, options):
    text = named("matmul", "5x11", "11x9", "5x9", element=narrow).replace(f"5x9x{narrow}", f"5x9x{wide}")
    after = check(text, f'vectorize(match("linalg.matmul"){options})')
    assert {str(op.operand("lhs").type.element) for op in ops(after, "vector.contract")} == {narrow}


def test_a_third_type_of_a_contraction_is_ignored():
    maps = "indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]"
    op = f'%r = vector.contract {{{maps}, iterator_types = ["reduction"]}} %a, %a, %b'
    text = function(["vector<4xf32>", "f32"], f"{op} : vector<4xf32>, vector<4xf32>, f32 into f32")
    assert run(text, "", np.arange(4, dtype="f4"), 1.0) == 15
