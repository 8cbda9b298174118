"""Turns a convolution into Winograd's transforms of its operands, a batch of products, and the transform back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.bodies import sum_of_products
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I32, FloatType
from payload_ir.dialects.linalg.named import build_named
from payload_ir.dialects.linalg.winograd import FILTER, INPUT, OUTPUT, SCHEMES, UNTRANSFORMED, Scheme
from payload_ir.interfaces.boxes import ZERO, Span
from payload_ir.interfaces.flags import allows
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.decompose import decompose
from payload_ir.rewrites.algebra.decompose.winograd import build_product, zeros
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.algebra.plain_convolutions import add_first_values, channels_last_orders
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.transpose_operand import permuted
from payload_ir.rewrites.marks.fast_math import fast_math
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant, splat_of
from payload_ir.symbolic.indices import Index, emit, linear

_BATCHES = [[0, 1], [2, 3, 4], [5]]


class Transformed(NamedTuple):
    filters: list[Operation]
    inputs: list[Operation]
    product: Operation
    outputs: list[Operation]


def winograd(rewriter: Rewriter, op: Operation, tile: int, as_products: bool = True) -> Transformed:
    """With `as_products`, each transform is two structured ops, and otherwise MLIR's op for it.

    Structured ops end in one that adds the first values, in their own layout, so that an epilogue can merge with it.
    """
    view = structured_view(op, "use Winograd's method for", on_tensors=True)
    orders = _checked_orders(view)
    (batch, *_, channels), (_, *windows, _), (_, *pixels, filters) = (
        [operand.shaped.static_shape[at] for at in order] for operand, order in zip(op.operands, orders, strict=True)
    )
    number, axes = _scheme(op, tile, windows, pixels)
    tiles = [-(-size // axis.tile) for size, axis in zip(pixels, axes, strict=True)]
    covered = [count * axis.tile for count, axis in zip(tiles, axes, strict=True)]
    points, element = [axis.points for axis in axes], op.result.shaped.element

    def transform(name: str, source: Value, output: Value) -> Operation:
        return rewriter.create(name, [source, output], [output.type], {"fmr": IntegerAttr(number, I32)})

    with rewriter.before(op):
        image, filter, init = op.operands
        room = empty_tensor(rewriter, [*points, channels, filters], element)
        weights = transform(FILTER, permuted(rewriter, filter, orders[1]), room)
        for size in (pixels, covered):
            reached = [count + window - 1 for count, window in zip(size, windows, strict=True)]
            image = _resized(rewriter, image, orders[0], reached)
        room = empty_tensor(rewriter, [*points, *tiles, batch, channels], element)
        patches = transform(INPUT, permuted(rewriter, image, orders[0]), room)
        multiply = _products if as_products else _batch_matmul
        product, sums = multiply(rewriter, patches.result, weights.result, [*points, *tiles, batch, filters])
        if as_products:
            start = zeros(rewriter, [batch, *covered, filters], element)
        else:
            start = permuted(rewriter, _resized(rewriter, init, orders[2], covered), orders[2])
        back = transform(OUTPUT, sums, start)
        result = _resized(rewriter, back.result, range(4), pixels)
        ending = [add_first_values(rewriter, result, orders[2], init)] if as_products else []
        result = ending[0].result if ending else permuted(rewriter, result, [*map(orders[2].index, range(4))])
    sources = [operand.op for operand in op.operands]
    replace_with_cast(rewriter, op, [result])
    erase_unused(rewriter, sources)
    first, second, last = (decompose(rewriter, each) if as_products else [each] for each in (weights, patches, back))
    for each in (*first, *second, product, *last):
        fast_math(rewriter, each)
    if as_products:
        first, second = ([*_copies_behind(ops[0].operands[1]), *ops] for ops in (first, second))
    return Transformed(first, second, product, [*last, *ending])


def tiles_for(view: Structured) -> dict[int, list[Scheme]]:
    """The tiles that `winograd` would take for this op, each with what it does down and across."""
    try:
        orders = _checked_orders(view)
    except Refusal:
        return {}
    windows, pixels = ([view.op.operands[i].shaped.static_shape[at] for at in orders[i][1:3]] for i in (1, 2))
    return {each.tile: axes for each in SCHEMES.values() if (axes := _axes(each, windows, pixels))}


def _products(rewriter: Rewriter, patches: Value, weights: Value, shape: Sequence[int]) -> tuple[Operation, Value]:
    """With a loop for each dimension, so that any box of tiles is a tile of it."""
    loops = [0, 1, 2, 3, 4, 6], [0, 1, 6, 5], range(6)
    indexing = Indexing(tuple(AffineMap.projection(7, each) for each in loops), (False,) * 6 + (True,))
    op = build_product(rewriter, [patches, weights], zeros(rewriter, shape, patches.shaped.element), indexing)
    return op, op.result


def _batch_matmul(rewriter: Rewriter, patches: Value, weights: Value, shape: Sequence[int]) -> tuple[Operation, Value]:
    left = collapse_shape(rewriter, patches, _BATCHES)
    right = collapse_shape(rewriter, weights, [[0, 1], [2], [3]])
    start = zeros(rewriter, [*left.shaped.static_shape[:2], shape[-1]], patches.shaped.element)
    op = build_named(rewriter, "linalg.batch_matmul", [left, right], start)
    return op, expand_shape(rewriter, op.result, _BATCHES, shape)


def _copies_behind(value: Value) -> list[Operation]:
    """The pads and transposes that lead to it, in program order."""
    copies: list[Operation] = []
    while op := value.defined_by("tensor.pad") or value.defined_by("linalg.transpose"):
        copies.insert(0, op)
        value = op.operands[0]
    return copies


def _checked_orders(view: Structured) -> list[list[int]]:
    op, orders, body = view.op, channels_last_orders(view), sum_of_products(view)
    if len(orders[0]) != 4:
        raise Refusal(f"`{op.name}` is not a convolution in two dimensions", op.location)
    has_casts = len(op.body.without_terminator()) > 2
    if body is None or has_casts or not isinstance(op.result.shaped.element, FloatType):
        raise Refusal(f"`{op.name}` does not sum products of floats of one type", op.location)
    if not all(operand.shaped.is_static and operand.shaped.count for operand in op.operands):
        raise Refusal(f"`{op.name}` needs static sizes, none of them 0", op.location, help="`tile` and `pad` it first")
    if not all(allows(inner, "reassoc") for inner in body):
        remedy = "allow that with `fast_math`"
        raise Refusal(f"Winograd's method would round `{op.name}` differently", op.location, help=remedy)
    return orders


def _scheme(op: Operation, tile: int, windows: Sequence[int], pixels: Sequence[int]) -> tuple[int, list[Scheme]]:
    """Its number, and what each axis gets."""
    for number, scheme in enumerate(SCHEMES.values()):
        if scheme.tile == tile and (axes := _axes(scheme, windows, pixels)):
            return number, axes
    known = ", ".join(f"{scheme.tile} for a window of {scheme.window}" for scheme in SCHEMES.values())
    cause = f"there is no transform for tiles of {tile} and a window of {windows[0]} by {windows[1]}"
    raise Refusal(cause, op.location, help=f"the tiles are {known}")


def _axes(scheme: Scheme, windows: Sequence[int], pixels: Sequence[int]) -> list[Scheme] | None:
    """None if it is for another window."""
    axes = [UNTRANSFORMED if window == size == 1 else scheme for window, size in zip(windows, pixels, strict=True)]
    return axes if scheme in axes and [axis.window for axis in axes] == list(windows) else None


def _zeros_around(image: Value) -> Pad | None:
    op = image.defined_by("tensor.pad")
    padding = Pad(op).uniform_value if op else None
    number = splat_of(padding) if padding else None
    return Pad(op) if op and number is not None and number.value == 0 else None


def _resized(rewriter: Rewriter, image: Value, order: Sequence[int], pixels: Sequence[int]) -> Value:
    """Cut, or else padded with zeros, to this height and width. `order` would put its channels last."""
    shape = image.shaped.static_shape
    wanted = dict(zip(order[1:3], pixels, strict=True))
    sizes = [wanted.get(dimension, size) for dimension, size in enumerate(shape)]
    more = [new - old for new, old in zip(sizes, shape, strict=True)]
    if max(more) <= 0:
        return BoxBuilder(rewriter).extract(image, tuple(Span(ZERO, Linear(size)) for size in sizes))
    low: Sequence[Index] = [0] * 4
    high: Sequence[Index] = more
    if pad := _zeros_around(image):
        image, low = pad.source, pad.low  # one copy does for both
        high = [emit(rewriter, linear(amount) + extra) for amount, extra in zip(pad.high, more, strict=True)]
    padded = build_pad(rewriter, image, low, high, constant(rewriter, 0, image.shaped.element)).result
    return cast(rewriter, padded, padded.shaped.with_shape(tuple(sizes)))
