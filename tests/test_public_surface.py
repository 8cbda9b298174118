"""What has been released must keep working: the API, the flags, the steps, and stored schedules."""

import pytest

import transform_script
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, count
from tests.support.surface import PINNED, surface


def test_nothing_released_is_gone_or_changed():
    current = surface()
    assert [line for line in PINNED.read_text().splitlines() if line not in current] == []


def test_nothing_becomes_public_by_accident():
    pinned = PINNED.read_text().splitlines()
    assert [line for line in surface() if line not in pinned] == [], "if meant, run python -m tests.support.surface"


@pytest.mark.parametrize("ending", ["tfs", "yaml", "mlir"])
def test_a_stored_schedule_of_version_1(ending):
    after = check(PAYLOAD, transform_script.load(PINNED.with_name(f"version_1.{ending}")))
    assert [count(after, name) for name in ("scf.for", "linalg.matmul", "linalg.generic")] == [1, 1, 1]
    assert {op.parent.name for op in after.walk() if op.name == "linalg.fill"} == {"scf.for"}
