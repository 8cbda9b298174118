"""Which ops a layout reaches from the convolutions and poolings that ask for it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.kinds import Kind, kind_of
from payload_ir.analysis.loop_roles import convolution_roles
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import ShapedType, TensorType
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import reassociation_of, regroups_tensor
from payload_ir.interfaces.slices import dropped_dims
from payload_ir.interfaces.structured import Structured, is_structured, loop_of

Axes = frozenset[int]
"""Some of a structured op's loops, of a reshape's groups, or of the dimensions of any other op's result."""

_WINDOWS = (Kind.CONVOLUTION, Kind.POOLING)


def channel_loops(op: Operation) -> Axes:
    """Empty unless it is a convolution or a pooling of tensors with channels."""
    if not is_structured(op) or not _is_plain(op) or kind_of(view := Structured(op)) not in _WINDOWS:
        return Axes()
    if (roles := convolution_roles(view)) is None:
        return Axes()
    if own := [*roles.depth, *roles.filters, *roles.channels]:
        return Axes(own)
    planes = sorted(roles.batch, key=view.init_maps[0].positions.index)
    return Axes(planes[1:][-1:])  # a pooling treats the batch and the channels alike


def order_of(op: Operation, side: Use | Value, axes: Axes) -> list[int]:
    """The dimensions of one of the op's operands or results, with those that run along these axes last."""
    along = _axes_of(op, side)
    return sorted(range(len(along)), key=lambda dimension: along[dimension] in axes)


def relaid_operands(op: Operation) -> list[Use]:
    """Those that must have the op's layout. A structured op can read its other inputs in any."""
    tensors = [Use(op, at) for at, value in enumerate(op.operands) if isinstance(value.type, TensorType)]
    if not is_structured(op):
        return tensors
    inputs = len(Structured(op).inputs)
    return [use for use in tensors if use.position >= inputs or (use.position == 0 and channel_loops(op))]


def spread(seeds: Mapping[Operation, Axes]) -> dict[Operation, Axes]:
    """Each op that is to take the layout, with its channels. Readers follow a result, and writers their readers."""
    found, pending = dict(seeds), list(seeds)
    for op in pending:
        for neighbour, axes in (*_readers(op, found[op]), *_writers(op, found[op])):
            if neighbour not in found and _can_follow(neighbour):
                found[neighbour] = axes
                pending.append(neighbour)
    return found


def _is_plain(op: Operation) -> bool:
    arrays = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, ShapedType)]
    return bool(op.results) and all(isinstance(type, TensorType) and not type.encoding for type in arrays)


def _can_follow(op: Operation) -> bool:
    if not _is_plain(op):
        return False
    if is_structured(op):
        view = Structured(op)
        is_light = kind_of(view) not in (*_WINDOWS, Kind.CONTRACTION, Kind.FILL)
        return is_light and is_pure(op) and all(map.is_projected_permutation(allow_zeros=True) for map in view.maps)
    if regroups_tensor(op):
        return op.operand("src").shaped.is_static and op.result.shaped.is_static
    if op.name == "tensor.pad":
        return Pad(op).uniform_value is not None
    return op.name == "tensor.concat" or (op.name == "tensor.extract_slice" and not dropped_dims(op))


def _axes_of(op: Operation, side: Use | Value) -> Sequence[int | None]:
    """The op's axis along which each dimension runs."""
    rank = (side.value if isinstance(side, Use) else side).shaped.rank
    if is_structured(op):
        view = Structured(op)
        return (view.maps if isinstance(side, Use) else view.init_maps)[side.position].positions
    if regroups_tensor(op) and rank != len(groups := reassociation_of(op)):
        return [number for number, group in enumerate(groups) for _ in group]
    return range(rank)


def _moved(op: Operation, side: Use | Value, axes: Axes) -> list[int]:
    """The dimensions of the channels, unless they are the last ones already."""
    along, order = _axes_of(op, side), order_of(op, side, axes)
    return [at for at in order if along[at] in axes] if order != sorted(order) else []


def _just_along(along: Sequence[int | None], dimensions: Collection[int]) -> Axes:
    """The axes along which these dimensions run and no others do. Empty if there are no such."""
    axes = Axes(axis for at in dimensions if (axis := along[at]) is not None)
    return axes if {at for at, axis in enumerate(along) if axis in axes} == set(dimensions) else Axes()


def _readers(op: Operation, axes: Axes) -> Iterator[tuple[Operation, Axes]]:
    for result in op.results:
        dimensions = _moved(op, result, axes)
        for use in result.uses if dimensions else ():
            reader, along = _reader(use)
            if not (theirs := _just_along(along, dimensions) if along else None):
                continue
            # Channels that a reshape splits are groups, which most ops had better not have in their lanes.
            splits = regroups_tensor(reader) and len(_moved(reader, reader.result, theirs)) > len(dimensions)
            if not splits:
                yield reader, theirs


def _reader(use: Use) -> tuple[Operation, Sequence[int | None]]:
    """The op that reads a tensor here, and its axes. A structured op may pick the elements itself, as resizing does."""
    op, around = use.op, use.op.parent
    if op.name == "tensor.extract" and around is not None and is_structured(around):
        counters = (index.defined_by("linalg.index") for index in op.group("indices"))
        return around, [loop_of(counter) if counter and counter.parent is around else None for counter in counters]
    return op, _axes_of(op, use) if _can_follow(op) else ()


def _writers(op: Operation, axes: Axes) -> Iterator[tuple[Operation, Axes]]:
    """What a reshape merges is no image yet, and the ops that make it keep their loops."""
    for use in relaid_operands(op):
        writer, dimensions = use.value.op, _moved(op, use, axes)
        if writer is None or not dimensions or not _can_follow(writer):
            continue
        merges = regroups_tensor(writer) and writer.operand("src").shaped.rank > use.value.shaped.rank
        if not merges and (theirs := _just_along(_axes_of(writer, use.value), dimensions)):
            yield writer, theirs
