"""How much work one run of an op is. `dialects/costs.py` attaches the answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from payload_ir.core.ir import Operation, Value
from payload_ir.core.models import Models


class Cost(NamedTuple):
    """The op does `ops` operations, of scalars or vectors, and `flops` float operations at each point of a box."""

    extents: Sequence[tuple[Value, int]] = ()
    """The arrays and dimensions whose sizes are the box's. With none, there is one point."""
    ops: int = 1
    flops: int | None = 0
    """A function such as `exp` counts as one, and what the op's regions do as none. None if it cannot be told."""
    covers_regions: bool = False
    """Whether `ops` stands for the ops inside it too."""
    runs_body: bool = False
    """Whether its body runs once at each point."""
    is_predictable: bool = True
    """False if only running it shows what else runs, or what is allocated or freed."""


COSTS: Models[Callable[[Operation], Cost]] = Models()


def cost_of(op: Operation) -> Cost:
    model = COSTS.find(op)
    return model(op) if model else Cost()
