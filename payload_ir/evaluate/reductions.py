"""Reductions and contractions of whole arrays."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from payload_ir.evaluate.evaluator import Function
from payload_ir.evaluate.numbers import Lanes

ASSOCIATIVE = {
    f"arith.{name}"
    for name in (
        "addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf",
        "addi", "muli", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori",
    )
}  # fmt: skip


def reduce_axes(combine: Function, array: Lanes, axes: Collection[int]) -> Lanes:
    """Combines halves until each of the axes has one element, which stays. The function must be commutative."""
    for axis in sorted(axes):
        rows = np.moveaxis(array, axis, 0)
        while len(rows) > 1:
            half = len(rows) // 2
            folded = combine(rows[:half], rows[half : 2 * half])
            rows = np.concatenate([folded, rows[2 * half :]]) if len(rows) % 2 else folded
        array = np.moveaxis(rows, 0, axis)
    return array


def sum_of_products(left: Lanes, right: Lanes, extents: list[int], axes: Collection[int]) -> Lanes:
    """`(left * right)`, broadcast to `extents` and summed along the axes, which stay: as one matrix product."""
    left, right = (
        np.broadcast_to(each, np.broadcast_shapes(each.shape, [n if d in axes else 1 for d, n in enumerate(extents)]))
        for each in (left, right)
    )
    kept = [dimension for dimension in range(len(extents)) if dimension not in axes]
    rows = [d for d in kept if left.shape[d] > right.shape[d]]
    columns = [d for d in kept if left.shape[d] < right.shape[d]]
    batch, summed = [d for d in kept if left.shape[d] == right.shape[d]], sorted(axes)

    def matrices(array: Lanes, first: list[int], second: list[int], absent: list[int]) -> Lanes:
        sizes = [math.prod(array.shape[d] for d in group) for group in (batch, first, second)]
        return np.ascontiguousarray(array.transpose(batch + first + second + absent).reshape(sizes))

    product = matrices(left, rows, summed, columns) @ matrices(right, summed, columns, rows)
    order = batch + rows + columns
    sizes = [max(left.shape[d], right.shape[d]) for d in order] + [1] * len(summed)
    return product.reshape(sizes).transpose(np.argsort(order + summed))
