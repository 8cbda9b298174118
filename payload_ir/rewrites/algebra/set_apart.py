"""The work that a structured op repeats on each use of an input's element, as an op of its own that does it once."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.analysis.effects import is_speculatable
from payload_ir.builders.sizes import size_of
from payload_ir.builders.structured import build_generic
from payload_ir.builders.tensors import empty_like, release
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType
from payload_ir.interfaces.structured import Structured, updated_by
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.rewrites.driver import has_fixed_body
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.support.errors import Refusal


def set_apart(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Returns the new ops, and then `op`."""
    found = {} if has_fixed_body(op) else {at: _outcome(op, at) for at in _reused_inputs(Structured(op))}
    outcomes = {position: value for position, value in found.items() if value is not None}
    if not outcomes:
        message = f"`{op.name}` has nothing to distribute: it repeats no work on one input alone"
        raise Refusal(message, op.location, help="leave this step out, or use `to_loops` first")
    if not op.results:
        mark_operands_apart(rewriter, op)
        StructuredTiler(op).check_loops((), (), parallel=False)
    made = [_compute_first(rewriter, op, position, outcome) for position, outcome in outcomes.items()]
    dce(rewriter, op)
    return [*made, op]


def _reused_inputs(view: Structured) -> list[int]:
    arrays = (at for at, value in enumerate(view.inputs) if isinstance(value.type, TensorType | MemRefType))
    return [at for at in arrays if len(view.maps[at].used_dims) < view.rank]


def _work_on(op: Operation, element: Value) -> list[Operation]:
    """The ops of the body that need no other element, and no counter."""
    known, ops = {element}, []
    for inner in op.body.without_terminator():
        is_scalar_work = (inner.has(Trait.ELEMENTWISE) or inner.has(Trait.CONSTANT)) and is_speculatable(inner)
        if is_scalar_work and all(value in known or not op.contains(value) for value in inner.operands):
            known.update(inner.results)
            ops.append(inner)
    return ops


def _outcome(op: Operation, position: int) -> Value | None:
    """The one value, of the element's type, through which the rest of the body sees that input."""
    element = op.body.arguments[position]
    ops, derived = _work_on(op, element), [element]
    for inner in ops:
        derived += inner.results if any(value in derived for value in inner.operands) else ()
    seen = [value for value in derived if any(user not in ops for user in value.users)]
    return seen[0] if len(seen) == 1 and seen[0] is not element and seen[0].type == element.type else None


def _compute_first(rewriter: Rewriter, op: Operation, position: int, outcome: Value) -> Operation:
    source, element = op.operands[position], op.body.arguments[position]
    rank = source.shaped.rank

    def body(elements: Sequence[Value]) -> list[Value]:
        values = {element: elements[0]}
        for inner in _work_on(op, element):
            rewriter.clone(inner, values)
        return [values[outcome]]

    with rewriter.before(op):
        room = empty_like(rewriter, source, [size_of(rewriter, source, dimension) for dimension in range(rank)])
        new = build_generic(
            rewriter, [source], [room], Indexing((AffineMap.identity(rank),) * 2, (False,) * rank), body
        )
    with rewriter.after(op):
        release(rewriter, room)
    rewriter.set_operand(op, position, updated_by(new)[0])
    rewriter.replace_uses(outcome, element)
    return new
