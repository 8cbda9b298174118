"""Which op of the unscheduled payload a nest was made from, and which nests a statement edits."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import evolve

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Listener
from payload_ir.native.lowering.timers import is_nest
from payload_ir.support.errors import Source
from transform_script.tuning.trials import Origin

NOWHERE: Origin = -1


def top_level_ops(module: Operation) -> Iterator[Operation]:
    functions = (op for op in module.body if op.has(Trait.FUNCTION))
    return (op for function in functions for block in function.regions[0].blocks for op in block)


def _is_top_level(op: Operation) -> bool:
    return op.parent is not None and op.parent.has(Trait.FUNCTION)


class Origins(Listener):
    """A new op takes its location from the op that it is made of, through any number of steps.

    So each top-level op of the module, which must be a private copy, gets a source of its own that reads the same.
    """

    def __init__(self, module: Operation) -> None:
        self._numbers: dict[Source, Origin] = {}
        self._edited: list[Operation] = []
        self._erased: set[Origin] = set()
        for number, top in enumerate(top_level_ops(module)):
            source = evolve(top.location.source)
            self._numbers[source] = number
            for op in top.walk():
                op.location = (op.location if op.location.file == source.name else top.location)._replace(source=source)

    def of(self, op: Operation) -> Origin:
        return self._numbers.get(op.location.source, NOWHERE)

    def inserted(self, op: Operation) -> None:
        self._edited.append(op)

    modified = inserted

    def released(self, value: Value) -> None:
        """The op that was just modified only reads another value, as the next nest does when this one is rebuilt."""
        del self._edited[-1:]

    def erasing(self, op: Operation) -> None:
        if _is_top_level(op) and is_nest(op):
            self._erased.add(self.of(op))

    def take_edited(self) -> set[Origin]:
        """Since the last call."""
        tops = {next(filter(_is_top_level, (op, *op.ancestors())), None) for op in set(self._edited)}
        edited = self._erased | {self.of(top) for top in tops if top is not None and is_nest(top)}
        self._edited, self._erased = [], set()
        return edited
