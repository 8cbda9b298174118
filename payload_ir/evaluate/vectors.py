"""The vector ops that touch no memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.core.attributes import DYNAMIC, AffineMapAttr, ArrayAttr, DialectAttr, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import Type, VectorType
from payload_ir.evaluate.elementwise import arithmetic, cast
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import unsupported
from payload_ir.evaluate.memory import check_indices
from payload_ir.evaluate.numbers import Lanes, converter, dtype_for, from_bits, garbage, to_bits, width_of
from payload_ir.evaluate.reductions import reduce_axes
from payload_ir.support.trampoline import Task

_POISON_INDEX = -1


def _shape(op: Operation) -> tuple[int, ...]:
    dtype_for(op.result.type)
    return op.result.shaped.static_shape


@runs("vector.broadcast")
def _broadcast(evaluator: Evaluator, op: Operation) -> Function:
    shape = evaluator.heap.uninitialized(_shape(op), op.result.type).shape
    return lambda source: np.broadcast_to(source, shape)


@runs_directly("vector.shape_cast")
def _shape_cast(evaluator: Evaluator, op: Operation, vector: Array) -> Array:
    return vector.reshape(_shape(op))


@runs_directly("vector.transpose")
def _transpose(evaluator: Evaluator, op: Operation, vector: Array) -> Array:
    return vector.transpose(op.integers("permutation"))


@runs_directly("vector.step")
def _step(evaluator: Evaluator, op: Operation) -> Array:
    return np.arange(*_shape(op), dtype=np.int64)


@runs_directly("vector.to_elements")
def _to_elements(evaluator: Evaluator, op: Operation, vector: Array) -> Any:
    return list(vector.ravel()) if vector.size > 1 else vector.ravel()[0]


def _position(op: Operation, vector: Array, dynamic: Sequence[Lanes]) -> tuple[Lanes, ...] | None:
    """None if it is poison."""
    given = iter(dynamic)
    position = tuple(next(given) if each == DYNAMIC else np.int64(each) for each in op.integers("static_position"))
    if _POISON_INDEX in position:
        return None
    check_indices(position, vector.shape)
    return position


@runs_directly("vector.extract")
def _extract(evaluator: Evaluator, op: Operation, vector: Array, *dynamic: Lanes) -> Lanes:
    position = _position(op, vector, dynamic)
    if position is None:
        return np.broadcast_to(garbage(op.result.type), vector.shape[len(op.integers("static_position")) :])[()]
    return vector[position]


@runs_directly("vector.insert")
def _insert(evaluator: Evaluator, op: Operation, part: Lanes, vector: Array, *dynamic: Lanes) -> Array:
    position, result = _position(op, vector, dynamic), np.array(vector)
    result[position] = garbage(op.result.type) if position is None else part
    return result


@runs_directly("vector.extract_strided_slice")
def _extract_part(evaluator: Evaluator, op: Operation, vector: Array) -> Array:
    parts = zip(op.integers("offsets"), op.integers("sizes"), strict=True)
    return vector[tuple(slice(offset, offset + size) for offset, size in parts)]


@runs_directly("vector.insert_strided_slice")
def _insert_part(evaluator: Evaluator, op: Operation, part: Array, vector: Array) -> Array:
    result, sizes = np.array(vector), (1,) * (vector.ndim - part.ndim) + part.shape
    result[tuple(slice(at, at + size) for at, size in zip(op.integers("offsets"), sizes, strict=True))] = part
    return result


@runs_directly("vector.shuffle")
def _shuffle(evaluator: Evaluator, op: Operation, first: Array, second: Array) -> Array:
    poison = np.full((1, *first.shape[1:]), garbage(op.result.type))  # last, where index -1 finds it
    return np.concatenate([np.atleast_1d(first), np.atleast_1d(second), poison])[list(op.integers("mask"))]


@runs_directly("vector.interleave")
def _interleave(evaluator: Evaluator, op: Operation, even: Array, odd: Array) -> Array:
    return np.stack([even, odd], -1).reshape(_shape(op))


@runs_directly("vector.deinterleave")
def _deinterleave(evaluator: Evaluator, op: Operation, vector: Array) -> tuple[Array, Array]:
    return vector[..., 0::2], vector[..., 1::2]


@runs_directly("vector.bitcast")
def _bitcast(evaluator: Evaluator, op: Operation, vector: Array) -> Lanes:
    source, target = op.operand("source").type, op.result.type
    places = [np.arange(width_of(type), dtype=np.uint64) for type in (source, target)]
    bits = to_bits(vector, source).astype(np.uint64)[..., None] >> places[0] & 1
    return from_bits((bits.reshape(*_shape(op), -1) << places[1]).sum(-1, dtype=np.uint64), target)


@runs_directly("vector.create_mask", "vector.constant_mask")
def _make_mask(evaluator: Evaluator, op: Operation, *dynamic: Lanes) -> Array:
    counts = dynamic or op.integers("mask_dim_sizes")
    mask = np.zeros(_shape(op) or 1, bool)
    mask[tuple(slice(max(int(count), 0)) for count in counts)] = True
    return mask.reshape(_shape(op))


@runs_directly("vector.mask")
def _mask(evaluator: Evaluator, op: Operation, mask: Array, *passthru: Array) -> Task[list[Any]]:
    if passthru and not isinstance(op.result.type, VectorType):
        raise unsupported("its pass-through value is not a vector")
    evaluator.mask = mask
    results = yield from evaluator.run_block(op.body)
    evaluator.mask = None
    return [np.where(mask, results[0], passthru[0]), *results[1:]] if passthru else results


@runs_directly("vector.print")
def _print(evaluator: Evaluator, op: Operation, *operands: Lanes) -> None:
    """Standard output is for results."""


def _combiner(op: Operation, type: Type) -> Function:
    found = op.find("kind", DialectAttr)
    kind = (found.body if found else None) or "add"
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if dtype_for(type).kind == "f" else "i"
    return arithmetic(f"arith.{kind}", type)


def _is_narrow(op: Operation) -> bool:
    """With so few bits, the order of rounding shows."""
    return dtype_for(op.result.type).kind not in "iub" and width_of(op.result.type) < 32


def _reduce(op: Operation, terms: Array, axes: Sequence[int], total: Lanes, mask: Array | None) -> Lanes:
    """Combines `total` with the terms along the axes, but not those that are masked off."""
    combine = _combiner(op, op.result.type)
    if mask is None and not _is_narrow(op):
        return combine(total, reduce_axes(combine, terms, axes).reshape(total.shape))[()]
    mask = np.ones(terms.shape, bool) if mask is None else mask
    rows = [np.moveaxis(each, sorted(axes), range(len(axes))).reshape(-1, *total.shape) for each in (terms, mask)]
    for term, is_on in zip(*rows, strict=True):
        total = np.where(is_on, combine(total, term), total)
    return total[()]


@runs_directly("vector.reduction")
def _reduction(evaluator: Evaluator, op: Operation, vector: Array, *start: Lanes) -> Lanes:
    terms = vector.ravel() if evaluator.mask is None else vector.ravel()[evaluator.mask.ravel()]
    terms = np.concatenate([np.array(start, terms.dtype), terms])
    if not terms.size:
        return _neutral(op)
    return _reduce(op, terms[1:], [0], terms[0], None) if terms.size > 1 else terms[0]


def _neutral(op: Operation) -> Lanes:
    """What a reduction of nothing gives."""
    kind, type = op.attribute("kind", DialectAttr).body or "", op.result.type
    if dtype_for(type).kind == "f":
        return dtype_for(type).type({"add": 0, "mul": 1, "maximumf": -np.inf, "minimumf": np.inf}.get(kind, np.nan))
    top = 1 << width_of(type) - 1
    bits = {"mul": 1, "and": 2 * top - 1, "minui": 2 * top - 1, "minsi": top - 1, "maxsi": top}.get(kind, 0)
    return converter(type)(np.uint64(bits))


@runs_directly("vector.multi_reduction")
def _multi_reduction(evaluator: Evaluator, op: Operation, vector: Array, start: Lanes) -> Lanes:
    return _reduce(op, vector, op.integers("reduction_dims"), start, evaluator.mask)


def _multiplier(type: Type) -> Function:
    return arithmetic("arith.mulf" if dtype_for(type).kind == "f" else "arith.muli", type)


@runs("vector.contract")
def _contract(evaluator: Evaluator, op: Operation) -> Function:
    type, maps = op.result.type, op.attribute("indexing_maps", ArrayAttr).items
    left, right, kept = ([p or 0 for p in map.value.positions] for map in maps if isinstance(map, AffineMapAttr))
    order = kept + sorted({*left, *right} - {*kept})  # the axes of the products
    widen = [cast(op.operand(side).type, type) for side in ("lhs", "rhs")]
    multiply = _multiplier(type)

    def spread(vector: Array, loops: list[int]) -> Array:
        present = vector.transpose([loops.index(loop) for loop in order if loop in loops])
        return np.expand_dims(present, [axis for axis, loop in enumerate(order) if loop not in loops])

    def contract(a: Array, b: Array, start: Lanes) -> Lanes:
        products = multiply(spread(widen[0](a), left), spread(widen[1](b), right))
        mask = None if evaluator.mask is None else evaluator.mask.transpose(order)
        return _reduce(op, products, range(len(kept), len(order)), start, mask)

    return contract


@runs_directly("vector.outerproduct")
def _outer_product(evaluator: Evaluator, op: Operation, a: Array, b: Lanes, *start: Array) -> Lanes:
    products = _multiplier(op.result.type)(a[:, None] if b.ndim else a, b)
    return _reduce(op, products, (), start[0], evaluator.mask) if start else products


@runs_directly("vector.scan")
def _scan(evaluator: Evaluator, op: Operation, vector: Array, initial: Lanes) -> tuple[Array, Lanes]:
    axis, combine = op.attribute("reduction_dim", IntegerAttr).value, _combiner(op, op.operand("source").type)
    rows = list(np.moveaxis(vector, axis, 0))
    first, *rest = rows if op.attribute("inclusive", IntegerAttr).value else [initial, *rows[:-1]]
    totals = [first]
    for row in rest:
        totals.append(combine(totals[-1], row))
    return np.stack(totals, axis), totals[-1]
