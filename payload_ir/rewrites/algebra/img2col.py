"""Turns a convolution into a copy of its windows and a matrix product."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_generic, loop_extents
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.dialects.linalg.named import build_named
from payload_ir.interfaces.reshapes import consecutive_groups
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import move_into_generic, structured_view
from payload_ir.rewrites.reordering import allow_reordering
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index, static_shape

Run = tuple[int, ...]
"""Loops that are merged into one, outermost first."""


class Unrolled(NamedTuple):
    """The op that copies the windows, the product, and the op that gives the result its shape back."""

    columns: Operation
    product: Operation
    result: Operation


def img2col(rewriter: Rewriter, op: Operation) -> Unrolled:
    """For any op that slides a window over its first input, with a second input that is indexed directly."""
    view = structured_view(op, "unroll the windows of", on_tensors=True)
    pixels, terms = _merged_loops(view)
    StructuredTiler(op).check_loops(terms, unit=terms, parallel=False)
    allow_reordering(rewriter, op, terms, terms)
    with rewriter.before(op):
        extents = loop_extents(rewriter, view)
        is_per_channel = op.name == "linalg.depthwise_conv_2d_nhwc_hwc" and extents[0] == 1
        made = (_per_channel if is_per_channel else _as_product)(rewriter, view, extents, pixels, terms)
    replace_with_cast(rewriter, op, made.result.results, [made.product])
    return made


def _loops(map: AffineMap) -> list[int]:
    return [loop for loop in map.positions if loop is not None]


def _merged_loops(view: Structured) -> tuple[Run, Run]:
    """The loops over the result's pixels, and those over the terms of one sum."""
    op = view.op
    is_convolution = len(view.inputs) == 2 and len(view.inits) == 1 and None in view.maps[0].positions
    if not is_convolution or not all(map.is_projected_permutation() for map in view.maps[1:]) or view.index_ops():
        raise Refusal(f"`{op.name}` is not a convolution of an image by a filter", op.location)
    image, filter, result = view.maps
    pixels = tuple(loop for loop in _loops(result) if loop in image.used_dims and loop not in image.positions)
    terms = tuple(loop for loop in _loops(filter) if loop not in result.used_dims)
    if not pixels or not terms or filter.used_dims & {*pixels} or len(result.used_dims) + len(terms) != view.rank:
        raise Refusal(f"`{op.name}` is not a convolution of an image by a filter", op.location)
    if pixels not in _runs(result, pixels) or terms not in _runs(filter, terms):
        raise Refusal(f"`{op.name}` has other dimensions between those of its window", op.location)
    if not all(view.static_extents[loop] for loop in (*pixels, *terms)):
        raise Refusal(
            f"`{op.name}` needs a static, non-empty filter and result image",
            op.location,
            help="`tile` it by sizes that divide them, or `pad` it, first",
        )
    return pixels, terms


def _runs(map: AffineMap, merged: Run) -> list[Run]:
    """The map's loops, with neighbours that are in `merged` together."""
    return [tuple(run) for _, run in groupby(_loops(map), lambda loop: -1 if loop in merged else loop)]


def _static(extents: Sequence[Index], run: Run) -> list[int]:
    return [extent for loop in run if isinstance(extent := extents[loop], int)]


def _gather(
    rewriter: Rewriter, image: Value, map: AffineMap, extents: Sequence[Index], runs: Sequence[Run]
) -> Operation:
    """A copy of `image[map]` with a dimension for each run."""
    counters: list[Linear | int] = [0] * map.dims
    for position, run in enumerate(runs):
        for at, loop in enumerate(run):
            within = dim(position) % math.prod(_static(extents, run[at:])) if at else dim(position)
            counters[loop] = within // math.prod(_static(extents, run[at + 1 :]))
    sizes = [math.prod(_static(extents, run)) if len(run) > 1 else extents[run[0]] for run in runs]
    maps = AffineMap.of(len(runs), map.apply(counters)), AffineMap.identity(len(runs))
    init = empty_tensor(rewriter, sizes, image.shaped.element)
    return build_generic(rewriter, [image], [init], Indexing(maps, (False,) * len(runs)), lambda elements: elements[:1])


def _collapsed(rewriter: Rewriter, tensor: Value, runs: Sequence[Run]) -> Value:
    if len(runs) == tensor.shaped.rank:
        return tensor
    return collapse_shape(rewriter, tensor, consecutive_groups(map(len, runs)))


def _as_product(rewriter: Rewriter, view: Structured, extents: Sequence[Index], pixels: Run, terms: Run) -> Unrolled:
    (image, filter), (init,) = view.inputs, view.inits
    filter_runs, result_runs = _runs(view.maps[1], terms), _runs(view.maps[2], pixels)
    batches = [run for run in result_runs if run != pixels and run[0] in view.maps[0].used_dims]
    is_channels_first = result_runs[-1] == pixels
    column_runs = [*batches, terms, pixels] if is_channels_first else [*batches, pixels, terms]
    sizes = [extents[loop] for loop in _loops(view.maps[2])]
    filter = _collapsed(rewriter, filter, filter_runs)
    init = _collapsed(rewriter, cast(rewriter, init, init.shaped.with_shape(static_shape(sizes))), result_runs)
    columns = _gather(rewriter, image, view.maps[0], extents, column_runs)
    loops: Mapping[Run, int] = {run: position for position, run in enumerate([*result_runs, terms])}
    maps = (
        AffineMap.projection(len(loops), (loops[run] for run in runs))
        for runs in (column_runs, filter_runs, result_runs)
    )
    indexing = Indexing(tuple(maps), tuple(run == terms for run in loops))
    product = move_into_generic(rewriter, view.op, [columns.result, filter], [init], indexing)
    result = product.result
    if len(pixels) > 1:
        result = expand_shape(rewriter, result, consecutive_groups(map(len, result_runs)), sizes)
    assert result.op is not None
    return Unrolled(columns, product, result.op)


def _transposed(rewriter: Rewriter, tensor: Value, order: Sequence[int]) -> Operation:
    runs = [(dimension,) for dimension in order]
    return _gather(rewriter, tensor, AffineMap.identity(len(order)), sizes_of(rewriter, tensor), runs)


def _per_channel(rewriter: Rewriter, view: Structured, extents: Sequence[Index], pixels: Run, terms: Run) -> Unrolled:
    """With the channels of one image moved outermost, each is a matrix-vector product."""
    channels_first = (0, 3, 1, 2)
    image, filter, init = (
        _transposed(rewriter, operand, order).result
        for operand, order in zip(view.op.operands, (channels_first, (2, 0, 1), channels_first), strict=True)
    )
    windows = AffineMap(view.rank, 0, tuple(view.maps[0].results[dimension] for dimension in channels_first))
    columns = _gather(rewriter, image, windows, extents, [(loop,) for loop in (*channels_first, *terms)])
    matrices = collapse_shape(rewriter, columns.result, consecutive_groups([2, 2, 2]))
    vectors = collapse_shape(rewriter, filter, consecutive_groups([1, 2]))
    sizes = [extents[loop] for loop in channels_first]
    sums = collapse_shape(rewriter, cast(rewriter, init, init.shaped.with_shape(static_shape(sizes))), [[0, 1], [2, 3]])
    product = build_named(rewriter, "linalg.batch_matvec", [matrices, vectors], sums)
    result = expand_shape(rewriter, product.result, [[0, 1], [2, 3]], sizes)
    return Unrolled(columns, product, _transposed(rewriter, result, (0, 2, 3, 1)))
