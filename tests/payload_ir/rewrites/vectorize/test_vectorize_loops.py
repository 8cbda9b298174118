import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.cleaning import main, ops
from tests.support.nests import nest, outcomes
from tests.support.scheduling import check, count, refusal, scheduled


def vectorized(body, loop=0, sizes="", element="i32", n=(19,), **shapes):
    """The scheduled module, whose results on both engines are those of the loops, bit for bit."""
    payload = nest(body, element, **(shapes or {"a": "64", "b": "64", "c": "64"}), n="")
    module = scheduled(payload, schedule(loop, sizes), cpu="haswell")
    for number in n:
        expected, *actual = outcomes(payload_ir.parse(payload), module, number)
        for arrays in actual:
            np.testing.assert_equal(arrays, expected)
    assert "vector<" in str(module)
    return module


def schedule(loop=0, sizes=""):
    return f'vectorize(match("scf.for")[{loop}]{sizes and f", sizes=[{sizes}]"})'


@pytest.mark.parametrize("span", ["n", "3, n, 2", "1, 44", "3"])
def test_any_range_and_remainder(span):
    module = vectorized(f"for i in range({span}): a[i] = b[i + 1] * c[0] + i", n=(-2, 5, 27, 63))
    assert count(module, "vector.transfer_write") > 0
    assert count(module, "memref.store") == ("n" in span)  # that of the loop over the last few trips


@pytest.mark.parametrize(
    ("statement", "transfers"),
    [
        ("a[3 * i] = b[2 * i + 1]", 2),
        ("a[40 - i] = b[60 - 2 * i]", 2),
        ("a[i] = b[i // 2]", 1),
        ("a[i] = b[c[i] + 20]", 2),
        ("a[c[i] + 20] = b[i]", 2),
        ("a[i] = a[i + 1]", 2),
        ("c[0] = b[i] + 1; a[i] = c[0] * c[0]", 2),
    ],
)
def test_strides_lookups_and_scratch_elements(statement, transfers):
    module = vectorized(f"for i in range(16): {statement}", sizes="8")
    assert count(module, "vector.transfer_read") + count(module, "vector.transfer_write") == transfers


@pytest.mark.parametrize("update", ["c[1] += a[i] * b[i]", "c[1] -= a[i]", "c[1] = min(a[i], c[1]); c[2] *= b[i]"])
@pytest.mark.parametrize("element", ["i32", "f64"])
def test_reductions_stay_in_registers(update, element):
    module = vectorized(f"for i in range(n): {update}", element=element, n=(0, 13))
    assert all(op.parent.name == "func.func" for op in ops(module, "memref.store"))


def test_an_outer_loop_with_a_sum_inside():
    body = """
    for i in range(3):
      for j in range(i, n):
        c[i, j] = 1.0
        for k in range(i): c[i, j] -= c[k, j] * a[i, k]
    """
    module = vectorized(body, 1, "8", "f32", a="3x3", c="3x24")
    (contraction,) = ops(module, "vector.contract")
    assert not [op for op in contraction.block if op.name == "vector.transfer_write"]


@pytest.mark.parametrize(
    "branches",
    [
        "if b[i] > 0: a[i] = c[i] // b[i]\n else: c[i] = 7",
        "if i > 0: a[i] = b[i - 1]",
        "if n > 5:\n  if i < 9: a[i] += 1",
        "if b[i] > 0:\n  for k in range(3): a[i] += c[k]",
        "if i > 70: a[i] = b[n * 100]",
    ],
)
def test_conditions(branches):
    vectorized(f"for i in range(20):\n {branches}", sizes="4", n=(2, 19))


def test_affine_loops_and_conditions():
    body = """
    affine.for %i = 0 to 8 {
      affine.if affine_set<(i) : (i - 3 >= 0)>(%i) {
        %v = affine.load %m[%i - 3] : M8
        affine.store %v, %o[%i] : M8
      }
    }"""
    assert count(check(main(body), 'vectorize(match("affine.for"))'), "vector.transfer_write") == 1


def test_a_carried_sum_under_a_condition():
    body = """
    %r = scf.for %i = %c0 to %c8 step %c1 iter_args(%sum = %x) -> f32 {
      %v = memref.load %m[%i] : M8
      %big = arith.cmpf ogt, %v, %x : f32
      %next = scf.if %big -> f32 { %more = arith.addf %sum, %v : f32  scf.yield %more : f32 } else { scf.yield %sum : f32 }
      scf.yield %next : f32
    }
    return %r : f32"""
    module = check(main(body), schedule(), 3.0, np.arange(8, dtype=np.float32))
    assert count(module, "scf.if") == 0


