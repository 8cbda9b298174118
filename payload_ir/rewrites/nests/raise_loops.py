"""Turns a nest of scalar loops over buffers into the structured op that it spells out."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.effects import is_pure, is_speculatable
from payload_ir.analysis.loop_dependences import Dependences
from payload_ir.analysis.touches import is_same_element
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import build_if, compare
from payload_ir.builders.structured import build_generic
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType, ShapedType
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.boxes import ONE, Box, Span, form_of, values_in, whole_box
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear


class _Operand(NamedTuple):
    """The part of a buffer that an access goes through, and its subscripts there in terms of the op's loops."""

    array: Value
    box: Box
    forms: tuple[Linear, ...]
    """A dimension in which it stays put is dropped."""

    @property
    def dropped(self) -> list[int]:
        return [dimension for dimension, form in enumerate(self.forms) if not form.terms]


def _refusal(op: Operation, cause: str, help: str = "`vectorize` and the other loop steps take it as it is") -> Refusal:
    return Refusal(f"these loops are no structured op: {cause}", op.location, help=help)


def raise_all(rewriter: Rewriter, roots: Sequence[Operation]) -> list[Operation]:
    """The largest nests in or at these ops. Each loop must give at least one, and functions one between them."""
    raised: list[Operation] = []
    idle: list[Refusal] = []
    for root in (root for root in roots if not any(other.contains(root) for other in roots)):
        found, refusals = _raise_within(rewriter, root)
        raised += found
        if not found and not root.has(Trait.SYMBOL_TABLE):
            idle.append(refusals[0] if refusals else Refusal(f"`{root.name}` holds no loop", root.location))
            if not root.has(Trait.FUNCTION):
                raise idle[-1]
    if idle and not raised:
        raise idle[0]
    return raised


def _raise_within(rewriter: Rewriter, root: Operation) -> tuple[list[Operation], list[Refusal]]:
    pending, raised, refusals = [root], [], []
    while pending:
        op = pending.pop()
        try:
            if is_loop(op):
                with rewriter.transaction():
                    raised.append(raise_nest(rewriter, op))
                continue
        except Refusal as refusal:
            refusals.append(refusal)
        blocks = [] if is_structured(op) else [block for region in op.regions for block in region.blocks]
        pending += (inner for block in reversed(blocks) for inner in reversed(block) if inner.regions)
    return raised, refusals


def raise_nest(rewriter: Rewriter, top: Operation) -> Operation:
    """Replace the loops that are perfectly nested from `top`. Their handles go to the op."""
    nest = _Nest(top)
    stores = [access for access in nest.accesses if access.is_write]
    inits = [nest.operand(store) for store in stores]
    loads = [access for access in nest.accesses if not access.is_write]
    updated = {load.op: i for load in loads for i, store in enumerate(stores) if is_same_element(load, store)}
    sources = {load.op: nest.operand(load) for load in loads if load.op not in updated}
    inputs = list(dict.fromkeys(sources.values()))
    _check_operands(nest, inputs, inits)
    _check_memory(rewriter, nest, stores, updated)

    def body(elements: Sequence[Value]) -> list[Value]:
        values = {counter: nest.counter_value(rewriter, loop) for loop, counter in enumerate(nest.counters)}
        current = list(elements[len(inputs) :])
        for op in nest.statements:
            if op in sources or op in updated:
                values[op.result] = elements[inputs.index(sources[op])] if op in sources else current[updated[op]]
            elif (access := access_of(op)) is not None and access.is_write:
                current[stores.index(access)] = values.get(access.value, access.value)
            else:
                rewriter.clone(op, values)
        return current

    made: list[Operation] = []

    def build() -> Sequence[Value]:
        boxes, operands = BoxBuilder(rewriter), [*inputs, *inits]
        buffers = [boxes.extract(each.array, each.box, each.dropped) for each in operands]
        maps = [AffineMap.of(len(nest.loops), [form for form in each.forms if form.terms]) for each in operands]
        reductions = [any(loop not in map.used_dims for map in maps[len(inputs) :]) for loop in range(len(nest.loops))]
        indexing = Indexing(tuple(maps), tuple(reductions))
        made.append(build_generic(rewriter, buffers[: len(inputs)], buffers[len(inputs) :], indexing, body))
        return ()

    with rewriter.before(top):
        doubtful = [extent for extent in nest.extents if not is_nonnegative(extent - 1)]
        if doubtful and any(operand.box != whole_box(operand.array) for operand in (*inputs, *inits)):
            boxes = BoxBuilder(rewriter)  # loops that do not run check no subscript
            build_if(rewriter, compare(rewriter, "sgt", boxes.index(boxes.minimum(*doubtful)), 0), build, tuple)
        else:
            build()
    dce(rewriter, made[0])
    for loop in nest.loops:
        rewriter.succeed(loop.op, made)
    rewriter.erase(top)
    return made[0]


