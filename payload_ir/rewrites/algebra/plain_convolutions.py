"""Convolutions without groups, strides or dilations, in any layout: what the rewrites of their algebra start from."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.loop_roles import convolution_roles, window_steps
from payload_ir.builders.overlaps import build_sum
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import whole_box
from payload_ir.interfaces.structured import Structured
from payload_ir.support.errors import Refusal


def channels_last_orders(view: Structured) -> list[list[int]]:
    """For the image, the filter and the result: the order of dimensions that makes them NHWC, FHWC and NHWF."""
    op, roles = view.op, convolution_roles(view)
    rank = len(roles.image) if roles else 0
    is_plain = roles is not None and [*map(len, roles)] == [1, rank, 1, rank, 1, 0] and view.rank == 2 * rank + 3
    if roles is None or not is_plain or any(len(map.results) != rank + 2 for map in view.maps):
        raise Refusal(f"`{op.name}` is not a convolution of images with channels, without groups", op.location)
    if set(window_steps(view).values()) != {1} or any(form.constant for form in view.maps[0].forms):
        raise Refusal(f"`{op.name}` has a stride, a dilation or a shift", op.location, help="use `img2col`")
    image = [{leaf.position for leaf in form.leaves() if isinstance(leaf, Dim)} for form in view.maps[0].forms]
    order = [
        next(at for at, loops in enumerate(image) if loop in loops)
        for loop in (*roles.batch, *roles.image, *roles.channels)
    ]
    windows = [loop for at in order[1:-1] for loop in roles.window if loop in image[at]]
    wanted = (*roles.filters, *windows, *roles.channels), (*roles.batch, *roles.image, *roles.filters)
    return [order, *([*map(each.positions.index, loops)] for each, loops in zip(view.maps[1:], wanted, strict=True))]


def add_first_values(rewriter: Rewriter, sums: Value, order: Sequence[int], init: Value) -> Operation:
    """`init` plus the sums, which have its dimensions in that order. An epilogue can merge with this op."""
    maps = [AffineMap.projection(len(order), order), AffineMap.identity(len(order))]
    return build_sum(rewriter, [sums, init], maps, [span.size for span in whole_box(init)])
