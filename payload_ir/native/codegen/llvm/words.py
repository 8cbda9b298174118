"""Two or four narrow elements that are neighbours in memory, as one integer: the first is in its lowest bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from payload_ir.core.types import IntegerType, Type, byte_size
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.native.codegen.llvm.shuffles import Mover, recut
from payload_ir.native.codegen.llvm.values import Vec, lanes_for


def word_type(element: Type, count: int) -> IntegerType:
    return IntegerType(8 * byte_size(element) * count)


def word_of(lanes: Lanes, registers: Sequence[Operand]) -> Operand:
    """Lane by lane. LLVM sees through this and `split`, so words that are loaded reach their user as they were."""
    stored, words = lanes.in_memory, lanes.of(word_type(lanes.element, len(registers)))
    total = words.constant(0)
    for number, register in enumerate(registers):
        part = stored.cast("zext", lanes.to_memory(register), words)
        total = words.op("or", total, words.op("shl", part, number * stored.bits))
    return total


def joined(vector: Vec, axis: int) -> Vec:
    """A word for all the elements along that axis, which the result lacks."""
    count, shape = vector.shape[axis], vector.shape[:axis] + vector.shape[axis + 1 :]
    word = word_type(vector.lanes.element, count)
    if axis == len(shape):
        rows = recut(vector, count)
        lanes, scalars = rows.lanes, Lanes(rows.lanes.code, word)
        return Vec(scalars, shape, [lanes.in_memory.cast("bitcast", lanes.to_memory(p), scalars) for p in rows.pieces])
    mover = Mover(vector.lanes)
    lanes = vector.lanes.wide(min(vector.lanes.width, lanes_for(vector.lanes.code, word, shape).width))
    planes = [mover.build(plane, lanes.width).pieces for plane in np.moveaxis(mover.number(vector), axis, 0)]
    return Vec(lanes.of(word), shape, [word_of(lanes, registers) for registers in zip(*planes, strict=True)])


def split(words: Vec, element: Type, axis: int) -> Vec:
    """The inverse of `joined`, for any axis but the last."""
    lanes = words.lanes.of(element)
    stored, mover = lanes.in_memory, Mover(lanes)

    def plane(shift: int) -> Vec:
        parts = (words.lanes.cast("trunc", words.lanes.op("lshr", piece, shift), stored) for piece in words.pieces)
        return Vec(lanes, words.shape, [lanes.from_memory(part) for part in parts])

    planes = [mover.number(plane(shift)) for shift in range(0, words.lanes.bits, stored.bits)]
    return mover.build(np.stack(planes, axis), lanes.width)
