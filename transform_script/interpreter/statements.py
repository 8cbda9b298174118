"""Statements and expressions."""

from __future__ import annotations

import sys
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.native.targets import named
from payload_ir.support.errors import UNKNOWN, Error, Location, Note
from payload_ir.target import Target
from transform_script.interpreter.handles import Cause, Handle, Tracker
from transform_script.interpreter.operators import bounded, describe, items_of, operate, truth
from transform_script.interpreter.steps import Around, Invocation, StepCaller, resolve
from transform_script.language import tree as t
from transform_script.language.calls import bind
from transform_script.language.text_writer import expression_text
from transform_script.steps.declaration import Log, Steps
from transform_script.steps.errors import DefiniteError, LimitError
from transform_script.steps.navigation import near
from transform_script.steps.values import ELEMENT_TYPES

MAX_STATEMENTS = 100_000
MAX_CALL_DEPTH = 16
MAX_RUNNING_DEPTH = 150
"""Of blocks and expressions, through all the calls in progress. It keeps Python's stack from overflowing."""


class Applied(NamedTuple):
    """A step that may change the payload has just run."""

    call: t.Call
    changed: bool
    seconds: float


class _Returned(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def located(location: Location) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.location is UNKNOWN:
            error.location = location
        raise


class Interpreter:
    """Applies statements to a module in place. `observer` hears of each step, and may raise to stop the run."""

    def __init__(
        self,
        module: Operation,
        params: Mapping[str, Any] | None = None,
        cpu: str | Target | None = None,
        observer: Callable[[Interpreter, Applied], None] | None = None,
        log: Callable[[str], None] = _to_stderr,
        around: Around = Invocation.run,
    ) -> None:
        self.module, self.params, self.observer = module, params or {}, observer
        self.rewriter = Rewriter()
        self.tracker = Tracker(self.rewriter)
        self.rewriter.listeners.append(self.tracker)
        self.scope: ChainMap[str, Any] = ChainMap()
        self.definitions: dict[str, t.Def] = {}
        self.statements = 0
        supply: dict[type, Callable[[], object]] = {
            Rewriter: lambda: self.rewriter,
            Target: cache(lambda: cpu if isinstance(cpu, Target) else named(cpu)),
            Log: lambda: Log(log),
            Steps: lambda: Steps(self._caller.call_from_python),
        }
        self._caller = StepCaller(module, self.tracker, supply, around)
        self._depth = self._running = 0
        self._left_unbound: set[str] = set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If an exception leaves, the payload, the handles and the names are as they were."""
        names, definitions = dict(self.scope.maps[0]), dict(self.definitions)
        try:
            with self.rewriter.transaction():
                yield
        except BaseException:
            self.scope.maps[0].clear()
            self.scope.update(names)
            self.definitions = definitions
            raise

    def handles(self) -> dict[str, list[Operation]]:
        """The ops that each name in scope holds now."""
        return {name: self.tracker.alive(value) for name, value in self.scope.items() if isinstance(value, Handle)}

    def run(self, block: t.Block) -> None:
        self._count(block[0].location if block else UNKNOWN)
        for statement in block:
            with self._entering(statement):
                self._execute(statement)

    @contextmanager
    def _entering(self, node: t.Node) -> Iterator[None]:
        if self._running == MAX_RUNNING_DEPTH:
            raise LimitError(f"with its calls, this nests more than {MAX_RUNNING_DEPTH} levels deep", node.location)
        self._running += 1
        try:
            with located(node.location):
                yield
        finally:
            self._running -= 1

    def _count(self, location: Location, amount: int = 1) -> None:
        self.statements += amount
        if self.statements > MAX_STATEMENTS:
            raise LimitError(f"the schedule runs more than the limit of {MAX_STATEMENTS:,} statements", location)

    def _execute(self, statement: t.Statement) -> None:
        self._count(statement.location)
        for uses in statement.uses:
            self._use(uses, statement.location)
        match statement:
            case t.Run(value, names):
                self._assign(names, self.evaluate(value), statement)
            case t.Param(name, default):
                self.scope[name] = self.params[name] if name in self.params else self.evaluate(default)
            case t.Require(condition):
                if not truth(self.evaluate(condition)):
                    failure = DefiniteError if statement.is_definite else Error
                    raise failure(statement.reason) if statement.reason else self._unmet(condition)
            case t.Return(value):
                if not self._depth:
                    raise DefiniteError("`return` is outside any `def`")
                raise _Returned(self.evaluate(value))
            case t.Def(name):
                self.definitions[name] = statement
            case t.For(name, items, body):
                for item in self._visited(self.evaluate(items)):
                    self.scope[name] = item
                    self.run(body)
            case t.Repeat(count, body):
                self._repeat(self.evaluate(count), body, statement.location)
            case t.FirstOf(branches):
                self._first_of(branches)
            case t.Choose(branches):
                self.run(branches[0])
            case t.Optional(body) | t.AnyOrder(body):
                self.run(body)
            case t.Include(_, body):
                with _within(statement.location, "included from here"):
                    self.run(body)

    def _unmet(self, condition: t.Expression) -> Error:
        parts, numbers = [condition], {}
        for part in parts:
            parts += t.parts_of(part)
            if isinstance(part, t.Variable) and type(self.scope.get(part.name)) is int:
                numbers[part.name] = f"`{part.name}` is {self.scope[part.name]}"
        message = f"the requirement `{expression_text(condition)}` does not hold"
        return Error(message, help=f"change the params: {', '.join(sorted(numbers.values()))}" if numbers else None)

    def _visited(self, value: Any) -> list[Any]:
        """Like a step, `for` passes over the erased ops of a handle that has others left."""
        has_ops = isinstance(value, Handle) and self.tracker.alive(value)
        return items_of(self.tracker, self.tracker.without_erased(value) if has_ops else value)

    def _use(self, uses: t.Uses, location: Location) -> None:
        handles = {name: value for name in uses.read if isinstance(value := self.scope.get(name), Handle)}
        for handle in handles.values():
            if (cause := self.tracker.consumer_of(handle)) is not None:
                notes = [
                    Note(handle.definition, "the handle was defined here"),
                    Note(cause.location, f"`{cause.name}` consumed its ops, or an op around them, here"),
                ]
                remedy = "use a result of the op that consumed it, or match again"
                raise DefiniteError(f"`{uses.op}` uses a handle that is no longer valid", location, notes, remedy)
        for name, handle in handles.items():  # upstream's handles lose the ops that a clean-up erases
            self.scope[name] = self.tracker.without_erased(handle)
        for name in handles.keys() & uses.consumed:
            self.tracker.consume(handles[name], Cause(uses.op, location))

    def _assign(self, names: tuple[str, ...], value: Any, statement: t.Statement) -> None:
        if names and value is None:
            raise DefiniteError(
                f"this gives nothing to call `{names[0]}`", help="drop the name: handles follow their ops"
            )
        values = items_of(self.tracker, value) if len(names) > 1 else [value] * len(names)
        if len(values) != len(names):
            raise Error(f"there are {len(names)} names for {len(values)} items", help="give one name, and index it")
        for name, item in zip(names, values, strict=True):
            is_handle = isinstance(item, Handle)
            self.scope[name] = self.tracker.handle(self.tracker.held(item), statement.location) if is_handle else item

    def _repeat(self, count: Any, body: t.Block, location: Location) -> None:
        if type(count) is not int or count < 0:
            raise (Error if type(count) is int else DefiniteError)(
                f"`repeat` needs an integer, 0 or more, not {describe(count)}"
            )
        self._count(location, count)
        for _ in range(count):
            self.run(body)

    def _first_of(self, branches: tuple[t.Block, ...]) -> None:
        reasons = []
        for branch in branches:
            returned = None
            try:
                with self.transaction():
                    try:
                        self.run(branch)
                    except _Returned as leaving:
                        returned = leaving
            except DefiniteError:
                raise
            except Error as error:
                reasons += [Note(error.location, error.message), *error.notes]
                self._left_unbound.update(name for part in t.walk(branch) for name in t.names_bound(part))
                continue
            if returned is not None:
                raise returned
            return
        raise Error(
            "every branch of this `first_of` is refused", notes=reasons, help="end it with `or {}` to go on anyway"
        )

    def evaluate(self, expression: t.Expression) -> Any:
        with self._entering(expression):
            match expression:
                case t.Literal(value):
                    return value
                case t.Variable(name):
                    if name not in self.scope and name not in ELEMENT_TYPES:
                        raise self._undefined(name)
                    return self.scope.get(name, name)
                case t.ListOf(items):
                    return bounded([self.evaluate(item) for item in items])
                case t.Operator("if", (chosen, condition, otherwise)):
                    return self.evaluate(chosen if truth(self.evaluate(condition)) else otherwise)
                case t.Operator("and" | "or" as symbol, operands):
                    return (all if symbol == "and" else any)(truth(self.evaluate(operand)) for operand in operands)
                case t.Operator(symbol, operands):
                    return operate(self.tracker, symbol, [self.evaluate(operand) for operand in operands])
            assert isinstance(expression, t.Call)
            definition = self.definitions.get(expression.name)
            return self._call_step(expression) if definition is None else self._call_definition(definition, expression)

    def _undefined(self, name: str) -> Error:
        if name in self._left_unbound:  # that depends on the payload, so it is no fault of the schedule
            return Error(f"`{name}` is not defined", help="the branch of `first_of` that defines it was refused")
        return DefiniteError(f"`{name}` is not defined", help=near(name, self.scope))

    def _call_step(self, call: t.Call) -> Any:
        step, bound = resolve(call, self.definitions)
        given = {name: (expression, self.evaluate(expression)) for name, expression in bound.items()}
        edits, started = self.rewriter.edits, time.perf_counter()
        result = self._caller.call(step, call, given)
        if self.observer is not None and not step.is_pure:
            self.observer(self, Applied(call, self.rewriter.edits != edits, time.perf_counter() - started))
        return result

    def _call_definition(self, definition: t.Def, call: t.Call) -> Any:
        defaults = dict(definition.parameters)
        bound = bind(call, list(defaults), [name for name, default in defaults.items() if default is None])
        if self._depth == MAX_CALL_DEPTH:
            raise LimitError(f"calls nest more than {MAX_CALL_DEPTH} deep", help="a `def` cannot call itself for ever")
        outer = self.scope
        self.scope = ChainMap({name: self.evaluate(expression) for name, expression in bound.items()}, outer.maps[-1])
        self._depth += 1
        try:
            with _within(call.location, f"in this call of `{call.name}`"):
                for name, default in definition.parameters:
                    if name not in bound and default is not None:
                        self.scope[name] = self.evaluate(default)
                self.run(definition.body)
        except _Returned as returned:
            return returned.value
        finally:
            self.scope, self._depth = outer, self._depth - 1
        return None


@contextmanager
def _within(location: Location, message: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if Note(location, message) not in error.notes:
            error.notes.append(Note(location, message))
        raise
