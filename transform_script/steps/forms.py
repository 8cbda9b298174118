"""Steps that give one structured op another name, or other loops."""

from __future__ import annotations

from typing import Any

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.algebra import flatten as flattening
from payload_ir.rewrites.algebra import fold_repeats as repeating
from payload_ir.rewrites.algebra import specialize as naming
from payload_ir.rewrites.algebra import winograd as transforming
from payload_ir.rewrites.algebra.attention import running_softmax as rescaling
from payload_ir.rewrites.algebra.attention import skip_masked as skipping
from payload_ir.rewrites.algebra.flatten_rows import flatten_rows
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.tiling import sizes as sizing
from payload_ir.rewrites.tiling import split_reduction as splitting
from payload_ir.rewrites.tiling.tile import tile
from transform_script.steps.declaration import Count, Flag, Op, Ops, Positive, step


@step(example="specialize(matmul)")
def specialize(rewriter: Rewriter, target: Ops) -> None:
    """Turn each `linalg.generic` into the named op that does the same, such as a fill, a product or a convolution.

    c = generic (i, j, k): c[i, j] += a[i, k] * b[k, j]   ->   c = matmul(a, b)
    """
    for op in target:
        naming.specialize(rewriter, op)


@step(example="flatten(fill)")
def flatten(rewriter: Rewriter, target: Ops, last: Positive | None = None) -> None:
    """Give an elementwise op one loop, over all its elements. Buffers must be dense.

    With `last`, only so many of its last loops become one, as a row's pixels and their three channels should. It then
    needs tensors. Slices and pads of whole pixels are flattened with it, so a pipeline can still be fused and slid.

        y = generic (i, j): exp(x[i, j])   ->   y = reshape(generic (n): exp(reshape(x)[n]))
    """
    for op in target:
        if last is None:
            flattening.flatten(rewriter, op)
        else:
            flatten_rows(rewriter, op, last)


@step(example="drop_unit_window(convolution)")
def drop_unit_window(rewriter: Rewriter, target: Ops) -> None:
    """Take from a convolution or a pooling an axis along which both its window and its result have size 1.

    y = conv_2d(x[:, 0:1], w[0:1])   ->   y[:, 0] = conv_1d(x[:, 0], w[0])
    """
    for op in target:
        flattening.drop_unit_window(rewriter, op)


@step(example="loops = scalarize(matmul)")
def scalarize(rewriter: Rewriter, target: Ops) -> list[Operation]:
    """Tile each loop of dynamic extent by 1, so that the op has static sizes. Returns the loops.

    y = exp(x[0:n, 0:8])   ->   for i in 0..n: y[i:+1, :] = exp(x[i:+1, 0:8])
    """
    loops = []
    for op in target:
        sizes = [int(extent is None) for extent in structured_view(op, "scalarize").static_extents]
        loops += tile(rewriter, op, sizes).loops if any(sizes) else []
    return loops


@step(example="fills, merges = split_reduction(matmul, factor=4)")
def split_reduction(
    rewriter: Rewriter, target: Ops, factor: Positive, at: Count = 0, interleave: Flag = False, is_size: Flag = False
) -> tuple[list[Operation], list[Operation]]:
    """Give an op `factor` partial results along its first reduction, and merge them in a second op. It makes no loop.

    The handle then holds the op that computes them, along dimension `at` of its result. Each has a run of terms or,
    with `interleave`, they take terms in turn. With `is_size`, `factor` counts the terms of each. It returns the ops
    that start the partial results and those that merge them. A sum's rounding may change.

        s = sum(x[0:32])   ->   p[i] = sum(x[8 * i:+8]); s = sum(p[0:4])
    """
    done = [splitting.split_reduction(rewriter, op, factor, at, interleave, is_size) for op in target]
    return [op for each in done for op in each.fills], [op for each in done for op in each.merges]


@step(example="filters, inputs, products, outputs = winograd(convolution)")
def winograd(
    rewriter: Rewriter, target: Ops, tile: Positive = 4, as_products: Flag = True
) -> tuple[list[Operation], list[Operation], list[Operation], list[Operation]]:
    """Compute a convolution by Winograd's method, with fewer products. The op must be marked with `fast_math`.

    A 3 by 3 window takes tiles of 4 or 2, and a 5 by 5 one tiles of 2. It needs static sizes and no stride, in any
    layout. It returns the ops that transform the filter and the image, the products, and the ops that
    transform that back. Each transform is two structured ops with the channels last. The pads and transposes that lead
    to them come first in their handles, and last of all comes an op that adds the first values, in the result's layout.
    Without `as_products`, each transform is one `linalg.winograd_*` op, and the products a `linalg.batch_matmul`.
    Results round differently, and a NaN or an infinity spreads over its tile.

        y = conv(x, w)   ->   u = G w G'; v = B' x B; m = batch_matmul(v, u); y = A' m A
    """
    done = [transforming.winograd(rewriter, op, tile, as_products) for op in target]
    return (
        [op for each in done for op in each.filters],
        [op for each in done for op in each.inputs],
        [each.product for each in done],
        [op for each in done for op in each.outputs],
    )


