"""One group's part of a schedule, as a recipe writes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.nodes import Plain, call, expression, item, items, joined
from transform_script.suggesting.work import classify

OPS = t.Variable("ops")
Sizes = Mapping[int, int | t.Expression]
"""By the number of a loop."""


class Section:
    """Its steps reach the payload through one handle, which holds `ops`. The params' names begin with `name`."""

    def __init__(self, name: str, ops: Sequence[Operation], target: Target) -> None:
        self.name, self.ops, self.target = name, ops, target
        self.comment = ""
        self.params: dict[str, t.Param] = {}  # by the word that the recipe gave
        self._requirements: list[t.Require] = []
        self._steps: list[t.Statement] = []
        self._handles: dict[Operation, t.Variable] = {}
        self._sets: list[t.Statement] = []

    def handle(self, op: Operation, name: str | None = None) -> t.Variable:
        """It is named for the op's kind, unless it is given a name when it is first asked for."""
        if op not in self._handles:
            nouns = [
                work.noun if (work := classify(each)) else each.name.rpartition(".")[2] + "_op" for each in self.ops
            ]
            position = self.ops.index(op)
            noun, number = nouns[position], nouns[: position + 1].count(nouns[position])
            self._handles[op] = t.Variable(name or (noun if nouns.count(noun) == 1 else f"{noun}_{number}"))
        return self._handles[op]

    def handle_of_all(self, name: str, ops: Iterable[Operation]) -> t.Variable:
        self._sets.append(t.Run(items(OPS, sorted(map(self.ops.index, ops))), (name,)))
        return t.Variable(name)

    def param(self, word: str, default: int, choices: Iterable[int]) -> t.Variable:
        """A number that `tune` searches. Choices below 1 are dropped."""
        values = sorted({default, *(choice for choice in choices if choice > 0)})
        self.params[word] = t.Param(f"{self.name}_{word}", t.Literal(default), expression(values))
        return t.Variable(self.params[word].name)

    def require(self, condition: t.Expression) -> None:
        """On params alone. `tune` spends no trial where it does not hold."""
        self._requirements.append(t.Require(condition))

    def start_from(self, values: Mapping[str, int]) -> None:
        """Other defaults, by word."""
        for word in self.params.keys() & values.keys():
            self.params[word] = evolve(self.params[word], default=t.Literal(values[word]))

    @property
    def preamble(self) -> t.Block:
        return (*self.params.values(), *self._requirements)

    def add(self, statement: t.Statement) -> None:
        self._steps.append(statement)

    def step(self, name: str, /, *positional: Plain, **named: Plain | None) -> None:
        self.add(t.Run(call(name, *positional, **named)))

    def tile(self, op: Operation, sizes: Sizes, fusing: Iterable[t.Expression] = (), **options: Plain | None) -> None:
        """With those producers fused into its loops."""
        only, listed = joined(fusing), [sizes.get(loop, 0) for loop in range(max(sizes) + 1)]
        self.step("tile_and_fuse" if only else "tile", self.handle(op), sizes=listed, **options, only=only)

    def result(self, name: str) -> t.Variable:
        """Names what the last step gives. The name is written only if a later step uses it."""
        last = self._steps[-1]
        assert isinstance(last, t.Run)
        self._steps[-1] = evolve(last, names=(name,))
        return t.Variable(name)

    @property
    def steps(self) -> t.Block:
        read = {node.name for node in t.nodes_in(tuple(self._steps)) if isinstance(node, t.Variable)}
        return tuple(
            evolve(step, names=()) if isinstance(step, t.Run) and read.isdisjoint(step.names) else step
            for step in self._steps
        )

    def bindings(self, ops: t.Expression = OPS) -> t.Block:
        """What gives the steps their handles, from the one that holds all the ops."""
        if len(self._handles) == len(self.ops) and not self._sets:
            return (t.Run(ops, tuple(self._handles[op].name for op in self.ops)),)
        picked = [(at, self._handles[op].name) for at, op in enumerate(self.ops) if op in self._handles]
        whole = () if ops is OPS else (t.Run(ops, (OPS.name,)),)
        return (*whole, *(t.Run(item(OPS, at), (name,)) for at, name in picked), *self._sets)
