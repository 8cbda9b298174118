"""What machine code needs around it to run. It is plain data, so that it can be saved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.support.errors import Location

ALIGNMENT = 64
"""Of all memory that the engine provides: a cache line, and the widest vector."""


class Failure(NamedTuple):
    """What status `n` means is item `n - 1` of a list of these."""

    message: str
    location: Location


class Data(NamedTuple):
    """A global. A variable is given its contents once, and keeps what calls write to it."""

    symbol: str
    size: int
    contents: bytes | memoryview | None  # None for zeros
    alignment: int
    is_variable: bool
    is_lent: bool = False
    """Whether the contents are a live model's, which may change them."""


class Import(NamedTuple):
    """A function that the payload only declares."""

    name: str
    location: Location

    @property
    def symbol(self) -> str:
        """Apart from the C library's names, which our own code uses too."""
        return f"ts.import.{self.name}"


class Needs(NamedTuple):
    cpu: str
    architecture: str
    features: Sequence[str]
    data: Sequence[Data]
    failures: Sequence[Failure]
    arena_bytes: int
    workspace_bytes: int
    """For each call that runs at once: its words, its arena and its stacks."""
    uses_heap: bool
    uses_pool: bool
    imports: Sequence[Import]
