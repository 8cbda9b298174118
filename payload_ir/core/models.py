"""Interfaces whose answers cannot stand in an op's record, because they need a layer above the dialects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from payload_ir.core.definition import OpDefinition
from payload_ir.core.ir import Operation

Model = TypeVar("Model")
Family = Callable[[OpDefinition], bool]
"""Picks ops by what their records say."""


class Models(Generic[Model]):
    """One interface. Each op's model, a function or a class, says where it is defined which ops it is for."""

    def __init__(self) -> None:
        self._by_name: dict[str, Model] = {}
        self._by_family: list[tuple[Family, Model]] = []
        self._of_family: dict[OpDefinition, Model | None] = {}

    def of(self, *kinds: str | Family) -> Callable[[Model], Model]:
        """A decorator that attaches a model to the ops of these names and families."""

        def attach(model: Model) -> Model:
            for kind in kinds:
                if isinstance(kind, str):
                    assert kind not in self._by_name, f"{kind} has two models"
                    self._by_name[kind] = model
                else:
                    self._by_family.append((kind, model))
            self._of_family.clear()
            return model

        return attach

    def find(self, op: Operation) -> Model | None:
        """A model for the op's own name comes before one for its family."""
        if op.name in self._by_name:
            return self._by_name[op.name]
        record = op.definition
        if record not in self._of_family:
            self._of_family[record] = next((model for is_member, model in self._by_family if is_member(record)), None)
        return self._of_family[record]

    @property
    def names(self) -> list[str]:
        """Of the ops that have a model of their own."""
        return sorted(self._by_name)
