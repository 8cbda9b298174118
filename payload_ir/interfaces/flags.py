"""The flags of arithmetic ops. Some allow other rounding; the rest promise something of the values that an op meets."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from payload_ir.core.attributes import Attribute, DialectAttr
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter

FASTMATH = "fastmath"
FAST_FLAGS = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")
_FLOAT_PROMISES = frozenset({"nnan", "ninf"})
_INTEGER_PROMISES = ("overflowFlags", "isExact")


def fast_flags(attributes: Mapping[str, Attribute]) -> frozenset[str]:
    found = attributes.get(FASTMATH)
    words = {word.strip() for word in (found.body or "").split(",")} if isinstance(found, DialectAttr) else set()
    return frozenset(flag for flag in FAST_FLAGS if flag in words or "fast" in words)


def allows(op: Operation, *flags: str) -> bool:
    """Whether the op has all of these fastmath flags."""
    return FASTMATH in op.attributes and fast_flags(op.attributes).issuperset(flags)


def takes_fast_flags(op: Operation) -> bool:
    return any(each.name == FASTMATH for each in op.definition.properties)


def _fast_attribute(flags: Collection[str]) -> DialectAttr | None:
    body = "fast" if len(flags) == len(FAST_FLAGS) else ", ".join(flag for flag in FAST_FLAGS if flag in flags)
    return DialectAttr("arith.fastmath", body) if flags else None


def add_fast_flags(rewriter: Rewriter, op: Operation, flags: Collection[str]) -> None:
    rewriter.set_attribute(op, FASTMATH, _fast_attribute(fast_flags(op.attributes).union(flags)))


def hand_down_fast_flags(rewriter: Rewriter, source: Operation, op: Operation) -> None:
    """An op whose text has no body, such as `linalg.matmul`, holds the flags of the arithmetic that it stands for."""
    if FASTMATH in source.attributes:
        for inner in filter(takes_fast_flags, op.walk()):
            add_fast_flags(rewriter, inner, fast_flags(source.attributes) - _FLOAT_PROMISES)


def drop_promises(rewriter: Rewriter, op: Operation) -> None:
    """For an op that will meet values that it did not before: other partial sums, or padding."""
    for name in _INTEGER_PROMISES:
        rewriter.set_attribute(op, name, None)
    if (flags := fast_flags(op.attributes)) & _FLOAT_PROMISES:
        rewriter.set_attribute(op, FASTMATH, _fast_attribute(flags - _FLOAT_PROMISES))
