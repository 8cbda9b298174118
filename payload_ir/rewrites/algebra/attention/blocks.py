"""Turning formulas back into structured ops, for one block of their axes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from payload_ir.analysis.formulas import Formula, Source
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import Attribute, FloatAttr, IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, Type, is_tensor
from payload_ir.interfaces.boxes import ONE, ZERO, Span, whole_box
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value

Axes = Sequence[Hashable]


class Block(NamedTuple):
    """A tensor with a dimension for each of these axes, as far as the block reaches."""

    tensor: Value
    axes: tuple[Hashable, ...]

    @property
    def element(self) -> Formula:
        return Formula("block", self.tensor.shaped.element, detail=self)

    @property
    def op(self) -> Operation:
        assert self.tensor.op is not None
        return self.tensor.op

    def holding(self, tensor: Value) -> Block:
        return Block(tensor, self.axes)


def formula(name: str, *parts: Formula, type: Type | None = None, **attributes: Attribute) -> Formula:
    """An op, by default with the type of its last operand."""
    return Formula(name, type or parts[-1].type, parts, frozenset(attributes.items()))


class Blocks:
    """Builds at the insertion point. Each axis runs over its span."""

    def __init__(self, rewriter: Rewriter, spans: Mapping[Hashable, Span]) -> None:
        self.rewriter, self.spans = rewriter, spans

    def along(self, spans: Mapping[Hashable, Span]) -> Blocks:
        return Blocks(self.rewriter, {**self.spans, **spans})

    def part(self, block: Block) -> Block:
        """As much as the spans hold, from the start of a block that may be larger."""
        corner = tuple(Span(ZERO, self.spans[axis].size) for axis in block.axes)
        return block.holding(BoxBuilder(self.rewriter).extract(block.tensor, corner))

    def empty(self, axes: Axes, type: Type) -> Block:
        boxes = BoxBuilder(self.rewriter)
        return Block(empty_tensor(self.rewriter, [boxes.index(self.spans[a].size) for a in axes], type), tuple(axes))

    def stored(self, axes: Axes, value: Formula) -> Block:
        return self.update(self.empty(axes, value.type), value)

    def update(self, block: Block, value: Formula, summed: Axes = ()) -> Block:
        if isinstance(value.detail, IntegerAttr | FloatAttr):
            element = constant(self.rewriter, value.detail, value.type)
            return block.holding(build_fill(self.rewriter, element, block.tensor).result)
        return self.compute([*block.axes, *summed], {block: value})[0]

    def update_part(self, block: Block, axis: Hashable, span: Span, value: Formula) -> Block:
        boxes, inner = BoxBuilder(self.rewriter), self.along({axis: span})
        box = tuple(inner.spans[each].within(self.spans[each]) for each in block.axes)
        part = inner.update(block.holding(boxes.extract(block.tensor, box)), value)
        return block.holding(insert_slice(self.rewriter, part.tensor, block.tensor, boxes.slice(box)))

    def compute(self, loops: Axes, results: Mapping[Block, Formula]) -> list[Block]:
        """One op that overwrites each block. Their own elements are read in place, as running values."""
        running = {block.element for block in results}
        leaves = dict.fromkeys(leaf for value in results.values() for leaf in value.leaves() if leaf not in running)
        inputs = {leaf: block for leaf in leaves if (block := self.in_place(leaf))}
        maps = [AffineMap.projection(len(loops), map(loops.index, each.axes)) for each in (*inputs.values(), *results)]
        reductions = tuple(any(loop not in block.axes for block in results) for loop in loops)

        def body(arguments: Sequence[Value]) -> list[Value]:
            given = dict(zip([*inputs, *(block.element for block in results)], arguments, strict=True))
            return self._emit(loops, given, list(results.values()))

        tensors = [block.tensor for block in inputs.values()], [block.tensor for block in results]
        op = build_generic(self.rewriter, *tensors, Indexing(tuple(maps), reductions), body)
        return [block.holding(result) for block, result in zip(results, op.results, strict=True)]

    def in_place(self, leaf: Formula) -> Block | None:
        """The slice that a leaf reads, if it is one."""
        if isinstance(leaf.detail, Block):
            return leaf.detail
        if leaf.source is None or (walked := self._walked(leaf.source)) is None:
            return None
        box = []
        for subscript, axis in zip(leaf.source.subscripts, walked, strict=True):
            first, stride = subscript.substitute(self._first), Linear(subscript.terms.get(axis, 1))
            box.append(Span(first, ONE if axis is None else self.spans[axis].size, stride))
        dropped = [at for at, axis in enumerate(walked) if axis is None]
        part = BoxBuilder(self.rewriter).extract(leaf.source.value, tuple(box), dropped)
        return Block(part, tuple(axis for axis in walked if axis is not None))

    def is_dense(self, value: Formula, axes: Axes) -> bool:
        """Whether it only reads a tensor whose last dimensions are these axes, all of them whole but the first."""
        if value.source is None or not (walked := self._walked(value.source)):
            return False
        sizes = [span.size for span in whole_box(value.source.value)]
        inner = zip(axes[:0:-1], reversed(sizes), strict=False)
        return walked[-len(axes) :] == list(axes) and all(self.spans[axis].size == size for axis, size in inner)

    def _walked(self, source: Source) -> list[Hashable | None] | None:
        """The axis of each dimension, if the elements make up a slice."""
        found: list[Hashable | None] = []
        for subscript in source.subscripts:
            axes = [atom for atom in subscript.leaves() if atom in self.spans]
            if axes and (axes[1:] or subscript.terms.get(axes[0], 0) < 1 or axes[0] in found):
                return None
            found.append(axes[0] if axes else None)
        return found if is_tensor(source.value.type) else None

    def _first(self, atom: Hashable) -> Linear:
        return self.spans[atom].offset if atom in self.spans else Linear.atom(atom)

    def _emit(self, loops: Axes, given: Mapping[Formula, Value], values: Sequence[Formula]) -> list[Value]:
        rewriter, boxes = self.rewriter, BoxBuilder(self.rewriter)

        @cache
        def counter(axis: Hashable) -> Value:
            return rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loops.index(axis)))

        def position(atom: Hashable) -> Linear:
            return self._first(atom) + (Linear.atom(counter(atom)) if atom in self.spans else 0)

        def index(form: Linear) -> Value:
            """The counters are added by `arith`, which runs in lanes."""
            steps = {counter(axis): weight for axis, weight in form.terms.items() if axis in self.spans}
            total = as_value(rewriter, boxes.index(form.substitute(position) - Linear(0, dict(steps.items()))))
            for value, weight in steps.items():
                term = (
                    value if weight == 1 else rewriter.value("arith.muli", [value, as_value(rewriter, weight)], INDEX)
                )
                total = rewriter.value("arith.addi", [total, term], INDEX)
            return total

        @cache
        def emit(each: Formula) -> Value:
            if each in given:
                return given[each]
            if isinstance(each.detail, IntegerAttr | FloatAttr):
                return constant(rewriter, each.detail, each.type)
            if each.sum is not None:
                total = index(each.sum)
                return total if each.type == INDEX else rewriter.value("arith.index_cast", [total], each.type)
            if each.source is None:
                return rewriter.value(each.name, list(map(emit, each.parts)), each.type, **each.attributes)
            value, subscripts = each.source
            if not is_tensor(value.type):
                return value
            return rewriter.value("tensor.extract", [value, *map(index, subscripts)], each.type)

        return list(map(emit, values))
