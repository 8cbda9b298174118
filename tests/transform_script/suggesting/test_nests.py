import attrs
import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.native import targets
from tests.support.nests import nest, outcomes
from transform_script.suggesting.nests import kernels, planner

SHAPES = {**dict.fromkeys("abc", "26x26"), **dict.fromkeys("xy", "200x26"), **dict.fromkeys("pq", "200x3")}
NESTS = {
    "product": (
        """
        for i in range(26):
          for j in range(26):
            c[i, j] = 0
            for k in range(26): c[i, j] += a[i, k] * b[k, j]
        """,
        "distribute raise_loops pack_operand",
    ),
    "min plus": (
        "for k in range(26):\n for j in range(26):\n  for i in range(26): c[i, j] = min(c[i, j], a[i, k] + b[k, j])",
        "interchange tile parallelize unroll_and_jam vectorize",
    ),
    "triangle of dot products": (
        "for i in range(26):\n for k in range(26):\n  for j in range(i + 1): c[i, j] += a[i, k] * a[j, k]",
        "interchange unroll_and_jam vectorize",
    ),
    "column sums": (
        "for j in range(26):\n for i in range(26): c[0, j] += a[i, j] * b[i, j]",
        "interchange unroll_and_jam vectorize",
    ),
    "a row read twice": (
        """
        for i in range(26):
          for j in range(26): c[0, i] += a[i, j] * b[0, j]
          for j in range(26): b[1, j] += a[i, j] * c[0, i]
        """,
        "unroll_and_jam vectorize",
    ),
    "a scratch element": (
        """
        for j in range(26):
          b[0, 0] = 0
          for k in range(26): b[0, 0] += a[k, j]
          c[0, j] = b[0, 0]
        """,
        "vectorize",
    ),
    "elimination": (
        """
        for j in range(26):
          for k in range(j): c[0, j] -= c[0, k] * a[k, j]
          c[0, j] *= 3
        """,
        "sink interchange unswitch vectorize",
    ),
    "transposition": (
        "for i in range(26):\n for j in range(26): c[i, j] = a[j, i]",
        "raise_loops tile prefetch vectorize",
    ),
    "two sweeps": (
        """
        for t in range(3):
          for i in range(1, 199):
            for j in range(1, 25): y[i, j] = x[i - 1, j] + x[i + 1, j - 1]
          for i in range(1, 199):
            for j in range(1, 25): x[i, j] = y[i - 1, j + 1] + y[i + 1, j]
        """,
        "fuse_loops skew tile vectorize",
    ),
    "sweeps and a border": (
        """
        for t in range(3):
          for j in range(26): y[0, j] = a[t, j]
          for i in range(1, 200):
            for j in range(26): y[i, j] += x[i, j] - x[i - 1, j]
          for i in range(199):
            for j in range(25): x[i, j] -= y[i + 1, j] - y[i, j + 1]
        """,
        "fuse_loops sink skew tile vectorize",
    ),
    "shortest paths": (
        "for k in range(26):\n for i in range(26):\n  for j in range(26): a[i, j] = min(a[i, j], a[i, k] + a[k, j])",
        "unswitch vectorize",
    ),
    "channels": ("for i in range(199):\n for j in range(3): q[i, j] = p[i, j] + p[i + 1, j]", "coalesce vectorize"),
    "weighted channels": ("for i in range(200):\n for j in range(3): q[i, j] = p[i, j] * a[0, j]", "unroll vectorize"),
    "every other element": (
        "for i in range(26):\n for j in range(13): c[i, j] = max(a[i, 2 * j], a[i, 2 * j + 1])",
        "vectorize",
    ),
    "a recurrence": (
        "for i in range(1, 26):\n for j in range(1, 25): a[i, j] = a[i - 1, j + 1] - a[i, j - 1] * 3",
        "skew unroll_and_jam",
    ),
}


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    """So that small nests outgrow its cache, and are worth its threads."""
    tiny = attrs.evolve(targets.named("haswell"), l2_bytes=2048)
    monkeypatch.setattr("transform_script.suggesting.named", lambda cpu: tiny)
    for module in (kernels, planner):
        monkeypatch.setattr(module, "WORTH_THREADS", 10_000)


def results(module):
    random = np.random.default_rng(0)
    arrays = [random.integers(-9, 9, shape, np.int32) for shape in [(26, 26)] * 3 + [(200, 26)] * 2 + [(200, 3)] * 2]
    payload_ir.compile(module, threads=2)(*arrays)
    return arrays


@pytest.mark.parametrize("name", NESTS)
def test_each_kind_of_nest_gets_its_steps_and_keeps_its_results(name):
    body, steps = NESTS[name]
    module = payload_ir.parse(nest(body, **SHAPES))
    schedule = transform_script.suggest(module)
    planned = str(schedule).partition("All the rest")[0]
    assert [step for step in steps.split() if f"{step}(" in planned] == steps.split(), planned
    np.testing.assert_equal(results(transform_script.apply(module, schedule)), results(module))


def test_the_scale_of_a_product_is_applied_once():
    body = "for i in range(32):\n for j in range(32):\n  for k in range(9): c[i, j] += 3.0 * a[i, k] * b[k, j]"
    module = payload_ir.parse(nest(body, "f32", a="32x9", b="9x32", c="32x32"))
    schedule = transform_script.suggest(module)
    assert "distribute(raised)" in str(schedule)
    expected, *actual = outcomes(module, transform_script.apply(module, schedule), 0)
    np.testing.assert_equal(actual, [expected] * 2)


def test_counters_may_have_any_name_and_alike_nests_share_a_section():
    loops = "for row in range(26):\n for column in range(26): {}[row, column] += 1\n"
    text = nest(loops.format("a") + loops.format("b"), **SHAPES).replace("%column", "%in.0")
    module = payload_ir.parse(text)
    schedule = transform_script.suggest(module)
    assert str(schedule).count("def ") == 1
    scheduled = transform_script.apply(module, schedule)
    assert str(scheduled).count("memref.store") == 0
    np.testing.assert_equal(results(scheduled), results(module))


def test_parallel_loops_are_planned_too():
    text = nest("c[0, 0] = 1", **SHAPES).replace(
        "return",
        """affine.parallel (%j, %i) = (0, 0) to (26, 200) {
          %v = affine.load %x[%i, %j] : memref<200x26xi32>
          affine.store %v, %y[%i, %j] : memref<200x26xi32>
        }
        return""",
    )
    module = payload_ir.parse(text)
    scheduled = transform_script.apply(module, transform_script.suggest(module))
    assert "vector.transfer_write" in str(scheduled) and "permutation_map" not in str(scheduled)
    np.testing.assert_equal(results(scheduled), results(module))


@pytest.mark.parametrize(("copies", "is_planned"), [(4, True), (16, False)])
def test_a_nest_that_is_unrolled_far_is_left_alone(copies, is_planned):
    updates = "".join(f"\n  a[i + {row}, j] += b[i, j]" for row in range(copies))
    payload = nest(f"for i in range(0, 64, {copies}):\n for j in range(64):{updates}", a="64x64", b="64x64")
    module = payload_ir.parse(payload)
    scheduled = transform_script.apply(module, transform_script.suggest(module))
    assert ("vector<" in str(scheduled)) == is_planned
