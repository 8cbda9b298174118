"""Keeping the wrapped value of an affine map with a huge factor, such as a hash of a counter.

Steps simplify maps as exact arithmetic, so such a map is first spelt out with `arith`, which is known to wrap.
"""

from __future__ import annotations

from payload_ir.core.affine import AffineExpr, AffineMap, Binary, Dim, Symbol
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.rewrites.loops.lower_affine import ARITH_OPS, keeping_affine_valid
from payload_ir.symbolic.constants import constant

_HUGE = 1 << 31  # a smaller factor cannot make a counter of 32 bits wrap
_CHOOSING = {"affine.apply": "", "affine.min": "arith.minsi", "affine.max": "arith.maxsi"}


def _factor(expression: AffineExpr) -> int:
    """The most that it multiplies any operand by on the way."""
    if not isinstance(expression, Binary):
        return int(not isinstance(expression, int))
    left, right = expression.left, expression.right
    if expression.kind == "*" and (numbers := [side for side in (left, right) if isinstance(side, int)]):
        return abs(numbers[0]) * max(_factor(left), _factor(right))
    return max(_factor(left), _factor(right))


def _spelt(rewriter: Rewriter, op: Operation, map: AffineMap, expression: AffineExpr) -> Value:
    if isinstance(expression, int):
        return constant(rewriter, expression, INDEX)
    if isinstance(expression, Dim | Symbol):
        return op.operands[expression.position + (map.dims if isinstance(expression, Symbol) else 0)]
    left, right = (_spelt(rewriter, op, map, side) for side in (expression.left, expression.right))
    if expression.kind != "mod":
        return rewriter.value(ARITH_OPS[expression.kind], [left, right], INDEX)
    whole = rewriter.value("arith.muli", [rewriter.value("arith.floordivsi", [left, right], INDEX), right], INDEX)
    return rewriter.value("arith.subi", [left, whole], INDEX)


def spell_out_wrapping_maps(rewriter: Rewriter, module: Operation) -> None:
    maps = {op: op.attribute("map", AffineMapAttr).value for op in module.walk() if op.name in _CHOOSING}
    for op, map in maps.items():
        if any(_factor(result) >= _HUGE for result in map.results):
            with keeping_affine_valid(rewriter, module), rewriter.before(op):
                chosen, *others = (_spelt(rewriter, op, map, result) for result in map.results)
                for other in others:
                    chosen = rewriter.value(_CHOOSING[op.name], [chosen, other], INDEX)
                rewriter.replace(op, [chosen])
