"""Turns a convolution into Winograd's transforms of its operands, a batch of products, and the transform back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.bodies import contraction_body
from payload_ir.analysis.loop_roles import convolution_roles, window_steps
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import Dim
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I32
from payload_ir.dialects.linalg.named import build_named
from payload_ir.dialects.linalg.winograd import FILTER, INPUT, OUTPUT, SCHEMES, UNTRANSFORMED, Scheme
from payload_ir.interfaces.boxes import ZERO, Span
from payload_ir.interfaces.flags import allows
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.decompose import decompose
from payload_ir.rewrites.algebra.decompose.winograd import zeros
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.layout.transpose_operand import transposed
from payload_ir.rewrites.marks.fast_math import fast_math
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant

_BATCHES = [[0, 1], [2, 3, 4], [5]]


class Transformed(NamedTuple):
    filters: list[Operation]
    inputs: list[Operation]
    product: Operation
    outputs: list[Operation]


def winograd(rewriter: Rewriter, op: Operation, tile: int, as_products: bool = True) -> Transformed:
    """With `as_products`, each transform is two structured ops, and otherwise MLIR's op for it."""
    view = structured_view(op, "use Winograd's method for", on_tensors=True)
    orders = _channels_last(view)
    (batch, *_, channels), (_, *windows, _), (_, *pixels, filters) = (
        [operand.shaped.static_shape[at] for at in order] for operand, order in zip(op.operands, orders, strict=True)
    )
    number, axes = _scheme(op, tile, windows, pixels)
    tiles = [-(-size // axis.tile) for size, axis in zip(pixels, axes, strict=True)]
    covered = [count * axis.tile for count, axis in zip(tiles, axes, strict=True)]
    reached = [size + window - 1 for size, window in zip(covered, windows, strict=True)]
    points, element = [axis.points for axis in axes], op.result.shaped.element

    def transform(name: str, source: Value, output: Value) -> Operation:
        return rewriter.create(name, [source, output], [output.type], {"fmr": IntegerAttr(number, I32)})

    with rewriter.before(op):
        image, filter, init = (_in_order(rewriter, *pair) for pair in zip(op.operands, orders, strict=True))
        weights = transform(FILTER, filter, empty_tensor(rewriter, [*points, channels, filters], element))
        image = _resized(rewriter, image, [size + window - 1 for size, window in zip(pixels, windows, strict=True)])
        room = empty_tensor(rewriter, [*points, *tiles, batch, channels], element)
        patches = transform(INPUT, _resized(rewriter, image, reached), room)
        left = collapse_shape(rewriter, patches.result, _BATCHES)
        right = collapse_shape(rewriter, weights.result, [[0, 1], [2], [3]])
        start = zeros(rewriter, [*left.shaped.static_shape[:2], filters], element)
        product = build_named(rewriter, "linalg.batch_matmul", [left, right], start)
        sums = expand_shape(rewriter, product.result, _BATCHES, [*points, *tiles, batch, filters])
        back = transform(OUTPUT, sums, _resized(rewriter, init, covered))
        result = _in_order(rewriter, _resized(rewriter, back.result, pixels), [*map(orders[2].index, range(4))])
    replace_with_cast(rewriter, op, [result])
    first, second, last = (decompose(rewriter, each) if as_products else [each] for each in (weights, patches, back))
    for each in (*first, *second, product, *last):
        fast_math(rewriter, each)
    return Transformed(first, second, product, last)


def _channels_last(view: Structured) -> list[list[int]]:
    """For the image, the filter and the result: the order of dimensions that makes them NHWC, FHWC and NHWF."""
    op, roles, body = view.op, convolution_roles(view), contraction_body(view)
    is_plain = roles is not None and [*map(len, roles)] == [1, 2, 1, 2, 1, 0] and view.rank == 7
    if roles is None or not is_plain or any(len(map.results) != 4 for map in view.maps):
        raise Refusal(f"`{op.name}` is not a convolution of images with channels, without groups", op.location)
    if body is None or [inner.name for inner in op.body.without_terminator()] != ["arith.mulf", "arith.addf"]:
        raise Refusal(f"`{op.name}` does not sum products of floats of one type", op.location)
    if set(window_steps(view).values()) != {1} or any(form.constant for form in view.maps[0].forms):
        raise Refusal(f"`{op.name}` has a stride, a dilation or a shift", op.location, help="use `img2col`")
    if not all(operand.shaped.is_static and operand.shaped.count for operand in op.operands):
        raise Refusal(f"`{op.name}` needs static sizes, none of them 0", op.location, help="`tile` and `pad` it first")
    if not all(allows(inner, "reassoc") for inner in body):
        remedy = "allow that with `fast_math`"
        raise Refusal(f"Winograd's method would round `{op.name}` differently", op.location, help=remedy)
    image = [{leaf.position for leaf in form.leaves() if isinstance(leaf, Dim)} for form in view.maps[0].forms]
    order = [
        next(at for at, loops in enumerate(image) if loop in loops)
        for loop in (*roles.batch, *roles.image, *roles.channels)
    ]
    windows = [loop for at in order[1:3] for loop in roles.window if loop in image[at]]
    wanted = (*roles.filters, *windows, *roles.channels), (*roles.batch, *roles.image, *roles.filters)
    return [order, *([*map(each.positions.index, loops)] for each, loops in zip(view.maps[1:], wanted, strict=True))]


def _scheme(op: Operation, tile: int, windows: Sequence[int], pixels: Sequence[int]) -> tuple[int, list[Scheme]]:
    """Its number, and what each axis gets."""
    is_flat = [window == size == 1 for window, size in zip(windows, pixels, strict=True)]
    wanted = {(tile, window) for window, flat in zip(windows, is_flat, strict=True) if not flat}
    for number, scheme in enumerate(SCHEMES.values()):
        if wanted == {(scheme.tile, scheme.window)}:
            return number, [UNTRANSFORMED if flat else scheme for flat in is_flat]
    known = ", ".join(f"{scheme.tile} for a window of {scheme.window}" for scheme in SCHEMES.values())
    cause = f"there is no transform for tiles of {tile} and a window of {windows[0]} by {windows[1]}"
    raise Refusal(cause, op.location, help=f"the tiles are {known}")


def _in_order(rewriter: Rewriter, tensor: Value, order: Sequence[int]) -> Value:
    return tensor if list(order) == sorted(order) else transposed(rewriter, tensor, order)


def _resized(rewriter: Rewriter, image: Value, pixels: Sequence[int]) -> Value:
    """Cut, or else padded with zeros, to this height and width."""
    shape = image.shaped.static_shape
    sizes = [shape[0], *pixels, shape[3]]
    more = [new - old for new, old in zip(sizes, shape, strict=True)]
    if max(more) > 0:
        return build_pad(rewriter, image, [0] * 4, more, constant(rewriter, 0, image.shaped.element)).result
    return BoxBuilder(rewriter).extract(image, tuple(Span(ZERO, Linear(size)) for size in sizes))
