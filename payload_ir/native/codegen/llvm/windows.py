"""Loading and storing vectors. Only the pieces that reach past an edge are masked."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from attrs import evolve, frozen

from payload_ir.core.linear import Linear
from payload_ir.core.types import I1, I32, I64, FloatType, byte_size
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Place
from payload_ir.native.codegen.llvm.indices import Indices
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import FALSE, TRUE, VOID, Operand, global_symbol, zero
from payload_ir.native.codegen.llvm.shuffles import Lane, Mover, recut, resized, transposed
from payload_ir.native.codegen.llvm.values import Buffer, Vec, lanes_for
from payload_ir.native.codegen.llvm.words import joined, split, word_of, word_type
from payload_ir.target import fills_word

_MAX_SHUFFLED_STRIDE = 4
_ZEROS = global_symbol("ts.zeros")  # read in place of what does not exist


class Piece(NamedTuple):
    """At most `used` lanes exist, from `offset` on. Of those, only the ones in `mask` and only if `live`."""

    offset: Linear
    used: int
    live: Operand
    mask: Operand | None


def prefix_mask(indices: Indices, lanes: Lanes, start: int, count: Linear, length: int) -> Operand:
    """For the piece of a row that begins at `start`: which lanes are among the row's first `count`."""
    if not count.terms:
        return lanes.of(I1).constants([start + lane < count.constant for lane in range(lanes.width)])
    words, scalar = lanes.of(I32), indices.lanes
    limited = scalar.intrinsic("smax", scalar.intrinsic("smin", indices.register(count), length), 0)
    bound = words.splat(scalar.cast("trunc", limited, scalar.of(I32)))
    return words.compare("slt", words.constants(range(start, start + lanes.width)), bound)


def _chunks(count: int) -> Iterator[tuple[int, int]]:
    """The start and size of the powers of two that make up `count`."""
    start = 0
    while start < count:
        size = 1 << (count - start).bit_length() - 1
        yield start, size
        start += size


