"""A transposed convolution as one product, whose planes are then shifted and added. It multiplies no zeros.

planes[n, f, m, i] = sum(w[f, m, c] * x[n, c, i] for c)
y[n, f, i * stride + m - shift] += planes[n, f, m, i]
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, Type
from payload_ir.interfaces.boxes import ZERO, Span, whole_box
from payload_ir.interfaces.reshapes import Groups, collapsed_shape
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import static_shape


class Axis(NamedTuple):
    """Tap `m` of position `i` lands at `i * stride + m - shift`. `n` positions give `n * stride + growth` results."""

    taps: int
    stride: int
    shift: int
    growth: int

    @property
    def layers(self) -> int:
        """The most taps that land on one result."""
        return -(-self.taps // self.stride)

    @property
    def first(self) -> int:
        """The position whose first tap starts the run of `stride` results that holds result 0."""
        return self.shift // self.stride

    @property
    def more(self) -> int:
        """How many more such runs there are than positions."""
        return -(-(self.shift + self.growth) // self.stride) - self.first

    @property
    def padding(self) -> tuple[int, int]:
        """The positions that the runs reach before the first and after the last."""
        return max(0, self.layers - 1 - self.first), max(0, self.first + self.more)


def build_transposed_convolution(
    rewriter: Rewriter,
    image: Value,
    weights: Value,
    axes: Sequence[Axis],
    element: Type,
    multiply_add: Callable[[Sequence[Value]], Sequence[Value]],
) -> Value:
    """From `image[n, c, *i]` and `weights[f, *m, c]` to sums `[n, f, *y]` of that element type.

    With groups, `c` is two dimensions of the image, and `f` two of the weights. `multiply_add` takes an element of
    the image, one of the weights, and a sum.
    """
    rank = len(axes)
    sizes, own = ([span.size for span in whole_box(each)] for each in (image, weights))
    outer, positions = sizes[: -rank - 1], sizes[-rank:]
    last = len(outer) - 1
    image = _merged(rewriter, image, last + 2, last + 2 + rank)
    weights = _merged(rewriter, weights, last, last + 1 + rank)
    planes = _product(rewriter, image, weights, element, multiply_add)
    dimensions = [*outer, *own[last:-1], *positions]
    groups = [
        *([at] for at in range(last + 1)),
        range(last + 1, last + 2 + rank),
        range(last + 2 + rank, len(dimensions)),
    ]
    planes = _merged(rewriter, _expanded(rewriter, planes, groups, dimensions), 1, last + 2)
    return _overlapped(rewriter, planes, axes, positions)


def build_sum(
    rewriter: Rewriter, terms: Sequence[Value], maps: Sequence[AffineMap], sizes: Sequence[Linear]
) -> Operation:
    """Gives a new tensor of these sizes, from terms that are read through these maps."""
    element, builder = terms[0].shaped.element, BoxBuilder(rewriter)
    name = "arith.addf" if isinstance(element, FloatType) else "arith.addi"
    room = empty_tensor(rewriter, [builder.index(size) for size in sizes], element)
    indexing = Indexing((*maps, AffineMap.identity(len(sizes))), (False,) * len(sizes))

    def body(elements: Sequence[Value]) -> list[Value]:
        return [reduce(lambda a, b: rewriter.value(name, [a, b], element), elements[:-1])]

    return build_generic(rewriter, terms, [room], indexing, body)


def _merged(rewriter: Rewriter, tensor: Value, start: int, end: int) -> Value:
    groups = [*([at] for at in range(start)), range(start, end), *([at] for at in range(end, tensor.shaped.rank))]
    return collapse_shape(rewriter, tensor, groups) if end - start > 1 else tensor


def _expanded(rewriter: Rewriter, tensor: Value, groups: Groups, sizes: Sequence[Linear]) -> Value:
    indices = [*map(BoxBuilder(rewriter).index, sizes)]
    tensor = cast(rewriter, tensor, tensor.shaped.with_shape(collapsed_shape(static_shape(indices), groups)))
    return expand_shape(rewriter, tensor, groups, indices)


def _product(
    rewriter: Rewriter, image: Value, weights: Value, element: Type, body: Callable[[Sequence[Value]], Sequence[Value]]
) -> Value:
    rank = image.shaped.rank
    *outer, row, column, term = range(rank + 1)
    loops = [*outer, term, column], [*outer[1:], row, term], range(rank)
    indexing = Indexing(tuple(AffineMap.projection(rank + 1, each) for each in loops), (False,) * rank + (True,))
    *spans, _, columns = whole_box(image)
    sizes = [BoxBuilder(rewriter).index(span.size) for span in (*spans, whole_box(weights)[-2], columns)]
    start = build_fill(rewriter, constant(rewriter, 0, element), empty_tensor(rewriter, sizes, element)).result
    return build_generic(rewriter, [image, weights], [start], indexing, body).result


def _overlapped(rewriter: Rewriter, planes: Value, axes: Sequence[Axis], positions: Sequence[Linear]) -> Value:
    """Each run of `stride` results is a sum of runs of taps, one from each layer. Missing ones are added as zeros."""
    rank, outer = len(axes), whole_box(planes)[:2]
    low = [0, 0, *[0] * rank, *(axis.padding[0] for axis in axes)]
    high = [0, 0, *(axis.layers * axis.stride - axis.taps for axis in axes), *(axis.padding[1] for axis in axes)]
    if any([*low, *high]):
        planes = build_pad(rewriter, planes, low, high, constant(rewriter, 0, planes.shaped.element)).result
    builder, runs = BoxBuilder(rewriter), [size + axis.more for size, axis in zip(positions, axes, strict=True)]
    terms = []
    for layers in itertools.product(*(range(axis.layers) for axis in axes)):
        each = list(zip(axes, layers, runs, strict=True))
        taps = [Span(Linear(layer * axis.stride), Linear(axis.stride)) for axis, layer, _ in each]
        places = [Span(Linear(axis.padding[0] + axis.first - layer), count) for axis, layer, count in each]
        terms.append(builder.extract(planes, (*outer, *taps, *places)))
    pairs = [[2 + 2 * at, 3 + 2 * at] for at in range(rank)]
    map = AffineMap.projection(2 + 2 * rank, [0, 1, *(tap for _, tap in pairs), *(run for run, _ in pairs)])
    sizes = [size for count, axis in zip(runs, axes, strict=True) for size in (count, Linear(axis.stride))]
    sums = build_sum(rewriter, terms, [map] * len(terms), [*(span.size for span in outer), *sizes]).result
    wanted = [
        Span(ZERO + axis.shift % axis.stride, size * axis.stride + axis.growth)
        for size, axis in zip(positions, axes, strict=True)
    ]
    return builder.extract(collapse_shape(rewriter, sums, [[0], [1], *pairs]), (*outer, *wanted))
