"""The loops that walk a structured op block by block, with its sums carried in vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from payload_ir.analysis.narrow_products import NO_DENORMALS, no_denormals_if
from payload_ir.builders.loops import build_for, build_if
from payload_ir.builders.vectors import broadcast, select
from payload_ir.core.affine import Dim
from payload_ir.core.attributes import UNIT, Attribute, DenseArrayAttr, DialectAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType, element_of, is_memref
from payload_ir.interfaces.flags import FASTMATH, allows
from payload_ir.interfaces.loops import Range
from payload_ir.rewrites.vectorize.access import read_block, write_block
from payload_ir.rewrites.vectorize.block import Block, Span
from payload_ir.rewrites.vectorize.body import widen_body
from payload_ir.rewrites.vectorize.contraction import ONE_TERM, Factor, build_contraction, sum_of_products
from payload_ir.rewrites.vectorize.examined import ExaminedOp
from payload_ir.rewrites.vectorize.hints import pass_on_hints
from payload_ir.rewrites.vectorize.plan import Plan
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import emit, linear
from payload_ir.target import Accuracy

Spans = Mapping[int, Span]
Leaf = Callable[[Spans, list[Value]], list[Value]]


class Nest:
    """Parallel loops run outside and reductions inside, so that sums stay in registers."""

    def __init__(self, rewriter: Rewriter, examined: ExaminedOp, plan: Plan) -> None:
        self.rewriter, self.examined, self.plan = rewriter, examined, plan
        self.structured = examined.structured
        self.kept_axes = tuple(axis for axis in plan.axes if axis not in examined.reductions)
        combiners = examined.combiners if plan.axes else {}
        self.products = {i: found for i, combiner in combiners.items() if (found := sum_of_products(combiner))}
        contracts = len(self.products) == len(examined.accumulators)
        self.contracted = tuple(axis for axis in plan.axes[:-1] if contracts and axis in examined.reductions)
        """The axes that each block sums at once. Along the other reductions in a block, there are partial sums."""
        self.sum_axes = tuple(axis for axis in plan.axes if axis not in self.contracted)
        self.splits_sums = self.kept_axes != self.sum_axes
        self.first_init = len(self.structured.inputs)

    def build(self) -> list[Value]:
        """Emit it all, and return the op's new destinations."""
        parallel = [loop for loop in range(self.structured.rank) if loop not in self.examined.reductions]
        return self._over(self._lanes_last(parallel), {}, list(self.structured.inits), self._results_block)

    def _lanes_last(self, loops: Sequence[int]) -> list[int]:
        return sorted(loops, key=lambda loop: (loop,) == self.plan.axes[-1:])

    def _reduction_order(self) -> Sequence[int]:
        """Windows go outermost where order is free: neighbouring taps share loads, which would spill the sums."""
        if not self.examined.combiners:
            return self.examined.reductions
        forms = [form for map in self.structured.maps for form in map.forms if len(form.terms) > 1]
        return self._lanes_last(
            sorted(self.examined.reductions, key=lambda loop: all(Dim(loop) not in f.terms for f in forms))
        )

    def _segments(self, loop: int) -> Iterator[tuple[Linear, Linear | None, int, bool]]:
        """Runs of equal blocks: the start, the end if it takes a loop, the size, and whether the block is cut short."""
        extent, size, bound = self.examined.extents[loop], self.plan.sizes[loop], self.examined.bounds[loop]
        whole = extent // size * size
        if not extent.terms:
            if whole.constant:
                yield Linear(), whole if whole.constant > size else None, size, False
            if rest := extent.constant - whole.constant:
                # Partial sums keep their shape. Elsewhere the last block is simply smaller.
                yield (whole, None, size, True) if loop in self.examined.reductions else (whole, None, rest, False)
        elif size == 1:
            yield Linear(), extent, 1, False
        elif bound is not None and bound <= size:
            yield Linear(), None, size, True
        else:
            yield Linear(), whole, size, False
            yield whole, extent, size, True

    def _over(self, loops: Sequence[int], spans: Spans, state: list[Value], leaf: Leaf) -> list[Value]:
        if not loops:
            return leaf(spans, state)
        rewriter, loop = self.rewriter, loops[0]

        def inner(start: Linear, size: int, cut: bool, values: list[Value]) -> list[Value]:
            span = Span(start, size, self.examined.extents[loop] - start if cut else None)
            return self._over(loops[1:], {**spans, loop: span}, values, leaf)

        for start, end, size, cut in self._segments(loop):
            if end is None:
                state = inner(start, size, cut, state)
                continue
            span = Range(emit(rewriter, start), emit(rewriter, end), size)
            new = build_for(rewriter, span, _without_buffers(state))
            with rewriter.before(new.body.terminator):
                yielded = inner(linear(new.counters[0]), size, cut, _updated(state, new.carried))
            rewriter.set_operands(new.body.terminator, _without_buffers(yielded))
            state = _updated(state, new.op.results)
        return state

    def _results_block(self, spans: Spans, destinations: list[Value]) -> list[Value]:
        """One block of the parallel loops: load its sums, run the reductions, store them."""
        rewriter, examined = self.rewriter, self.examined
        block = Block(spans, self.kept_axes)
        state = list(destinations)
        initial = {i: self._read(self.first_init + i, destinations[i], block) for i in examined.accumulators}
        for i in examined.accumulators:
            state[i] = initial[i] = broadcast(rewriter, initial[i], block.shape)
            if self.splits_sums:
                shape = tuple(spans[axis].size if axis in spans else self.plan.sizes[axis] for axis in self.sum_axes)
                type = VectorType(shape, element_of(destinations[i].type))
                state[i] = constant(rewriter, examined.combiners[i].neutral, type)
        state = self._reduce(spans, state)
        for i in examined.accumulators:
            total = self._sum_lanes(i, state[i], initial[i]) if self.splits_sums else state[i]
            state[i] = self._write(i, total, destinations[i], block)
        return state

    def _reduce(self, spans: Spans, state: list[Value]) -> list[Value]:
        """Run the reductions. A dot product that is not exact is used only as far as the op's marks allow."""
        rewriter, instruction = self.rewriter, self.plan.dot_product

        def loops(first: list[Value], marks: Mapping[str, Attribute]) -> list[Value]:
            return self._over(self._reduction_order(), spans, first, partial(self._step, marks))

        if instruction is None or instruction.accuracy is Accuracy.EXACT or not self.contracted:
            return loops(state, {})
        combiner, condition = self.examined.combiners[0], no_denormals_if(self.structured)
        if allows(combiner.op, "reassoc"):
            return loops(state, {FASTMATH: combiner.op.attributes[FASTMATH]})
        if condition is None:
            return loops(state, {})
        zero = [constant(rewriter, combiner.neutral, state[0].type)]  # a first value may be denormal: it comes last
        (total,) = build_if(rewriter, condition, lambda: loops(zero, {NO_DENORMALS: UNIT}), lambda: loops(zero, {}))
        return [combiner.combine(rewriter, state[0], total)]

    def _sum_lanes(self, init: int, sums: Value, initial: Value) -> Value:
        dims = tuple(i for i, axis in enumerate(self.sum_axes) if axis not in self.kept_axes)
        kind = DialectAttr("vector.kind", self.examined.combiners[init].kind)
        return self.rewriter.value(
            "vector.multi_reduction", [sums, initial], initial.type, kind=kind, reduction_dims=DenseArrayAttr(dims)
        )

    def _step(self, marks: Mapping[str, Attribute], spans: Spans, state: list[Value]) -> list[Value]:
        """The body, once. `state` has the running sum of each accumulator and the destination of each other result.

        `marks` go on the contractions.
        """
        rewriter, structured, accumulators = self.rewriter, self.structured, self.examined.accumulators
        block = Block(spans, self.plan.axes)
        operands, skipped = [*structured.inputs, *state], {op for each in self.products.values() for op in each.ops}
        elements: dict[Value, Value] = {}
        for position, operand in enumerate(operands):
            if (argument := structured.argument(position)) is not None and not skipped.issuperset(argument.users):
                is_sum = position - self.first_init in accumulators
                elements[argument] = operand if is_sum else self._read(position, operand, block)
        in_order = not self.splits_sums and tuple(self._reduction_order()) == self.examined.reductions
        reordered = [] if in_order else [combiner.op for combiner in self.examined.combiners.values()]
        values = widen_body(rewriter, structured, block, elements, skipped, reordered)
        is_cut = any(spans[loop].count is not None for loop in self.examined.reductions)
        onward = []
        for i, yielded in enumerate(structured.yielded):
            if i in self.products:
                factors = self._factors(self.products[i].factors, spans, operands, values)
                onward.append(
                    build_contraction(rewriter, self.products[i], factors, state[i], self.sum_axes, is_cut, marks)
                )
                continue
            value = broadcast(rewriter, values.get(yielded, yielded), block.shape)
            if i not in accumulators:
                value = self._write(i, value, state[i], block)
            elif is_cut:
                value = select(rewriter, block.mask(rewriter), value, state[i])
            onward.append(value)
        return onward

    def _factors(
        self, scalars: Sequence[Value], spans: Spans, operands: Sequence[Value], values: Mapping[Value, Value]
    ) -> list[Factor]:
        """One that comes straight from an operand is read along only the axes that it varies on."""
        structured, terms = self.structured, self.contracted or (ONE_TERM,)
        unread = {each for each in scalars if each.owner is structured.op.body and each not in values}
        varying = [structured.maps[s.position].used_dims if s in unread else {*self.sum_axes} for s in scalars]
        shared = {*self.examined.reductions, *set(self.sum_axes).difference(*varying)}
        found: dict[Value, Factor] = {}
        for scalar, used in dict(zip(scalars, varying, strict=True)).items():
            own = tuple(axis for axis in self.sum_axes if axis in used or axis in shared)
            axes = (*terms, *own) if self.sum_axes[-1] in own else (*own, *terms)
            block = Block({**spans, ONE_TERM: Span(Linear())}, axes)
            value = values.get(scalar, scalar)
            if scalar in unread:
                value = self._read(scalar.position, operands[scalar.position], block)
            found[scalar] = Factor(broadcast(self.rewriter, value, block.shape), block)
        return [found[scalar] for scalar in scalars]

    def _read(self, position: int, operand: Value, block: Block) -> Value:
        value = read_block(self.rewriter, operand, self.structured.maps[position], block)
        if value is not operand:
            self._hint(position, value.op)
        return value

    def _write(self, init: int, value: Value, destination: Value, block: Block) -> Value:
        op = write_block(self.rewriter, value, destination, self.structured.init_maps[init], block)
        self._hint(self.first_init + init, op)
        return op.results[0] if op.results else destination

    def _hint(self, position: int, transfer: Operation | None) -> None:
        if transfer is not None:
            pass_on_hints(self.rewriter, self.structured.op, position, transfer)


def _without_buffers(state: Sequence[Value]) -> list[Value]:
    return [value for value in state if not is_memref(value.type)]


def _updated(state: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
    new = iter(carried)
    return [value if is_memref(value.type) else next(new) for value in state]