class _Nest:
    def __init__(self, top: Operation) -> None:
        self.top, self.loops, self.statements = top, [Loop(top)], list[Operation]()
        while inner := [op for op in self.loops[-1].body if is_loop(op)]:
            beside = [op for op in self.loops[-1].body.without_terminator() if op is not inner[0]]
            if stray := next((op for op in beside if not is_speculatable(op) or op.regions), None):
                raise _refusal(stray, f"`{stray.name}` stands beside an inner loop", "`distribute` the loop first")
            self.statements += beside
            self.loops.append(Loop(inner[0]))
        self.statements += self.loops[-1].body.without_terminator()
        for loop in self.loops:
            if not is_serial_loop(loop.op) or not loop.counts_in_index or loop.op.results:
                raise _refusal(loop.op, "this loop is parallel, carries values or does not count in `index`")
            is_fixed = not any(map(top.contains, values_in(map(linear, loop.span))))
            if not isinstance(loop.span.step, int) or loop.span.step < 1 or not is_fixed:
                raise _refusal(loop.op, "the range of this loop is not fixed before the nest")
        self.counters = [loop.counter for loop in self.loops]
        self.extents = [form_of(loop.span.trips) for loop in self.loops]
        self.accesses = [access for op in self.statements if (access := self._access_of(op))]

    def _access_of(self, op: Operation) -> Access | None:
        access = access_of(op)
        if access is None or not isinstance(type := access.array.value.type, MemRefType):
            if not is_pure(op) or any(isinstance(result.type, ShapedType) for result in op.results):
                raise _refusal(op, f"`{op.name}` is neither arithmetic on scalars, nor a load or a store of one")
            return None
        if (
            isinstance(access.value.type, ShapedType)
            or self.top.contains(access.array.value)
            or not strided_layout(type)
        ):
            raise _refusal(op, "this is no access to a scalar of a strided buffer that is fixed before the nest")
        return access

    def counter_value(self, rewriter: Rewriter, loop: int) -> Value:
        span, trip = self.loops[loop].span, rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop))
        return as_value(rewriter, linear(span.lower) + Linear.atom(trip) * linear(span.step))

    def operand(self, access: Access) -> _Operand:
        def in_trips(leaf: Hashable) -> Linear:
            if leaf not in self.counters:
                return Linear.atom(leaf)
            assert isinstance(leaf, Value)
            span = self.loops[loop := self.counters.index(leaf)].span
            return linear(span.lower) + Linear.atom(Dim(loop)) * linear(span.step)

        spans, forms = [], []
        for subscript in (subscript.substitute(in_trips) for subscript in access.subscripts):
            weights = {atom.position: weight for atom, weight in subscript.terms.items() if isinstance(atom, Dim)}
            start = subscript - Linear(0, {Dim(loop): weight for loop, weight in weights.items()})
            if any(not isinstance(leaf, Value) or self.top.contains(leaf) for leaf in start.leaves()):
                raise _refusal(access.op, "this subscript is not a weighted sum of the counters")
            stride = max(1, *weights.values()) if len(weights) == 1 else 1
            weights = {loop: weight // stride for loop, weight in weights.items()}
            reaches = {loop: (self.extents[loop] - 1) * abs(weight) for loop, weight in weights.items()}
            back = sum((reach for loop, reach in reaches.items() if weights[loop] < 0), Linear())
            if back.terms:
                raise _refusal(access.op, "this subscript runs backwards over a length that is not a constant")
            spans.append(Span(form_of(start) - back, sum(reaches.values(), ONE), Linear(stride)))
            forms.append(Linear(back.constant, {Dim(loop): weight for loop, weight in weights.items()}))
        return _Operand(access.array.value, tuple(spans), tuple(forms))


def _check_operands(nest: _Nest, inputs: Sequence[_Operand], inits: Sequence[_Operand]) -> None:
    if not inits:
        raise _refusal(nest.top, "they store nothing")
    for init in inits:
        moving = [form.as_atom for form in init.forms if form.terms]
        if None in moving or len(set(moving)) < len(moving):
            raise _refusal(nest.top, "each subscript of a store must follow a counter of its own, forwards")
    alone = {form.as_atom for operand in (*inputs, *inits) for form in operand.forms}
    for position, loop in enumerate(nest.loops):
        if Dim(position) not in alone:
            raise _refusal(loop.op, "no subscript follows this loop's counter alone, to give its extent")


def _check_memory(rewriter: Rewriter, nest: _Nest, stores: Sequence[Access], updated: dict[Operation, int]) -> None:
    """A structured op sees what it has written only through the element that it updates."""
    owners = {**updated, **{store.op: position for position, store in enumerate(stores)}}
    dependences = Dependences(nest.top)
    for dependence in dependences.all():
        if owners.get(dependence.source, -1) != owners.get(dependence.sink, -2):
            raise dependence.refusal("these loops are no structured op", "the loop steps take them as they are")
    dependences.rely(rewriter, lambda found: not found.first.is_write and set(found.distance) == {(0, 0)})
