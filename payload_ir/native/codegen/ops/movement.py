"""The vector ops that make vectors and masks, or only move elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.types import I1, INDEX, IntegerType, byte_size
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import FALSE, Operand
from payload_ir.native.codegen.llvm.shuffles import (
    Positions,
    broadcast,
    from_scalars,
    rearranged,
    scalars_of,
    transposed,
)
from payload_ir.native.codegen.llvm.values import Buffer, Emitted, Vec, dense_strides, filled, fixed_shape, lanes_for
from payload_ir.native.codegen.llvm.windows import Window, prefix_mask
from payload_ir.native.codegen.ops.arith import reinterpret
from payload_ir.native.codegen.ops.elementwise import each_piece
from payload_ir.native.codegen.ops.memref import OUT_OF_BOUNDS, within
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import merge_mixed


@emits("vector.broadcast")
def _broadcast(e: Emitter, op: Operation) -> Vec:
    return broadcast(e.vector(op.operand("source")), fixed_shape(op.result.type))


@emits("vector.shape_cast")
def _shape_cast(e: Emitter, op: Operation) -> Vec:
    return rearranged(lambda x: x.reshape(fixed_shape(op.result.type)), e.vector(op.operand("source")))


@emits("vector.transpose")
def _transpose(e: Emitter, op: Operation) -> Vec:
    return transposed(e.vector(op.operand("vector")), op.integers("permutation"))


@emits("vector.shuffle")
def _shuffle(e: Emitter, op: Operation) -> Vec:
    picks = list(op.integers("mask"))  # -1, which is poison, picks the last
    return rearranged(lambda *both: np.concatenate(np.atleast_1d(*both))[picks], *map(e.vector, op.operands))


@emits("vector.interleave")
def _interleave(e: Emitter, op: Operation) -> Vec:
    shape = fixed_shape(op.result.type)
    return rearranged(lambda *both: np.stack(both, -1).reshape(shape), *map(e.vector, op.operands))


@emits("vector.deinterleave")
def _deinterleave(e: Emitter, op: Operation) -> list[Vec]:
    source = e.vector(op.operand("source"))
    return [rearranged(lambda x: x[..., 0::2], source), rearranged(lambda x: x[..., 1::2], source)]


@emits("vector.from_elements")
def _from_elements(e: Emitter, op: Operation) -> Vec:
    return from_scalars(e.lanes(op.result.shaped.element), fixed_shape(op.result.type), e.registers(op.operands))


@emits("vector.to_elements")
def _to_elements(e: Emitter, op: Operation) -> list[Operand]:
    return scalars_of(e.vector(op.operand("source")))


@emits("vector.step")
def _step(e: Emitter, op: Operation) -> Vec:
    shape = fixed_shape(op.result.type)
    lanes = lanes_for(e.code, INDEX, shape)
    return Vec(lanes, shape, [lanes.constants(range(i, i + lanes.width)) for i in range(0, shape[0], lanes.width)])


def _replaced(whole: Vec, where: tuple[int | slice, ...], part: Vec) -> Vec:
    def replace(numbers: Positions, new: Positions) -> Positions:
        numbers[where] = new.reshape(np.shape(numbers[where]))
        return numbers

    return rearranged(replace, whole, part)


@emits("vector.extract_strided_slice")
def _extract_slice(e: Emitter, op: Operation) -> Vec:
    where = tuple(slice(a, a + n) for a, n in zip(op.integers("offsets"), op.integers("sizes"), strict=True))
    return rearranged(lambda x: x[where], e.vector(op.operand("source")))


@emits("vector.insert_strided_slice")
def _insert_slice(e: Emitter, op: Operation) -> Vec:
    part, whole = e.vector(op.operand("valueToStore")), e.vector(op.operand("dest"))
    sizes = (1,) * (len(whole.shape) - len(part.shape)) + part.shape
    return _replaced(whole, tuple(slice(a, a + n) for a, n in zip(op.integers("offsets"), sizes, strict=True)), part)


def _position(e: Emitter, op: Operation, whole: Vec) -> list[Linear]:
    position = e.index_list(merge_mixed(op.integers("static_position"), op.group("dynamic_position")))
    position = [Linear() if index == -1 else index for index in position]  # -1 gives poison
    inside = within(e, position, e.index_list(whole.shape[: len(position)]))
    e.require(inside, OUT_OF_BOUNDS)
    return [Linear()] * len(position) if inside == FALSE else position


def _spilled(e: Emitter, whole: Vec, position: Sequence[Linear]) -> tuple[Window, Window]:
    """The vector, stored on the stack, and its part at a position."""
    indices, sizes = e.indices, e.index_list(whole.shape)
    slot = e.code.slot(int(np.prod(whole.shape)) * byte_size(whole.lanes.element))
    buffer = Buffer(whole.lanes.element, slot, Linear(), sizes, dense_strides(indices, sizes), object())
    window = Window.whole(indices, buffer, Linear(), len(sizes))
    window.write(whole)
    rank = len(sizes) - len(position)
    return window, Window.whole(indices, buffer, buffer.at(indices, [*position, *[Linear()] * rank]), rank)


@emits("vector.extract")
def _extract(e: Emitter, op: Operation) -> Vec:
    whole = e.vector(op.operand("source"))
    position = _position(e, op, whole)
    if any(index.terms for index in position):
        part = _spilled(e, whole, position)[1].read()
        return rearranged(lambda x: x.reshape(fixed_shape(op.result.type)), part)
    return rearranged(lambda x: x[tuple(i.constant for i in position)].reshape(fixed_shape(op.result.type)), whole)


@emits("vector.insert")
def _insert(e: Emitter, op: Operation) -> Vec:
    part, whole = e.vector(op.operand("valueToStore")), e.vector(op.operand("dest"))
    position = _position(e, op, whole)
    if not any(index.terms for index in position):
        return _replaced(whole, tuple(index.constant for index in position), part)
    window, inner = _spilled(e, whole, position)
    inner.write(rearranged(lambda x: x.reshape(inner.shape), part))
    return window.read()


@emits("vector.bitcast")
def _bitcast(e: Emitter, op: Operation) -> Vec:
    source, element = e.vector(op.operand("source")), op.result.shaped.element
    old, new = (IntegerType(type.width) for type in (source.lanes.element, element))  # type: ignore[attr-defined]
    (words,) = each_piece(lambda lanes, a: reinterpret(lanes, a, lanes.of(old)), [source], [old])
    if old != new:
        group = int(np.lcm(old.width, new.width))
        before, after = Lanes(e.code, old, group // old.width), Lanes(e.code, new, group // new.width)
        scalars, parts = scalars_of(words), []
        for start in range(0, len(scalars), before.width):
            cast = before.cast("bitcast", before.from_scalars(scalars[start : start + before.width]), after)
            parts += [after.lane(cast, i) for i in range(after.width)]
        words = from_scalars(after, fixed_shape(op.result.type), parts)
    return each_piece(lambda lanes, a: reinterpret(lanes, a, lanes.of(element)), [words], [element])[0]


# Masks


@emits("vector.create_mask", "vector.constant_mask")
def _make_mask(e: Emitter, op: Operation) -> Vec:
    shape, counts = fixed_shape(op.result.type), e.index_list(op.operands or op.integers("mask_dim_sizes"))
    if not shape:
        return filled(e.code, I1, (), e.indices.at_most(1, counts[0]))
    lanes, indices = lanes_for(e.code, I1, shape), e.indices
    row = [prefix_mask(indices, lanes, start, counts[-1], shape[-1]) for start in range(0, shape[-1], lanes.width)]
    outer = [
        [indices.at_most(i + 1, count) for i in range(size)] for size, count in zip(shape[:-1], counts, strict=False)
    ]
    lives = [lanes.splat(e.code.all_of(conditions)) for conditions in itertools.product(*outer)]
    return Vec(lanes, shape, [lanes.select(live, piece, 0) for live in lives for piece in row], counts)


@emits("vector.mask")
def _masked(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    """The handler of the op inside reads `e.mask`."""
    mask, inside = e.vector(op.operand("mask")), op.body.without_terminator()
    if len(inside) > 1:
        raise Unsupported("a mask around several ops")
    e.mask = mask
    results = [e.values[value] for value in (yield e.body(op.body))]
    e.mask = None
    if passthru := op.group("passthru"):
        chosen, other = results[0], e.vector(passthru[0])
        if not isinstance(chosen, Vec):
            raise Unsupported("a pass-through value that is not a vector")
        results[0] = each_piece(Lanes.select, [broadcast(mask, other.shape), chosen, other], [other.lanes.element])[0]
    return results
