"""A convolution of an image that is spread among zeros, as exporters write a transposed one, without those zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.bodies import sum_of_products
from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.constant_contents import has_no_negative_zero, is_finite, is_zero
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.overlaps import Axis, build_transposed_convolution
from payload_ir.builders.structured import build_generic, clone_body
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType
from payload_ir.interfaces.boxes import Subarray, box_of, whole_box
from payload_ir.interfaces.extensions import EXTENSIONS
from payload_ir.interfaces.flags import allows, drop_promises
from payload_ir.interfaces.structured import Structured
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.algebra.plain_convolutions import add_first_values, channels_last_orders
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.transpose_operand import permuted
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal


class _Spread(NamedTuple):
    image: Value
    """Without the zeros."""
    axes: list[Axis]
    orders: list[list[int]]
    """The orders of dimensions that make the operands `[n, c, *i]`, `[f, *m, c]` and `[n, f, *y]`."""


def skip_zeros(rewriter: Rewriter, op: Operation) -> None:
    """Its handles go to the op that finishes the result."""
    view = structured_view(op, "skip the zeros of", on_tensors=True)
    spread, init = _examine(view), view.inits[0]

    def multiply_add(elements: Sequence[Value]) -> list[Value]:
        (total,) = clone_body(rewriter, op, elements)
        assert total.op is not None
        drop_promises(rewriter, total.op)
        return [total]

    with rewriter.before(op):
        image = permuted(rewriter, spread.image, spread.orders[0])
        weights = _mirrored(rewriter, view.inputs[1], spread.orders[1])
        sums = build_transposed_convolution(rewriter, image, weights, spread.axes, init.shaped.element, multiply_add)
        last = add_first_values(rewriter, sums, spread.orders[2], init)
    sources = [operand.op for operand in op.operands]
    replace_with_cast(rewriter, op, last.results)
    erase_unused(rewriter, sources)


def can_skip_zeros(op: Operation) -> bool:
    """Of a structured op."""
    try:
        return bool(op.results and _examine(Structured(op)))
    except Refusal:
        return False


def _insertion_behind(value: Value) -> Operation | None:
    insertion = base_of(value, Shows.SLICE, Shows.SAME).defined_by("tensor.insert_slice")
    return insertion if insertion and is_zero(insertion.operand("dest")) else None


def _examine(view: Structured) -> _Spread:
    op, orders = view.op, _orders(view)
    seen, insertion = Subarray.behind(view.inputs[0]), _insertion_behind(view.inputs[0])
    image = insertion.operand("source") if insertion else None
    if insertion is None or image is None or seen.dropped or image.shaped.rank != len(seen.box):
        cause = f"the image of `{op.name}` is not a `tensor.insert_slice` into zeros"
        raise Refusal(cause, op.location, help="a plain convolution has no zeros to skip")
    placed, whole, axes = box_of(insertion), whole_box(seen.root), []
    if any(placed[at] != whole[at] or seen.box[at] != whole[at] for at in orders[0][:2]):
        raise Refusal(f"the image of `{op.name}` has zeros between its channels or batches", op.location)
    for at, window, pixels in zip(orders[0][2:], orders[1][1:-1], orders[2][2:], strict=True):
        start, size, stride = (placed[at].offset - seen.box[at].offset).as_constant, *placed[at].forms[1:]
        taps, count = view.inputs[1].shaped.shape[window], view.inits[0].shaped.shape[pixels]
        if start is None or not (taps and count and size.as_constant) or stride.terms or seen.box[at].stride != 1:
            raise Refusal(f"`{op.name}` needs a static image and window, none of their sizes 0", op.location)
        if stride.constant < 1:
            raise Refusal(f"the image of `{op.name}` is inserted backwards", op.location)
        axes.append(Axis(taps, stride.constant, taps - 1 - start, count - size.constant * stride.constant))
    if all(axis.stride == 1 for axis in axes):
        raise Refusal(f"the image of `{op.name}` has no zeros between its pixels", op.location)
    _check_results(view)
    return _Spread(image, axes, orders)


def _orders(view: Structured) -> list[list[int]]:
    (image, weights, result), body = channels_last_orders(view), sum_of_products(view)
    if body is None or not combiner_of(view, 0):
        raise Refusal(f"`{view.op.name}` does not keep a sum of products that may be reordered", view.op.location)
    if not all(inner in body or inner.name in EXTENSIONS for inner in view.op.body.without_terminator()):
        raise Refusal(f"`{view.op.name}` does more to its factors than widen them", view.op.location)
    return [[image[0], image[-1], *image[1:-1]], weights, [result[0], result[-1], *result[1:-1]]]


def _check_results(view: Structured) -> None:
    """A zero times an infinity is NaN, and a zero that is added can change the sign of a sum that is zero."""
    op, body = view.op, sum_of_products(view) or ()

    def is_marked(flag: str) -> bool:
        return allows(op, flag) or all(allows(inner, flag) for inner in body)

    if not any(isinstance(operand.shaped.element, FloatType) for operand in op.operands):
        return
    remedy = "make it a constant, or give the op `fastmath<nnan, nsz>`; `from_torch` needs neither"
    if not is_marked("nnan") and not is_finite(view.inputs[1]):
        cause = f"a weight of `{op.name}` may be infinite or NaN, and then its products with the zeros count"
        raise Refusal(cause, op.location, help=remedy)
    if not is_marked("nsz") and not has_no_negative_zero(view.inits[0]):
        cause = f"a first value of `{op.name}` may be -0.0, and then the zeros decide the sign of its sum"
        raise Refusal(cause, op.location, help=remedy)


def _mirrored(rewriter: Rewriter, weights: Value, order: Sequence[int]) -> Value:
    """With its dimensions in that order, and all but the first and the last reversed."""
    rank, sizes = len(order), [whole_box(weights)[at].size for at in order]
    forms = {at: sizes[loop] - 1 - dim(loop) if 0 < loop < rank - 1 else dim(loop) for loop, at in enumerate(order)}
    maps = AffineMap.of(rank, [forms[at] for at in range(rank)]), AffineMap.identity(rank)
    room = empty_tensor(rewriter, [*map(BoxBuilder(rewriter).index, sizes)], weights.shaped.element)
    return build_generic(rewriter, [weights], [room], Indexing(maps, (False,) * rank), lambda each: each[:1]).result
