"""Pads a structured op's operands, so that its loops have static or round extents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.bounds import is_nonnegative, upper_bound
from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.builders.padding import build_pad
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.structured import build_fill, loop_extents
from payload_ir.builders.tensors import cast, empty_like, release
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType, element_of
from payload_ir.dialects.linalg.named import build_named
from payload_ir.interfaces.padding import padded_shape
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.structured import Structured, updated_by
from payload_ir.rewrites.algebra.generalize import generalize, structured_view
from payload_ir.rewrites.layout.destinations import COPY_OPS
from payload_ir.rewrites.layout.neutral_padding import Number, guard_body, loop_counter, padding_value, plan_padding
from payload_ir.rewrites.reordering import allow_padding
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.rewrites.tiling.tileable import clone_onto
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index, emit, linear, maximum, static_shape

COPY_BACK_OPS = (*COPY_OPS, "none")


class Padded(NamedTuple):
    op: Operation
    pads: list[Operation]
    """On buffers, the ops that fill the new ones with padding."""
    copies: list[Operation]


def pad(
    rewriter: Rewriter,
    op: Operation,
    multiples: Mapping[int, int],
    values: Sequence[Number | None] | None = None,
    nofold: Sequence[bool] = (),
    copy_back: str = COPY_BACK_OPS[0],
    to_bounds: bool = True,
) -> Padded:
    """Round the extent of each loop in `multiples` up. With `to_bounds`, a dynamic one first grows to its upper bound.

    `values` and `nofold` have an entry per operand. An operand marked `nofold` is copied even if it needs no padding.
    """
    view = structured_view(op, "pad")
    _check_options(view, multiples, values, copy_back)
    if not op.results:
        _check_buffers(rewriter, op, copy_back)
    with rewriter.before(op):
        extents = loop_extents(rewriter, view)
        targets = [
            _rounded(extent, multiples[loop], to_bounds) if loop in multiples else linear(extent)
            for loop, extent in enumerate(extents)
        ]
        grown = [loop for loop in range(view.rank) if targets[loop] != linear(extents[loop])]
        _check_maps(view, grown)
        if grown:
            allow_padding(rewriter, op)
        plan = plan_padding(view, grown, values)
        pads: dict[int, Operation] = {}
        for position, (operand, map) in enumerate(zip(op.operands, view.maps, strict=True)):
            is_copied = position < len(nofold) and nofold[position]
            if isinstance(operand.type, TensorType | MemRefType) and (is_copied or not map.used_dims.isdisjoint(grown)):
                padding = padding_value(rewriter, plan.values[position], element_of(operand.type))
                pads[position] = _pad_operand(rewriter, operand, map, targets, grown, padding, is_copied)
        operands = {position: updated_by(each)[0] for position, each in pads.items()}
        inits = [operands.get(position, init) for position, init in enumerate(view.inits, len(view.inputs))]
        padded = clone_onto(rewriter, op, operands, [init.type for init in inits if op.results])
        if plan.needs_guard:
            padded = generalize(rewriter, padded)
            with rewriter.at_start(padded.body):
                limits = [(loop_counter(rewriter, loop), extents[loop]) for loop in grown]
            guard_body(rewriter, padded, limits)
        pairs = list(zip(updated_by(padded), view.inits, strict=True))
        if op.results:
            results = [_unpadded(rewriter, result, init, copy_back) for result, init in pairs]
            copies = [result.op for result in results if result.op and copy_back != "none"]
        else:
            results, copies = (
                [],
                [_copy(rewriter, _corner(rewriter, new, old), old) for new, old in pairs if new is not old],
            )
            release(rewriter, *operands.values())
    replace_with_cast(rewriter, op, results, [padded])
    return Padded(padded, [*pads.values()], copies)


def _check_options(
    view: Structured, multiples: Mapping[int, int], values: Sequence[Number | None] | None, copy: str
) -> None:
    op = view.op
    for loop, multiple in multiples.items():
        if not 0 <= loop < view.rank:
            raise Refusal(f"`{op.name}` has {view.rank} loops, so it has no loop {loop}", op.location)
        if not 0 < multiple < 1 << 31:
            raise Refusal(f"cannot pad loop {loop} to a multiple of {multiple}", op.location)
    if copy not in COPY_BACK_OPS:
        raise Refusal(f"cannot copy back with `{copy}`", op.location, help=f"use one of: {', '.join(COPY_BACK_OPS)}")
    if values is not None:
        if len(values) != len(op.operands):
            raise Refusal(f"`{op.name}` has {len(op.operands)} operands, but {len(values)} padding values", op.location)
        for value, operand in zip(values, op.operands, strict=True):
            if value is not None and value.type != element_of(operand.type):
                raise Refusal(f"cannot pad {operand.type} with {value}", op.location)


def _check_buffers(rewriter: Rewriter, op: Operation, copy_back: str) -> None:
    """The op will work on copies, so it must not see its own writes through another operand."""
    tiler = StructuredTiler(op)
    if copy_back == "none":
        raise tiler.refuse("writes buffers, so its results must be copied back", "leave `copy_back` out")
    mark_operands_apart(rewriter, op)
    tiler.check_loops((), (), parallel=False)
    tiler.check_whole_buffers()
    for buffer in op.destinations:
        check_writable(buffer, op)


def check_writable(buffer: Value, op: Operation) -> None:
    """A copy back writes even where the op would not have, as when one of its loops has no trips."""
    if Aliasing().may_be_constant(buffer):
        message = f"`{op.name}` cannot work on a copy: its output may be a constant, which the copy back would write"
        raise Refusal(message, op.location, help="copy only the buffers that it reads")


def _rounded(extent: Index, multiple: int, to_bounds: bool) -> Linear:
    bound = upper_bound(extent) if to_bounds else None
    return (linear(extent) if bound is None else Linear(max(bound, 0))).ceildiv(multiple) * multiple


def _check_maps(view: Structured, grown: Sequence[int]) -> None:
    """Added iterations must fall past the end of what is written, and never before the start of what is read."""
    for position, map in enumerate(view.maps):
        for form, loop in zip(map.forms, map.positions, strict=True):
            may_slide = position < len(view.inputs) or not _moves_with(form, [*{*grown}.difference(map.positions)])
            is_window = may_slide and form.is_linear and all(weight > 0 for weight in form.terms.values())
            if loop is None and _moves_with(form, grown) and not is_window:
                raise Refusal(
                    f"`{view.op.name}` indexes operand {position} with `{map}`, so padding cannot go at its end",
                    view.op.location,
                    help="pad only loops that index operands directly, or through a sliding window",
                )


def _moves_with(form: Linear, loops: Sequence[int]) -> bool:
    return any(isinstance(leaf, Dim) and leaf.position in loops for leaf in form.leaves())


def _pad_operand(
    rewriter: Rewriter,
    operand: Value,
    map: AffineMap,
    extents: Sequence[Linear],
    grown: Sequence[int],
    padding: Value,
    nofold: bool,
) -> Operation:
    high: list[Index] = []
    shape: list[int | None] = []
    reached = map.apply([extent - 1 for extent in extents])
    for size, form, loop, last in zip(sizes_of(rewriter, operand), map.forms, map.positions, reached, strict=True):
        missing = last + 1 - linear(size) if _moves_with(form, grown) else Linear(0)
        if loop is None and not is_nonnegative(missing):  # a window may leave the end of its operand unread
            missing = linear(maximum(rewriter, missing, 0))
        high.append(emit(rewriter, missing))
        shape.append((linear(size) + missing).as_constant)
    low = [0] * len(high)
    inferred = padded_shape(operand.shaped.shape, low, high)
    merged = tuple(size if known is None else known for size, known in zip(shape, inferred, strict=True))
    if isinstance(operand.type, TensorType):
        return build_pad(rewriter, operand, low, high, padding, merged, nofold)
    columns = zip(merged, sizes_of(rewriter, operand), high, strict=True)
    sizes = [emit(rewriter, linear(size) + linear(more)) if known is None else known for known, size, more in columns]
    fill = build_fill(rewriter, padding, empty_like(rewriter, operand, sizes))
    _copy(rewriter, operand, _corner(rewriter, fill.operand("outputs"), operand))
    return fill


def _corner(rewriter: Rewriter, padded: Value, original: Value) -> Value:
    """The part of a padded tensor or buffer that is no padding."""
    sizes = sizes_of(rewriter, original)
    if padded.shaped.shape == static_shape(sizes) and padded.shaped.is_static:
        return padded
    return extract_slice(rewriter, padded, Slice.dense([0] * len(sizes), sizes))


def _copy(rewriter: Rewriter, source: Value, target: Value) -> Operation:
    return build_named(rewriter, "linalg.copy", [source], target)


def _unpadded(rewriter: Rewriter, result: Value, init: Value, copy_back: str) -> Value:
    result = cast(rewriter, _corner(rewriter, result, init), init.type)
    if copy_back == "linalg.copy":
        return _copy(rewriter, result, init).result
    return result if copy_back == "none" else rewriter.value(copy_back, [result, init], init.type)
