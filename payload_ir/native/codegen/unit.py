"""One LLVM module: its functions, its data, and the failures that its code can report."""

from __future__ import annotations

import string
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.native.codegen.llvm.code import Code, typed
from payload_ir.native.targets import Machine
from payload_ir.support.errors import Location

# LLVM's optimiser takes more than linear time on functions that are longer or deeper, so they go without it.
_MAX_OPTIMISED_LINES = 20_000
_MAX_OPTIMISED_DEPTH = 32


class Failure(NamedTuple):
    """What status `n` means is item `n - 1` of the unit's list."""

    message: str
    location: Location


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def pool_source(machine: Machine, linkage: str) -> str:
    """The thread pool. Whoever uses it supplies `pthread_atfork`."""
    pause = "@llvm.x86.sse2.pause()" if machine.is_x86 else "@llvm.aarch64.hint(i32 1)"
    return string.Template(_source("pool.ll")).substitute(pause=pause, linkage=linkage)


class Unit:
    def __init__(self, machine: Machine, threads: int) -> None:
        self.machine, self.threads = machine, threads
        self.declarations: dict[str, str] = {}
        self.failures: list[Failure] = []
        self.data: dict[str, bytes] = {}
        self.globals: dict[Operation, str] = {}
        """The name in `data` of each `memref.global`."""
        self.variables: dict[Operation, int] = {}
        """Where in the arena those are that may be written."""
        self.callees: dict[Operation, str] = {}
        self.unwritten: list[Operation] = []
        """Those of `callees` that have no code yet."""
        self.is_parallel = False
        self._functions: dict[str, str] = {}

    def code(self) -> Code:
        return Code(self.machine, self.declarations)

    def define(self, parameters: Sequence[tuple[str, str]], code: Code, name: str | None = None) -> str:
        """Add a function that returns a status. Without a name, it is shared with any that has the same text."""
        plain = len(code) > _MAX_OPTIMISED_LINES or code.deepest > _MAX_OPTIMISED_DEPTH
        text = f"({typed(parameters)}) {'#1' if plain else '#0'} {{\n{code}\n}}"
        if name is None:
            return self._functions.setdefault(text, f"@ts.nest{len(self._functions)}")
        self._functions[f"{text} ; {name}"] = name
        return name

    def __str__(self) -> str:
        """All but the data, the thread pool and the exported function."""
        bits = 8 * self.machine.vectors.bytes
        common = f'noinline nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" "no-builtins"'
        return "\n\n".join(
            [
                *(f"define internal i32 {name}{text}" for text, name in self._functions.items()),
                _source("runtime.ll"),
                "\n".join(self.declarations.values()),
                f"attributes #0 = {{ {common} }}\nattributes #1 = {{ optnone {common} }}",
            ]
        )
