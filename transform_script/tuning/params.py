"""Finding the values that a schedule's params may take, and the combinations that its `require`s rule out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error
from payload_ir.target import Target
from transform_script.interpreter.statements import Interpreter
from transform_script.language import tree as t
from transform_script.steps.values import ELEMENT_TYPES
from transform_script.tuning.names import bound_in, flattened, names_in, touches_payload
from transform_script.tuning.space import OpenParam


class _AllFound(Exception):
    pass


class _Finder(Interpreter):
    """Runs a schedule as written, until it has passed every param that has choices."""

    def __init__(self, module: Operation, schedule: t.Schedule, pinned: Mapping[str, Any], cpu: Target | None) -> None:
        super().__init__(clone(module), pinned, cpu, log=lambda message: None)
        declared = [s for s in t.walk(schedule.body) if isinstance(s, t.Param) and s.choices and s.name not in pinned]
        self.missing = {param.name: param for param in reversed(declared)}
        self.found: dict[str, OpenParam] = {}

    def run(self, block: t.Block) -> None:
        for statement in block:
            if not self.missing:
                raise _AllFound
            if isinstance(statement, t.Param) and self.missing.get(statement.name) is statement:
                self.record(statement)
            super().run((statement,))

    def record(self, param: t.Param) -> None:
        assert param.choices is not None
        written, values = self.evaluate(param.default), self.evaluate(param.choices)
        if not isinstance(values, list) or not values or not _is_plain([written, values]):
            raise Error(
                f"the choices of `{param.name}` must be a list of numbers, strings, true and false, or lists of those",
                param.choices.location,
                help="write `in [4, 6, 8]` or `in range(4, 9)`",
            )
        self.found[param.name] = OpenParam(written, values)
        del self.missing[param.name]


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, int | float | str)


def open_params(
    module: Operation, schedule: t.Schedule, pinned: Mapping[str, Any], cpu: Target | None
) -> dict[str, OpenParam]:
    """Each list of choices is worked out once, in a run of the schedule as written."""
    finder = _Finder(module, schedule, pinned, cpu)
    with suppress(_AllFound, Error):  # the first trial reports why the written schedule is refused
        finder.run(schedule.body)
    for param in reversed(list(finder.missing.values())):  # in a branch that did not run, or after a refusal
        finder.record(param)
        finder.scope.setdefault(param.name, finder.found[param.name].written)
    return finder.found


class Requirements:
    """The `require`s that always run and need only params: what they rule out is never tried."""

    def __init__(self, module: Operation, schedule: t.Schedule, cpu: Target | None) -> None:
        self._machine = Interpreter(module, cpu=cpu)
        self._statements = tuple(_arithmetic(schedule.body))

    def hold(self, params: Mapping[str, Any]) -> bool:
        self._machine.params, self._machine.statements = params, 0
        try:
            self._machine.run(self._statements)
        except Error as error:
            return not any(isinstance(s, t.Require) and s.location == error.location for s in self._statements)
        return True


def _arithmetic(block: t.Block) -> Iterator[t.Statement]:
    """The statements at the top level that compute with params alone."""
    known, defined = set(ELEMENT_TYPES), {s.name for s in t.walk(block) if isinstance(s, t.Def)}
    for statement in flattened(block):
        variables, calls = names_in(statement)
        if isinstance(statement, t.Param):
            variables, calls = names_in(t.Run(statement.default))
        is_known = variables <= known and not calls & defined and not any(map(touches_payload, calls))
        if isinstance(statement, t.Param | t.Require | t.Run) and is_known:
            known |= bound_in(statement)
            yield statement
        else:
            known -= bound_in(statement)
