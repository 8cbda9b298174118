"""Loop nests over tensors, for the work that no structured op can say: scans, sorts and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.builders.loops import build_nest
from payload_ir.builders.structured import build_generic
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I64, INDEX
from payload_ir.importers.elements import Element
from payload_ir.interfaces.loops import Range
from payload_ir.symbolic.indices import Index

Point = Sequence[Element]
"""An index for each dimension."""


def with_item(point: Point, dimension: int, index: Element) -> list[Element]:
    return [*point[:dimension], index, *point[dimension + 1 :]]


def counter(rewriter: Rewriter, loop: int) -> Element:
    """Inside the body of a structured op."""
    return Element(rewriter, rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop)))


def read(rewriter: Rewriter, tensor: Value, point: Point) -> Element:
    operands = [tensor, *(index.value for index in point)]
    return Element(rewriter, rewriter.value("tensor.extract", operands, tensor.shaped.element))


def write(tensor: Value, point: Point, element: Element) -> Value:
    operands = [element.value, tensor, *(index.value for index in point)]
    return element.rewriter.value("tensor.insert", operands, tensor.type)


def nest(
    rewriter: Rewriter,
    sizes: Sequence[Index],
    carried: Sequence[Value],
    body: Callable[[Point, Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """What `body` makes of `carried`, run at each point in row-major order."""

    def trip(counters: Sequence[Value], values: Sequence[Value]) -> Sequence[Value]:
        return body([Element(rewriter, counter) for counter in counters], values)

    return build_nest(rewriter, [Range(0, size, 1) for size in sizes], carried, trip).results


def _row_by_row(
    rewriter: Rewriter,
    sizes: Sequence[Index],
    dimension: int,
    tensors: Sequence[Value],
    start: Callable[[Point], Sequence[Element]],
    step: Callable[[Point, Sequence[Element]], tuple[Sequence[Element], Sequence[Element]]],
) -> Sequence[Value]:
    """Fill tensors along one dimension. `step` gives the elements at a point, and the state for the next."""

    def row(others: Point, filled: Sequence[Value]) -> Sequence[Value]:
        def place(along: Point, carried: Sequence[Value]) -> Sequence[Value]:
            point = [*others[:dimension], *along, *others[dimension:]]
            elements, state = step(point, [Element(rewriter, value) for value in carried[len(filled) :]])
            written = [write(tensor, point, element) for tensor, element in zip(carried, elements, strict=False)]
            return [*written, *(element.value for element in state)]

        first = [element.value for element in start(others)]
        return nest(rewriter, [sizes[dimension]], [*filled, *first], place)[: len(filled)]

    return nest(rewriter, [*sizes[:dimension], *sizes[dimension + 1 :]], tensors, row)


def scan(
    rewriter: Rewriter,
    sizes: Sequence[Index],
    dimension: int,
    initial: Sequence[Element],
    combine: Callable[[Point, Sequence[Element]], Sequence[Element]],
) -> Sequence[Value]:
    """Tensors of the running values along a dimension. `combine` takes a point and those before it."""

    def step(point: Point, running: Sequence[Element]) -> tuple[Sequence[Element], Sequence[Element]]:
        combined = combine(point, running)
        return combined, combined

    tensors = [empty_tensor(rewriter, sizes, element.type) for element in initial]
    return _row_by_row(rewriter, sizes, dimension, tensors, lambda _: initial, step)


def sorted_order(
    rewriter: Rewriter, sizes: Sequence[Index], dimension: int, precedes: Callable[[Point, Point], Element]
) -> Value:
    """The i64 positions that sort each row, stably. It merges runs of 1, 2, 4... elements."""
    length = Element.of_index(rewriter, sizes[dimension])
    passes = 64 - (length.to(I64).maximum(1) - 1).apply("math.ctlz")

    def merged(level: Point, carried: Sequence[Value]) -> Sequence[Value]:
        (order,), width = carried, length.like(1).apply("arith.shli", level[0])

        def step(point: Point, state: Sequence[Element]) -> tuple[Sequence[Element], Sequence[Element]]:
            place = point[dimension]
            start = place & -(width * 2)
            middle, end = (start + width).minimum(length), (start + width * 2).minimum(length)
            left = place.equals(start).select(start, state[0])
            right = middle + place - left
            a, b = (read(rewriter, order, with_item(point, dimension, i.minimum(length - 1))) for i in (left, right))
            is_earlier = precedes(*(with_item(point, dimension, i.to(INDEX)) for i in (b, a)))
            takes_right = (left >= middle) | ((right < end) & is_earlier)
            return [takes_right.select(b, a)], [takes_right.select(left, left + 1)]

        return _row_by_row(rewriter, sizes, dimension, [empty_tensor(rewriter, sizes, I64)], lambda _: [length], step)

    everywhere = Indexing((AffineMap.identity(len(sizes)),), (False,) * len(sizes))
    unsorted = build_generic(
        rewriter,
        [],
        [empty_tensor(rewriter, sizes, I64)],
        everywhere,
        lambda _: [counter(rewriter, dimension).to(I64).value],
    )
    return nest(rewriter, [passes.to(INDEX).value], unsorted.results, merged)[0]
