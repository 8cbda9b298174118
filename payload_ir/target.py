"""A processor, as a schedule and the code generator see it."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

from attrs import field, frozen

from payload_ir.core.types import BF16, F16, F32, I1, Type, byte_size


class Meaning(enum.Enum):
    """What an intrinsic computes from its operands `a` and `b`, lane by lane."""

    LESSER = "a if a < b, and otherwise b"
    GREATER = "a if a > b, and otherwise b"
    SCALE = "a times 2 to the power of floor(b)"
    STORE_FENCE = "nothing: it waits for the stores that bypass the cache"
    PAUSE = "nothing: it tells the core that it is in a spin loop"


@frozen
class Intrinsic:
    """An instruction that LLVM selects reliably only if it is asked for by name."""

    meaning: Meaning
    feature: str
    name: str
    operands: tuple[Type, ...] = ()
    result: Type | None = None
    immediates: tuple[tuple[str, str], ...] = ()
    """The LLVM type and value of each constant argument that follows the operands."""


@frozen
class Target:
    """`payload_ir.native.targets` describes the host, or a CPU by name."""

    cpu: str
    vector_bytes: int
    vector_registers: int
    l1_bytes: int
    l2_bytes: int
    architecture: str
    features: frozenset[str] = field(repr=False)
    """By LLVM's names. Code uses these and no others, so it runs on any processor that has them."""
    intrinsics: tuple[Intrinsic, ...] = field(repr=False, eq=False)
    """Those that the features allow."""
    streams_slowly: bool = field(repr=False)
    """Whether a core writes memory faster through the caches than past them."""

    def lanes(self, element: Type) -> int:
        return max(1, self.vector_bytes // byte_size(element))

    def working_lanes(self, element: Type) -> int:
        """In a register that is computed on. There, narrow floats are f32, and a mask is as wide as one for f32."""
        return self.lanes(F32 if element in (F16, BF16, I1) else element)

    def registers_for(self, shape: Sequence[int], element: Type) -> int:
        """Each row of a vector is cut into registers of its own."""
        return math.prod(shape[:-1]) * -(-shape[-1] // self.working_lanes(element)) if shape else 1

    def intrinsic(self, meaning: Meaning, *operands: Type) -> Intrinsic | None:
        """The first with that meaning on operands of those types."""
        return next((each for each in self.intrinsics if each.meaning is meaning and each.operands == operands), None)
