"""What is wrong with a schedule, whatever the payload. It reports only what is certain."""

from __future__ import annotations

import contextlib
import typing
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error, Location, Note
from transform_script.language import tree as t
from transform_script.language.calls import bind
from transform_script.language.sorts import ANY, FLAG, HANDLE, INTEGER, LIST, NOTHING, Sort, list_of, literal, misfit
from transform_script.language.text_writer import expression_text
from transform_script.steps import all_steps
from transform_script.steps.declaration import Step
from transform_script.steps.navigation import near
from transform_script.steps.values import ELEMENT_TYPES

MAX_PROBLEMS = 100
_CALLS_CHECKED = 8  # of each `def`, with different sorts of argument
_LOGICAL = ("and", "or", "not")
_ORDERINGS = ("<", "<=", ">", ">=")


class Problem(NamedTuple):
    error: Error
    is_warning: bool = False

    def __str__(self) -> str:
        here = self.error.location
        return str(self.error).replace(f"{here}: error:", f"{here}: warning:", int(self.is_warning))


class _TooMany(Exception):
    pass


def lint(schedule: t.Schedule) -> list[Problem]:
    """The first `MAX_PROBLEMS` problems, file by file in the order of their lines."""
    linter = _Linter(schedule)
    with contextlib.suppress(_TooMany):
        linter.check()
    problems = linter.problems.values()
    return sorted(problems, key=lambda problem: (problem.error.location.file, problem.error.location.offset))


def _own(block: t.Block, includes: bool = True) -> Iterable[t.Statement]:
    """The statements of one scope."""
    for statement in block:
        yield statement
        if not isinstance(statement, t.Def) and (includes or not isinstance(statement, t.Include)):
            for inner in t.blocks_of(statement):
                yield from _own(inner, includes)


