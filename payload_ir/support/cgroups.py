"""The quotas that Linux puts on this process, as it does in a container."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
HIERARCHIES = Path("/sys/fs/cgroup")


def settings(controller: str, file: str) -> Iterator[str]:
    """The text of that file in this process's control group and in each one above it: all of them bind."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 has one unnamed hierarchy
                for folder in (Path(group), *Path(group).parents):
                    with suppress(OSError):
                        yield (HIERARCHIES / controllers / folder.relative_to("/") / file).read_text().strip()


def usable_memory() -> int:
    """In bytes: the machine's, or less if a quota says so."""
    quotas = [*settings("memory", "memory.max"), *settings("memory", "memory.limit_in_bytes")]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(quota) for quota in quotas if quota.isdigit())])


def usable_cores() -> int:
    """Those that this process may run on, or as many as its quota of processor time keeps busy."""
    version_1 = zip(settings("cpu", "cpu.cfs_quota_us"), settings("cpu", "cpu.cfs_period_us"), strict=False)
    quotas = [*map(str.split, settings("cpu", "cpu.max")), *version_1]
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *(max(1, int(time) // int(period)) for time, period in quotas if time.isdigit())])
