"""One pass for elementwise ops that read mostly the same inputs, such as an image's two gradients."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from payload_ir.analysis.effects import is_speculatable
from payload_ir.builders.structured import build_generic, clone_body, copy_labels
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import Structured

_LEAST_SHARED = 3  # inputs; fewer do not pay for an op that is harder to fuse
_MOST_RESULTS = 3


def merge_siblings(rewriter: Rewriter, ops: Iterable[Operation]) -> list[Operation]:
    """Merge among these structured ops on tensors, given in program order. Returns those that are left."""
    earlier: dict[Hashable, Operation] = {}
    left: dict[Operation, None] = {}
    for op in ops:
        if _may_merge(structured := Structured(op)):
            key = op.block, tuple(structured.static_extents)
            if (first := earlier.get(key)) is not None and _are_siblings(Structured(first), structured):
                del left[first]
                op = _merge(rewriter, Structured(first), structured)
            earlier[key] = op
        left[op] = None
    return list(left)


def _may_merge(structured: Structured) -> bool:
    return (
        len(structured.inputs) >= _LEAST_SHARED
        and None not in structured.static_extents
        and all(map.is_identity for map in structured.maps)
        and all(map(is_speculatable, structured.op.body.without_terminator()))
    )


def _are_siblings(first: Structured, second: Structured) -> bool:
    """Whether they share enough, and the first can wait for the second."""
    assert first.op.block is not None
    users = (user.ancestor_in(first.op.block) for result in first.op.results for user in result.users)
    return (
        len(set(first.inputs) & set(second.inputs)) >= _LEAST_SHARED
        and len(first.inits) + len(second.inits) <= _MOST_RESULTS
        and all(user is not None and second.op.is_before(user) for user in users)
    )


def _merge(rewriter: Rewriter, first: Structured, second: Structured) -> Operation:
    inputs, split = list(dict.fromkeys([*first.inputs, *second.inputs])), len(first.inits)
    inits = [*first.inits, *second.inits]

    def body(arguments: Sequence[Value]) -> list[Value]:
        elements, olds = dict(zip(inputs, arguments, strict=False)), arguments[len(inputs) :]
        return [
            value
            for part, own in ((first, olds[:split]), (second, olds[split:]))
            for value in clone_body(rewriter, part.op, [*(elements[each] for each in part.inputs), *own])
        ]

    with rewriter.before(second.op):
        indexing = Indexing((first.maps[0],) * (len(inputs) + len(inits)), first.reductions)
        merged = build_generic(rewriter, inputs, inits, indexing, body)
    for part, results in ((first, merged.results[:split]), (second, merged.results[split:])):
        copy_labels(rewriter, part.op, merged)
        rewriter.succeed(part.op, [merged])
        rewriter.replace(part.op, results)
    return merged
