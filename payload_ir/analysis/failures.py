"""Which of an op's requirements are certain to hold, so that it cannot fail on them."""

from __future__ import annotations

from collections.abc import Hashable

from attrs import evolve

from payload_ir.analysis.bounds import PayloadProver, is_nonnegative
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.interfaces.boxes import extent_of, form_of
from payload_ir.interfaces.requirements import Requirement, element_requirements


def traced(requirement: Requirement) -> Requirement:
    """In terms of values as early as can be found."""

    def earliest(leaf: Hashable) -> Linear:
        return extent_of(*leaf) if isinstance(leaf, tuple) else form_of(Linear.atom(leaf))

    sums = (requirement.left, requirement.right, *requirement.waived_by)
    left, right, *waived_by = (form.substitute(earliest) for form in sums)
    return evolve(requirement, left=left, right=right, waived_by=tuple(waived_by))


def holds(requirement: Requirement, prover: PayloadProver) -> bool:
    gap = requirement.right - requirement.left
    if requirement.predicate == "ne":
        return prover.proves(gap - 1) or prover.proves(-gap - 1)
    if prover.proves(gap) and (requirement.predicate != "eq" or prover.proves(-gap)):
        return True
    # Where nothing waives it, each of those sizes is at least 1.
    return any(size == 0 or prover.proves(gap - (size - 1)) for size in requirement.waived_by)


def open_requirements(op: Operation) -> list[Requirement]:
    """Those on its own subscripts, divisors and steps that nothing proves."""
    doubtful = (traced(requirement) for requirement in element_requirements(op) if not requirement.is_evident)
    return [requirement for requirement in doubtful if not holds(requirement, PayloadProver())]


def can_fail(op: Operation) -> bool:
    """Whether a subscript, divisor or step, of this op or of one inside it, may end the run. Then it must still run."""
    return any(map(open_requirements, op.walk()))


def lies_inside(access: Access) -> bool:
    """Whether every lane is certain to be in the array. A false `in_bounds` must still fail the run."""
    return all(
        is_nonnegative(first) and is_nonnegative(extent_of(access.array.value, dimension) - first - size)
        for dimension, (first, size) in enumerate(zip(access.subscripts, access.sizes, strict=True))
    )
