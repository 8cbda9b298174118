"""Dropping the choices of a minimum or a maximum that can never win."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from payload_ir.analysis.bounds import PayloadProver, between, choices_of
from payload_ir.builders.loops import compare
from payload_ir.core.attributes import AffineMapAttr, StringAttr
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import AFFINE_EXTREMES, as_map, as_value, exact
from payload_ir.symbolic.prover import Facts


class _Assuming(PayloadProver):
    def __init__(self, ranges: Mapping[Value, range]) -> None:
        super().__init__()
        self._ranges = ranges

    def find_facts(self, atom: Hashable) -> Facts:
        known = super().find_facts(atom)
        if not isinstance(atom, Value) or (span := self._ranges.get(atom)) is None:
            return known
        given = between(atom, [Linear(span.start)], [Linear(span.stop - 1)])
        return known._replace(floors=[*given.floors, *known.floors], ceilings=[*given.ceilings, *known.ceilings])


def simplify_extreme(rewriter: Rewriter, op: Operation, ranges: Mapping[Value, range]) -> None:
    """If that takes the `ranges` of some values, they are checked at run time first."""
    if op.name not in AFFINE_EXTREMES:
        raise Refusal(f"`{op.name}` is not an `affine.min` or an `affine.max`", op.location)
    ranges = {value: span for value, span in ranges.items() if dominates(value, op)}
    proved, assumed = _winners(op, PayloadProver()), _winners(op, _Assuming(ranges))
    forms = min(proved, assumed, key=len)
    with rewriter.before(op):
        for value, span in ranges.items() if forms is not proved else ():
            _assert_within(rewriter, value, span)
        if len(forms) == 1:
            rewriter.replace(op, [as_value(rewriter, forms[0])])
        elif len(forms) < len(choices_of(op)):
            map, operands = as_map(forms)
            rewriter.set_attribute(op, "map", AffineMapAttr(map))
            rewriter.set_operands(op, operands)


def _winners(op: Operation, prover: PayloadProver) -> list[Linear]:
    forms, sign = list(dict.fromkeys(choices_of(op))), 1 if AFFINE_EXTREMES[op.name] == "min" else -1
    for form in forms[::-1]:
        if any(other is not form and prover.proves(exact((form - other) * sign)) for other in forms):
            forms.remove(form)
    return forms


def _assert_within(rewriter: Rewriter, value: Value, span: range) -> None:
    message = {"msg": StringAttr(f"the schedule takes this value to be from {span.start} to {span.stop - 1}")}
    for predicate, bound in (("sge", span.start), ("slt", span.stop)):
        rewriter.create("cf.assert", [compare(rewriter, predicate, value, bound)], (), message)
