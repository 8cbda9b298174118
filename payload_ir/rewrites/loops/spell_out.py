"""Spelling the affine dialect's index arithmetic with `arith`, op for op as it is written."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from payload_ir.core.affine import AffineExpr, AffineMap, Dim, Symbol
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.dialects.affine.indices import BASIS_OPS, basis_results
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import AFFINE_EXTREMES, MAP_OPS, as_map

_ARITH_OPS = {
    "+": "arith.addi", "-": "arith.subi", "*": "arith.muli", "floordiv": "arith.floordivsi",
    "ceildiv": "arith.ceildivsi", "min": "arith.minsi", "max": "arith.maxsi",
}  # fmt: skip


def expand_index_arithmetic(rewriter: Rewriter, root: Operation) -> None:
    """All that is in `root`, as tools that do not know the dialect need."""
    for op in root.walk_post_order():
        if op.name in (*MAP_OPS, *BASIS_OPS):
            spell_out(rewriter, op)


def spell_out(rewriter: Rewriter, op: Operation) -> None:
    with rewriter.before(op):
        if op.name in BASIS_OPS:
            values = _results(rewriter, *as_map(basis_results(op)))
        else:
            values = _results(rewriter, op.attribute("map", AffineMapAttr).value, op.operands)
        if kind := AFFINE_EXTREMES.get(op.name):
            values = [reduce(lambda left, right: _combined(rewriter, kind, left, right), values)]
        rewriter.replace(op, values)


def _results(rewriter: Rewriter, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
    def value_of(expression: AffineExpr) -> Value:
        if isinstance(expression, int):
            return constant(rewriter, expression, INDEX)
        if isinstance(expression, Dim | Symbol):
            return operands[expression.position + (map.dims if isinstance(expression, Symbol) else 0)]
        return _combined(rewriter, expression.kind, value_of(expression.left), value_of(expression.right))

    return [value_of(result) for result in map.results]


def _combined(rewriter: Rewriter, kind: str, left: Value, right: Value) -> Value:
    if kind == "mod":
        whole = _combined(rewriter, "*", _combined(rewriter, "floordiv", left, right), right)
        return _combined(rewriter, "-", left, whole)
    return rewriter.value(_ARITH_OPS[kind], [left, right], INDEX)
