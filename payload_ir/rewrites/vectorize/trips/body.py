"""A loop's body for one block of trips. What all lanes share stays scalar, and a condition becomes a mask."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from payload_ir.analysis.combiners import KINDS
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.reductions import carried_reduction
from payload_ir.builders.loops import build_for, build_if
from payload_ir.builders.reshapes import collapse_shape
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.builders.vectors import broadcast, extract_lane, select
from payload_ir.core.attributes import DenseArrayAttr, dense, scalar
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType, Type, VectorType
from payload_ir.interfaces.accesses import access_of, flat_subscript
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.vectorize.contraction import multiply_add
from payload_ir.rewrites.vectorize.ramps import Lanes, Ramp, all_of, leading_to
from payload_ir.rewrites.vectorize.trips.varying import IF, Varying
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value, emit, exact, linear


class Widener:
    def __init__(self, rewriter: Rewriter, varying: Varying, first: Value, lanes: int) -> None:
        """`first` is the counter of the block's first trip."""
        self.rewriter, self.varying, self.first, self.lanes = rewriter, varying, first, lanes
        self.values: dict[Value, Value] = {}
        """A vector for each value that varies, unless it is a sum of the counter; a copy for each other."""
        self.loops: dict[Operation, Operation] = {}
        self._counter = varying.loop.counter
        self._step = varying.loop.span.step
        self._mask: Value | None = None
        self._sums = _running_sums(varying.loop.op)

    # Values

    def _type(self, value: Value) -> Type:
        return VectorType((self.lanes,), value.type)

    def _at(self, form: Linear, lane: int) -> Linear:
        """A sum over the old values, in one lane."""

        def leaf(value: Hashable) -> Linear:
            assert isinstance(value, Value) and isinstance(self._step, int)
            if value is self._counter:
                return Linear.atom(self.first) + lane * self._step
            return Linear.atom(self._scalar(value, lane))

        return form.substitute(leaf)

    def _scalar(self, value: Value, lane: int) -> Value:
        if value not in self.varying.values:
            return self.values.get(value, value)
        if value in self.values:
            return extract_lane(self.rewriter, self.values[value], [lane])
        return as_value(self.rewriter, self._at(exact(value), lane))

    def _vector(self, value: Value) -> Value:
        rewriter, type = self.rewriter, self._type(value)
        if value in self.values or value not in self.varying.values:
            return broadcast(rewriter, self.values.get(value, value), [self.lanes])
        if (stride := self._stride(exact(value))) is None:
            return rewriter.value("vector.from_elements", [self._scalar(value, i) for i in range(self.lanes)], type)
        assert isinstance(type, VectorType)
        steps = dense(type, (scalar(lane * stride, INDEX) for lane in range(self.lanes)))
        start = broadcast(rewriter, self._scalar(value, 0), [self.lanes])
        return rewriter.value("arith.addi", [start, rewriter.value("arith.constant", (), type, value=steps)], type)

    def _stride(self, form: Linear) -> int | None:
        """How much a sum grows from each lane to the next, if that is a number."""
        weight = form.terms.get(self._counter, 0)
        rest = form - Linear.atom(self._counter) * weight
        assert isinstance(self._step, int)
        return weight * self._step if self.varying.values.isdisjoint(rest.leaves()) else None

    # Ops

    def block(self, block: Block) -> Task[list[Value]]:
        """Returns the vectors of what it yields."""
        for op in block.without_terminator():
            self.rewriter.location = op.location
            if op not in self.varying.ops:
                self.rewriter.clone(op, self.values)
            elif is_serial_loop(op) or op.name == IF:
                task = self._branches(op) if op.name == IF else self._loop(Loop(op))
                self.values.update(zip(op.results, (yield task), strict=True))
            elif len(op.results) != 1 or not self._is_sum(op.result):
                self.values.update(zip(op.results, self._plain(op), strict=True))
        return [self._vector(value) for value in block.terminator.operands]

    def _is_sum(self, value: Value) -> bool:
        """Such a value is made where it is needed, which for a subscript is nowhere."""
        leaves = set(exact(value).leaves())
        is_safe = value.op is not None and not value.op.definition.may_trap(value.op)
        return value.type == INDEX and is_safe and leaves & self.varying.values <= {self._counter}

    def _plain(self, op: Operation) -> Sequence[Value]:
        access = access_of(op)
        if access is not None and not access.dims and not (access.is_write and op.results):
            results = self._transfer(access)
            return self._scattered(access) if results is None else results
        if op in self._sums:
            return [self._add_product(self._sums[op])]
        if not op.has(Trait.ELEMENTWISE):
            inputs = (*op.operands, *op.captured())
            return self._each_lane(
                op, lambda lane: self.rewriter.clone(op, {value: self._scalar(value, lane) for value in inputs}).results
            )
        operands = [self._vector(operand) for operand in op.operands]
        if self._mask is not None and op.definition.may_trap(op):  # lanes that are off divide 1 by 1
            operands = [select(self.rewriter, self._mask, x, constant(self.rewriter, 1, x.type)) for x in operands]
        return self.rewriter.create(op.name, operands, map(self._type, op.results), op.attributes).results

    def _each_lane(self, op: Operation, build: Callable[[int], Sequence[Value]]) -> list[Value]:
        rewriter = self.rewriter

        def guarded(lane: int) -> Sequence[Value]:
            if self._mask is None:
                return build(lane)
            is_on = extract_lane(rewriter, self._mask, [lane])
            return build_if(
                rewriter, is_on, lambda: build(lane), lambda: [constant(rewriter, 0, r.type) for r in op.results]
            )

        columns = zip(*map(guarded, range(self.lanes)), strict=True)
        return [rewriter.value("vector.from_elements", column, self._type(column[0])) for column in columns]

    def _add_product(self, step: Use) -> Value:
        op = step.op
        product = op.operands[1 - step.position].op
        assert product is not None
        factors = sorted(product.operands, key=lambda factor: factor in self.varying.values)
        left, right = map(self._vector, factors)
        if op.name not in KINDS:  # a subtraction
            left = self.rewriter.value("arith.negf", [left], left.type)
        return multiply_add(self.rewriter, left, right, self._vector(step.value))

    def _loop(self, loop: Loop) -> Task[Sequence[Value]]:
        copy = build_for(self.rewriter, loop.span.renamed(self.values), [self._vector(init) for init in loop.inits])
        copy.counter.name, self.loops[loop.op] = loop.counter.name, copy.op
        self.values.update(zip(loop.body.arguments, copy.body.arguments, strict=True))
        with self.rewriter.before(copy.body.terminator):
            copy.set_yielded(self.rewriter, (yield self.block(loop.body)))
        return copy.results

    def _branches(self, op: Operation) -> Task[Sequence[Value]]:
        rewriter, condition, outer = self.rewriter, op.operand("condition"), self._mask
        blocks = [block for region in op.regions for block in region.blocks]
        if condition not in self.varying.values:
            types = map(self._type, op.results)
            copy = rewriter.create(IF, [self.values.get(condition, condition)], types, regions=len(op.regions))
            for block, region in zip(blocks, copy.regions, strict=False):
                with rewriter.at_end(rewriter.add_block(region)):
                    rewriter.create(block.terminator.name, (yield self.block(block)))
            return copy.results
        holds, outcomes = self._vector(condition), []
        fails = rewriter.value("arith.xori", [holds, constant(rewriter, 1, holds.type)], holds.type)
        for block, mask in zip(blocks, (holds, fails), strict=False):
            self._mask = mask if outer is None else rewriter.value("arith.andi", [outer, mask], mask.type)
            outcomes.append((yield self.block(block)))
        self._mask = outer
        return [select(rewriter, holds, *pair) for pair in zip(*outcomes, strict=True)]

    # Memory

    def _element(self, access: Access, lane: int) -> Sequence[Value]:
        array = self._scalar(access.array.value, lane)
        subscripts = [self._at(subscript, lane) for subscript in access.subscripts]
        if not access.is_write:
            return [build_read(self.rewriter, array, subscripts)]
        return build_write(self.rewriter, self._scalar(access.value, lane), array, subscripts).results

    def _scattered(self, access: Access) -> Sequence[Value]:
        """Lane by lane. A load at a clamped or mirrored subscript needs that only in the blocks at an edge."""

        def apart() -> list[Value]:
            return self._each_lane(access.op, lambda lane: self._element(access, lane))

        moving = [at for at, subscript in enumerate(access.subscripts) if self._stride(subscript) != 0]
        is_plain = self._mask is None and self._step == 1 and not access.is_write and len(moving) == 1
        index = access.subscripts[moving[0]].as_atom if is_plain else None
        if not isinstance(index, Value) or (ramp := self._ramp_of(index)) is None or ramp.slope != 1:
            return apart()

        def together() -> list[Value]:
            starts = [linear(ramp.first) if at in moving else self._at(s, 0) for at, s in enumerate(access.subscripts)]
            return [
                build_read(self.rewriter, self._scalar(access.array.value, 0), starts, [self.lanes], moving, [True])
            ]

        is_interior = all_of(self.rewriter, ramp.conditions)
        return build_if(self.rewriter, is_interior, together, apart) if is_interior else together()

    def _ramp_of(self, index: Value) -> Ramp | None:
        lanes = Lanes(self.rewriter, self.lanes)
        lanes.ramps[self._counter] = Ramp(self.first, 1)
        for op in leading_to([index], lambda value: value not in self.varying.values):
            lanes.shared.update((v, self._scalar(v, 0)) for v in op.operands if v not in self.varying.values)
            lanes.follow(op)
        return lanes.ramps.get(index)

    def _place(self, access: Access) -> tuple[Value, Sequence[Linear]]:
        """The buffer and subscripts. Rows are joined if lanes run on from one to the next, as after `coalesce`."""
        array, subscripts = self._scalar(access.array.value, 0), access.subscripts
        first, *others = [at for at, form in enumerate(subscripts) if self._stride(form) != 0] or [0]
        is_dense = isinstance(array.type, MemRefType) and array.type.layout is None
        flat = flat_subscript(access, first) if others and is_dense else None
        if flat is None or self._stride(flat) != 1 or can_fail(access.op):
            return array, subscripts
        groups = [*([at] for at in range(first)), list(range(first, len(subscripts)))]
        return collapse_shape(self.rewriter, array, groups), [*subscripts[:first], flat]

    def _transfer(self, access: Access) -> Sequence[Value] | None:
        """All lanes at once, if they lie evenly along one dimension, and those that are off lie inside it too."""
        rewriter, (array, subscripts) = self.rewriter, self._place(access)
        strides = [self._stride(subscript) for subscript in subscripts]
        moving = [(dimension, stride) for dimension, stride in enumerate(strides) if stride != 0]
        if len(moving) != 1 or (self._mask is not None and can_fail(access.op)):
            return None
        ((dimension, stride),) = moving
        if stride is None or (
            abs(stride) > 1 and isinstance(array.type, MemRefType) and not strided_layout(array.type)
        ):
            return None
        starts = [self._at(subscript, 0 if stride > 0 else self.lanes - 1) for subscript in subscripts]
        if abs(stride) > 1:
            sizes, steps = ([n if d == dimension else 1 for d in range(len(starts))] for n in (self.lanes, abs(stride)))
            array = extract_slice(rewriter, array, Slice([emit(rewriter, start) for start in starts], sizes, steps))
            starts = [Linear()] * len(starts)

        def in_order(vector: Value) -> Value:
            lanes = DenseArrayAttr(tuple(reversed(range(self.lanes))))
            return vector if stride > 0 else rewriter.value("vector.shuffle", [vector, vector], vector.type, mask=lanes)

        if not access.is_write:
            return [in_order(build_read(rewriter, array, starts, [self.lanes], [dimension], [True]))]
        value, mask = in_order(self._vector(access.value)), self._mask and in_order(self._mask)
        write = build_write(rewriter, value, array, starts, [dimension], [True])
        if mask is not None:
            rewriter.set_operands(write, {"mask": [mask]})
        return write.results


def _running_sums(root: Operation) -> dict[Operation, Use]:
    """The additions of a product to a running sum of floats, which may round once, and where each takes the sum."""
    loops = (Loop(op) for op in root.walk() if is_serial_loop(op))
    reductions = (carried_reduction(loop, position) for loop in loops for position in range(len(loop.carried)))
    found = {}
    for step in (
        step for each in reductions if each and each.kind == "add" and each.may_regroup for step in each.steps
    ):
        term = step.op.operands[1 - step.position]
        if term.defined_by("arith.mulf") and term.users == [step.op] and term.block is step.op.block:
            found[step.op] = step
    return found
