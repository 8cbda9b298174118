"""Gives a structured op fewer loops: one for all those of an elementwise op, or none for a window of one position."""

from __future__ import annotations

import math

from payload_ir.analysis.loop_roles import window_steps
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import loop_extents
from payload_ir.builders.tensors import cast
from payload_ir.core.affine import AffineMap, Dim, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.boxes import ONE, ZERO, Span, whole_box
from payload_ir.interfaces.reshapes import collapsed_shape, reassociation_attribute
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import generalize, move_into_generic, set_indexing, structured_view
from payload_ir.rewrites.algebra.specialize import name_if_possible
from payload_ir.rewrites.layout.neutral_padding import loop_counter
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.interchange import interchange
from payload_ir.rewrites.tiling.tileable import clone_onto
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear, static_shape


def flatten(rewriter: Rewriter, op: Operation) -> None:
    view = structured_view(op, "flatten")
    if view.rank < 2 and not any(view.reductions):
        return
    _check_flat(view)
    op = interchange(rewriter, op, [loop for loop in view.maps[-1].positions if loop is not None])
    if op.definition.operands[0].arity != "*" or "indexing_maps" in op.attributes:  # its attributes count dimensions
        op = generalize(rewriter, op)
    view = Structured(op)
    with rewriter.before(op):
        _restore_positions(rewriter, view)
        sizes = [sizes_of(rewriter, result) for result in (view.inits if op.results else ())]
        merged = {at: _merged(rewriter, op.operands[at]) for at, map in enumerate(view.maps) if map.results}
        flat = clone_onto(rewriter, op, merged, [merged[len(view.inputs) + r.position].type for r in op.results])
        if flat.name == "linalg.generic":
            maps = tuple(AffineMap.projection(1, [0] if map.results else []) for map in view.maps)
            set_indexing(rewriter, flat, Indexing(maps, (False,)))
        results = []
        for result, each in zip(flat.results, sizes, strict=True):
            type = result.shaped.with_shape(collapsed_shape(static_shape(each), [range(view.rank)]))
            results.append(expand_shape(rewriter, cast(rewriter, result, type), [range(view.rank)], each))
    replace_with_cast(rewriter, op, results, [flat])


def _check_flat(view: Structured) -> None:
    op, last = view.op, view.maps[-1]
    alike = all(map == last for map in (*view.init_maps, *(map for map in view.input_maps if map.results)))
    if any(view.reductions) or not last.is_permutation or not alike:
        cause = f"`{op.name}` cannot be flattened: its operands are not all indexed alike, by every loop"
        raise Refusal(cause, op.location, help="use `to_loops`, then `coalesce`")
    for operand, map in zip(op.operands, view.maps, strict=True):
        if map.results and isinstance(operand.type, MemRefType) and operand.type.layout is not None:
            cause = f"`{op.name}` cannot be flattened: `{operand.type}` may have gaps between its rows"
            raise Refusal(cause, op.location, help="`promote` that operand first")


def _merged(rewriter: Rewriter, array: Value) -> Value:
    groups = [range(array.shaped.rank)]
    if not isinstance(array.type, MemRefType):
        return collapse_shape(rewriter, array, groups)
    type = array.type.with_shape(collapsed_shape(array.type.shape, groups))
    return rewriter.value("memref.collapse_shape", [array], type, reassociation=reassociation_attribute(groups))


def _restore_positions(rewriter: Rewriter, view: Structured) -> None:
    """Have each `linalg.index` find its counter from loop 0, which will count all the elements."""
    indices = view.index_ops()
    extents = [linear(extent) for extent in loop_extents(rewriter, view)] if indices else []
    for index in indices:
        loop = loop_of(index)
        with rewriter.before(index):
            position = loop_counter(rewriter, 0) // math.prod(extents[loop + 1 :], start=ONE) % extents[loop]
            rewriter.replace(index, [as_value(rewriter, position)])


def drop_unit_window(rewriter: Rewriter, op: Operation) -> None:
    """Of a convolution or pooling, the first axis along which both the window and the result have size 1."""
    view = structured_view(op, "drop a window of", on_tensors=True)
    sliding = window_steps(view) if view.inputs and not view.index_ops() else {}
    axes = ({leaf.position for leaf in form.leaves() if isinstance(leaf, Dim)} for form in view.maps[0].forms)
    units = (axis for axis in axes if len(axis) == 2 and all(view.static_extents[loop] == 1 for loop in axis))
    gone = next((axis for axis in units if axis <= {*sliding}), None)
    if gone is None:
        cause = f"`{op.name}` has no axis along which both its window and its result have size 1"
        raise Refusal(cause, op.location, help="`tile` both of those loops by 1 first")
    kept = [loop for loop in range(view.rank) if loop not in gone]
    counters = [ZERO if loop in gone else dim(kept.index(loop)) for loop in range(view.rank)]
    with rewriter.before(op):
        builder, operands, maps, boxes = BoxBuilder(rewriter), [], [], []
        for operand, map in zip(op.operands, view.maps, strict=True):
            forms: list[Linear] = map.apply(counters)
            drop = [at for at, form in enumerate(forms) if form == 0]
            spans = whole_box(operand) if forms else ()
            boxes.append(tuple(Span(ZERO, ONE) if at in drop else span for at, span in enumerate(spans)))
            operands.append(builder.extract(operand, boxes[-1], drop) if drop else operand)
            maps.append(AffineMap.of(len(kept), [form for form in forms if form != 0]))
        first, indexing = len(view.inputs), Indexing(tuple(maps), tuple(view.reductions[loop] for loop in kept))
        generic = move_into_generic(rewriter, op, operands[:first], operands[first:], indexing)
        parts = zip(generic.results, view.inits, boxes[first:], strict=True)
        results = [insert_slice(rewriter, part, init, builder.slice(box)) for part, init, box in parts]
    replace_with_cast(rewriter, op, results, [generic])
    name_if_possible(rewriter, generic)
