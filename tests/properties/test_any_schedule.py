"""Any sequence of steps keeps every bit of a payload's results, and its errors, on both engines.

`PROPERTY_CASES` sets how many cases there are in all. They are the same on every run.
"""

import os

import pytest

from tests.properties.cases import run_case
from tests.properties.payloads import KINDS

CASES = int(os.environ.get("PROPERTY_CASES", 200))
SHARDS = max(1, CASES // 1000)  # so that several processes can share them
WEIGHT = sum(weight for _, weight in KINDS.values())


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("kind", KINDS)
def test_results_and_errors_stay(kind, shard):
    changes, failures = [], []
    for seed in range(shard, round(CASES * KINDS[kind][1] / WEIGHT), SHARDS):
        notes = []
        try:
            changes += run_case(kind, seed, notes.append)
        except Exception as error:  # the other cases still run, so that one report has them all
            failures.append(f"python -m tests.properties.cases {kind} {seed}: {'; '.join(notes)}: {error!r:.300}")
    assert not failures, "\n".join(failures)
    assert sum(changes) > len(changes) / 5, "refusing everything is no solution"
