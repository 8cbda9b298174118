"""The linalg ops that are not structured."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.core.attributes import IntegerAttr, scalar
from payload_ir.core.ir import Operation
from payload_ir.core.types import FloatType
from payload_ir.dialects.linalg import winograd
from payload_ir.evaluate.elementwise import arithmetic
from payload_ir.evaluate.evaluator import Evaluator, runs_directly
from payload_ir.evaluate.faults import Fault
from payload_ir.evaluate.memory import Buffer, contents
from payload_ir.evaluate.numbers import Lanes, constant_value
from payload_ir.evaluate.reductions import reduce_axes
from payload_ir.interfaces.packing import Packing, padding_of


def _deliver(evaluator: Evaluator, elements: Array, destination: Array | Buffer) -> Array:
    shape = contents(destination).shape
    if elements.shape != shape:
        raise Fault(f"gives sizes {list(elements.shape)}, but its destination has {list(shape)}")
    if isinstance(destination, Buffer):
        evaluator.heap.write(destination, ..., elements)
    return elements


@runs_directly("linalg.softmax")
def _softmax(evaluator: Evaluator, op: Operation, source: Any, destination: Any) -> Array:
    x, type, axes = contents(source), op.operand("input").type, [op.attribute("dimension", IntegerAttr).value]
    if x.size:
        evaluator.heap.make_room(x.nbytes)
        largest = reduce_axes(arithmetic("arith.maxnumf", type), x, axes)
        powers = arithmetic("math.exp", type)(arithmetic("arith.subf", type)(x, largest))
        x = arithmetic("arith.divf", type)(powers, reduce_axes(arithmetic("arith.addf", type), powers, axes))
    return _deliver(evaluator, x, destination)


@runs_directly(winograd.FILTER, winograd.INPUT, winograd.OUTPUT)
def _winograd(evaluator: Evaluator, op: Operation, source: Array, output: Array) -> Array:
    type, axes = op.result.shaped, winograd.axes_of(op)
    if not isinstance(type.element, FloatType) or op.operand("source").shaped.element != type.element:
        raise Fault("needs floats of one type")
    if not winograd.shapes_fit(op, source.shape, output.shape):
        raise Fault(f"cannot turn sizes {list(source.shape)} into {list(output.shape)}")
    evaluator.heap.make_room(output.nbytes)
    times, plus = arithmetic("arith.mulf", type), arithmetic("arith.addf", type)
    tiles = source if op.name == winograd.OUTPUT else source.transpose(1, 2, 3, 0)
    if op.name == winograd.INPUT:
        down, across = (
            np.arange(axis.points)[:, None] + np.arange(count) * axis.tile
            for axis, count in zip(axes, output.shape[2:4], strict=True)
        )
        tiles = tiles[down[:, None, :, None], across[None, :, None, :]].swapaxes(4, 5)
    for axis in axes:  # each turn transforms the first axis, and swaps it with the second
        scale = axis.scale if op.name == winograd.OUTPUT else 1
        rows = [[constant_value(scalar(x * scale, type.element)) for x in row] for row in axis.matrix(op.name)]
        tiles = np.stack([reduce(plus, map(times, tiles, row)) for row in rows], axis=1)
    if op.name == winograd.OUTPUT:
        tiles = plus(output, tiles.transpose(4, 2, 0, 3, 1, 5).reshape(output.shape))
    return _deliver(evaluator, tiles, output)


def _layout(evaluator: Evaluator, op: Operation, packed: Array) -> tuple[list[int], list[int]]:
    """The order of axes that puts each tile's axis just after the axis that counts it, and the padded plain sizes."""
    packing = Packing.of(op)
    rank, tiles = len(packing.order), evaluator.numbers(packing.tiles)
    if list(packed.shape[rank:]) != tiles:
        raise Fault(f"has tiles of {tiles}, but its packed side has tiles of {list(packed.shape[rank:])}")
    axes, sizes = [], []
    for dimension in range(rank):
        axes.append(packing.order.index(dimension))
        sizes.append(packed.shape[axes[-1]])
        if dimension in packing.dims:
            axes.append(rank + packing.dims.index(dimension))
            sizes[-1] *= packed.shape[axes[-1]]
    return axes, sizes


def _corner(plain: Array, padded: list[int], may_pad: bool) -> tuple[slice, ...]:
    if any(size > room or (size < room and not may_pad) for size, room in zip(plain.shape, padded, strict=True)):
        raise Fault(f"has tiles that cover sizes {padded}, not {list(plain.shape)}")
    return tuple(map(slice, plain.shape))


@runs_directly("linalg.pack")
def _pack(evaluator: Evaluator, op: Operation, source: Any, destination: Any, *others: Lanes) -> Array:
    plain, packed = contents(source), contents(destination)
    axes, sizes = _layout(evaluator, op, packed)
    corner = _corner(plain, sizes, padding_of(op) is not None)
    counts = [packed.shape[Packing.of(op).order.index(dimension)] for dimension in range(plain.ndim)]
    if any(room - size >= room // count for size, room, count in zip(plain.shape, sizes, counts, strict=True) if count):
        raise Fault("has a tile of padding alone")
    if list(plain.shape) != sizes:
        padded = evaluator.heap.copy(np.broadcast_to(others[0], sizes))
        padded[corner] = plain
        plain = padded
    tiled = plain.reshape([packed.shape[axis] for axis in axes]).transpose(np.argsort(axes))
    return _deliver(evaluator, evaluator.heap.copy(tiled), destination)


@runs_directly("linalg.unpack")
def _unpack(evaluator: Evaluator, op: Operation, source: Any, destination: Any, *_: Lanes) -> Array:
    packed = contents(source)
    axes, sizes = _layout(evaluator, op, packed)
    plain = packed.transpose(axes).reshape(sizes)[_corner(contents(destination), sizes, may_pad=True)]
    return _deliver(evaluator, evaluator.heap.copy(plain), destination)
