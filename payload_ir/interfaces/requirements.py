"""What an op requires of its operands when it runs. If that does not hold, the run fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from attrs import frozen

from payload_ir.core.definition import OpDefinition
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear


@frozen
class Requirement:
    """`left <= right`, or `left == right`. The sums count in values and in `(value, dimension)` sizes."""

    left: Linear
    right: Linear
    problem: str
    """What to say if it fails, after the op's name."""
    is_equation: bool = False
    waived_by: tuple[Linear, ...] = ()
    """It need not hold if one of these sizes is 0."""


Model = Callable[[Operation], Iterable[Requirement]]


class Requirements:
    """One sort of requirement. `dialects/requirements.py` attaches each op's answer."""

    def __init__(self) -> None:
        self._models: list[tuple[Callable[[OpDefinition], bool], Model]] = []
        self._found: dict[OpDefinition, list[Model]] = {}

    def of(self, *kinds: str | Callable[[OpDefinition], bool]) -> Callable[[Model], Model]:
        """Declare the answer for the ops of these names, or whose records pass one of these tests."""

        def applies(record: OpDefinition) -> bool:
            return any(kind == record.name if isinstance(kind, str) else kind(record) for kind in kinds)

        def declare(model: Model) -> Model:
            self._models.append((applies, model))
            self._found.clear()
            return model

        return declare

    def __call__(self, op: Operation) -> Iterator[Requirement]:
        record = op.definition
        if record not in self._found:
            self._found[record] = [model for applies, model in self._models if applies(record)]
        for model in self._found[record]:
            yield from model(op)


size_requirements = Requirements()
"""On sizes, which steps take for granted once `rewrites/size_checks.py` has them checked."""
element_requirements = Requirements()
"""On subscripts and divisors, which only running the op checks."""
