"""What the statements of a loop nest read and write: elements of buffers, and the values that its loops carry."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from attrs import evolve, frozen

from payload_ir.analysis.effects import effects_of
from payload_ir.analysis.reductions import Reduction, carried_reduction, reduction_from
from payload_ir.core.definition import EffectKind, Resource
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access, Lifetime
from payload_ir.core.types import MemRefType, is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.views import locate


@frozen(eq=False)
class Lane:
    """Stands in a subscript for any number from 0 up to `count`."""

    count: Linear


@frozen(eq=False)
class Touch:
    op: Operation
    is_write: bool
    place: Hashable
    """Touches of one place can be told apart by their subscripts. None is any memory."""
    array: Value | None = None
    """The buffer that the subscripts count in, or the carried value."""
    subscripts: Sequence[Linear] = ()
    renewed_by: Operation | None = None
    """Each run of this op starts the place afresh, so the trips of the loops around it share nothing."""
    is_in_memory: bool = True
    reduction: Reduction | None = None
    """Set if it is part of one whose terms may be regrouped."""


def statements_in(roots: Sequence[Operation]) -> Iterator[Operation]:
    """In program order, the roots and the ops in their loops and branches. Other regions count as their op's."""
    pending = list(reversed(roots))
    while pending:
        yield (op := pending.pop())
        if _is_entered(op):
            for region in reversed(op.regions):
                pending += (inner for block in region.blocks for inner in reversed(block))


def _is_entered(op: Operation) -> bool:
    return bool(op.regions) and (is_loop(op) or guard_of(op) is not None)


def touches_in(roots: Sequence[Operation]) -> list[Touch]:
    statements = list(statements_in(roots))
    touches = [touch for op in statements if not _is_entered(op) for touch in _of_memory(op, roots)]
    return [*_with_reductions(touches), *_of_carried_values(statements)]


def _of_memory(op: Operation, roots: Sequence[Operation]) -> Iterator[Touch]:
    access = access_of(op)
    if access is not None and is_memref(access.array.value.type):
        spans = zip(access.subscripts, access.sizes, strict=True)
        subscripts = [start + Linear.atom(Lane(Linear(size))) if size > 1 else start for start, size in spans]
        yield _located(op, access.is_write, access.array.value, subscripts, roots)
        return
    effects = effects_of(op)
    if effects is None:
        yield Touch(op, True, None)
    for effect in effects or ():
        is_write, buffer = effect.kind is not EffectKind.READ, effect.buffer
        if effect.on in (Resource.OUTPUT, Resource.RUN):
            # An assertion only keeps its order with unknown ops, which it may guard. All others check for themselves.
            yield Touch(op, effect.on is Resource.OUTPUT, effect.on, is_in_memory=False)
        elif effect.on is not Resource.MEMORY or effect.kind is EffectKind.ALLOCATE:
            continue
        elif buffer is None or not isinstance(buffer.type, MemRefType) or op.contains(buffer):
            yield Touch(op, is_write, None)
        else:
            everywhere = [Linear.atom(Lane(extent_of(buffer, dimension))) for dimension in range(buffer.type.rank)]
            yield _located(op, is_write, buffer, everywhere, roots)


def _located(
    op: Operation, is_write: bool, buffer: Value, subscripts: Sequence[Linear], roots: Sequence[Operation]
) -> Touch:
    array, subscripts = locate(buffer, subscripts)
    maker = array.op
    allocation = maker.definition.allocation if maker else None
    if maker and allocation and allocation.lifetime is Lifetime.GLOBAL:
        return Touch(op, is_write, maker.attributes["name"], array, subscripts)
    if not any(root.contains(array) for root in roots):
        return Touch(op, is_write, array, array, subscripts)
    if allocation:
        return Touch(op, is_write, array, array, subscripts, renewed_by=maker)
    return Touch(op, is_write, array, array)  # it may be another buffer on each trip


def _with_reductions(touches: Sequence[Touch]) -> list[Touch]:
    """Marks each load and store of `c[i] += term`, unless something is written between them."""
    found: dict[Operation, Reduction] = {}
    writers = {touch.op for touch in touches if touch.is_write}
    for touch in touches:
        load = None if touch.is_write else access_of(touch.op)
        reduction = reduction_from(load.value) if load else None
        store = access_of(reduction.end.op) if reduction else None
        if load and reduction and store and store.stored == reduction.end and is_same_element(load, store):
            op = load.op.next
            while op is not None and op is not store.op and op not in writers and not op.regions:
                op = op.next
            if op is store.op and reduction.may_regroup and store.op not in found:  # a second load is a mere read
                found[load.op] = found[store.op] = reduction
    return [evolve(touch, reduction=found[touch.op]) if touch.op in found else touch for touch in touches]


def is_same_element(a: Access, b: Access) -> bool:
    """Whether two accesses of one trip are certain to cover the very same elements."""
    are_whole = not any(access.is_masked or access.is_clipped for access in (a, b))
    is_same_place = a.array.value is b.array.value and list(a.subscripts) == list(b.subscripts)
    return are_whole and is_same_place and a.dims == b.dims and a.value.type == b.value.type


def _of_carried_values(statements: Sequence[Operation]) -> Iterator[Touch]:
    """A carried value is a cell of its own. An inner loop that it is only handed through goes on with that cell."""
    known, handed_down, reduced = set(statements), dict[Value, Touch](), set[Value]()

    def statement(op: Operation) -> Operation:
        return next(outer for outer in (op, *op.ancestors()) if outer in known)

    for loop in (Loop(op) for op in statements if is_loop(op) and not Loop(op).is_parallel):
        for position, carried in enumerate(loop.carried):
            if carried in reduced:
                continue
            cell = handed_down.get(carried) or Touch(loop.op, True, carried, carried, (), loop.op, is_in_memory=False)
            reduction = carried_reduction(loop, position)
            if reduction is not None and reduction.may_regroup:
                reduced.update(reduction.values)
                yield from (evolve(cell, op=statement(op), reduction=reduction) for op in reduction.ops)
            elif (inner := _handed_to(carried, loop.yielded[position])) is not None:
                handed_down[inner] = cell
            else:
                yield from (evolve(cell, op=statement(user), is_write=False) for user in carried.users)
                yield evolve(cell, op=loop.body.terminator)


def _handed_to(carried: Value, yielded: Value) -> Value | None:
    op = yielded.op
    if op is None or not is_loop(op) or Loop(op).is_parallel or len(carried.uses) != 1 or len(yielded.uses) != 1:
        return None
    return Loop(op).carried[yielded.position] if Loop(op).inits[yielded.position] is carried else None
