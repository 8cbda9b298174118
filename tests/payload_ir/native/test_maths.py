import math

import numpy as np
import pytest

from tests.support.bits import assert_same_bits
from tests.support.native import compiled, runnable_cpus

BOUNDS = {"exp": 6, "log": 2, "erf": 8, "tanh": 8, "rsqrt": 2, "sin": 1, "cos": 1}  # ULP, as in docs/native.md
EXACT = {
    "exp": np.exp,
    "log": np.log,
    "erf": np.vectorize(math.erf),
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
SPECIAL = np.array(
    [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-45, -1e-45, 1e-39, 3.4e38, -3.4e38, 88.7, 89, -103, 3], "f4"
)


def over_vectors(op, operands="%x", constants=""):
    return f"""
    func.func @main(%a: memref<?xf32>, %b: memref<?xf32>, %s: f32) {{
      %c0 = arith.constant 0 : index
      %c16 = arith.constant 16 : index
      %n = memref.dim %a, %c0 : memref<?xf32>
      %splat = vector.broadcast %s : f32 to vector<16xf32>
      {constants}
      scf.for %i = %c0 to %n step %c16 {{
        %x = vector.load %a[%i] : memref<?xf32>, vector<16xf32>
        %y = vector.load %b[%i] : memref<?xf32>, vector<16xf32>
        %z = {op} {operands} : vector<16xf32>
        vector.store %z, %b[%i] : memref<?xf32>, vector<16xf32>
      }}
      return
    }}"""


def assert_within(got, exact, ulps):
    rounded = exact.astype(np.float32)
    special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(got[special], rounded[special])
    assert (np.signbit(got) == np.signbit(rounded))[~np.isnan(rounded)].all()
    assert (np.abs(got - exact) / np.spacing(np.abs(rounded)))[~special].max(initial=0) <= ulps


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize("name", BOUNDS)
def test_error_bounds_over_the_whole_range(name, cpu):
    everywhere = np.random.default_rng(0).integers(0, 1 << 32, 1 << 17, np.uint32).view(np.float32)
    x = np.concatenate(
        [SPECIAL, everywhere, np.linspace(-10, 10, 1 << 16, dtype="f4"), np.linspace(-110, 90, 1 << 14, dtype="f4")]
    )
    _, got = compiled(over_vectors(f"math.{name}"), cpu=cpu)(x, np.empty_like(x), 0)
    with np.errstate(all="ignore"):
        assert_within(got, EXACT[name](x.astype(np.float64)), BOUNDS[name])


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_keep_their_bound_near_their_zeros(name, cpu):
    quarter_turns = np.concatenate([np.arange(1 << 16), np.random.default_rng(0).integers(1 << 23, size=1 << 18)])
    x = (quarter_turns * (np.pi / 2)).astype("f4")
    _, got = compiled(over_vectors(f"math.{name}"), cpu=cpu)(x, np.empty_like(x), 0)
    assert_within(got, EXACT[name](x.astype(np.float64)), 0.52)


def bases_and_exponents():
    """Each special case with each, any bits, and exponents that take the result all over the range of f32."""
    random, count = np.random.default_rng(0), 1 << 15
    special = np.concatenate([SPECIAL, np.array([0.5, -0.5, 5, -5, -6, 2.5, -3, 2**24 - 1, 2**24, 1 - 2**-24], "f4")])
    any_x, any_y = random.integers(0, 1 << 32, (2, count), np.uint32).view(np.float32)
    x = np.concatenate([abs(any_x), 1 + random.normal(size=count) * 2.0 ** random.uniform(-22, -2, count)], dtype="f4")
    y = (random.uniform(-155, 130, len(x)) / np.log2(x, dtype="f8")).astype("f4")
    pairs = [np.reshape(np.meshgrid(special, special), (2, -1)), (any_x, any_y), (x, y), (-x, y.round())]
    x, y = np.concatenate(pairs, axis=1)
    return x[: len(x) // 16 * 16].copy(), y[: len(x) // 16 * 16].copy()


@pytest.mark.parametrize("cpu", runnable_cpus())
def test_powers_keep_their_bound_and_the_special_cases_of_c(cpu):
    with np.errstate(all="ignore"):
        x, y = bases_and_exponents()
        _, got = compiled(over_vectors("math.powf", "%x, %y"), cpu=cpu)(x, y.copy(), 0)
        exact, is_product = np.power(x.astype("f8"), y.astype("f8")), np.isin(y, (-2, -1, 1, 2, 3, 4))
        assert_within(got[~is_product], exact[~is_product], 0.52)
        assert_within(got[is_product], exact[is_product], 3)


@pytest.mark.parametrize(("op", "operands"), [("math.sin", "%x"), ("math.cos", "%x"), ("math.powf", "%x, %y")])
def test_scalars_and_vectors_give_the_same_bits(op, operands):
    vectors = over_vectors(op, operands)
    scalars = vectors.replace("<16xf32>", "<1xf32>").replace("constant 16 :", "constant 1 :")
    with np.errstate(all="ignore"):
        x, y = bases_and_exponents()
    assert_same_bits(compiled(vectors)(x, y.copy(), 0)[1], compiled(scalars)(x, y.copy(), 0)[1])


@pytest.mark.parametrize("name", ["erf", "tanh"])
def test_sigmoids_reach_one_and_never_pass_it(name):
    x = np.linspace(2, 12, 1 << 16, dtype="f4")
    _, got = compiled(over_vectors(f"math.{name}"))(x, np.empty_like(x), 0)
    assert got.max() == 1
    assert (got[x > 9] == 1).all()


def extreme(name, a, b):
    """IEEE 754's, which orders zeros."""
    result = getattr(np, name)(a, b)
    negative = (np.logical_and if name == "maximum" else np.logical_or)(np.signbit(a), np.signbit(b))
    return np.where((a == 0) & (b == 0), np.where(negative, -0.0, 0.0), result).astype(np.float64)


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes_are_exact(name, cpu):
    a, b = (grid.ravel().copy() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        assert_within(
            compiled(over_vectors(f"arith.{name}f", "%x, %y"), cpu=cpu)(a, b.copy(), 0)[1], extreme(name, a, b), 0
        )
        for limit in ("0.0", "-0.0", "6.0"):
            text = over_vectors(f"arith.{name}f", "%x, %k", f"%k = arith.constant dense<{limit}> : vector<16xf32>")
            assert_within(compiled(text, cpu=cpu)(a, b.copy(), 0)[1], extreme(name, a, np.float32(limit)), 0)


def test_dividing_by_a_splat_is_correctly_rounded():
    kernel = compiled(over_vectors("arith.divf", "%x, %splat"))
    x = np.concatenate([SPECIAL, np.arange(1, 257, dtype="f4") * 41])
    with np.errstate(all="ignore"):
        for divisor in (*SPECIAL, np.float32(41)):
            assert_same_bits(kernel(x, x.copy(), divisor)[1], x / divisor)


@pytest.mark.parametrize("divisor", ["3.0", "41.0", "6.0", "1048575.0", "0.0", "1.0e-40", "3.0e38", "0x7F800000"])
def test_dividing_by_a_constant_is_correctly_rounded(divisor):
    text = over_vectors("arith.divf", "%x, %k", f"%k = arith.constant dense<{divisor}> : vector<16xf32>")
    everywhere = np.random.default_rng(0).integers(0, 1 << 32, 1 << 17, np.uint32).view(np.float32)
    x = np.concatenate([SPECIAL, everywhere, np.arange(1, 257, dtype="f4") * 41, np.arange(256, dtype="u4").view("f4")])
    with np.errstate(all="ignore"):
        assert_same_bits(compiled(text)(x, x.copy(), 0)[1], x / np.float32("inf" if "x" in divisor else divisor))


def test_arcp_allows_a_reciprocal():
    kernel = compiled(over_vectors("arith.divf", "%x, %splat fastmath<arcp>"))
    x = np.arange(1, 257, dtype="f4") * 41
    assert_same_bits(kernel(x, x.copy(), 41)[1], x * (1 / np.float32(41)))


@pytest.mark.parametrize("name", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_an_extreme_without_nan_or_signed_zeros_is_one_instruction(name):
    text = over_vectors(f"arith.{name}", "%x, %y fastmath<nnan,nsz>")
    a, b = np.random.default_rng(0).normal(size=(2, 32)).astype("f4")
    assert_same_bits(compiled(text)(a, b.copy(), 0)[1], getattr(np, f"{name[:3]}imum")(a, b))
    assert "vcmp" not in compiled(text, cpu="haswell").assembly


@pytest.mark.parametrize(("name", "winner"), [("minnumf", -0.0), ("maxnumf", 0.0)])
def test_a_scalar_loop_of_extremes_tells_the_zeros_apart(name, winner):
    text = f"""func.func @main(%x: memref<?xf32>, %start: f32) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %x, %c0 : memref<?xf32>
      %end = scf.for %i = %c0 to %n step %c1 iter_args(%best = %start) -> f32 {{
        %next = memref.load %x[%i] : memref<?xf32>
        %better = arith.{name} %best, %next : f32
        scf.yield %better : f32
      }}
      return %end : f32
    }}"""
    kernel = compiled(text)
    for place in range(67):
        x = np.where(np.arange(67) % 5, -winner, np.nan).astype("f")
        x[place] = winner
        found = kernel(x, np.nan)
        assert found == 0 and np.signbit(found) == np.signbit(winner)
