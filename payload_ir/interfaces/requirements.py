"""What an op requires of its operands when it runs. If that does not hold, the run fails."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Literal

from attrs import frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.models import Models
from payload_ir.interfaces.shapes import size_asked


@frozen
class Requirement:
    """How `left` must stand to `right`. The sums count in values and in `(value, dimension)` sizes."""

    left: Linear
    right: Linear
    problem: str
    """What to say if it fails, after the op's name."""
    predicate: Literal["sle", "eq", "ne"] | None = "sle"
    """None if two sums cannot say it exactly: "sle" is then enough, but may be more than is needed."""
    waived_by: tuple[Linear, ...] = ()
    """It need not hold if one of these sizes is 0."""

    @property
    def is_evident(self) -> bool:
        """Whether it holds by constants alone, and because sizes are not negative."""
        gap = self.right - self.left
        if self.predicate in ("eq", "ne"):
            return not gap.terms and (gap == 0) == (self.predicate == "eq")
        return gap.constant >= 0 and all(weight > 0 and _is_size(atom) for atom, weight in gap.terms.items())


def _is_size(atom: Hashable) -> bool:
    return isinstance(atom, tuple) or (isinstance(atom, Value) and size_asked(atom) is not None)


Model = Callable[[Operation], Iterable[Requirement]]
SIZE_REQUIREMENTS = Models[Model]()
ELEMENT_REQUIREMENTS = Models[Model]()


def size_requirements(op: Operation) -> Iterable[Requirement]:
    """Those that steps take for granted, once `rewrites/size_checks.py` has them checked."""
    model = SIZE_REQUIREMENTS.find(op)
    return model(op) if model else ()


def element_requirements(op: Operation) -> Iterable[Requirement]:
    """Those on subscripts, divisors and steps, which only running the op checks."""
    model = ELEMENT_REQUIREMENTS.find(op)
    return model(op) if model else ()


def may_not_be_met(op: Operation) -> bool:
    """The `may_trap` of an op that fails on nothing but its requirements."""
    return not all(each.is_evident for each in (*size_requirements(op), *element_requirements(op)))