def test_a_short_distance_limits_the_lanes():
    body = "for i in range(40): a[i + 5] = a[i] + 1"
    assert "vector<4xi32>" in str(vectorized(body))
    assert "`sizes=[5]`" in refusal(nest(body, a="64"), schedule(sizes="8"))


@pytest.mark.parametrize("statement", ["a[i] = b[i + n]", "a[i] = b[i] // (c[i] - c[n])"])
def test_errors_stay(statement):
    module = scheduled(nest(f"for i in range(16): {statement}", a="16", b="16", c="16", n=""), schedule())
    for kernel in (evaluate.prepare(module), payload_ir.compile(module)):
        with pytest.raises(payload_ir.Error):
            kernel(*(np.arange(16, dtype=np.int32) for _ in range(3)), 1)


def test_no_check_is_left_in_a_triangle():
    payload = nest("for i in range(40):\n for j in range(i + 1): a[i, j] += a[i, j]", a="40x40")
    assert "branch_weights" not in payload_ir.compile(scheduled(payload, schedule(1))).llvm


@pytest.mark.parametrize(
    ("body", "step", "cause"),
    [
        ("for i in range(9): a[i + 1] = a[i]", schedule(), "at a distance of (i: 1)"),
        ("for i in range(9): a[b[i]] += 1", schedule(), "must come before"),
        ("for i in range(9): a[0] = a[0] * 3 + b[i]", schedule(), "only sums"),
        ("for i in range(9):\n for j in range(i): a[i] += b[j]", schedule(), "differ from lane to lane"),
        ("for i in range(0, 9, n): a[i] = 1", schedule(), "its step"),
        ("for i in range(1): a[i] = 1", schedule(), "fewer than two trips"),
        ("for k in range(9):\n for i in range(k): a[i] = 1", f"{schedule(1, 4)}\n{schedule(-1, 4)}", "enough trips"),
        ("for i in range(9): a[i] = 1", schedule(sizes="1"), "2 to 1024 lanes"),
        ("for i in range(9): a[i] = 1", schedule(sizes="2, 2"), "give one size"),
        ("for i in range(8): a[i] = 1", f"{schedule(sizes='2')}\n{schedule()}", "a lane cannot hold"),
        ("for i in range(9):\n for j in range(2): a[i] = 1", 'vectorize(match("scf.for"))', "pick one"),
    ],
)
def test_refusals(body, step, cause):
    assert cause in refusal(nest(body, a="16", b="16", n=""), step)


def test_a_loop_over_tensors_or_on_threads_is_refused():
    serial = """%r = scf.for %i = %c0 to %c8 step %c1 iter_args(%u = %t) -> T8 {
      %w = tensor.insert %x into %u[%i] : T8
      scf.yield %w : T8
    }"""
    assert "`bufferize` first" in refusal(main(serial, "%t: T8"), schedule())
    parallel = main("scf.forall (%i) in (8) { memref.store %x, %m[%i] : M8 }")
    assert "threads" in refusal(parallel, 'vectorize(match("scf.forall"))')


@pytest.mark.parametrize(("columns", "is_joined"), [(3, True), (2, False)])
def test_lanes_run_on_from_row_to_row_only_if_whole_rows_are_used(columns, is_joined):
    payload = nest(f"for i in range(20):\n for j in range({columns}): a[i, j] = b[i + 1, j]", a="21x3", b="21x3")
    module = scheduled(payload, 'vectorize(coalesce(match_loop("i")))', cpu="haswell")
    assert (count(module, "memref.load") == 0) == is_joined
    expected, *actual = outcomes(payload_ir.parse(payload), module, 0)
    np.testing.assert_equal(actual, [expected] * 2)


def test_a_carried_value_that_only_the_first_trip_reads():
    body = """%last = scf.for %i = %c0 to %c8 step %c1 iter_args(%before = %x) -> f32 {
      %is_first = arith.cmpi eq, %i, %c0 : index
      scf.if %is_first { memref.store %before, %u[%i] : M8 }
      %v = memref.load %m[%i] : M8
      scf.yield %v : f32
    }
    return %last : f32"""
    module = scheduled(main(body, "%u: M8"), schedule(), cpu="haswell")
    m, u = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    assert (evaluate.prepare(module)(5.0, m, u), u[0]) == (7, 5)
