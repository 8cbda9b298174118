"""Affine maps and the affine ops, on scalars or arrays of indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from payload_ir.core.affine import AffineExpr, AffineMap, Dim, Symbol
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.evaluate.handlers import Fault, Function, runs, runs_directly
from payload_ir.evaluate.numbers import Lanes
from payload_ir.symbolic.indices import merge_mixed

if TYPE_CHECKING:
    from payload_ir.evaluate.evaluator import Evaluator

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


@runs("affine.apply", "affine.min", "affine.max")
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
