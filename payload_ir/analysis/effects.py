"""What running an op does besides giving its results."""

from __future__ import annotations

from collections.abc import Iterator

from payload_ir.analysis.failures import can_fail
from payload_ir.core.definition import Effect, EffectKind, Trait
from payload_ir.core.ir import Operation

_CHANGES = (EffectKind.WRITE, EffectKind.FREE)
_PINNING = frozenset({Trait.TERMINATOR, Trait.SYMBOL, Trait.SYMBOL_TABLE})


def _run_by(op: Operation) -> Iterator[Operation]:
    """`op`, and the ops inside it whose effects count as its own."""
    pending = [op]
    while pending:
        op = pending.pop()
        yield op
        if op.regions and op.has(Trait.RECURSIVE_EFFECTS):
            for region in op.regions:
                for block in region.blocks:
                    pending.extend(block)


def effects_of(op: Operation) -> list[Effect] | None:
    """The effects on memory of an op and of the ops that it runs; None if any is unknown."""
    if not op.regions:
        return None if (own := op.definition.effects(op)) is None else list(own)
    found: list[Effect] = []
    for inner in _run_by(op):
        effects = inner.definition.effects(inner)
        if effects is None:
            return None
        found += effects
    return found


def is_pure(op: Operation) -> bool:
    """Whether it neither reads nor changes memory. It may still trap: see `is_speculatable`."""
    return all((effects := inner.definition.effects(inner)) is not None and not effects for inner in _run_by(op))


def is_speculatable(op: Operation) -> bool:
    """Whether it is pure, and harmless to run where it was not going to run."""
    return is_pure(op) and not any(inner.definition.may_trap(inner) for inner in _run_by(op))


def is_pinned(op: Operation) -> bool:
    """Whether its place is part of its meaning, so that it may not be erased, merged or moved on its own."""
    if op.successors or not _PINNING.isdisjoint(op.definition.traits):
        return True
    parent = op.parent
    if parent is None or parent.has(Trait.WRAPPER):
        return True
    return op.next is None and not op.definition.name and not parent.has(Trait.NO_TERMINATOR)  # an unknown terminator


def is_dead(op: Operation) -> bool:
    """Whether erasing it changes nothing: its results are unused, it at most reads and allocates, and cannot fail."""
    for result in op.results:
        if result.uses:
            return False
    return not is_pinned(op) and _changes_nothing(op) and not can_fail(op)


def _changes_nothing(op: Operation) -> bool:
    for inner in _run_by(op):
        effects = inner.definition.effects(inner)
        if effects is None or (effects and any(effect.kind in _CHANGES for effect in effects)):
            return False
    return True
