"""What a counted loop's record says of it. Ask through `interfaces.loops`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation, Value
    from payload_ir.core.linear import Linear
    from payload_ir.core.rewriter import Rewriter

    Bounds = tuple[int | Value | Linear, int | Value | Linear, int | Value]


class Looping(NamedTuple):
    """The loop has one block, whose arguments are its counters and then the values that it carries.

    A serial loop has one counter. Its terminator's operands are the next trip's values, and in the end its results.
    """

    ranges: Callable[[Operation], Sequence[Bounds]]
    """Each counter's lower bound, upper bound and step. A sum over values may hold minima and maxima."""
    set_ranges: Callable[[Rewriter, Operation, Sequence[Bounds]], None]
    """The ops that the new bounds need go at the insertion point."""
    inits: str | None = None
    """The last group of operands, which starts the carried values. Without one, the results are reductions."""
    is_parallel: bool = False
    """Whether the trips may run in any order, or at once."""
    is_unsigned: Callable[[Operation], bool] = lambda op: False
