"""Convolutions, as named ops where linalg has a name for them."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.overlaps import Axis, build_transposed_convolution
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.attributes import Attribute, DenseArrayAttr, IntegerAttr, dense
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Value
from payload_ir.core.types import I64, VectorType
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import element_type
from payload_ir.importers.pytorch.ops.products import named, sum_type
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.ops.views import flip
from payload_ir.importers.pytorch.tensors import Builder, Shape, Tensor, shape_of

# By the number of spatial dimensions.
_PLAIN = {1: "conv_1d_ncw_fcw", 2: "conv_2d_nchw_fchw", 3: "conv_3d_ncdhw_fcdhw"}
_DEPTHWISE = {1: "depthwise_conv_1d_ncw_cw", 2: "depthwise_conv_2d_nchw_chw", 3: "depthwise_conv_3d_ncdhw_cdhw"}


def each(numbers: Sequence[int] | int, rank: int) -> list[int]:
    """One number may stand for all spatial dimensions."""
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed * (rank // len(listed))


def window_attributes(strides: Sequence[int], dilations: Sequence[int]) -> dict[str, Attribute]:
    type = VectorType((len(strides),), I64)
    return {"strides": dense(type, map(IntegerAttr, strides)), "dilations": dense(type, map(IntegerAttr, dilations))}


@lowers("convolution")
def _convolution(
    b: Builder,
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Shape,
    dilations: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    shape, rank = shape_of(b.result.shape), x.rank - 2
    strides, padding, dilations = each(strides, rank), each(padding, rank), each(dilations, rank)
    if is_transposed and (axes := _overlapping(filters, strides, padding, dilations, each(output_padding, rank))):
        return _without_zeros(b, x, filters, bias, axes, groups)
    if is_transposed:
        x, filters = _spread(b, x, filters, strides, padding, dilations), _mirrored(b, filters, groups)
        strides = [1] * rank
    else:
        x = b.pad(x, [0, 0, *padding], [0, 0, *padding], 0)
    init = b.full(shape, 0, sum_type(x.dtype))
    if bias is not None:
        others = DenseArrayAttr((0, *range(2, x.rank)))
        init = named(b, "broadcast", [b.convert(bias, init.dtype)], b.empty(shape, init.dtype), dimensions=others)
    windows = window_attributes(strides, dilations)
    if groups == 1:
        total = named(b, _PLAIN[rank], [x, filters], init, **windows)
    elif groups == x.shape[1] == shape[1]:
        total = named(b, _DEPTHWISE[rank], [x, b.reshape(filters, [groups, *filters.shape[2:]])], init, **windows)
    else:
        operands = [_in_groups(b, tensor, axis, groups) for tensor, axis in ((x, 1), (filters, 0), (init, 1))]
        if rank == 2:
            total = named(b, "conv_2d_ngchw_gfchw", operands[:2], operands[2], **windows)
        else:
            total = b.generic(operands[:2], operands[2:], _grouped(strides, dilations), _multiply_add)[0]
    return b.convert(b.reshape(total, shape), b.result.dtype)


def _in_groups(b: Builder, x: Tensor, axis: int, groups: int) -> Tensor:
    return b.reshape(x, [*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]])


def _grouped(strides: Sequence[int], dilations: Sequence[int]) -> Indexing:
    rank = len(strides)
    batch, group, feature, *rest = map(dim, range(4 + 2 * rank))
    places, channel, offsets = rest[:rank], rest[rank], rest[rank + 1 :]
    windows = [places[d] * strides[d] + offsets[d] * dilations[d] for d in range(rank)]
    read = [batch, group, channel, *windows], [group, feature, channel, *offsets], [batch, group, feature, *places]
    return Indexing(
        tuple(AffineMap.of(4 + 2 * rank, each) for each in read), (False,) * (3 + rank) + (True,) * (1 + rank)
    )


def _multiply_add(x: Element, weight: Element, total: Element) -> list[Element]:
    return [total + x.to(total.type) * weight.to(total.type)]


def _overlapping(
    filters: Tensor, strides: Sequence[int], padding: Shape, dilations: Sequence[int], output_padding: Sequence[int]
) -> list[Axis] | None:
    """The axes of a transposed convolution, if it has a stride and a dense window of known size."""
    numbers = list(zip(filters.shape[2:], strides, padding, output_padding, strict=True))
    if set(strides) == {1} or set(dilations) != {1} or not all(isinstance(n, int) for row in numbers for n in row):
        return None
    return [Axis(taps, stride, shift, taps - stride - 2 * shift + more) for taps, stride, shift, more in numbers]


def _without_zeros(
    b: Builder, x: Tensor, filters: Tensor, bias: Tensor | None, axes: Sequence[Axis], groups: int
) -> Tensor:
    """As PyTorch computes it: an infinite weight spoils only the results that it is a factor of."""
    shape, dtype = shape_of(b.result.shape), sum_type(x.dtype)
    if 0 in x.shape:
        sums = b.full(shape, 0, dtype)
    else:
        if groups > 1:
            x, filters = _in_groups(b, x, 1, groups), _in_groups(b, filters, 0, groups)
        channel = int(groups > 1)
        filters = b.permute(filters, [*range(channel), *range(channel + 1, filters.rank), channel])

        def multiply_add(values: Sequence[Value]) -> list[Value]:
            return [total.value for total in _multiply_add(*(Element(b.rewriter, value) for value in values))]

        made = build_transposed_convolution(b.rewriter, x.value, filters.value, axes, element_type(dtype), multiply_add)
        sums = b.tensor(made, shape, dtype)
    if bias is not None:
        bias = b.with_unit_axes(b.convert(bias, dtype), range(1, len(shape) - 1))
        sums = b.map(shape, dtype, [sums, bias], lambda total, first: total + first)
    return b.convert(sums, b.result.dtype)


def _spread(
    b: Builder, x: Tensor, filters: Tensor, strides: Sequence[int], padding: Shape, dilations: Sequence[int]
) -> Tensor:
    """The input of the plain convolution that equals a transposed one: `strides` apart, among zeros."""
    spans = [(size - 1) * stride + 1 for size, stride in zip(x.shape[2:], strides, strict=True)]
    if set(strides) != {1}:
        x = b.insert(x, b.full([*x.shape[:2], *spans], 0, x.dtype), [0] * x.rank, [1, 1, *strides])
    reaches = [(size - 1) * dilation for size, dilation in zip(filters.shape[2:], dilations, strict=True)]
    low = [reach - amount for reach, amount in zip(reaches, padding, strict=True)]
    high = [n + amount - span for n, amount, span in zip(shape_of(b.result.shape[2:]), padding, spans, strict=True)]
    return b.pad(x, [0, 0, *low], [0, 0, *high], 0)


def _mirrored(b: Builder, filters: Tensor, groups: int) -> Tensor:
    channels, features, *window = filters.shape
    grouped = _in_groups(b, flip(b, filters, range(2, filters.rank)), 0, groups)
    swapped = b.permute(grouped, [0, 2, 1, *range(3, grouped.rank)])
    return b.reshape(swapped, [groups * features, channels // groups, *window])
