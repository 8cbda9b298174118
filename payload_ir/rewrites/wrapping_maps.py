"""Keeping the value of an affine map that may wrap, such as a hash.

Steps simplify maps as exact arithmetic, which only bounds and subscripts may be taken to be. So such a map is first
spelt out with `arith`, which is known to wrap.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from payload_ir.analysis.bounds import PayloadProver, true_form
from payload_ir.core.affine import AffineExpr, AffineMap, Binary
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.dialects.affine.indices import BASIS_OPS
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.rewrites.loops.lower_affine import keeping_affine_valid
from payload_ir.rewrites.loops.spell_out import spell_out
from payload_ir.symbolic.indices import MAP_OPS

_AFFINE = (*MAP_OPS, *BASIS_OPS)
_HUGE = 1 << 31  # a subscript with such a factor is meant to wrap


def spell_out_wrapping_maps(rewriter: Rewriter, module: Operation) -> None:
    ops = list(module.walk())
    maps = [op for op in ops if op.name in MAP_OPS]
    positions = _only_positions([op for op in ops if _computes_an_index(op)]) if maps else set()
    for op in maps:
        map = op.attribute("map", AffineMapAttr).value
        if any(_factor(result) >= _HUGE for result in map.results) or (op not in positions and _may_wrap(op, map)):
            with keeping_affine_valid(rewriter, module):
                spell_out(rewriter, op)


def _computes_an_index(op: Operation) -> bool:
    return bool(op.results) and op.results[0].type == INDEX and (op.name in _AFFINE or op.has(Trait.ELEMENTWISE))


def _only_positions(arithmetic: Sequence[Operation]) -> set[Operation]:
    """Of these ops, in program order, those whose results end up in nothing but bounds, sizes and subscripts."""
    found: set[Operation] = set()
    for op in reversed(arithmetic):
        if all(_is_position(use, found) for result in op.results for use in result.uses):
            found.add(op)
    return found


def _is_position(use: Use, positions: Collection[Operation]) -> bool:
    op, position = use
    if _computes_an_index(op):
        return op in positions
    if is_loop(op):
        return use.value not in Loop(op).inits
    if op.has(Trait.ELEMENTWISE):
        return False
    return any(
        group.constraint.only == INDEX and position in op.group_range(group.name) for group in op.definition.operands
    )


def _factor(expression: AffineExpr) -> int:
    """The most that it multiplies any operand by on the way."""
    if not isinstance(expression, Binary):
        return int(not isinstance(expression, int))
    left, right = expression.left, expression.right
    if expression.kind == "*" and (numbers := [side for side in (left, right) if isinstance(side, int)]):
        return abs(numbers[0]) * max(_factor(left), _factor(right))
    return max(_factor(left), _factor(right))


def _may_wrap(op: Operation, map: AffineMap) -> bool:
    sums = AffineMap(map.dims, map.symbols, tuple(_whole_sums(map)))
    return not all(PayloadProver().fits(form) for form in sums.apply([true_form(value) for value in op.operands]))


def _whole_sums(map: AffineMap) -> Iterator[AffineExpr]:
    """Its results and what it divides. If one of these fits, it does no harm that a part of it wraps."""
    pending = [(result, True) for result in map.results]
    for expression, is_whole in pending:
        if isinstance(expression, Binary):
            divides = expression.kind not in ("+", "*")
            pending += [(expression.left, divides), (expression.right, divides)]
            if is_whole and not divides:
                yield expression
