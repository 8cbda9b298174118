import os

import pytest

from payload_ir.support import cgroups


@pytest.fixture
def quotas(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "HIERARCHIES", tmp_path)

    def write(memberships, files):
        for name, text in (files | {"cgroup": memberships}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("memberships", "files", "quota"),
    [
        ("0::/", {"memory.max": "4096\n"}, 4096),
        ("0::/a/b", {"a/memory.max": "4096", "a/b/memory.max": "max", "c/memory.max": "1"}, 4096),
        ("0::/a/b", {"a/memory.max": "4096", "a/b/memory.max": "2048"}, 2048),
        ("5:cpu:/x\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": "8192"}, 8192),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
        ("0::/", {"memory.max": "max"}, None),
    ],
)
def test_the_tightest_quota_of_memory_binds(quotas, memberships, files, quota):
    installed = cgroups.usable_memory()
    quotas(memberships, files)
    assert cgroups.usable_memory() == (quota or installed)


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/a", {"cpu.max": "250000 100000", "a/cpu.max": "400000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 3),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_the_tightest_quota_of_time_binds(quotas, monkeypatch, memberships, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    quotas(memberships, files)
    assert cgroups.usable_cores() == cores
