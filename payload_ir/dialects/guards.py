"""What each kind of `if` says of the indices in its branches."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.types import INDEX
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.guards import GUARDS, Guard, constraints_of
from payload_ir.symbolic.indices import exact

_MAX_CONDITIONS = 16


def facts_of_comparison(predicate: str, gap: Linear) -> list[Linear]:
    """The sums that are not negative if it holds of two numbers that differ by `gap`. Some predicates give none."""
    return {"eq": [gap, -gap], "slt": [-gap - 1], "sle": [-gap], "sgt": [gap - 1], "sge": [gap]}.get(predicate, [])


@GUARDS.of("scf.if")
def _of_comparisons(op: Operation) -> Guard:
    facts, is_complete, pending = [], True, [op.operand("condition")]
    for _ in range(_MAX_CONDITIONS):
        if not pending:
            break
        condition, found = pending.pop(), []
        if both := condition.defined_by("arith.andi"):
            pending += both.operands
            continue
        if (test := condition.defined_by("arith.cmpi")) and test.operand("lhs").type == INDEX:
            found = facts_of_comparison(predicate_of(test), exact(test.operand("lhs")) - exact(test.operand("rhs")))
        facts += found
        is_complete &= bool(found)
    return Guard(facts, is_complete and not pending)


@GUARDS.of("affine.if")
def _of_constraints(op: Operation) -> Guard:
    constraints = constraints_of(op) or ()
    return Guard([fact for form, is_equation in constraints for fact in ([form, -form] if is_equation else [form])])
