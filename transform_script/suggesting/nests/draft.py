"""A nest's part of the schedule, written by trying each step on the payload and keeping those that apply."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from payload_ir.core.ir import Operation
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.support.errors import UNKNOWN, Error
from transform_script.interpreter.handles import Handle
from transform_script.interpreter.statements import Interpreter
from transform_script.language import tree as t
from transform_script.suggesting.nodes import Plain, call, expression, items, joined
from transform_script.suggesting.section import Section

Argument = Plain | Operation | Handle
_PLAIN_COUNTER = re.compile(r"[a-z]{1,2}\d*|arg\d+")
_RESULTS = {
    "tile": "tiles", "distribute": "parts", "raise_loops": "raised", "fuse_loops": "fused", "forall_to_for": "serial",
    "coalesce": "flat",
}  # fmt: skip


class _Undo(Exception):
    pass


class Draft:
    def __init__(self, section: Section, root: Operation) -> None:
        self.section, self.target = section, section.target
        self._trial = Interpreter([*root.ancestors()][-1], cpu=section.target)
        self._statements: list[t.Statement] = []
        self._params: dict[str, t.Param] = {}
        nest = section.handle(root, "nest")
        self._trial.scope[nest.name] = self.follow(root)
        self._bindings = _bindings(nest, root)
        self._trial.run(tuple(self._bindings))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Afterwards the payload is as it was, and the section has the steps."""
        with suppress(_Undo), self._trial.transaction():
            yield
            raise _Undo
        read = {node.name for node in t.nodes_in(tuple(self._statements)) if isinstance(node, t.Variable)}
        self.section.params.update({word: param for word, param in self._params.items() if param.name in read})
        for statement in [*(each for each in self._bindings if each.names[0] in read), *self._statements]:
            self.section.add(statement)

    def attempt(self, plan: Callable[[], object]) -> bool:
        """Keep all of a plan's steps or, if one is refused, none."""
        count = len(self._statements)
        try:
            with self._trial.transaction():
                plan()
        except Error:
            del self._statements[count:]
            return False
        return True

    def try_step(self, name: str, /, *positional: Argument, **named: Argument | None) -> bool:
        return self.attempt(lambda: self.step(name, *positional, **named))

    def step(self, name: str, /, *positional: Argument, **named: Argument | None) -> list[Operation]:
        """Returns the ops that the step gives, if any."""
        arguments = {key: None if value is None else self._written(value) for key, value in named.items()}
        node = call(name, *map(self._written, positional), **arguments)
        given = self._trial.evaluate(node)
        if not isinstance(given, Handle):
            self._statements.append(t.Run(node))
            return []
        variable = self._unused(_RESULTS[name], self._trial.scope)
        self._trial.scope[variable] = given
        self._statements.append(t.Run(node, (variable,)))
        return self.now(given)

    def adopt(self, write: Callable[[Section], None], op: Operation) -> None:
        """Add what a recipe writes for one op that an earlier step gave."""
        name, word = self._written(op), self._unused("product", {key.partition("_")[0] for key in self._params})
        assert isinstance(name, t.Variable)
        inner = Section(f"{self.section.name}_{word}", [op], self.target)
        inner.handle(op, name.name)
        write(inner)
        self._trial.run((*inner.params.values(), *inner.steps))
        self._params.update({f"{word}_{key}": param for key, param in inner.params.items()})
        self._statements += inner.steps

    def param(self, word: str, default: int, unit: int = 1) -> t.Variable:
        """A size that `tune` searches, in whole units."""
        scaled = (max(1, default * quarters // (4 * unit)) * unit for quarters in (1, 2, 8))
        word = self._unused(word, self._params)
        param = t.Param(f"{self.section.name}_{word}", t.Literal(default), expression(sorted({default, *scaled})))
        self._params[word], self._trial.scope[param.name] = param, default
        return t.Variable(param.name)

    def follow(self, *ops: Operation) -> Handle:
        """What stands for these ops, whatever the steps make of them."""
        return self._trial.tracker.handle(ops, UNKNOWN)

    def now(self, handle: Handle) -> list[Operation]:
        return self._trial.tracker.alive(handle)

    @staticmethod
    def _unused(stem: str, taken: Iterable[str]) -> str:
        taken = set(taken)
        return next(name for name in (stem, *(f"{stem}{n}" for n in range(2, len(taken) + 3))) if name not in taken)

    def _written(self, argument: Argument) -> Plain:
        """Ops go by the name that holds the fewest others, and then by the latest."""
        if not isinstance(argument, Operation | Handle):
            return argument
        ops = [argument] if isinstance(argument, Operation) else self.now(argument)
        tracker, scope = self._trial.tracker, self._trial.scope
        held = {name: tracker.held(value) for name, value in scope.items() if isinstance(value, Handle)}
        chosen: dict[str, list[int]] = {}
        for op in ops:
            name = min(
                (name for name in reversed(held) if op in held[name]), key=lambda name: len(held[name]), default=None
            )
            if name is None:
                raise Error("no handle holds this loop")
            chosen.setdefault(name, []).append(held[name].index(op))
        written = joined(
            t.Variable(name) if len(at) == len(self.now(scope[name])) else items(t.Variable(name), sorted(at))
            for name, at in chosen.items()
        )
        if written is None:
            raise Error("no loop is left")
        return written


def _bindings(nest: t.Variable, root: Operation) -> list[t.Run]:
    """A name for the loops of each counter. Where the counters have none that will do, one holds them all."""
    names = [Loop(op).counters[0].name or "" for op in list(root.walk())[1:] if is_loop(op) and Loop(op).counters]
    if all(_PLAIN_COUNTER.fullmatch(name) and not keyword.iskeyword(name) for name in names):
        return [t.Run(call("match_loop", name, within=nest), (name,)) for name in dict.fromkeys(names)]
    return [t.Run(call("match", kind="loop", within=nest), ("loops",))]
