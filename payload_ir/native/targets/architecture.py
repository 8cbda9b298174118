"""The form of the tables that describe an architecture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.target import DotProduct, Intrinsic


class Registers(NamedTuple):
    """The vector registers of a processor that has these features."""

    bytes: int
    number: int
    features: str


class Family(NamedTuple):
    """Processors that differ in nothing that we use. Names are LLVM's, with spaces between."""

    names: str
    features: str
    l1_kib: int
    l2_kib: int
    streams_slowly: bool = False


class Flag(NamedTuple):
    """A bit of the word that the architecture's probe gives for these arguments."""

    word: tuple[int, ...]
    bit: int


class Architecture(NamedTuple):
    name: str
    baseline: str
    """LLVM's name for the processor that has no optional feature."""
    features: Mapping[str, Sequence[Flag]]
    """All that code may use, each with the flags that show it at run time, in an order that is safe to probe.

    Every processor has the first.
    """
    probe: str
    """LLVM IR that defines `@ts.probe`, with the attributes `#2`."""
    registers: Sequence[Registers]
    """Narrowest first."""
    families: Sequence[Family]
    intrinsics: Sequence[Intrinsic]
    dot_products: Sequence[DotProduct]
    """Best first."""
    is_detected_fully: bool
    """Whether LLVM reports all of the host's features. If not, its name implies the rest."""
