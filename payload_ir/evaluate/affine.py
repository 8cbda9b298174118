"""Affine maps and the affine ops, on scalars or arrays of indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from payload_ir.analysis.combiners import first_total
from payload_ir.core.affine import AffineExpr, AffineMap, Dim, Symbol
from payload_ir.core.attributes import AffineMapAttr, IntegerSetAttr
from payload_ir.core.ir import Operation
from payload_ir.dialects.affine.control import reductions_of
from payload_ir.evaluate.control import points_of, ranges_of
from payload_ir.evaluate.elementwise import arithmetic
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import Fault
from payload_ir.evaluate.memory import Buffer, check_indices
from payload_ir.evaluate.numbers import Lanes, constant_value
from payload_ir.evaluate.tensors import element_at
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import MAP_OPS, merge_mixed

_OPERATORS: dict[str, Function] = {
    "+": operator.add, "*": operator.mul, "floordiv": operator.floordiv, "mod": operator.mod,
    "ceildiv": lambda a, b: -(-a // b),
}  # fmt: skip


def apply_map(map: AffineMap, inputs: Sequence[Lanes]) -> list[Lanes]:
    return [_evaluate(expression, inputs, map.dims) for expression in map.results]


def _evaluate(expression: AffineExpr, inputs: Sequence[Lanes], dims: int) -> Lanes:
    if isinstance(expression, int):
        return np.int64(expression)
    if isinstance(expression, Dim | Symbol):
        return inputs[expression.position + (dims if isinstance(expression, Symbol) else 0)]
    left, right = _evaluate(expression.left, inputs, dims), _evaluate(expression.right, inputs, dims)
    if expression.kind not in "+*" and not right.all():
        raise Fault("divides by zero")
    return _OPERATORS[expression.kind](left, right)


@runs(*MAP_OPS)
def _apply(evaluator: Evaluator, op: Operation) -> Function:
    map = op.attribute("map", AffineMapAttr).value
    pick: Function = np.minimum if op.name == "affine.min" else np.maximum
    return lambda *inputs: reduce(pick, apply_map(map, inputs))


def _basis(evaluator: Evaluator, op: Operation, count: int) -> list[Lanes]:
    """The sizes of all `count` dimensions but the outermost, which has no effect."""
    basis = merge_mixed(op.integers("static_basis"), op.group("dynamic_basis"))
    inner = basis[len(basis) - count + 1 :]
    return [np.int64(size) if isinstance(size, int) else evaluator.values[size] for size in inner]


@runs_directly("affine.linearize_index")
def _linearize(evaluator: Evaluator, op: Operation, *operands: Lanes) -> Lanes:
    total, *rest = operands[: len(op.group("multi_index"))]
    for index, size in zip(rest, _basis(evaluator, op, len(rest) + 1), strict=True):
        total = total * size + index
    return total


@runs_directly("affine.delinearize_index")
def _delinearize(evaluator: Evaluator, op: Operation, rest: Lanes, *_: Lanes) -> Lanes:
    indices = []
    for size in reversed(_basis(evaluator, op, len(op.results))):
        if not size.all():
            raise Fault("divides by zero")
        rest, index = divmod(rest, size)
        indices.append(index)
    return [rest, *reversed(indices)] if indices else rest


def _subscripts(op: Operation) -> Function:
    map = op.attribute("map", AffineMapAttr).value
    return lambda inputs: tuple(apply_map(map, inputs))


@runs("affine.load")
def _load(evaluator: Evaluator, op: Operation) -> Function:
    subscripts = _subscripts(op)
    return lambda buffer, *inputs: element_at(buffer.array, subscripts(inputs))


@runs("affine.store")
def _store(evaluator: Evaluator, op: Operation) -> Function:
    subscripts = _subscripts(op)

    def store(element: Lanes, buffer: Buffer, *inputs: Lanes) -> None:
        check_indices(indices := subscripts(inputs), buffer.sizes)
        evaluator.heap.write(buffer, indices, element)

    return store


def _lanes(op: Operation, buffer: Buffer, inputs: Sequence[Lanes], shape: Sequence[int]) -> tuple[Lanes, ...]:
    """The index of each lane of a vector that lies along the last dimensions."""
    starts = _subscripts(op)(inputs)
    steps = [0] * (len(starts) - len(shape)) + list(np.ix_(*map(np.arange, shape)))
    indices = tuple(start + step for start, step in zip(starts, steps, strict=True))
    check_indices(indices, buffer.sizes)
    return indices


@runs_directly("affine.vector_load")
def _vector_load(evaluator: Evaluator, op: Operation, buffer: Buffer, *inputs: Lanes) -> Lanes:
    return np.array(buffer.array[_lanes(op, buffer, inputs, op.result.shaped.static_shape)])


@runs_directly("affine.vector_store")
def _vector_store(evaluator: Evaluator, op: Operation, vector: Lanes, buffer: Buffer, *inputs: Lanes) -> None:
    evaluator.heap.write(buffer, _lanes(op, buffer, inputs, vector.shape), vector)


@runs_directly("affine.prefetch")
def _prefetch(evaluator: Evaluator, op: Operation, *operands: Any) -> None:
    pass


@runs_directly("affine.if")
def _if(evaluator: Evaluator, op: Operation, *inputs: Lanes) -> Task[list[Any]]:
    condition = op.attribute("condition", IntegerSetAttr)
    pairs = zip(apply_map(condition.constraints, inputs), condition.equations, strict=True)
    holds = all(number == 0 if is_equation else number >= 0 for number, is_equation in pairs)
    return (yield from evaluator.run_region(op.regions[0 if holds else 1]))


@runs_directly("affine.parallel")
def _parallel(evaluator: Evaluator, op: Operation, *operands: Lanes) -> Task[list[Any]]:
    pairs = list(zip(reductions_of(op), (result.type for result in op.results), strict=True))
    combiners = [arithmetic(name, type) for name, type in pairs]
    totals = [constant_value(first_total(name, type)) for name, type in pairs]
    with evaluator.heap.in_parallel(op) as run:
        for run.iteration, counters in enumerate(points_of(ranges_of(evaluator, op)), 1):
            terms = yield from evaluator.run_scope(op, counters)
            totals = [combine(*pair) for combine, *pair in zip(combiners, totals, terms, strict=True)]
    return totals
