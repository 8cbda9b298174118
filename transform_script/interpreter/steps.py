"""Calling one step: its arguments checked, its edits all or nothing, its refusal put in the schedule's terms."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

from attrs import define

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.loops.lower_affine import has_affine_ops, keeping_affine_valid
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import UNKNOWN, Error, Note
from transform_script.interpreter.handles import Cause, Handle, Tracker
from transform_script.interpreter.operators import describe
from transform_script.language import tree as t
from transform_script.language.calls import bind
from transform_script.language.sorts import could_take
from transform_script.language.text_writer import expression_text
from transform_script.steps import all_steps
from transform_script.steps.declaration import Anything, Parameter, Step
from transform_script.steps.errors import DefiniteError
from transform_script.steps.navigation import near

_ANYTHING = typing.get_args(Anything)[1]
_MOST_ITEMS_SHOWN = 12


def resolve(call: t.Call, definitions: Iterable[str] = ()) -> tuple[Step, dict[str, t.Expression]]:
    """The step that is called, and the expression for each of its parameters."""
    step = all_steps().get(call.name)
    if step is None:
        remedy = near(call.name, [*all_steps(), *definitions]) or "`transform-script steps` lists them"
        raise DefiniteError(f"there is no step `{call.name}`", help=remedy)
    return step, bind(call, [p.name for p in step.parameters], [p.name for p in step.parameters if p.is_required])


class Invocation(NamedTuple):
    """A step that is about to run, with its arguments checked."""

    step: Step
    call: t.Call
    arguments: Mapping[str, Any]
    module: Operation
    rewriter: Rewriter

    def run(self) -> Any:
        return self.step.function(**self.arguments)

    def named_arguments(self) -> dict[str, Any]:
        """With the defaults of those that were left out."""
        return {each.name: each.default for each in self.step.parameters} | dict(self.arguments)


Around = Callable[[Invocation], Any]
"""Runs a step, inside its transaction, and gives its result."""


@define
class StepCaller:
    module: Operation
    tracker: Tracker
    supply: Mapping[type, Callable[[], object]]
    around: Around

    @property
    def rewriter(self) -> Rewriter:
        return self.tracker.rewriter

    @cached_property
    def _has_affine_ops(self) -> bool:
        return has_affine_ops(self.module)

    def _repairing(self) -> AbstractContextManager[None]:
        return keeping_affine_valid(self.rewriter, self.module) if self._has_affine_ops else nullcontext()

    @collector_paused()
    def call(self, step: Step, call: t.Call, given: Mapping[str, tuple[t.Expression, Any]]) -> Any:
        self.tracker.cause = Cause(step.name, call.location)
        return self._call(step, call, given)

    def call_from_python(self, name: str, /, *positional: Any, **named: Any) -> Any:
        """For a step that calls another. Whatever that one erases is put down to the first."""
        blank = t.Variable("")
        call = t.Call(name, (blank,) * len(positional), tuple((key, blank) for key in named))
        step, bound = resolve(call)
        values = zip(bound, [*positional, *named.values()], strict=True)
        given = {key: (t.Variable(key), self._value(value, call)) for key, value in values if value is not None}
        return self._python(self._call(step, call, given))

    def _python(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._python(item) for item in value]
        return self.tracker.alive(value) if isinstance(value, Handle) else value

    def _call(self, step: Step, call: t.Call, given: Mapping[str, tuple[t.Expression, Any]]) -> Any:
        arguments = {name: self.supply[kind]() for name, kind in step.supplied.items()}
        for parameter in step.parameters:
            if parameter.name in given:
                arguments[parameter.name] = self._argument(step, parameter, *given[parameter.name])
            elif parameter.kind.ops == "scope":
                arguments[parameter.name] = [self.module]
        try:
            with self.rewriter.transaction(), self._repairing():
                result = self.around(Invocation(step, call, arguments, self.module, self.rewriter))
                return result if result == [] and _gives_plain_list(step) else self._value(result, call)
        except Error as error:
            if error.location is not UNKNOWN:
                error.notes.insert(0, Note(error.location, error.message))
                error.message = _headline(step, given)
            error.location = call.location
            raise

    def _value(self, result: Any, call: t.Call) -> Any:
        if isinstance(result, tuple):
            return [self._value(item, call) for item in result]
        if isinstance(result, Operation):
            result = [result]
        is_handle = isinstance(result, list) and all(isinstance(item, Operation) for item in result)
        return self.tracker.handle(result, call.location) if is_handle else result

    def _argument(self, step: Step, parameter: Parameter, expression: t.Expression, value: Any) -> Any:
        kind, text = parameter.kind, expression_text(expression)

        def mismatch(found: str, remedy: str | None = None, is_definite: bool = False) -> Error:
            wanted = kind.description.partition(" (")[0]
            return (DefiniteError if is_definite else Error)(
                f"`{parameter.name}` of `{step.name}` must be {wanted}, but {found}", expression.location, help=remedy
            )

        handles = value if kind.ops and isinstance(value, list) else [value]
        if not kind.ops or not all(isinstance(handle, Handle) for handle in handles):
            plain = value
            if isinstance(value, Handle):
                plain = self.tracker.alive(value) if kind == _ANYTHING else self._alive(value, expression)
            elif isinstance(value, list) and kind != _ANYTHING:  # sizes may be the ops that compute them
                plain = [self._alive(item, expression) if isinstance(item, Handle) else item for item in value]
            if kind.ops or not kind.holds(plain):
                shown = _with_items(value)
                found = f"`{text}` is {shown}" if text != shown else f"it is {text}"
                # A number that is out of range may come from a param, or from the payload.
                is_definite = bool(kind.ops) or not (isinstance(value, Handle) or could_take(kind, value))
                raise mismatch(found, is_definite=is_definite)
            return plain
        ops = list(dict.fromkeys(op for handle in handles for op in self._alive(handle, expression)))
        if wrong := next((op for op in ops if not kind.holds(op)), None):
            raise mismatch(
                f"`{text}` holds `{wrong.name}`", "`tile` returns loops, and `parent` finds those around an op"
            )
        if kind.ops == "one" and len(ops) != 1:
            raise mismatch(f"`{text}` holds {len(ops)}", f"pick one, as in `{text}[-1]`, or use `for`" if ops else None)
        return ops[0] if kind.ops == "one" else ops

    def _alive(self, handle: Handle, use: t.Expression) -> list[Operation]:
        held = self.tracker.held(handle)
        alive = [op for op in held if op not in self.tracker.erased]
        if held and not alive:
            cause = self.tracker.erased[held[0]]
            notes = [
                Note(handle.definition, "it was defined here"),
                Note(cause.location, f"`{cause.name}` erased it here"),
            ]
            message = f"`{expression_text(use)}` is used after its `{held[0].name}` is gone"
            raise Error(message, use.location, notes, f"use it before `{cause.name}`, or `match` what took its place")
        return alive


def _with_items(value: Any) -> str:
    """What is wrong with a list is usually one of its items."""
    if not isinstance(value, list):
        return describe(value)
    return f"[{', '.join([*map(describe, value[:_MOST_ITEMS_SHOWN]), *['...'] * (len(value) > _MOST_ITEMS_SHOWN)])}]"


def _gives_plain_list(step: Step) -> bool:
    """An empty list does not itself say whether it is a handle."""
    hint = step.hints.get("return")
    return typing.get_origin(hint) is list and hint != list[Operation]


def _headline(step: Step, given: Mapping[str, tuple[t.Expression, Any]]) -> str:
    """As in "cannot fuse `fill` into `loops[-1]`"."""
    handles = [(name, expression_text(e)) for name, (e, value) in given.items() if isinstance(value, Handle)]
    target = next((f" to `{text}`" for _, text in handles[:1]), "")
    place = "".join(f" {name} `{text}`" for name, text in handles[1:] if name in ("into", "at"))
    if step.name.startswith("fuse_") and place:
        return f"cannot fuse `{handles[0][1]}`{place}"
    return f"cannot apply `{step.name}`{target}{place}"
