"""The table of how each op runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation
    from payload_ir.evaluate.evaluator import Evaluator

Function = Callable[..., Any]
"""From an op's operands to its result, or to a sequence if it has several.

One that runs regions or calls is a generator, for `core.trampoline`, and always returns a sequence.
"""
Handler = Callable[["Evaluator", "Operation"], Function]
"""Reads an op once, for a function that may then run many times."""

HANDLERS: dict[str, Handler] = {}


class Fault(Exception):
    """What the running op does wrong, to follow its name: "divides by zero". The evaluator makes an Error of it."""

    def __init__(self, problem: str, help: str | None = None) -> None:
        super().__init__(problem)
        self.help = help


def unsupported(reason: str) -> Fault:
    return Fault(f"cannot run on the reference engine: {reason}")


def runs(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def runs_directly(*names: str) -> Callable[[Function], Function]:
    """For an op that has nothing to read ahead: the function takes the evaluator, the op and its operands."""

    def register(function: Function) -> Function:
        runs(*names)(lambda evaluator, op: partial(function, evaluator, op))
        return function

    return register
