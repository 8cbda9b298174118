"""A processor, as a schedule and the code generator see it."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

from attrs import field, frozen

from payload_ir.core.types import BF16, F16, F32, I1, IntegerType, Type, byte_size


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


class Accuracy(enum.Enum):
    """How a dot product differs from fused multiply-adds, one after another in some order."""

    EXACT = "it does not"
    FLUSHES = "it takes denormal factors and sums for zero"
    LOOSE = "it flushes, and does not round to nearest"


WORD_BYTES = 4
"""Of a lane of a dot product's sums, and of the terms that go into it."""


def fills_word(element: Type, count: int | None) -> bool:
    """Whether so many narrow elements are moved best as one integer."""
    return count in (2, 4) and element != I1 and count * byte_size(element) <= WORD_BYTES


def is_unsigned(element: Type) -> bool:
    return isinstance(element, IntegerType) and element.sign == "u"


def holds(wide: Type, narrow: Type) -> bool:
    """Whether each number of one type is one of the other. Signless integers count as signed."""
    if isinstance(wide, IntegerType) and isinstance(narrow, IntegerType) and wide.width > narrow.width:
        return not is_unsigned(wide) or is_unsigned(narrow)
    return wide == narrow


@frozen
class DotProduct:
    """An instruction that computes `total[i] + sum(left[i * terms + t] * right[i * terms + t] for t in range(terms))`.

    Each operand is one register. The factors are widened to the total's type, and integer sums wrap.
    """

    feature: str
    name: str
    """Of LLVM's intrinsic, which takes the total, `left` and `right`."""
    lanes: int
    left: Type
    right: Type
    total: Type
    accumulates: bool = True
    """If not, it takes no total and gives the sums alone."""
    accuracy: Accuracy = Accuracy.EXACT

    @property
    def terms(self) -> int:
        return WORD_BYTES // byte_size(self.left)

    def takes(self, left: Type, right: Type) -> bool:
        return holds(self.left, left) and holds(self.right, right)

    def is_allowed(self, is_fast_math: bool, has_no_denormals: bool) -> bool:
        """Whether it may stand for a sum that is so marked."""
        return (
            self.accuracy is Accuracy.EXACT or is_fast_math or (self.accuracy is Accuracy.FLUSHES and has_no_denormals)
        )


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
    dot_products: tuple[DotProduct, ...] = field(repr=False, eq=False)
    """Those that the features allow on whole registers, best first."""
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

    def dot_product(self, left: Type, right: Type, terms: int) -> DotProduct | None:
        """The best that sums so many products of such factors, taken in either order."""
        fitting = (each for each in self.dot_products if each.takes(left, right) or each.takes(right, left))
        return next((each for each in fitting if each.terms == terms), None)