@step(example="fold_repeats(scores)")
def fold_repeats(rewriter: Rewriter, target: Ops) -> None:
    """Make the batches of a `linalg.batch_matmul` that share their right operand rows of one batch.

    The operand is then read in place, not repeated, as the keys and values of grouped-query attention should be.
    Transposes, elementwise ops and collapses may follow the repeat. The numbers of batches and rows must be static.

        batch_matmul(x[32, 1, k], repeat(y[8, k, n], 4))   ->   batch_matmul(x as [8, 4, k], y)
    """
    for op in target:
        repeating.fold_repeats(rewriter, op)


@step(example="skip_masked(mix)")
def skip_masked(rewriter: Rewriter, target: Ops) -> None:
    """Leave out the terms of `softmax(scores) @ values` that a mask hides from all of the product's rows.

    The mask must compare positions and give -inf, as causal and sliding-window ones do. Use `tile_and_fuse` on the
    rows first: each block then computes scores, softmax and product for its own range of keys. A NaN or an infinity
    in a key or a value that is left out no longer reaches the result.

        softmax(mask(q[i:+8] @ k)) @ v   ->   softmax(mask(q[i:+8] @ k[:, 0:i + 8])) @ v[0:i + 8]
    """
    for op in target:
        skipping.skip_masked(rewriter, op)


@step(example="scores = running_softmax(mix, size=96)")
def running_softmax(rewriter: Rewriter, target: Ops, size: Positive) -> list[Operation]:
    """Compute `softmax(scores) @ values` in one loop over blocks of `size` keys, with a running maximum and sum.

    `tile` the product's batches and rows first. Each tile then computes its own scores and mask, a block at a time,
    and skips keys as `skip_masked` does. It returns the products that give a block's scores, whose loops are keys, rows
    and depth. The handle holds the one that adds a block's values, whose loops are columns, rows and keys. With fewer
    than 8 rows, the rows come first. [Attention](attention.md) has the details.

        softmax(q @ k) @ v   ->   for j in 0..N step size:
                                    s = q @ k[:, j:+size]; new = max(m, s); p = exp(s - new)
                                    l = l * exp(m - new) + sum(p); y = y * exp(m - new) + p @ v[j:+size]; m = new
                                  y / l
    """
    return [scores for op in target for scores in rescaling.running_softmax(rewriter, op, size)]


def _as_size(builder: BoxBuilder, form: Linear) -> int | Operation:
    size = builder.index(form)
    if isinstance(size, int):
        return size
    if size.op is None or len(size.op.results) > 1:  # a handle can stand only for an op's one result
        size = builder.rewriter.value("affine.apply", [size], size.type, map=AffineMapAttr(AffineMap.identity(1)))
    assert size.op is not None
    return size.op


@step(example="small, large, point = even_sizes(matmul, loop=0, most=5)")
def even_sizes(rewriter: Rewriter, target: Ops, loop: Count, most: Positive, multiple: Positive = 1) -> list[list[Any]]:
    """Two tile sizes near `most` that cover a loop exactly, and the point at which to `split` it between them.

    Both are multiples of `multiple`. Each of the three is a list with an item for each op: a number or, for a loop of
    dynamic extent, the op that computes it.

        54 = 3 * 10 + 2 * 12, for most=12 and multiple=2
    """
    columns: list[list[Any]] = [[], [], []]
    for op in target:
        with rewriter.before(op):
            builder = BoxBuilder(rewriter)
            for column, form in zip(columns, sizing.even_sizes(builder, op, loop, most, multiple), strict=True):
                column.append(_as_size(builder, form))
    return columns


@step(example="sizes, parts = falling_sizes(matmul, loop=0, most=6)")
def falling_sizes(rewriter: Rewriter, target: Op, loop: Count, most: Positive) -> list[list[Any]]:
    """Tile sizes that fall from `most` through the powers of two, and the parts of a loop that they cover, for `split`.

    25 = 2 * 9 + 4 + 2 + 1, for most=9
    """
    found = sizing.falling_sizes(target, loop, most)
    with rewriter.before(target):
        builder = BoxBuilder(rewriter)
        return [[size for size, _ in found], [_as_size(builder, part) for _, part in found]]
