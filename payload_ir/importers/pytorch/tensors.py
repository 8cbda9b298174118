"""Tensors as the lowerings of PyTorch's ops see them, and the few ways to build one that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

import sympy
import torch
from attrs import evolve, frozen

from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Block, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.dialects.linalg.named import build_transpose
from payload_ir.importers import nests
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DType, Unsupported, converted, element_type
from payload_ir.importers.pytorch.sizes import Size, Sizes, at_least, simplified
from payload_ir.interfaces.slices import Slice
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index

Shape = Sequence[Size]


def shape_of(sizes: Shape) -> tuple[Size, ...]:
    return tuple(map(simplified, sizes))


def tensor_type(shape: Shape, dtype: DType) -> TensorType:
    return TensorType(tuple(size if isinstance(size, int) else None for size in shape_of(shape)), element_type(dtype))


@frozen(eq=False)
class Tensor:
    value: Value
    shape: tuple[Size, ...]
    dtype: DType
    source: tuple[Tensor, tuple[int, ...]] | None = None
    """A tensor that this one only broadcasts, and the dimension here of each of its own. Ops read that instead."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dimension: int) -> int:
        return dimension % max(self.rank, 1)


class Builder:
    def __init__(self, rewriter: Rewriter, body: Block) -> None:
        self.rewriter, self.body, self.sizes = rewriter, body, Sizes(rewriter, body)
        self.node: Any = None
        """The node of PyTorch's graph that is being lowered."""

    @property
    def result(self) -> Any:
        """The shape and dtype that PyTorch gives the op's result, or its first one."""
        traced = self.node.meta["val"]
        return traced[0] if isinstance(traced, tuple | list) else traced

    def is_used(self, result: int) -> bool:
        """For an op that has several results."""
        return any(user.users and user.args[1] == result for user in self.node.users)

    def tensor(self, value: Value, shape: Shape, dtype: DType) -> Tensor:
        return Tensor(cast(self.rewriter, value, tensor_type(shape, dtype)), shape_of(shape), dtype)

    def indices(self, sizes: Shape) -> list[Index]:
        return [self.sizes.index(size) for size in sizes]

    def bind_size(self, size: Size, element: Element) -> None:
        """Give its value to a number that depends on data."""
        if self.rewriter.block is not self.body:
            raise Unsupported("it takes a number from a tensor inside a branch", "take it before the `torch.cond`")
        self.sizes.bind(size, element)

    def new_size(self, element: Element) -> Size:
        size = sympy.Dummy(integer=True, nonnegative=True)
        self.bind_size(size, element)
        return size

    # Elements

    def scalar(self, number: Size, dtype: DType) -> Element:
        if isinstance(number, int | float):
            if not dtype.is_floating_point:
                number = bool(number) if dtype == torch.bool else int(number)
            return Element(self.rewriter, constant(self.rewriter, number, element_type(dtype)))
        return self.sizes.element(number).to(element_type(dtype))

    def counter(self, loop: int) -> Element:
        return nests.counter(self.rewriter, loop)

    def read(self, tensor: Tensor, point: nests.Point) -> Element:
        """An index out of range is an error at run time."""
        return nests.read(self.rewriter, tensor.value, point)

    # Tensors from elements

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return self.tensor(empty_tensor(self.rewriter, self.indices(shape), element_type(dtype)), shape, dtype)

    def full(self, shape: Shape, number: Size, dtype: DType) -> Tensor:
        element = self.scalar(number, dtype).value
        return self.tensor(build_fill(self.rewriter, element, self.empty(shape, dtype).value).result, shape, dtype)

    def generic(
        self,
        inputs: Sequence[Tensor],
        inits: Sequence[Tensor],
        indexing: Indexing,
        body: Callable[..., Sequence[Element]],
    ) -> list[Tensor]:
        def yielded(values: Sequence[Value]) -> list[Value]:
            return [element.value for element in body(*(Element(self.rewriter, value) for value in values))]

        op = build_generic(self.rewriter, [x.value for x in inputs], [x.value for x in inits], indexing, yielded)
        return [Tensor(result, init.shape, init.dtype) for result, init in zip(op.results, inits, strict=True)]

    def map(self, shape: Shape, dtype: DType, inputs: Sequence[Tensor], body: Callable[..., Element]) -> Tensor:
        """`body` makes an element of the result from one of each input. Inputs broadcast as they do in PyTorch."""
        shape, operands, maps = shape_of(shape), [], []
        for tensor in inputs:
            base, dimensions = tensor.source or (tensor, range(tensor.rank))
            skipped = len(shape) - tensor.rank
            loops = [(size, skipped + d) for size, d in zip(base.shape, dimensions, strict=True)]
            operands.append(base)
            maps.append(AffineMap(len(shape), 0, tuple(0 if n == 1 != shape[d] else Dim(d) for n, d in loops)))
        indexing = Indexing((*maps, AffineMap.identity(len(shape))), (False,) * len(shape))
        return self.generic(operands, [self.empty(shape, dtype)], indexing, lambda *all: [body(*all[:-1])])[0]

    def generate(self, shape: Shape, dtype: DType, body: Callable[[nests.Point], Element]) -> Tensor:
        return self.map(shape, dtype, [], lambda: body([self.counter(loop) for loop in range(len(shape))]))

    def reduce(
        self, x: Tensor, axes: Sequence[int], initial: Sequence[tuple[float, DType]], body: Callable[..., Any]
    ) -> list[Tensor]:
        """`body` takes an element and each running value, and gives the next ones. The results lack `axes`."""
        kept = [d for d in range(x.rank) if d not in axes]
        inits = [self.full([x.shape[d] for d in kept], number, dtype) for number, dtype in initial]
        maps = (AffineMap.identity(x.rank), *[AffineMap.projection(x.rank, kept)] * len(inits))
        return self.generic([x], inits, Indexing(maps, tuple(d in axes for d in range(x.rank))), body)

    def convert(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype == dtype:
            return x
        return self.map(x.shape, dtype, [x], lambda element: converted(element, x.dtype, dtype))

    # Tensors from tensors

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        shape = shape_of(shape)
        if x.shape == shape:
            return x
        skipped = len(shape) - x.rank
        is_view = x.shape == shape[skipped:] and set(shape[:skipped]) == {1}
        whole = self.reshape(x, shape) if is_view else self.map(shape, x.dtype, [x], lambda element: element)
        return _reading(whole, x, range(skipped, len(shape)))

    def with_unit_axes(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """With dimensions of size 1 at these places of the result."""
        kept = [d for d in range(x.rank + len(axes)) if d not in axes]
        shape = [x.shape[kept.index(d)] if d in kept else 1 for d in range(x.rank + len(axes))]
        return _reading(self.reshape(x, shape), x, kept)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        shape = shape_of(shape)
        if x.shape == shape:
            return x
        if 0 in shape or 0 in x.shape:
            return self.empty(shape, x.dtype)
        before, after = _groups(x.shape, shape)
        value = x.value if len(before) == x.rank else collapse_shape(self.rewriter, x.value, before)
        if len(after) < len(shape):
            middle = [math.prod(shape[d] for d in group) for group in after]
            value = cast(self.rewriter, value, tensor_type(middle, x.dtype))
            value = expand_shape(self.rewriter, value, after, self.indices(shape))
        return self.tensor(value, shape, x.dtype)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        shape, moved = [x.shape[d] for d in order], [d for d in order if x.shape[d] != 1]
        if moved == sorted(moved):
            return self.reshape(x, shape)
        transposed = build_transpose(self.rewriter, x.value, self.empty(shape, x.dtype).value, order)
        return self.tensor(transposed.result, shape, x.dtype)

    def _slice(self, offsets: Shape, sizes: Shape, strides: Shape | None) -> Slice:
        return Slice(self.indices(offsets), self.indices(sizes), self.indices(strides or [1] * len(sizes)))

    def extract(self, x: Tensor, offsets: Shape, sizes: Shape, strides: Shape | None = None) -> Tensor:
        if shape_of(sizes) == x.shape:
            return x
        if 0 in shape_of(sizes):
            return self.empty(sizes, x.dtype)
        return self.tensor(extract_slice(self.rewriter, x.value, self._slice(offsets, sizes, strides)), sizes, x.dtype)

    def insert(self, part: Tensor, whole: Tensor, offsets: Shape, strides: Shape | None = None) -> Tensor:
        if 0 in part.shape:
            return whole
        value = insert_slice(self.rewriter, part.value, whole.value, self._slice(offsets, part.shape, strides))
        return Tensor(value, whole.shape, whole.dtype)

    def pad(self, x: Tensor, low: Shape, high: Shape, number: Size) -> Tensor:
        """A negative amount cuts."""
        low, high = shape_of(low), shape_of(high)
        shape = shape_of([a + size + b for a, size, b in zip(low, x.shape, high, strict=True)])
        before, after = ([at_least(amount, 0) for amount in amounts] for amounts in (low, high))
        kept = shape_of([size - a - b for a, size, b in zip(before, shape, after, strict=True)])
        if any(isinstance(size, int) and size <= 0 for size in kept):
            return self.full(shape, number, x.dtype)
        x = self.extract(x, [a - amount for a, amount in zip(before, low, strict=True)], kept)
        if kept == shape:
            return x
        padding = self.scalar(number, x.dtype).value
        padded = build_pad(self.rewriter, x.value, self.indices(before), self.indices(after), padding)
        return self.tensor(padded.result, shape, x.dtype)


def _reading(whole: Tensor, x: Tensor, dimensions: Sequence[int]) -> Tensor:
    base, own = x.source or (x, range(x.rank))
    return evolve(whole, source=(base, tuple(dimensions[d] for d in own)))


def _groups(old: Shape, new: Shape) -> tuple[list[list[int]], list[list[int]]]:
    """The finest groups of neighbouring dimensions that hold the same numbers of elements in both shapes."""
    counts = [shape_of(list(accumulate(shape, mul))) for shape in (old, new)]
    if not old or not new:
        return [], []
    shared = [n for n in dict.fromkeys(counts[0]) if n in counts[1] and n not in (1, counts[0][-1], counts[1][-1])]
    ends = ([0, *(running.index(n) + 1 for n in shared), len(running)] for running in counts)
    before, after = ([list(range(*pair)) for pair in pairwise(cuts)] for cuts in ends)
    return before, after
