"""Taking the loops and dimensions of size 1 out of a `linalg.generic`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.core.affine import AffineMap, Dim, dim
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType, ShapedType, TensorType, is_tensor
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import move_into_generic
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.symbolic.constants import constant


def _whole(rewriter: Rewriter, array: Value) -> Slice:
    return Slice.dense([0] * array.shaped.rank, sizes_of(rewriter, array))


def _groups(rank: int, dropped: Sequence[int]) -> list[range]:
    """Each dropped dimension joins the next one that stays, or else the last."""
    ends = [dimension + 1 for dimension in range(rank) if dimension not in dropped]
    ends[-1:] = [rank] if ends else []
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def without_dimensions(rewriter: Rewriter, array: Value, dropped: Sequence[int], by_reshape: bool = False) -> Value:
    if not dropped:
        return array
    if by_reshape and is_tensor(array.type):
        return collapse_shape(rewriter, array, _groups(array.shaped.rank, dropped))
    return extract_slice(rewriter, array, _whole(rewriter, array), dropped)


def _with_dimensions(rewriter: Rewriter, result: Value, init: Value, dropped: Sequence[int], by_reshape: bool) -> Value:
    if not dropped:
        return result
    if by_reshape:
        sizes = iter(sizes_of(rewriter, result))
        wanted = [1 if dimension in dropped else next(sizes) for dimension in range(init.shaped.rank)]
        static = [size if size is not None else value for size, value in zip(init.shaped.shape, wanted, strict=True)]
        return expand_shape(rewriter, result, _groups(init.shaped.rank, dropped), static)
    return insert_slice(rewriter, result, init, _whole(rewriter, init))


def can_be_sliced(array: Value) -> bool:
    if isinstance(array.type, MemRefType):
        return strided_layout(array.type) is not None
    return isinstance(array.type, TensorType) and array.type.encoding is None


def _keeps_extents(view: Structured, subscripts: Sequence[Sequence[Linear]], kept: Sequence[int]) -> bool:
    """A subscript such as `2 * i + j` may stop short of its dimension's end. As a plain `j`, it may not."""
    return all(
        extent_of(operand, at) == extent_of(*view.extent_sources(kept[counter.position])[0])
        for operand, map, forms in zip(view.op.operands, view.maps, subscripts, strict=True)
        for at, form in enumerate(forms)
        if isinstance(counter := form.as_atom, Dim) and map.positions[at] is None
    )


def _drop_units(by_reshape: bool, rewriter: Rewriter, op: Operation) -> Replacement:
    view = Structured(op)
    if not all(can_be_sliced(operand) for operand in op.operands if isinstance(operand.type, ShapedType)):
        return None
    kept = [loop for loop, extent in enumerate(view.static_extents) if extent != 1]
    counters = [dim(kept.index(loop)) if loop in kept else 0 for loop in range(view.rank)]
    subscripts = [map.apply(counters) for map in view.maps]
    dropped = [
        [at for at, subscript in enumerate(forms) if subscript == 0 and operand.shaped.shape[at] == 1]
        for operand, forms in zip(op.operands, subscripts, strict=True)
    ]
    if (len(kept) == view.rank and not any(dropped)) or not _keeps_extents(view, subscripts, kept):
        return None
    for counter in view.index_ops():
        if loop_of(counter) in kept:
            rewriter.set_attribute(counter, "dim", IntegerAttr(kept.index(loop_of(counter))))
        else:
            rewriter.replace(counter, [constant(rewriter, 0, INDEX)])
    smaller = [without_dimensions(rewriter, *pair, by_reshape) for pair in zip(op.operands, dropped, strict=True)]
    maps = tuple(
        AffineMap.of(len(kept), [form for at, form in enumerate(forms) if at not in gone])
        for forms, gone in zip(subscripts, dropped, strict=True)
    )
    inputs = len(view.inputs)
    indexing = Indexing(maps, tuple(view.reductions[loop] for loop in kept))
    generic = move_into_generic(rewriter, op, smaller[:inputs], smaller[inputs:], indexing)
    rewriter.succeed(op, [generic])
    updated = [(init, gone) for init, gone in zip(view.inits, dropped[inputs:], strict=True) if is_tensor(init.type)]
    pairs = zip(generic.results, updated, strict=True)
    return [_with_dimensions(rewriter, result, init, gone, by_reshape) for result, (init, gone) in pairs]


_SUMMARY = "A `linalg.generic` loses its loops and dimensions of size 1, by {}."
pattern_set("unit_dimensions", _SUMMARY.format("slices")).on("linalg.generic")(partial(_drop_units, False))
pattern_set("unit_dimensions_by_reshapes", _SUMMARY.format("reshapes")).on("linalg.generic")(partial(_drop_units, True))