class _Linter:
    def __init__(self, schedule: t.Schedule) -> None:
        self.schedule = schedule
        self.problems: dict[tuple[str, int, str], Problem] = {}
        self.scope: ChainMap[str, Sort] = ChainMap()
        self.read: set[str] = set()
        self.definitions: dict[str, t.Def] = {}
        self.calls: dict[int, set[tuple[tuple[str, Sort], ...]]] = {}  # by the identity of each `def` that is called
        self.pending: list[tuple[t.Def, Mapping[str, Sort], t.Call | None]] = []
        self.within: t.Def | None = None
        self.notes: list[Note] = []

    def report(self, message: str, location: Location, help: str | None = None, is_warning: bool = False) -> None:
        error = Error(message, location, () if is_warning else self.notes, help)
        self.problems.setdefault((location.file, location.offset, message), Problem(error, is_warning))
        if len(self.problems) == MAX_PROBLEMS:
            raise _TooMany

    def check(self) -> None:
        """A `def` is checked after the statements outside it, so that it may use any of their names."""
        self.block(self.schedule.body)
        outer, read = dict.fromkeys(self.scope, ANY), self.read
        every = [statement for statement in t.walk(self.schedule.body) if isinstance(statement, t.Def)]
        self.definitions = {definition.name: definition for definition in every} | self.definitions
        written = {id(statement) for statement in _own(self.schedule.body, includes=False)}
        self.pending += [(definition, dict.fromkeys(dict(definition.parameters), ANY), None) for definition in every]
        self.pending.sort(key=lambda call: call[2] is not None)  # what is wrong in any call is not blamed on one
        for definition, arguments, call in self.pending:
            self.definition(definition, arguments, call, outer)
            read |= self.read - dict(definition.parameters).keys()
            if call is None and id(definition) in written:
                self.unused(definition.body, self.read)
        self.unused(self.schedule.body, read)
        for definition in every:
            if id(definition) in written and id(definition) not in self.calls and not self.is_library:
                self.report(f"`{definition.name}` is never called", definition.location, "remove it", True)

    @property
    def is_library(self) -> bool:
        """Whether the file only defines things, for those that include it."""
        return all(
            isinstance(s, t.Def | t.Include | t.Param) or (isinstance(s, t.Run) and s.names) for s in self.schedule.body
        ) and any(isinstance(s, t.Def) for s in self.schedule.body)

    def unused(self, block: t.Block, read: set[str]) -> None:
        if self.schedule.spelling == "mlir" or (block is self.schedule.body and self.is_library):
            return  # upstream's syntax names every result
        for statement in _own(block, includes=False):
            names = t.names_bound(statement)
            # Unpacking needs a name for each item, wanted or not.
            if read.isdisjoint(names) and (named := [name for name in names if not name.startswith("_")]):
                message = f"`{'`, `'.join(named)}` {'are' if named[1:] else 'is'} never used"
                self.report(message, statement.location, "remove the name, or start it with `_`", True)

    def definition(
        self, definition: t.Def, arguments: Mapping[str, Sort], call: t.Call | None, outer: dict[str, Sort]
    ) -> None:
        self.scope, self.read, self.within = ChainMap(dict(arguments), outer), set(), definition
        self.notes = [Note(call.location, f"in this call of `{call.name}`")] if call else []
        for name, default in definition.parameters:
            self.scope.setdefault(name, ANY)
            if default is not None:
                self.scope[name] = arguments.get(name, self.value(default))
        self.block(definition.body)

    def block(self, block: t.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: t.Statement) -> None:
        match statement:
            case t.Run(value, names):
                self.assign(names, self.value(value), statement.location)
            case t.Param(name, default, choices):
                sort = self.value(default)
                if choices is not None:
                    self.expect(choices, "a param's choices", LIST)
                self.scope[name] = Sort(sort.noun)  # `--set` and `tune` give it other values
            case t.Require(condition):
                self.expect(condition, "`require`", FLAG)
            case t.Return(value):
                self.value(value)
                if self.within is None:
                    self.report("`return` is outside any `def`", statement.location)
            case t.Def(name):
                self.definitions[name] = statement
            case t.For(name, items, body):
                sort = self.expect(items, "`for`", HANDLE, LIST)
                self.loop(body, {name: sort.item})
            case t.Repeat(count, body):
                self.expect(count, "`repeat`", INTEGER)
                self.loop(body, {})
            case t.FirstOf(branches) | t.Choose(branches):
                self.branches(branches)
            case t.Optional(body):
                self.branches([body])
            case t.AnyOrder(body) | t.Include(_, body):
                self.block(body)

    def assign(self, names: Sequence[str], sort: Sort, location: Location) -> None:
        if names and sort == NOTHING:
            self.report(f"this gives nothing to call `{names[0]}`", location, "drop the name: handles follow their ops")
            sort = ANY
        elif names[1:] and sort.noun not in (ANY.noun, HANDLE.noun, LIST.noun):
            self.report(f"{sort.noun} cannot be unpacked into {len(names)} names", location, "give one name")
        elif names[1:] and sort.items is not None and len(sort.items) != len(names):
            self.report(f"there are {len(names)} names for {len(sort.items)} items", location)
        self.scope.update(dict.fromkeys(names, sort.item if names[1:] else sort))

    def loop(self, body: t.Block, names: Mapping[str, Sort]) -> None:
        rebound = [name for statement in _own(body) for name in t.names_bound(statement) if name in self.scope]
        self.scope.update(dict.fromkeys(rebound, ANY) | dict(names))
        self.branches([body])

    def branches(self, branches: Sequence[t.Block]) -> None:
        """Afterwards, a name is known only as far as all that may have bound it agree."""
        outer, merged = self.scope, dict[str, Sort]()
        for branch in branches:
            self.scope = outer.new_child()
            self.block(branch)
            for name, sort in self.scope.maps[0].items():
                merged[name] = sort if merged.get(name, outer.get(name, sort)) == sort else ANY
        self.scope = outer
        outer.update(merged)

    def expect(self, expression: t.Expression, user: str, *wanted: Sort) -> Sort:
        sort = self.value(expression)
        if sort.noun not in (ANY.noun, *(each.noun for each in wanted)):
            self.report(
                f"{user} needs {' or '.join(each.noun for each in wanted)}, not {sort.noun}", expression.location
            )
            return ANY
        return sort

    def value(self, expression: t.Expression) -> Sort:
        match expression:
            case t.Literal(value):
                return literal(value)
            case t.Variable(name):
                self.read.add(name)
                if name not in self.scope and name not in ELEMENT_TYPES:
                    self.report(f"`{name}` is not defined", expression.location, near(name, self.scope))
                return self.scope.get(name, literal(name) if name in ELEMENT_TYPES else ANY)
            case t.ListOf(items):
                return list_of([self.value(item) for item in items])
            case t.Operator(symbol, operands):
                return self.operator(symbol, operands)
        assert isinstance(expression, t.Call)
        return self.call(expression)

    def operator(self, symbol: str, operands: Sequence[t.Expression]) -> Sort:
        if symbol == "if":
            self.expect(operands[1], "`if`", FLAG)
            chosen, otherwise = self.value(operands[0]), self.value(operands[2])
            return Sort(chosen.noun) if chosen.noun == otherwise.noun else ANY
        if symbol[0] == "[":
            whole = self.expect(operands[0], "indexing", HANDLE, LIST)
            for index in operands[1:]:
                self.expect(index, "an index", INTEGER)
            return whole.item if symbol == "[]" or whole.noun == HANDLE.noun else Sort(whole.noun)
        if symbol in ("==", "!="):
            for operand in operands:
                self.value(operand)
            return FLAG
        wanted = [FLAG] if symbol in _LOGICAL else [INTEGER, HANDLE, LIST] if symbol == "+" else [INTEGER]
        sorts = [self.expect(operand, f"`{symbol}`", *wanted) for operand in operands]
        if symbol == "+":
            nouns = list(dict.fromkeys(sort.noun for sort in sorts if sort != ANY))
            if nouns[1:] and not all(sort.noun == HANDLE.noun or sort in (ANY, list_of([])) for sort in sorts):
                self.report(f"`+` cannot join {nouns[0]} and {nouns[1]}", operands[0].location)
            return Sort(nouns[0]) if len(nouns) == 1 else ANY
        if symbol == "-" and len(sorts) == 1 and isinstance(sorts[0].constant, int):
            return literal(-sorts[0].constant)
        return FLAG if symbol in (*_LOGICAL, *_ORDERINGS) else INTEGER

    def call(self, call: t.Call) -> Sort:
        sorts = {id(part): self.value(part) for part in t.parts_of(call)}
        definition, step = self.definitions.get(call.name), all_steps().get(call.name)
        if definition is not None:
            defaults = dict(definition.parameters)
            bound = self.bind(call, list(defaults), [name for name, default in defaults.items() if default is None])
            arguments = {name: sorts[id(expression)] for name, expression in bound.items()}
            seen = self.calls.setdefault(id(definition), set())
            if len(seen) < _CALLS_CHECKED and tuple(arguments.items()) not in seen:
                seen.add(tuple(arguments.items()))
                self.pending.append((definition, arguments, call))
            return ANY
        if step is None:
            remedy = near(call.name, [*all_steps(), *self.definitions]) or "`transform-script steps` lists them"
            self.report(f"there is no step `{call.name}`", call.location, remedy)
            return ANY
        parameters = {parameter.name: parameter for parameter in step.parameters}
        bound = self.bind(call, list(parameters), [name for name, p in parameters.items() if p.is_required])
        for name, expression in bound.items():
            kind, text = parameters[name].kind, expression_text(expression)
            if found := misfit(kind, sorts[id(expression)]):
                message = f"`{name}` of `{step.name}` must be {kind.description.partition(' (')[0]}"
                hint = "`tile` returns loops, and `parent` finds those around an op" if "holds" in found else None
                self.report(f"{message}, but `{text}` {found}", expression.location, hint)
        return _result(step, {name: sorts[id(expression)] for name, expression in bound.items()})

    def bind(self, call: t.Call, names: Sequence[str], required: Sequence[str]) -> dict[str, t.Expression]:
        """Each argument is tried alone, so that one mistake does not hide the next."""
        positional, named = call.positional[: len(names)], dict[str, t.Expression]()
        is_clean = self.binds(evolve(call, named=()), names, ())
        for name, value in call.named:
            if self.binds(evolve(call, positional=positional, named=(*named.items(), (name, value))), names, ()):
                named[name] = value
            else:
                is_clean = False
        if is_clean:  # else what is missing is probably what is misspelt
            self.binds(call, names, required)
        return dict(zip(names, positional, strict=False)) | named

    def binds(self, call: t.Call, names: Sequence[str], required: Sequence[str]) -> bool:
        try:
            bind(call, names, required)
        except Error as error:
            self.report(error.message, error.location, error.help)
            return False
        return True


def _result(step: Step, arguments: Mapping[str, Sort]) -> Sort:
    hint: Any = step.hints.get("return", Any)
    if typing.get_origin(hint) is typing.Annotated:
        hint = typing.get_args(hint)[0]
    if step.name in ("match", "parent") and (names := arguments.get("name", ANY).constant):
        listed = names if isinstance(names, list) else [names]
        return HANDLE._replace(op_names=tuple(name for name in listed if isinstance(name, str)))
    sorts = {type(None): NOTHING, Operation: HANDLE, list[Operation]: HANDLE, int: INTEGER, bool: FLAG}
    return sorts.get(hint, LIST if typing.get_origin(hint) is tuple else ANY)