@frozen
class Window:
    """Where a vector's elements lie. Along each dimension only the first `limits[i]` exist."""

    indices: Indices
    buffer: Buffer
    offset: Linear
    shape: tuple[int, ...]
    strides: Sequence[Linear]
    limits: Sequence[Linear]
    mask: Vec | None = None
    width: int | None = None
    """Of the pieces, if not that of the element."""

    @staticmethod
    def whole(indices: Indices, buffer: Buffer, offset: Linear, rank: int) -> Window:
        """The last `rank` dimensions of a buffer, which have constant sizes."""
        first = len(buffer.sizes) - rank
        sizes = buffer.sizes[first:]
        return Window(indices, buffer, offset, tuple(size.constant for size in sizes), buffer.strides[first:], sizes)

    @cached_property
    def lanes(self) -> Lanes:
        lanes = lanes_for(self.indices.code, self.buffer.element, self.shape)
        return lanes.wide(self.width) if self.width else lanes

    @property
    def stride(self) -> Linear:
        """Between lanes."""
        return self.strides[-1] if self.shape and self.shape[-1] > 1 else Linear(1)

    def _crosswise(self, tolerated: range) -> list[int] | None:
        """An exchange of two dimensions that makes the lanes adjacent in memory, if they are not."""
        if self.stride.as_constant in tolerated:
            return None
        across = [i for i, size in enumerate(self.shape) if size > 1 and self.strides[i] == 1]
        if not across:
            return None
        order = list(range(len(self.shape)))
        order[across[0]], order[-1] = order[-1], order[across[0]]
        return order

    def _permuted(self, order: Sequence[int]) -> Window:
        return evolve(
            self,
            shape=tuple(self.shape[i] for i in order),
            strides=[self.strides[i] for i in order],
            limits=[self.limits[i] for i in order],
            mask=self.mask and transposed(self.mask, order),
            width=None,
        )

    def _in_words(self) -> tuple[int, Window] | None:
        """A dimension across the lanes whose few narrow elements are neighbours, and the window of those groups."""
        element, last = self.buffer.element, len(self.shape) - 1
        for axis, count in enumerate(self.shape[:last] if self.mask is None else ()):
            if not fills_word(element, count) or self.strides[axis] != 1 or self.limits[axis] != count:
                continue
            others = [i for i in range(last + 1) if i != axis]
            strides = [self.strides[i] if self.shape[i] > 1 else Linear() for i in others]
            if all(n % count == 0 for stride in strides for n in (stride.constant, *stride.terms.values())):
                buffer = evolve(self.buffer, element=word_type(element, count), base=self._address(self.offset)[0])
                shape, limits = tuple(self.shape[i] for i in others), [self.limits[i] for i in others]
                width = min(self.lanes.width, lanes_for(self.indices.code, buffer.element, shape).width)
                strides = [stride // count for stride in strides]
                return axis, Window(self.indices, buffer, Linear(), shape, strides, limits, width=width)
        return None

    def _pieces(self) -> Iterator[Piece]:
        indices, lanes = self.indices, self.lanes
        length, limit = (self.shape[-1], self.limits[-1]) if self.shape else (1, Linear(1))
        exist = length if limit.terms else min(length, limit.constant)
        columns = [
            (self.stride * start, min(lanes.width, exist - start), None)
            if not limit.terms or indices.proves(limit - min(length, start + lanes.width))
            else (
                self.stride * start,
                min(lanes.width, exist - start),
                prefix_mask(indices, lanes, start, limit, length),
            )
            for start in range(0, length, lanes.width)
        ]
        rows = [
            [(stride * i, indices.at_most(i + 1, bound)) for i in range(size)]
            for size, stride, bound in zip(self.shape[:-1], self.strides, self.limits, strict=False)
        ]
        given = iter(recut(self.mask, lanes.width).pieces) if self.mask else itertools.repeat(None)
        for row in itertools.product(*rows):
            offset = sum((step for step, _ in row), self.offset)
            live = indices.code.all_of(condition for _, condition in row)
            for (step, count, edge), mask in zip(columns, given, strict=False):
                both = lanes.of(I1).select(edge, mask, 0) if edge and mask else edge or mask
                yield Piece(offset + step, 0 if live == FALSE else count, live, both)

    def _full_mask(self, piece: Piece) -> Operand:
        masks = self.lanes.of(I1)
        mask = masks.constants([1] * piece.used)
        for other in (piece.mask, masks.splat(piece.live)):
            if other is not None and masks.number(other) != 1:
                mask = masks.select(mask, other, 0)
        return mask

    def _address(self, offset: Linear, count: int = 1) -> tuple[Operand, Place]:
        return self.buffer.address(self.indices, offset, count)

    def _pointers(self, offset: Linear) -> Operand:
        words = self.lanes.of(I64)
        steps = words.op("mul", words.constants(range(words.width)), words.splat(self.indices.register(self.stride)))
        return lane_pointers(words, self.buffer, self._address(offset)[0], steps)

    # Reading

    def read(self, padding: Operand | None = None) -> Vec:
        """Elements that do not exist are `padding`, or anything."""
        if found := self._in_words():
            axis, words = found
            padding = padding and word_of(self.lanes.wide(1), [padding] * self.shape[axis])
            return split(words.read(padding), self.buffer.element, axis)
        if order := self._crosswise(range(_MAX_SHUFFLED_STRIDE + 1)):
            return transposed(self._permuted(order).read(padding), order)
        lanes = self.lanes
        fill = lanes.constant(0) if padding is None else lanes.splat(padding)
        if padding is None and isinstance(lanes.element, FloatType):
            fill = lanes.constant(math.nan)  # LLVM then drops all arithmetic on a row that does not exist
        pieces: list[Operand] = []
        vector = Vec(lanes, self.shape, pieces)
        for i, piece in enumerate(self._pieces()):
            value = self._read_piece(piece) if piece.used > 0 else fill
            whole = piece.used == vector.used_lanes(i) and piece.live == TRUE and piece.mask is None
            if padding is not None and piece.used > 0 and not whole:
                value = lanes.select(self._full_mask(piece), value, fill)
            pieces.append(value)
        return vector

    def existing(self) -> Vec:
        """The mask of the elements that exist."""
        return Vec(self.lanes.of(I1), self.shape, [self._full_mask(piece) for piece in self._pieces()])

    def _read_piece(self, piece: Piece) -> Operand:
        lanes, stride = self.lanes, self.stride.as_constant
        if stride == 0 and piece.mask is None:
            return lanes.splat(self._load(piece.offset, 1, piece.live))
        if piece.mask is not None or piece.live != TRUE:
            if lanes.width == 1:
                return self._load(piece.offset, 1, self._full_mask(piece))
            if stride == 1:
                return self._masked_load(piece.offset, self._full_mask(piece))
            return gather(lanes, self.buffer, self._pointers(piece.offset), self._full_mask(piece))
        if stride is None or not 0 < stride <= _MAX_SHUFFLED_STRIDE:
            return lanes.from_scalars([self._load(piece.offset + self.stride * i, 1) for i in range(piece.used)])
        span = (piece.used - 1) * stride + 1
        size = min(lanes.width, 1 << span.bit_length() - 1)
        if stride == 1 and size != span and self._has_masks():
            return self._masked_load(piece.offset, self._full_mask(piece))
        if stride == 1 and size == span:
            return resized(lanes.wide(size), self._load(piece.offset, size), lanes.width)
        # The last load overlaps the one before, so that none reaches past the last element.
        starts = [min(i * stride // size * size, span - size) for i in range(piece.used)]
        wanted = [Lane(self._load(piece.offset + at, size), size, i * stride - at) for i, at in enumerate(starts)]
        return Mover(lanes).pick(lanes, wanted)

    def _has_masks(self) -> bool:
        features = self.indices.code.target.features
        return "avx512bw" in features or ("avx2" in features and byte_size(self.buffer.element) >= 4)

    def _load(self, offset: Linear, count: int, live: Operand = TRUE) -> Operand:
        lanes, code = self.lanes.wide(count), self.indices.code
        pointer, place = self._address(offset, count)
        if live != TRUE:
            pointer = code.pure(instructions.select(live, pointer, _ZEROS))
        return lanes.from_memory(code.load(instructions.load(lanes.in_memory.type, pointer, _alignment(lanes)), place))

    def _masked_load(self, offset: Linear, mask: Operand) -> Operand:
        lanes, stored, code = self.lanes, self.lanes.in_memory, self.indices.code
        pointer, place = self._address(offset, lanes.width)
        name = f"llvm.masked.load.{stored.suffix}.p0"
        load = code.call(stored.type, name, pointer, mask, zero(stored.type), alignment=_alignment(lanes))
        # Without the `freeze`, LLVM 22 merges the load into a later `select` on its mask, past any store between.
        return lanes.from_memory(stored.unary("freeze", code.load(load, place)))

    # Writing

    def write(self, vector: Vec, streaming: bool = False) -> None:
        """`streaming` asks for stores that bypass the cache; they need a fence before anyone reads."""
        code, indices = self.indices.code, self.indices
        if found := self._in_words():
            found[1].write(joined(vector, found[0]), streaming)
        elif order := self._crosswise(range(1, 2)):
            self._permuted(order).write(transposed(vector, order), streaming)
        elif self.lanes.width != vector.lanes.width:
            evolve(self, width=vector.lanes.width).write(vector, streaming)
        elif any(limit.terms for limit in self.limits) and (streaming or "avx512vl" not in code.target.features):
            # Masked stores are slow there, and most windows are whole.
            edges = list(zip(self.shape, self.limits, strict=True))
            whole = evolve(self, limits=[Linear(size) if limit.terms else limit for size, limit in edges])
            fits = code.all_of(indices.at_most(size, limit) for size, limit in edges if limit.terms)
            code.either(fits, lambda: whole.write(vector, streaming), lambda: self._write_pieces(vector))
        elif streaming and self.stride == 1 and self.mask is None and self.lanes.width > 1:
            code.either(
                self._is_aligned(), lambda: self._write_pieces(vector, True), lambda: self._write_pieces(vector)
            )
        else:
            self._write_pieces(vector)

    def _is_aligned(self) -> Operand:
        words, size = self.indices.lanes, byte_size(self.buffer.element)
        bits = words.address(self._address(self.offset)[0])
        for length, stride in zip(self.shape[:-1], self.strides, strict=False):
            bits = words.op("or", bits, self.indices.register(stride * size if length > 1 else 0))
        return words.compare("eq", words.op("and", bits, size * self.lanes.width - 1), 0)

    def _write_pieces(self, vector: Vec, streaming: bool = False) -> None:
        lanes, code = self.lanes, self.indices.code
        for piece, value in zip(self._pieces(), vector.pieces, strict=True):
            if piece.used <= 0:
                continue
            certain = piece.mask is None and piece.live == TRUE
            one_masked = "avx512vl" in code.target.features and piece.used.bit_count() > 1
            if certain and self.stride != 1:
                for i in range(piece.used):
                    self._store(piece.offset + self.stride * i, 1, lanes.lane(value, i))
            elif certain and not one_masked:
                for start, size in _chunks(piece.used):
                    part = resized(lanes, value, size, start)
                    self._store(piece.offset + start, size, part, streaming and size == lanes.width)
            elif lanes.width == 1:
                address = self._address(piece.offset)[0]
                scatter(lanes, self.buffer, address, self._full_mask(piece), value)
            elif self.stride == 1:
                self._masked_store(piece.offset, self._full_mask(piece), value)
            else:
                scatter(lanes, self.buffer, self._pointers(piece.offset), self._full_mask(piece), value)

    def _store(self, offset: Linear, count: int, value: Operand, streaming: bool = False) -> None:
        lanes = self.lanes.wide(count)
        pointer, place = self._address(offset, count)
        alignment = count * byte_size(lanes.element) if streaming else _alignment(lanes)
        lanes.code.store(instructions.store(lanes.to_memory(value), pointer, alignment, streaming), place)

    def _masked_store(self, offset: Linear, mask: Operand, value: Operand) -> None:
        lanes, code = self.lanes, self.indices.code
        pointer, place = self._address(offset, lanes.width)
        name = f"llvm.masked.store.{lanes.in_memory.suffix}.p0"
        code.store(code.call(VOID, name, lanes.to_memory(value), pointer, mask, alignment=_alignment(lanes)), place)


def _alignment(lanes: Lanes) -> int:
    return min(8, byte_size(lanes.element))


def lane_pointers(words: Lanes, buffer: Buffer, pointer: Operand, steps: Operand) -> Operand:
    return words.code.offset(pointer, steps, byte_size(buffer.element))


def gather(lanes: Lanes, buffer: Buffer, pointers: Operand, mask: Operand) -> Operand:
    """Lanes outside the mask are zero."""
    code, stored = lanes.code, lanes.in_memory
    if lanes.width == 1:
        pointer = code.pure(instructions.select(mask, pointers, _ZEROS))
        load = instructions.load(stored.type, pointer, _alignment(lanes))
    else:
        name = f"llvm.masked.gather.{stored.suffix}.v{lanes.width}p0"
        load = code.call(stored.type, name, pointers, mask, zero(stored.type))
    return lanes.from_memory(code.load(load, Place(buffer.root)))


def scatter(lanes: Lanes, buffer: Buffer, pointers: Operand, mask: Operand, value: Operand) -> None:
    code, value = lanes.code, lanes.to_memory(value)
    if lanes.width == 1:
        store = instructions.store(value, pointers, _alignment(lanes))
        code.either(mask, lambda: code.store(store), lambda: None)
    else:
        name = f"llvm.masked.scatter.{lanes.in_memory.suffix}.v{lanes.width}p0"
        code.store(code.call(VOID, name, value, pointers, mask), Place(buffer.root))
