"""Which iterations of a structured op must keep their order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.effects import effects_of
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import EffectKind, Resource
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_memref
from payload_ir.interfaces.arguments import SAME_OR_APART_FROM, are_marked_same_or_apart, mark_apart
from payload_ir.interfaces.structured import Structured, is_structured


def _pinned_loops(map: AffineMap) -> set[int]:
    """The loops whose counter can be told from the element that is accessed."""
    alone = (next(iter(form.terms)) for form in map.forms if len(form.terms) == 1)
    return {atom.position for atom in alone if isinstance(atom, Dim)}


def revisiting_loops(op: Structured, result: int) -> list[int]:
    """The loops along which one element of a result may be written again, whatever their iterator type says."""
    pinned, extents = _pinned_loops(op.init_maps[result]), op.static_extents
    return [loop for loop in range(op.rank) if loop not in pinned and extents[loop] != 1]


def carrying_loops(op: Structured) -> set[int]:
    """The loops whose iterations cannot run side by side."""
    return {loop for result in range(len(op.inits)) for loop in revisiting_loops(op, result)}


def plain_loops(map: AffineMap) -> dict[int, int]:
    """For each loop that a map uses just once, and as a whole result: the position of that result."""
    counts = Counter(leaf for form in map.forms for leaf in set(form.leaves()))
    return {loop: at for at, loop in enumerate(map.positions) if loop is not None and counts[Dim(loop)] == 1}


def keeps_order(op: Structured, result: int, tiled: Sequence[int], unit: Collection[int]) -> bool:
    """Whether a result's terms stay in order if these loops are tiled, outermost first; those in `unit` by 1."""
    loops = revisiting_loops(op, result)
    outer = [loop for loop in tiled if loop in loops]
    return outer == loops[: len(outer)] and all(loop in unit for loop in outer[:-1])


def reordered_result(op: Structured, tiled: Sequence[int], unit: Collection[int]) -> int | None:
    """A result that such tiling may change."""
    results = range(len(op.inits))
    return next((n for n in results if not keeps_order(op, n, tiled, unit) and combiner_of(op, n) is None), None)


def ordered_effect(op: Operation) -> Operation | None:
    """An op in the body that changes memory, or does what is unknown, so that the order of iterations shows."""
    for inner in op.walk():
        if inner is not op and not inner.regions:
            effects = effects_of(inner)
            if effects is None or any(e.kind is not EffectKind.READ and e.on is not Resource.RUN for e in effects):
                return inner
    return None


def overlapping_buffer(op: Operation) -> Value | None:
    """A buffer that one iteration of a linalg op may write where another reads or writes.

    Arguments count as apart only once they are marked, so a step calls `mark_operands_apart` first.
    """
    aliasing = Aliasing()

    def may_clash(rival: _Rival) -> bool:
        if rival.other is None:
            return True
        is_marked = rival.arguments is not None and are_marked_same_or_apart(*rival.arguments)
        return not is_marked and aliasing.may_overlap(rival.init, rival.other, op)

    repeating = (init for init in op.destinations if is_memref(init.type) and aliasing.may_repeat(init))
    return next(repeating, None) or next((rival.init for rival in _rivals(op, aliasing) if may_clash(rival)), None)


def mark_operands_apart(rewriter: Rewriter, op: Operation) -> None:
    """Mark the arguments that must be apart for `overlapping_buffer` to find nothing, if that would do.

    A caller may still run an elementwise op in place: no iteration then reads what another writes.
    """
    aliasing, in_step = Aliasing(), []
    for init, other, arguments in _rivals(op, aliasing):
        if arguments is not None:
            in_step.append(arguments)
        elif other is None or not aliasing.assume_apart(init, other, op):
            return
    aliasing.mark(rewriter)
    for first, second in in_step:
        mark_apart(rewriter, first, second, SAME_OR_APART_FROM)


class _Rival(NamedTuple):
    init: Value
    other: Value | None
    """None is any memory."""
    arguments: tuple[Value, Value] | None = None
    """Those that the two are views of, if it would do no harm were they one array."""


def _rivals(op: Operation, aliasing: Aliasing) -> Iterator[_Rival]:
    """Each buffer that the op writes, with each other that it uses, unless that is identical and used in step."""
    first = len(op.operands) - len(op.destinations)
    written = [at for at in range(first, len(op.operands)) if is_memref(op.operands[at].type)]
    if not written:
        return
    view = Structured(op) if is_structured(op) else None
    effects = (effect for inner in list(op.walk())[1:] for effect in inner.definition.effects(inner) or ())
    loaded = [effect.buffer for effect in effects if effect.kind is EffectKind.READ]
    for at in written:
        init = op.operands[at]
        for position, other in enumerate(op.operands):
            if position != at and is_memref(other.type):
                in_step = not view or (view.maps[position] == view.maps[at] and not revisiting_loops(view, at - first))
                if not (in_step and aliasing.are_identical(init, other)):
                    is_read_in_step = in_step and position < first
                    yield _Rival(init, other, aliasing.arguments_in_step(init, other) if is_read_in_step else None)
        yield from (_Rival(init, buffer) for buffer in loaded)
