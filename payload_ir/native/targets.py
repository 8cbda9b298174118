"""The processors that code can be made for."""

from __future__ import annotations

import difflib
import enum
from functools import cache
from pathlib import Path

from attrs import frozen

from payload_ir.support.errors import Error, Location
from payload_ir.target import Target

_KIB = 1024


class Vectors(enum.Enum):
    """An instruction set: its architecture, the bytes of a register, their number, and the features it needs."""

    SSE = ("x86_64", 16, 16, ())
    AVX2 = ("x86_64", 32, 16, ("avx2", "fma", "f16c", "bmi2"))
    AVX512 = ("x86_64", 64, 32, ("avx512f", "avx512vl", "avx512bw", "avx512dq"))
    NEON = ("aarch64", 16, 32, ())

    def __init__(self, architecture: str, bytes: int, registers: int, features: tuple[str, ...]) -> None:
        self.architecture, self.bytes, self.registers, self.features = architecture, bytes, registers, features


# LLVM aborts on a name that it does not know, so only these are passed on. Sizes are KiB of L1 data and L2 cache.
_FAMILIES = (
    (Vectors.SSE, 32, 256, "x86-64 x86-64-v2 nehalem westmere"),
    (Vectors.AVX2, 32, 256, "x86-64-v3 haswell broadwell skylake"),
    (Vectors.AVX2, 48, 1280, "alderlake raptorlake meteorlake arrowlake lunarlake"),
    (Vectors.AVX2, 32, 512, "znver1 znver2 znver3"),
    (Vectors.AVX512, 32, 1024, "x86-64-v4 skylake-avx512 cascadelake cooperlake znver4"),
    (Vectors.AVX512, 48, 512, "icelake-client rocketlake"),
    (Vectors.AVX512, 48, 1280, "icelake-server tigerlake"),
    (Vectors.AVX512, 48, 2048, "sapphirerapids emeraldrapids graniterapids"),
    (Vectors.AVX512, 48, 1024, "znver5"),
    (Vectors.NEON, 32, 512, "cortex-a53 cortex-a55 cortex-a72 cortex-a76 cortex-a78"),
    (Vectors.NEON, 64, 1024, "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 ampere1"),
    (Vectors.NEON, 128, 4096, "apple-m1 apple-m2 apple-m3 apple-m4"),
)
_NAMED = {name: (vectors, l1, l2) for vectors, l1, l2, names in _FAMILIES for name in names.split()}


@frozen
class Machine:
    """A target, with what the code generator needs to know besides."""

    target: Target
    vectors: Vectors
    features: str = ""  # LLVM's list; empty for those that the CPU's name implies

    @property
    def is_x86(self) -> bool:
        return self.vectors.architecture == "x86_64"

    @property
    def streams_slowly(self) -> bool:
        """Whether a core writes memory faster through the caches than past them, as Skylake's server cores do."""
        return self.target.cpu in ("skylake-avx512", "cascadelake", "cooperlake")

    @property
    def runs_here(self) -> bool:
        here = machine(None).vectors
        return here.architecture == self.vectors.architecture and here.bytes >= self.vectors.bytes


def host() -> Target:
    """The processor that this process runs on."""
    return machine(None).target


def named(cpu: str | None) -> Target:
    """A processor by its LLVM name. None, "host" and "native" are this one."""
    return machine(cpu).target


@cache
def machine(cpu: str | None) -> Machine:
    if cpu is None or cpu in ("host", "native"):
        return _host_machine()
    if cpu not in _NAMED:
        near = difflib.get_close_matches(cpu, _NAMED)
        remedy = f"did you mean {' or '.join(near)}?" if near else f"use one of: host, {', '.join(_NAMED)}"
        raise Error(f"unknown CPU {cpu!r}", Location.of_file("<cpu>"), help=remedy)
    vectors, l1, l2 = _NAMED[cpu]
    return Machine(Target(cpu, vectors.bytes, vectors.registers, l1 * _KIB, l2 * _KIB), vectors)


def _host_machine() -> Machine:
    from llvmlite import binding

    cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    architecture = binding.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    usable = [v for v in Vectors if v.architecture == architecture and all(map(features.get, v.features))]
    if not usable:
        raise Error(f"the native engine does not support {architecture}", help="use the reference engine")
    vectors = usable[-1]
    _, l1, l2 = _NAMED.get(cpu, (vectors, 32, 512))
    target = Target(cpu, vectors.bytes, vectors.registers, _cache_bytes(1) or l1 * _KIB, _cache_bytes(2) or l2 * _KIB)
    return Machine(target, vectors, features.flatten())


def _cache_bytes(level: int) -> int | None:
    """The size of a data cache, where Linux tells it."""
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        found, kind = (size.with_name(name).read_text().strip() for name in ("level", "type"))
        if found == str(level) and kind != "Instruction":
            return int(size.read_text().strip().removesuffix("K")) * _KIB
    return None
