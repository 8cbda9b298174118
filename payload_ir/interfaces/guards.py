"""Ops that run their first region if a condition holds, and otherwise their second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from payload_ir.core.attributes import IntegerSetAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.models import Models
from payload_ir.symbolic.indices import linear


class Guard(NamedTuple):
    facts: Sequence[Linear]
    """Sums that are not negative if the condition holds."""
    is_complete: bool = True
    """Whether they are all that the condition says."""


GUARDS = Models[Callable[[Operation], Guard]]()


def guard_of(op: Operation) -> Guard | None:
    model = GUARDS.find(op)
    return model(op) if model else None


class AffineConstraint(NamedTuple):
    """`form >= 0`, or `form == 0`."""

    form: Linear
    is_equation: bool

    @property
    def verdict(self) -> bool | None:
        """Whether it holds, if it is about numbers alone."""
        number = self.form.as_constant
        return None if number is None else number == 0 if self.is_equation else number >= 0


def constraints_of(op: Operation) -> list[AffineConstraint] | None:
    """The op runs its first region if all of these hold, and its second if not. None if it is no such op."""
    condition = op.find("condition", IntegerSetAttr) if op.definition.flow else None
    if condition is None:
        return None
    forms = condition.constraints.apply([linear(operand) for operand in op.operands])
    return list(map(AffineConstraint, forms, condition.equations))
