"""What an op requires of its operands when it runs. If that does not hold, the run fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.models import Models


@frozen
class Requirement:
    """How `left` must stand to `right`. The sums count in values and in `(value, dimension)` sizes."""

    left: Linear
    right: Linear
    problem: str
    """What to say if it fails, after the op's name."""
    predicate: Literal["sle", "eq", "ne"] | None = "sle"
    """None if two sums cannot say it."""
    waived_by: tuple[Linear, ...] = ()
    """It need not hold if one of these sizes is 0."""


Model = Callable[[Operation], Iterable[Requirement]]
SIZE_REQUIREMENTS = Models[Model]()
ELEMENT_REQUIREMENTS = Models[Model]()


def size_requirements(op: Operation) -> Iterable[Requirement]:
    """Those that steps take for granted, once `rewrites/size_checks.py` has them checked."""
    model = SIZE_REQUIREMENTS.find(op)
    return model(op) if model else ()


def element_requirements(op: Operation) -> Iterable[Requirement]:
    """Those on subscripts and divisors, which only running the op checks."""
    model = ELEMENT_REQUIREMENTS.find(op)
    return model(op) if model else ()
