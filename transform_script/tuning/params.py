"""Finding the values that a schedule's params may take, and the combinations that its `require`s rule out."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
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
        self.scope.setdefault(param.name, written)
        del self.missing[param.name]


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, int | float | str)


def open_params(
    module: Operation, schedule: t.Schedule, pinned: Mapping[str, Any], cpu: Target | None
) -> dict[str, OpenParam]:
    """Each list of choices is worked out once, in a run of the schedule as written."""
    finder, defined = _Finder(module, schedule, pinned, cpu), _defined_in(schedule.body)
    for param in list(finder.missing.values()):
        if _is_arithmetic(param, ELEMENT_TYPES, defined):  # spares a model's schedule the run
            finder.record(param)
    with suppress(_AllFound, Error):  # the first trial reports why the written schedule is refused
        finder.run(schedule.body)
    for param in reversed(list(finder.missing.values())):  # in a branch that did not run, or after a refusal
        finder.record(param)
    return finder.found


class Requirements:
    """The `require`s that always run and need only params: what they rule out is never tried."""

    def __init__(self, module: Operation, schedule: t.Schedule, cpu: Target | None) -> None:
        self._machine = Interpreter(module, cpu=cpu)
        statements = list(_arithmetic(schedule.body))
        self._checks = [_needed(statements[: at + 1]) for at, s in enumerate(statements) if isinstance(s, t.Require)]
        self._answers: dict[tuple[int, str], bool] = {}

    def hold(self, params: Mapping[str, Any]) -> bool:
        for number, check in enumerate(self._checks):
            key = number, repr([params.get(each.name) for each in check if isinstance(each, t.Param)])
            if key not in self._answers:
                self._answers[key] = self._holds(check, params)
            if not self._answers[key]:
                return False
        return True

    def _holds(self, check: t.Block, params: Mapping[str, Any]) -> bool:
        self._machine.params, self._machine.statements = params, 0
        try:
            self._machine.run(check)
        except Error as error:
            return error.location != check[-1].location
        return True


def _needed(statements: Sequence[t.Statement]) -> t.Block:
    """The last, after those that set what it depends on."""
    needed, names = [statements[-1]], names_in(statements[-1])[0]
    for statement in reversed(statements[:-1]):
        if bound_in(statement) & names:
            needed.append(statement)
            names |= names_in(statement)[0]
    return tuple(reversed(needed))


def _defined_in(block: t.Block) -> set[str]:
    return {statement.name for statement in t.walk(block) if isinstance(statement, t.Def)}


def _is_arithmetic(statement: t.Statement, known: Collection[str], defined: set[str]) -> bool:
    variables, calls = names_in(statement)
    return variables.issubset(known) and not calls & defined and not any(map(touches_payload, calls))


def _arithmetic(block: t.Block) -> Iterator[t.Statement]:
    """The statements at the top level that compute with params alone."""
    known, defined = set(ELEMENT_TYPES), _defined_in(block)
    for statement in flattened(block):
        run = t.Run(statement.default) if isinstance(statement, t.Param) else statement
        if isinstance(run, t.Require | t.Run) and _is_arithmetic(run, known, defined):
            known |= bound_in(statement)
            yield statement
        else:
            known -= bound_in(statement)
