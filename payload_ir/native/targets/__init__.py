"""The processors that code can be made for. Each architecture's module is tables, which this one reads."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from attrs import evolve

from payload_ir.native.targets.aarch64 import AARCH64
from payload_ir.native.targets.architecture import Architecture, Family
from payload_ir.native.targets.x86 import X86_64
from payload_ir.support.errors import Error, Location
from payload_ir.target import WORD_BYTES, Target

_KIB = 1024
_UNLISTED = Family("", "", 32, 512)

ARCHITECTURES = {architecture.name: architecture for architecture in (X86_64, AARCH64)}
# LLVM complains of a name that it does not know, so only these and the host's are passed on.
PROCESSORS = {
    name: (architecture, family)
    for architecture in ARCHITECTURES.values()
    for family in architecture.families
    for name in family.names.split()
}


def described(cpu: str, architecture: Architecture, features: Iterable[str]) -> Target:
    """Any processor, listed or not, from the features that it has. Those that we do not use are dropped."""
    known = frozenset(features).intersection(architecture.features)
    registers = [each for each in architecture.registers if known.issuperset(each.features.split())][-1]
    _, family = PROCESSORS.get(cpu, (architecture, _UNLISTED))
    return Target(
        cpu=cpu,
        vector_bytes=registers.bytes,
        vector_registers=registers.number,
        l1_bytes=family.l1_kib * _KIB,
        l2_bytes=family.l2_kib * _KIB,
        architecture=architecture.name,
        features=known,
        intrinsics=tuple(each for each in architecture.intrinsics if each.feature in known),
        dot_products=tuple(
            each
            for each in architecture.dot_products
            if each.feature in known and each.lanes * WORD_BYTES == registers.bytes
        ),
        streams_slowly=family.streams_slowly,
    )


@cache
def named(cpu: str | None) -> Target:
    """A processor by its LLVM name. None, "host" and "native" are this one."""
    if cpu in PROCESSORS:
        architecture, family = PROCESSORS[cpu]
        return described(cpu, architecture, family.features.split())
    if cpu is None or cpu in ("host", "native", host().cpu):
        return host()
    near = difflib.get_close_matches(cpu, PROCESSORS)
    remedy = f"did you mean {' or '.join(near)}?" if near else f"use one of: host, {', '.join(PROCESSORS)}"
    raise Error(f"unknown CPU {cpu!r}", Location.of_file("<cpu>"), help=remedy)


@cache
def host() -> Target:
    """The processor that this process runs on."""
    from llvmlite import binding

    name = binding.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    if name not in ARCHITECTURES:
        raise Error(f"the native engine does not support {name}", help="use the reference engine")
    architecture, cpu = ARCHITECTURES[name], binding.get_host_cpu_name()
    features = [feature for feature, is_present in binding.get_host_cpu_features().items() if is_present]
    if not architecture.is_detected_fully:
        features += PROCESSORS.get(cpu, (architecture, architecture.families[0]))[1].features.split()
    target = described(cpu, architecture, features)
    return evolve(target, l1_bytes=_cache_bytes(1) or target.l1_bytes, l2_bytes=_cache_bytes(2) or target.l2_bytes)


def lacking(architecture: str, features: Iterable[str]) -> list[str]:
    """What code for such a processor needs and this one does not have."""
    return [architecture] if architecture != host().architecture else sorted(set(features) - host().features)


def runs_here(target: Target) -> bool:
    return not lacking(target.architecture, target.features)


def _cache_bytes(level: int) -> int | None:
    """The size of a data cache, where Linux tells it."""
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        found, kind = (size.with_name(name).read_text().strip() for name in ("level", "type"))
        if found == str(level) and kind != "Instruction":
            return int(size.read_text().strip().removesuffix("K")) * _KIB
    return None
