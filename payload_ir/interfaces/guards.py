"""Ops that run their first region if a condition holds, and otherwise their second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.models import Models


class Guard(NamedTuple):
    facts: Sequence[Linear]
    """Sums that are not negative if the condition holds."""
    is_complete: bool = True
    """Whether they are all that the condition says."""


GUARDS = Models[Callable[[Operation], Guard]]()


def guard_of(op: Operation) -> Guard | None:
    model = GUARDS.find(op)
    return model(op) if model else None
