import numpy as np
import pytest

import payload_ir
from tests.support.nests import nest, outcomes
from tests.support.scheduling import count, refusal, scheduled

SHAPES = {"a": "12x12", "b": "12x12", "c": "12x12", "n": ""}


@pytest.mark.parametrize(
    ("body", "loops_left"),
    [
        ("for i in range(12):\n for j in range(12):\n  for k in range(12): c[i, j] += a[i, k] * b[k, j]", 0),
        ("for i in range(1, 11):\n for j in range(1, n): c[i, j] = a[i - 1, j] + a[j + 1, i] + j", 0),
        ("for i in range(1, 12, 3): c[i, 2] = a[11 - i, i]; b[0, 0] += c[i, 2]", 0),
        ("for i in range(4):\n for k in range(3): c[0, i] += a[n, 2 * i + k] * b[1, k]", 0),
        ("for i in range(n):\n for j in range(n - 1, n + 1): c[i, j] = 1", 0),
        ("for i in range(12):\n for j in range(i): c[i, j] += c[j, i]", 1),
        ("for i in range(1, 12):\n for j in range(12): c[i, j] = c[i - 1, j]", 1),
    ],
)
def test_raised_and_then_vectorized(body, loops_left):
    payload = nest(body, **SHAPES)
    raised = scheduled(payload, "raise_loops()")
    assert (count(raised, "linalg.generic"), count(raised, "scf.for")) == (1, loops_left)
    for module, n in ((raised, 0), (scheduled(payload, "vectorize(raise_loops())"), 7)):
        expected, *actual = outcomes(payload_ir.parse(payload), module, n)
        np.testing.assert_equal(actual, [expected] * 2)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(1, 12): c[i, 0] = c[i - 1, 0]", "at a distance of (i: 1)"),
        ("for i in range(12): c[i, a[i, 0]] = 1", "not a weighted sum"),
        ("for i in range(12): c[i, i] = 1", "a counter of its own"),
        ("for i in range(12): c[0, 0] += 1", "to give its extent"),
        ("for i in range(n): c[i, 0] = a[n - i, 0]", "runs backwards"),
        ("for i in range(0, 12, n): c[i, 0] = 1", "not fixed before"),
        ("for i in range(12):\n if i > 2: c[i, 0] = 1", "neither arithmetic"),
        ("for i in range(12):\n c[i, 0] = 1\n for j in range(1, 9): c[i, j] = c[i, j - 1]", "`distribute`"),
    ],
)
def test_a_loop_that_is_given_says_why_not(body, cause):
    payload = nest(body, **SHAPES)
    assert cause in refusal(payload, 'raise_loops(match("scf.for")[0])')
    assert cause in refusal(payload, 'raise_loops(match("func.func"))')
    assert count(scheduled(payload, "raise_loops()"), "linalg.generic") == 0
