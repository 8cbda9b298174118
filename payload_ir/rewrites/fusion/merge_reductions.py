"""One pass for reductions that read the same tensor in the same way, such as two of a row's statistics."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.effects import is_pure, is_speculatable
from payload_ir.builders.structured import build_generic, clone_body, copy_labels
from payload_ir.core.definition import Indexing, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.structured import Structured

_MOST_RESULTS = 3  # the partial sums of more would not fit the registers


def merge_reductions(rewriter: Rewriter, ops: Iterable[Operation]) -> None:
    """Merge among these structured ops on tensors, given in program order. Handles go to the merged op."""
    earlier: dict[Hashable, Operation] = {}
    for op in ops:
        structured = Structured(op)
        if not any(structured.reductions) or len(structured.inputs) != 1 or None in structured.static_extents:
            continue
        is_uniform = len(set(structured.init_maps)) == 1 and structured.maps[0].is_permutation
        if not is_uniform or not all(map(is_pure, op.body.without_terminator())):
            continue
        # A sum that shared an op with a reduction whose order matters could no longer be split.
        may_regroup = all(combiner_of(structured, result.position) for result in op.results)
        key = op.block, structured.inputs[0], structured.maps[:2], structured.reductions, may_regroup
        first = earlier.get(key)
        fits = first is not None and len(first.results) + len(op.results) <= _MOST_RESULTS
        late = _starts_to_repeat(op, first) if first is not None and fits else None
        earlier[key] = op if first is None or late is None else _merge(rewriter, first, op, late)


def _starts_to_repeat(op: Operation, place: Operation) -> list[Operation] | None:
    """The fills and the like that `op` would need again before `place`. None if it needs anything else from after."""
    if not all(map(is_speculatable, op.body.without_terminator())) and not _only_pure_between(place, op):
        return None  # it may trap, and needs the assertion that may stand between
    late: dict[Operation, None] = {}
    pending = [*op.operands, *op.captured()]
    while pending:
        source = pending.pop().op
        if source is None or source.block is not place.block or source.is_before(place) or source in late:
            continue
        if not (source.name == "linalg.fill" or source.has(Trait.CONSTANT) or is_blank_tensor(source)):
            return None
        late[source] = None
        pending += source.operands
    return sorted(late, key=lambda source: source.order)


def _only_pure_between(first: Operation, last: Operation) -> bool:
    between = first.next
    while between is not None and between is not last and is_pure(between):
        between = between.next
    return between is last


def _merge(rewriter: Rewriter, first: Operation, second: Operation, late: Sequence[Operation]) -> Operation:
    values: dict[Value, Value] = {}
    with rewriter.before(first):
        for op in late:
            rewriter.clone(op, values)
        moved = rewriter.clone(second, values)
        one, other, split = Structured(first), Structured(moved), len(first.results)

        def body(arguments: Sequence[Value]) -> list[Value]:
            element, *sums = arguments
            ours = clone_body(rewriter, first, [element, *sums[:split]])
            return [*ours, *clone_body(rewriter, moved, [element, *sums[split:]])]

        indexing = Indexing((*one.maps, *other.init_maps), one.reductions)
        merged = build_generic(rewriter, one.inputs, [*one.inits, *other.inits], indexing, body)
    rewriter.erase(moved)
    for op, results in ((first, merged.results[:split]), (second, merged.results[split:])):
        copy_labels(rewriter, op, merged)
        rewriter.succeed(op, [merged])
        rewriter.replace(op, results)
    for op in reversed(late):
        if not any(result.uses for result in op.results):
            rewriter.succeed(op, [values[op.result].op or merged])
            rewriter.erase(op)
    return merged
