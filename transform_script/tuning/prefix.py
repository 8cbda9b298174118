"""Applying one schedule after another to the same payload, without applying their common first steps again."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.interpreter.handles import Handle
from transform_script.interpreter.statements import Interpreter
from transform_script.language import tree as t
from transform_script.language.text_writer import headline
from transform_script.tuning.names import bound_in, flattened, names_in, reached_from, touches_payload
from transform_script.tuning.origins import Origins
from transform_script.tuning.trials import Origin


def _holds_ops(value: object) -> bool:
    return isinstance(value, Handle) or (isinstance(value, list) and any(map(_holds_ops, value)))


class _Undo(Exception):
    pass


class _Done(NamedTuple):
    """A statement that ran, the names that it set, and the transaction that still holds its edits."""

    text: str
    names: dict[str, Any]
    definitions: dict[str, t.Def]
    transaction: ExitStack
    is_arithmetic: bool
    edited: set[Origin]


class PrefixRunner:
    """Keeps the payload as the last schedule left it, and undoes only the statements that the next one changes.

    A param that differs counts as a change only from the first statement that uses it on the payload.
    """

    def __init__(self, module: Operation, cpu: Target | None = None) -> None:
        self.interpreter = Interpreter(module, cpu=cpu, log=lambda message: None)
        self.origins = Origins(module)
        self.interpreter.rewriter.listeners.append(self.origins)
        self.ran: list[tuple[t.Statement, set[Origin]]] = []
        """Each statement of the last schedule that ran or was refused, with the nests that it edited."""
        self._done: list[_Done] = []

    def apply(self, schedule: t.Schedule) -> Operation:
        """The scheduled module, which the next call changes."""
        interpreter, statements = self.interpreter, list(flattened(schedule.body))
        interpreter.scope.clear()
        interpreter.definitions, interpreter.statements = {}, 0
        changed: set[str] = set()
        kept = 0
        try:
            while kept < min(len(statements), len(self._done)) and self._reuse(kept, statements[kept], changed):
                kept += 1
        finally:
            while len(self._done) > kept:
                with suppress(_Undo), self._done.pop().transaction:
                    raise _Undo
            self.ran = [(statement, done.edited) for statement, done in zip(statements, self._done, strict=False)]
        for statement in statements[kept:]:
            self.origins.take_edited()
            self.ran.append((statement, edited := set[Origin]()))
            text, is_arithmetic = outline((statement,)), self._is_arithmetic(statement)
            with ExitStack() as transaction:
                transaction.enter_context(interpreter.rewriter.transaction())
                self._done.append(_Done(text, *self._run(statement), transaction.pop_all(), is_arithmetic, edited))
            edited |= self.origins.take_edited()
        return interpreter.module

    def _run(self, statement: t.Statement) -> tuple[dict[str, Any], dict[str, t.Def]]:
        interpreter = self.interpreter
        interpreter.run((statement,))
        names = bound_in(statement)
        return (
            {name: interpreter.scope[name] for name in names if name in interpreter.scope},
            {name: interpreter.definitions[name] for name in names if name in interpreter.definitions},
        )

    def _reuse(self, position: int, statement: t.Statement, changed: set[str]) -> bool:
        """Set the names as the statement would, if that can be done without the payload as it was then."""
        interpreter, done, text = self.interpreter, self._done[position], outline((statement,))
        variables, calls = self._reached_names(statement)
        if text == done.text and not changed & (variables | calls | bound_in(statement)):
            interpreter.scope.update(done.names)
            interpreter.definitions.update(done.definitions)
            return True
        if not done.is_arithmetic or not self._is_arithmetic(statement):
            return False
        self._done[position] = new = _Done(text, *self._run(statement), done.transaction, True, set())
        names = done.names.keys() | new.names.keys()
        changed.update(name for name in names if repr(done.names.get(name)) != repr(new.names.get(name)))
        changed.update(done.definitions.keys() | new.definitions.keys() if text != done.text else ())
        return True

    def _is_arithmetic(self, statement: t.Statement) -> bool:
        """Whether it neither changes the payload nor looks at it."""
        variables, calls = self._reached_names(statement)
        return isinstance(statement, t.Def) or not (
            any(_holds_ops(self.interpreter.scope.get(name)) for name in variables)
            or any(touches_payload(call) for call in calls - self.interpreter.definitions.keys())
        )

    def _reached_names(self, statement: t.Statement) -> tuple[set[str], set[str]]:
        """Those of the statement, and of the `def`s that it calls."""
        variables, calls = zip(*map(names_in, reached_from(statement, self.interpreter.definitions)), strict=True)
        return set().union(*variables), set().union(*calls)


def outline(block: t.Block) -> str:
    """Equal just for blocks that say the same: with what they include, and without their comments."""
    return "\n".join(f"{headline(each)} {[len(body) for body in t.blocks_of(each)]}" for each in t.walk(block))
