"""Which iterations of a structured op must keep their order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.effects import effects_of
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import EffectKind
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.boxes import Box, box_of
from payload_ir.interfaces.structured import Structured
from payload_ir.interfaces.views import base_of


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
        if inner is not op and inner.name != "cf.assert" and not inner.regions:
            effects = effects_of(inner)
            if effects is None or any(effect.kind is not EffectKind.READ for effect in effects):
                return inner
    return None


def overlapping_buffer(op: Structured) -> Value | None:
    """A buffer that one iteration may write where another reads or writes, as far as the payload shows.

    Different arguments and allocations are taken not to overlap, as linalg's iterator types promise.
    """
    loads = [(inner.operands[0], None) for inner in op.op.walk() if inner.name == "memref.load"]
    accesses: list[tuple[Value, AffineMap | None]] = [*zip(op.op.operands, op.maps, strict=True), *loads]
    for written in range(len(op.inputs), len(op.op.operands)):
        buffer, map = accesses[written]
        if not isinstance(buffer.type, MemRefType):
            continue
        for position, (other, other_map) in enumerate(accesses):
            if position == written or base_of(other) is not base_of(buffer):
                continue
            in_step = (
                other_map == map and _same_view(buffer, other) and not revisiting_loops(op, written - len(op.inputs))
            )
            if not in_step and not _apart(buffer, other):
                return buffer
    return None


def _sibling_boxes(a: Value, b: Value) -> tuple[Box, Box] | None:
    first, second = a.defined_by("memref.subview"), b.defined_by("memref.subview")
    return (box_of(first), box_of(second)) if first and second and first.operands[0] is second.operands[0] else None


def _same_view(a: Value, b: Value) -> bool:
    boxes = _sibling_boxes(a, b)
    return a is b or (boxes is not None and boxes[0] == boxes[1] and a.type == b.type)


def _apart(a: Value, b: Value) -> bool:
    boxes = _sibling_boxes(a, b)
    return boxes is not None and any(
        is_nonnegative(first.stride) and is_nonnegative(second.stride) and is_nonnegative(later.offset - earlier.end)
        for first, second in zip(*boxes, strict=True)
        for earlier, later in ((first, second), (second, first))
    )
