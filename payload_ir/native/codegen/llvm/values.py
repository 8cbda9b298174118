"""What stands for a payload's value while its code is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from attrs import evolve, frozen

from payload_ir.core.attributes import StridedLayoutAttr
from payload_ir.core.layouts import row_major_strides, strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.types import I1, INDEX, MemRefType, ShapedType, Type, VectorType, byte_size
from payload_ir.native.codegen.llvm.code import Code, Place, Unsupported
from payload_ir.native.codegen.llvm.indices import Indices, register_of
from payload_ir.native.codegen.llvm.lanes import Lanes, Term
from payload_ir.native.codegen.llvm.operands import NULL, POINTER, WORD, LlvmType, Operand

_MAX_PIECES = 1 << 14


@frozen
class Vec:
    """Row after row, each cut into pieces of `lanes`. Lanes past a row's end hold anything."""

    lanes: Lanes
    shape: tuple[int, ...]
    pieces: Sequence[Operand]
    counts: Sequence[Linear] | None = None
    """Set on a mask that is true in the first so many positions of each dimension."""

    @property
    def row_length(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def per_row(self) -> int:
        return -(-self.row_length // self.lanes.width)

    def used_lanes(self, piece: int) -> int:
        return min(self.lanes.width, self.row_length - piece % self.per_row * self.lanes.width)


def lanes_for(code: Code, element: Type, shape: Sequence[int]) -> Lanes:
    """The pieces that such a vector has unless an op needs others: one register each, or just enough for a row."""
    lanes = Lanes(code, element)
    if not shape:
        return lanes
    lanes = lanes.wide(min(code.target.working_lanes(element), 1 << (shape[-1] - 1).bit_length()))
    if piece_count(lanes, shape) > _MAX_PIECES:
        raise Unsupported(f"this op on a vector of more than {_MAX_PIECES:,} registers; tile it first")
    return lanes


def common_width(code: Code, elements: Iterable[Type], shape: Sequence[int]) -> int:
    """The lanes of an op on these elements: as many as fit of the widest. Masks go along with the others."""
    data = [element for element in elements if element != I1] or [I1]
    return min(*map(code.target.working_lanes, data), 1 << (shape[-1] - 1).bit_length()) if shape else 1


def piece_count(lanes: Lanes, shape: Sequence[int]) -> int:
    return math.prod(shape[:-1]) * -(-shape[-1] // lanes.width) if shape else 1


def filled(code: Code, element: Type, shape: Sequence[int], scalar: Term) -> Vec:
    lanes = lanes_for(code, element, shape)
    return Vec(lanes, tuple(shape), [lanes.splat(lanes.wide(1).constant(scalar))] * piece_count(lanes, shape))


def fixed_shape(type: Type) -> tuple[int, ...]:
    """Of a vector; a scalar has none."""
    if not isinstance(type, VectorType):
        return ()
    if type.scalable:
        raise Unsupported("scalable vectors")
    return type.static_shape


@frozen
class Buffer:
    """A memref. Constants stay constants here even where its type has lost them."""

    element: Type
    base: Operand
    offset: Linear
    sizes: Sequence[Linear]
    strides: Sequence[Linear]
    root: Hashable | None = None
    """Buffers with different roots do not overlap. None is unknown."""
    heap: Operand = NULL
    """What `dealloc` frees."""

    def at(self, indices: Indices, position: Sequence[Linear]) -> Linear:
        return sum((indices.product(i, stride) for i, stride in zip(position, self.strides, strict=True)), self.offset)

    def address(self, indices: Indices, offset: Linear, count: int = 1) -> tuple[Operand, Place]:
        """The pointer to an element, and the bytes of `count` elements from there."""
        code, size, pointer = indices.code, byte_size(self.element), self.base
        if offset.terms:
            pointer = code.offset(pointer, indices.register(offset - offset.constant), size)
        start = offset.constant * size
        place = Place(self.root, pointer, start, start + count * size)
        return (code.offset(pointer, start) if start else pointer), place

    def of_scalars(self) -> Buffer:
        """A buffer of vectors as one with more dimensions."""
        if not isinstance(self.element, VectorType):
            return self
        shape, count = fixed_shape(self.element), self.element.count
        return evolve(
            self,
            element=self.element.element,
            offset=self.offset * count,
            sizes=[*self.sizes, *map(Linear, shape)],
            strides=[*(stride * count for stride in self.strides), *(Linear(n or 0) for n in row_major_strides(shape))],
        )


def dense_strides(indices: Indices, sizes: Sequence[Linear]) -> list[Linear]:
    strides = [Linear(1)] if sizes else []
    for size in reversed(sizes[1:]):
        strides.append(indices.product(strides[-1], size))
    return strides[::-1]


def layout_of(type: ShapedType) -> StridedLayoutAttr:
    """A layout without strides cannot be observed, so it is row-major here."""
    return strided_layout(type) or StridedLayoutAttr(row_major_strides(type.shape))


Emitted = Operand | Linear | Vec | Buffer
"""A scalar's register, an index, a vector or a memref."""


def _buffer_parts(type: MemRefType) -> list[int | None]:
    layout = layout_of(type)
    return [layout.offset, *type.shape, *(() if type.layout is None else layout.strides)]


def register_types(code: Code, types: Sequence[Type]) -> list[LlvmType]:
    """Of the registers that carry values of these types along an edge or into a call."""
    found: list[LlvmType] = []
    for type in types:
        if isinstance(type, MemRefType):
            found += [POINTER, POINTER, *[WORD] * _buffer_parts(type).count(None)]
        else:
            shape = fixed_shape(type)
            lanes = lanes_for(code, type.element if isinstance(type, VectorType) else type, shape)
            found += [lanes.type] * piece_count(lanes, shape)
    return found


def to_registers(indices: Indices, value: Emitted, type: Type) -> Sequence[Operand]:
    if isinstance(value, Buffer):
        assert isinstance(type, MemRefType)
        parts = zip([value.offset, *value.sizes, *value.strides], _buffer_parts(type), strict=False)
        return [value.base, value.heap, *(indices.register(part) for part, static in parts if static is None)]
    if isinstance(value, Vec):
        return value.pieces
    return [indices.register(value) if isinstance(value, Linear) else value]


def from_registers(indices: Indices, type: Type, registers: Iterator[Operand]) -> Emitted:
    """The inverse of `to_registers`. It takes as many as it needs."""
    if isinstance(type, MemRefType):
        base, heap = next(registers), next(registers)
        offset, *rest = [indices.of(next(registers)) if n is None else Linear(n) for n in _buffer_parts(type)]
        sizes = rest[: type.rank]
        indices.assume_sizes(sizes)
        return Buffer(type.element, base, offset, sizes, rest[type.rank :] or dense_strides(indices, sizes), None, heap)
    if isinstance(type, VectorType):
        lanes = lanes_for(indices.code, type.element, type.static_shape)
        return Vec(lanes, type.static_shape, [next(registers) for _ in range(piece_count(lanes, type.static_shape))])
    return indices.of(next(registers)) if type == INDEX else next(registers)


def renamed(value: Emitted, code: Code, rename: Callable[[Operand], Operand]) -> Emitted:
    """The value in another function's `code`."""

    def index(form: Linear) -> Linear:
        return Linear(form.constant, {rename(register_of(atom)): weight for atom, weight in form.terms.items()})

    def piece(lanes: Lanes, register: Operand) -> Operand:
        scalar = lanes.shared(register)
        if scalar is None:
            return rename(register)
        return Lanes(code, lanes.element, lanes.width).splat(rename(scalar))

    if isinstance(value, Linear):
        return index(value)
    if isinstance(value, Operand):
        return rename(value)
    if isinstance(value, Vec):
        pieces = [piece(value.lanes, register) for register in value.pieces]
        counts = value.counts and [index(count) for count in value.counts]
        return Vec(Lanes(code, value.lanes.element, value.lanes.width), value.shape, pieces, counts)
    sizes, strides = [index(size) for size in value.sizes], [index(stride) for stride in value.strides]
    base, heap = rename(value.base), rename(value.heap)
    return Buffer(value.element, base, index(value.offset), sizes, strides, value.root, heap)
