"""Moving lanes about. An op says which element goes where, as a NumPy array, and the shuffles follow from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.native.codegen.llvm.values import Vec, lanes_for

Positions = NDArray[np.int64]
_BLOCK = 4  # lanes of f32 that x86 shuffles among most cheaply
_STRIDE = 64  # no register has more lanes


class Lane(NamedTuple):
    register: Operand
    width: int
    position: int


class Mover:
    """Numbers the elements of some vectors, and builds new vectors from those numbers."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._pieces: list[tuple[Operand, int]] = []
        self._built: dict[tuple[int, ...], Operand] = {}
        self._networks: dict[tuple[Operand, ...], list[Operand]] = {}

    def number(self, vector: Vec) -> Positions:
        """An array of the vector's shape."""
        piece, lane = np.divmod(np.arange(vector.row_length), vector.lanes.width)
        rows = np.arange(len(self._pieces), len(self._pieces) + len(vector.pieces), vector.per_row)
        self._pieces += [(name, vector.lanes.width) for name in vector.pieces]
        numbers: Positions = (rows[:, None] + piece) * _STRIDE + lane
        return numbers.reshape(vector.shape)

    def build(self, numbers: Positions, width: int | None = None) -> Vec:
        lanes = self._lanes.wide(width) if width else lanes_for(self._lanes.code, self._lanes.element, numbers.shape)
        pieces = []
        for row in numbers.reshape(-1, numbers.shape[-1] if numbers.shape else 1).tolist():
            for start in range(0, len(row), lanes.width):
                wanted = tuple(row[start : start + lanes.width])
                key = (lanes.width, *wanted)
                if key not in self._built:
                    self._built[key] = self.pick(
                        lanes, [Lane(*self._pieces[n // _STRIDE], n % _STRIDE) for n in wanted]
                    )
                pieces.append(self._built[key])
        return Vec(lanes, numbers.shape, pieces)

    def pick(self, lanes: Lanes, wanted: Sequence[Lane]) -> Operand:
        """One register that starts with these lanes."""
        sources = {lane.register: lanes.wide(lane.width) for lane in wanted}
        if len(set(wanted)) == 1 or all(source.shared(name) for name, source in sources.items()):
            return lanes.from_scalars([sources[lane.register].lane(lane.register, lane.position) for lane in wanted])
        if len(sources) == 1 and all(lane[1:] == (lanes.width, i) for i, lane in enumerate(wanted)):
            return wanted[0].register
        common = lanes.wide(max(lanes.width, *(source.width for source in sources.values())))
        widened = {name: resized(source, name, common.width) for name, source in sources.items()}
        if len(sources) > 2 and len({lane.position for lane in wanted}) == 1:
            rows = tuple(widened[lane.register] for lane in wanted)
            if rows not in self._networks:
                self._networks[rows] = _transposed(common, rows)
            return resized(common, self._networks[rows][wanted[0].position], lanes.width)
        first, *others = sources
        total = widened[first]
        picks: list[int | None] = [lane.position if lane.register == first else None for lane in wanted]
        for other in others or [None]:  # type: ignore[list-item]
            for i, lane in enumerate(wanted):
                if lane.register == other:
                    picks[i] = common.width + lane.position
            total = common.shuffle(total, widened.get(other), _padded(picks, common.width))
            picks = [None if pick is None else i for i, pick in enumerate(picks)]
        return resized(common, total, lanes.width)


def _padded(picks: Sequence[int | None], width: int) -> list[int | None]:
    return [*picks, *[None] * (width - len(picks))]


def resized(lanes: Lanes, register: Operand, width: int, start: int = 0) -> Operand:
    """The lanes from `start` on, in a register of another width."""
    if (width, start) == (lanes.width, 0):
        return register
    if width == 1 or lanes.shared(register):
        return lanes.wide(width).splat(lanes.lane(register, start))
    return lanes.shuffle(register, None, _padded(range(start, min(lanes.width, start + width)), width))


def exchange(lanes: Lanes, a: Operand, b: Operand | None, block: int) -> tuple[Operand, Operand]:
    """The even blocks of `a` and `b` in turn, and the odd ones. Lanes of a missing `b` hold anything."""

    def half(shift: int) -> Operand:
        picks = [
            i + shift if not i & block else None if b is None else lanes.width + i - block + shift
            for i in range(lanes.width)
        ]
        return lanes.shuffle(a, b, picks)

    return half(0), half(block)


def _transposed(lanes: Lanes, given: Sequence[Operand]) -> list[Operand]:
    """A square's columns in n log n shuffles. Those for missing rows are left out, and LLVM drops unused ones."""
    width = lanes.width
    rows: list[Operand | None] = [*given, *[None] * (width - len(given))]
    block = width // 2
    while block >= _BLOCK:
        for i in range(width):
            if not i & block and (row := rows[i]) is not None:
                rows[i], rows[i + block] = exchange(lanes, row, rows[i + block], block)
        block //= 2

    def unpack(a: Operand | None, b: Operand | None, pattern: Sequence[int]) -> Operand:
        picks = [start + p % _BLOCK + p // _BLOCK * width for start in range(0, width, _BLOCK) for p in pattern]
        return lanes.shuffle(a, b, picks)

    columns = []
    for start in range(0, width, _BLOCK):
        a, b, c, d = rows[start : start + _BLOCK]
        for pattern in ((0, 4, 1, 5), (2, 6, 3, 7)):
            upper, lower = unpack(a, b, pattern), unpack(c, d, pattern)
            columns += [unpack(upper, lower, (0, 1, 4, 5)), unpack(upper, lower, (2, 3, 6, 7))]
    return columns


def rearranged(move: Callable[..., Positions], *vectors: Vec) -> Vec:
    """What a NumPy function that only moves elements makes of these vectors."""
    mover = Mover(vectors[0].lanes)
    return mover.build(np.asarray(move(*map(mover.number, vectors))))


def recut(vector: Vec, width: int | None = None) -> Vec:
    """The same elements in pieces of another width, by default their own."""
    width = width or lanes_for(vector.lanes.code, vector.lanes.element, vector.shape).width
    if width == vector.lanes.width:
        return vector
    mover = Mover(vector.lanes)
    return evolve(mover.build(mover.number(vector), width), counts=vector.counts)


def transposed(vector: Vec, order: Sequence[int]) -> Vec:
    return vector if list(order) == sorted(order) else rearranged(lambda x: x.transpose(order), vector)


def broadcast(vector: Vec, shape: Sequence[int]) -> Vec:
    return vector if vector.shape == tuple(shape) else rearranged(lambda x: np.broadcast_to(x, shape), vector)


def scalars_of(vector: Vec) -> list[Operand]:
    """Every element, in row-major order."""
    lanes = vector.lanes
    return [lanes.lane(piece, n) for i, piece in enumerate(vector.pieces) for n in range(vector.used_lanes(i))]


def from_scalars(lanes: Lanes, shape: Sequence[int], scalars: Sequence[Operand]) -> Vec:
    return rearranged(lambda x: x.reshape(shape), Vec(lanes.wide(1), (len(scalars), 1), scalars))
