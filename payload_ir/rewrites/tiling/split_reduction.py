"""Splits a reduction loop of an op in two, of which one is parallel, with a second op that merges along that one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.combiners import Combiner
from payload_ir.builders.reshapes import expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.reshapes import consecutive_groups
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import move_into_generic, structured_view
from payload_ir.rewrites.layout.neutral_padding import loop_counter
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.rewrites.tiling.tile_reduction import drop_combiner_flags, regrouping_combiners
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, as_value, static_shape


class SplitReduction(NamedTuple):
    """`fills` and `merges` have an op for each result."""

    fills: list[Operation]
    merges: list[Operation]


def split_reduction(
    rewriter: Rewriter, op: Operation, factor: int, at: int = 0, interleave: bool = False, is_size: bool = False
) -> SplitReduction:
    """The first reduction loop gets `factor` partial results, along dimension `at` of a new tensor.

    Each has a run of neighbouring terms or, with `interleave`, takes them in turn. With `is_size`, `factor` counts the
    terms of each instead.
    """
    view, tiler = structured_view(op, "split the reduction of", on_tensors=True), StructuredTiler(op)
    loop, extent = _checked_loop(tiler, factor, at)
    combiners = regrouping_combiners(tiler)
    tiler.check_loops((), (), parallel=False)
    parts = extent // factor if is_size else factor
    added = loop + 1 if interleave else min(at, view.rank)
    numbers = [old + (old >= added) for old in range(view.rank)]
    halves = (numbers[loop], added) if interleave else (added, numbers[loop])
    sizes = (extent // parts, parts) if interleave else (parts, extent // parts)
    counters = [dim(number) for number in numbers]
    counters[loop] = dim(halves[0]) * sizes[1] + dim(halves[1])
    maps = []
    with rewriter.before(op):
        inputs, fills = [], []
        for operand, map in zip(view.inputs, view.input_maps, strict=True):
            inputs.append(_cut(rewriter, operand, [each == loop for each in map.positions], sizes))
            pairs = zip(map.apply(counters), map.positions, strict=True)
            maps.append(
                [part for form, each in pairs for part in ([dim(h) for h in halves] if each == loop else [form])]
            )
        for init, map, combiner in zip(view.inits, view.init_maps, combiners, strict=True):
            shape, forms = sizes_of(rewriter, init), map.apply(counters)
            room = empty_tensor(rewriter, [*shape[:at], parts, *shape[at:]], init.shaped.element)
            fills.append(build_fill(rewriter, constant(rewriter, combiner.neutral, init.shaped.element), room))
            maps.append([*forms[:at], dim(added), *forms[at:]])
        reductions = (*view.reductions[:added], False, *view.reductions[added:])
        indexing = Indexing(tuple(AffineMap.of(view.rank + 1, forms) for forms in maps), reductions)
        partial = move_into_generic(rewriter, op, inputs, [fill.result for fill in fills], indexing)
        merges = [_merge(rewriter, at, *each) for each in zip(partial.results, view.inits, combiners, strict=True)]
    drop_combiner_flags(rewriter, Structured(partial))
    _restore_positions(rewriter, Structured(partial), counters)
    replace_with_cast(rewriter, op, [merge.result for merge in merges], [partial])
    return SplitReduction(fills, merges)


def _checked_loop(tiler: StructuredTiler, factor: int, at: int) -> tuple[int, int]:
    view = tiler.view
    written = {loop for map in view.init_maps for loop in map.used_dims}
    loop = next((loop for loop in range(view.rank) if view.reductions[loop] and loop not in written), None)
    if loop is None:
        raise tiler.refuse("has no reduction loop", "use `tile`")
    extent = view.static_extents[loop]
    if not extent or extent % factor:
        cause = f"sums along loop {loop}, whose extent is not a known multiple of {factor}"
        raise tiler.refuse(cause, "`pad` it first, or use `tile_reduction`")
    if at > (rank := min(init.shaped.rank for init in view.inits)):
        raise tiler.refuse(f"has a result of {rank} dimensions, so none can be added at {at}")
    return loop, extent


def _cut(rewriter: Rewriter, tensor: Value, is_cut: Sequence[bool], halves: tuple[int, int]) -> Value:
    if not any(is_cut):
        return tensor
    runs: list[Sequence[Index]] = [
        halves if cut else [size] for size, cut in zip(sizes_of(rewriter, tensor), is_cut, strict=True)
    ]
    whole = static_shape(halves[0] * halves[1] if len(run) == 2 else run[0] for run in runs)
    tensor = cast(rewriter, tensor, tensor.shaped.with_shape(whole))
    return expand_shape(rewriter, tensor, consecutive_groups(map(len, runs)), [size for run in runs for size in run])


def _restore_positions(rewriter: Rewriter, view: Structured, counters: Sequence[Linear]) -> None:
    for index in view.index_ops():
        with rewriter.before(index):
            old = AffineMap.of(view.rank, [counters[loop_of(index)]])
            new = [loop_counter(rewriter, loop) if loop in old.used_dims else 0 for loop in range(view.rank)]
            rewriter.replace(index, [as_value(rewriter, *old.apply(new))])


def _merge(rewriter: Rewriter, at: int, partial: Value, init: Value, combiner: Combiner) -> Operation:
    loops = range(partial.shaped.rank)
    maps = AffineMap.identity(len(loops)), AffineMap.projection(len(loops), (loop for loop in loops if loop != at))
    indexing = Indexing(maps, tuple(loop == at for loop in loops))
    return build_generic(rewriter, [partial], [init], indexing, lambda pair: [combiner.combine(rewriter, *pair)])
