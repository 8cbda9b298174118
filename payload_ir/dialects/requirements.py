"""Each op's requirements on sizes, subscripts and divisors, beyond what the verifier sees in its types."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from payload_ir.core.affine import Dim
from payload_ir.core.attributes import AffineMapAttr, IntegerAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import MemRefType, ShapedType, TensorType
from payload_ir.dialects.shape_checks import shape_text
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.boxes import ONE, ZERO
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.packing import PACKING_OPS, Packing, packed_side, padding_of, plain_side
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.requirements import ELEMENT_REQUIREMENTS, SIZE_REQUIREMENTS, Requirement
from payload_ir.interfaces.reshapes import output_sizes, reassociation_of
from payload_ir.interfaces.shapes import size_term
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.structured import Structured
from payload_ir.interfaces.transfers import Transfer
from payload_ir.symbolic.constants import splat_of
from payload_ir.symbolic.indices import MAP_OPS, Index, exact, linear, merge_mixed

_UNKNOWABLE = Requirement(ONE, ZERO, "depends on its data", None)


def _sizes(value: Value) -> list[Linear]:
    rank = value.type.rank if isinstance(value.type, ShapedType) else 0
    return [size_term(value, dimension) for dimension in range(rank)]


def _equal(left: Linear, right: Linear, problem: str) -> Requirement:
    return Requirement(left, right, problem, "eq")


def _not_negative(sizes: Iterable[Index]) -> Iterator[Requirement]:
    return (Requirement(ZERO, linear(size), "finds that a size is negative") for size in sizes)


def _as_typed(result: Value, sizes: Sequence[Linear]) -> Iterator[Requirement]:
    """A result whose sizes are computed has those that its type claims."""
    if isinstance(result.type, ShapedType):
        for claimed, size in zip(result.type.shape, sizes, strict=False):
            if claimed is not None:
                yield _equal(size, Linear(claimed), f"finds that the sizes are not {shape_text(result.type.shape)}")


def _inside(ends: Sequence[Linear], size: Linear, what: str, waived_by: Sequence[Linear] = ()) -> Iterator[Requirement]:
    first, last = ends[0], ends[-1]
    rises = not (last - first).terms and first.constant <= last.constant
    lowest, highest = ([first], [last]) if rises else (ends, ends)
    problem = f"finds that {what} is out of bounds"
    yield from (Requirement(ZERO, end, problem, waived_by=tuple(waived_by)) for end in lowest)
    yield from (Requirement(end, size - 1, problem, waived_by=tuple(waived_by)) for end in highest)


@SIZE_REQUIREMENTS.of(
    lambda record: Trait.ELEMENTWISE in record.traits,
    "tensor.cast", "tensor.bitcast", "memref.cast", "memref.copy", "linalg.softmax",
    "bufferization.materialize_in_destination",
)  # fmt: skip
def _same_sizes(op: Operation) -> Iterator[Requirement]:
    arrays = [_sizes(operand) for operand in op.operands if isinstance(operand.type, TensorType | MemRefType)]
    if op.has(Trait.ELEMENTWISE) and len(arrays) < len(op.operands):
        return  # a scalar condition may choose between different sizes
    if not arrays and not op.has(Trait.ELEMENTWISE):  # its source has no known rank
        yield _UNKNOWABLE
    for other in arrays[1:]:
        yield from (_equal(a, b, "has operands that differ in size") for a, b in zip(arrays[0], other, strict=False))
    for result in op.results if arrays else ():
        yield from _as_typed(result, arrays[0])


@SIZE_REQUIREMENTS.of(lambda record: record.indexing is not None)
def _structured(op: Operation) -> Iterator[Requirement]:
    if all(operand.type.is_static for operand in op.operands if isinstance(operand.type, ShapedType)):
        return
    view, extents = Structured(op), []
    for loop in range(view.rank):
        extent, *others = (_sizes(operand)[dimension] for operand, dimension in view.extent_sources(loop))
        yield from (_equal(extent, other, f"has operands that disagree on the size of loop {loop}") for other in others)
        extents.append(extent)
    for operand, map in zip(op.operands, view.maps, strict=True):
        for form, position, size in zip(map.forms, map.positions, _sizes(operand), strict=False):
            if not form.is_linear or map.symbols:
                yield _UNKNOWABLE
            elif position is None:
                yield from _inside([_extreme(form, extents, sign) for sign in (-1, 1)], size, "a subscript", extents)


def _extreme(form: Linear, extents: Sequence[Linear], sign: int) -> Linear:
    """The greatest that a sum of counters gets, or with -1 the least."""
    moving = ((dim, weight) for dim, weight in form.terms.items() if isinstance(dim, Dim) and weight * sign > 0)
    return sum(((extents[dim.position] - 1) * weight for dim, weight in moving), Linear(form.constant))


@SIZE_REQUIREMENTS.of(lambda record: record.allocation is not None)
def _allocation(op: Operation) -> Iterator[Requirement]:
    allocation = op.definition.allocation
    return _not_negative(op.group(allocation.sizes) if allocation and allocation.sizes else ())


@SIZE_REQUIREMENTS.of("tensor.pad")
def _pad(op: Operation) -> Iterator[Requirement]:
    pad = Pad(op)
    yield from _not_negative([*pad.low, *pad.high])
    parts = zip(pad.low, _sizes(pad.source), pad.high, strict=True)
    yield from _as_typed(op.result, [linear(low) + size + linear(high) for low, size, high in parts])


@SIZE_REQUIREMENTS.of("tensor.concat")
def _concat(op: Operation) -> Iterator[Requirement]:
    joined, sizes = op.attribute("dim", IntegerAttr).value, []
    for dimension, (first, *others) in enumerate(zip(*map(_sizes, op.group("inputs")), strict=True)):
        sizes.append(sum(others, first) if dimension == joined else first)
        if dimension != joined:
            yield from (_equal(first, other, "joins tensors whose other sizes differ") for other in others)
    yield from _as_typed(op.result, sizes)


@SIZE_REQUIREMENTS.of("tensor.expand_shape", "memref.expand_shape")
def _expansion(op: Operation) -> Iterator[Requirement]:
    sizes = output_sizes(op)
    yield from _not_negative(sizes)
    for group, size in zip(reassociation_of(op), _sizes(op.operand("src")), strict=True):
        product = math.prod((linear(sizes[dimension]) for dimension in group), start=ONE)
        yield _equal(product, size, "finds that the new sizes do not multiply to the old ones")


@SIZE_REQUIREMENTS.of(*PACKING_OPS)
def _packing(op: Operation) -> Iterator[Requirement]:
    packing, packed, problem = Packing.of(op), _sizes(packed_side(op)), "has tiles that do not cover its plain side"
    for tile, size in zip(packing.tiles, packed[len(packing.order) :], strict=True):
        yield _equal(linear(tile), size, "has tiles that differ in size from its packed side's")
    may_overhang = op.name == "linalg.unpack" or padding_of(op) is not None
    for dimension, count in zip(packing.order, packed, strict=False):
        room = count * linear(packing.tile_of(dimension))
        yield Requirement(_sizes(plain_side(op))[dimension], room, problem, "sle" if may_overhang else "eq")
        if may_overhang and op.name == "linalg.pack":
            before_last = room - linear(packing.tile_of(dimension))
            yield Requirement(before_last + 1, _sizes(plain_side(op))[dimension], "has a tile of padding alone")


@SIZE_REQUIREMENTS.of(lambda record: record.subset is not None and bool(record.results))
def _slice(op: Operation) -> Iterator[Requirement]:
    subset, part = op.definition.subset, Slice.of(op)
    assert subset is not None
    yield from _not_negative(part.sizes)
    sizes, limits = [linear(size) for size in part.sizes], _sizes(op.operand(subset.whole))
    for offset, size, stride, limit in zip(part.offsets, sizes, part.strides, limits, strict=True):
        yield from _inside([linear(offset), linear(offset) + (size - 1) * linear(stride)], limit, "the slice", sizes)
    if subset.part is not None:
        dropped = dropped_dims(op)
        kept = (size for dimension, size in enumerate(sizes) if dimension not in dropped)
        for wanted, size in zip(kept, _sizes(op.operand(subset.part)), strict=True):
            yield _equal(wanted, size, "finds that its source and its slice differ in size")


@ELEMENT_REQUIREMENTS.of(lambda record: record.access is not None)
def _subscripts(op: Operation) -> Iterator[Requirement]:
    if (access := access_of(op)) is None:
        yield _UNKNOWABLE
        return
    flags = zip(access.dims, Transfer(op).in_bounds, strict=True) if access.is_clipped else ()
    clipped, sizes = [at for at, is_inside in flags if at is not None and not is_inside], _sizes(access.array.value)
    problem = "finds that an index is out of bounds"
    predicate: Literal["sle"] | None = None if access.is_masked else "sle"
    for dimension, (first, reach, size) in enumerate(zip(access.subscripts, access.sizes, sizes, strict=False)):
        # With no room along another dimension, no lane is touched.
        rooms = tuple((sizes[at] - access.subscripts[at]).combine("max", 0) for at in clipped if at != dimension)
        yield Requirement(ZERO, first, problem, predicate, rooms)
        if dimension not in clipped:
            yield Requirement(first, size - reach, problem, predicate, rooms)


@ELEMENT_REQUIREMENTS.of(
    "arith.divsi", "arith.divui", "arith.remsi", "arith.remui", "arith.floordivsi", "arith.ceildivsi", "arith.ceildivui"
)
def _divisor(op: Operation) -> Iterator[Requirement]:
    splat = splat_of(op.operand("rhs"))
    if op.definition.may_trap(op) and not (splat and splat.value):
        is_scalar = not isinstance(op.result.type, ShapedType)
        yield (
            Requirement(ZERO, exact(op.operand("rhs")), "meets a division by zero", "ne") if is_scalar else _UNKNOWABLE
        )


@ELEMENT_REQUIREMENTS.of("math.ipowi")
def _exponent(op: Operation) -> Iterator[Requirement]:
    exponent = splat_of(op.operand("rhs"))
    if exponent is None or exponent.value < 0:  # the base may be 0
        yield _UNKNOWABLE


@ELEMENT_REQUIREMENTS.of("tensor.gather", "tensor.scatter", "vector.gather", "vector.scatter")
def _positions_in_data(op: Operation) -> Iterator[Requirement]:
    yield _UNKNOWABLE


@ELEMENT_REQUIREMENTS.of("vector.extract", "vector.insert")
def _lane(op: Operation) -> Iterator[Requirement]:
    vector = op.operand("dest" if op.name == "vector.insert" else "source").shaped
    positions = merge_mixed(op.integers("static_position"), op.group("dynamic_position"))
    for position, size in zip(positions, vector.static_shape, strict=False):
        if isinstance(position, Value):
            yield from _inside([linear(position)], Linear(size), "a position")


@ELEMENT_REQUIREMENTS.of(lambda record: Trait.SIZE_QUERY in record.traits)
def _dimension(op: Operation) -> Iterator[Requirement]:
    if isinstance(type := op.operand("source").type, ShapedType):
        yield from _inside([linear(op.operand("index"))], Linear(type.rank), "the dimension")


@ELEMENT_REQUIREMENTS.of(lambda record: record.loop is not None)
def _steps(op: Operation) -> Iterator[Requirement]:
    loop, problem = Loop(op), "has a step that is not positive"
    for step in (span.step for span in loop.ranges if isinstance(span.step, Value)):
        if loop.is_unsigned:
            yield Requirement(ZERO, exact(step), problem, "ne")
        else:
            yield Requirement(ONE, exact(step), problem)


@ELEMENT_REQUIREMENTS.of(*MAP_OPS)
def _affine_divisors(op: Operation) -> Iterator[Requirement]:
    map = op.attribute("map", AffineMapAttr).value
    forms = [] if all(form.is_linear for form in map.forms) else map.apply([Linear.atom(x) for x in op.operands])
    for form in forms:
        for atom in (atom for atom in form.terms if isinstance(atom, Nonlinear)):
            forms += [atom.left, atom.right]
            if atom.kind != "*" and atom.right.terms:
                yield Requirement(ZERO, atom.right, "meets a division by zero", "ne")
