"""A payload and a schedule, as a command line names them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import payload_ir
import transform_script
from payload_ir.core.ir import Operation
from payload_ir.native.targets import named
from payload_ir.support.errors import Error, Location
from transform_script.cli._options import Request
from transform_script.interpreter.apply import apply_schedule, check_params, embedded_schedule, may_hold_a_script
from transform_script.interpreter.statements import Applied, Interpreter
from transform_script.language import tree as t
from transform_script.language.files import included_files, spelling_of

AUTO = "auto"


def load_payload(path: str) -> Operation:
    if Path(path).suffix.lower() in (".tfs", ".yaml", ".yml"):
        remedy = "the payload comes first, and the schedule after `-s`"
        raise Error("this is a schedule, where a payload is expected", Location.of_file(path), help=remedy)
    return payload_ir.load(path)


def output_spelling(path: str) -> str:
    if spelling_of(path) == "mlir":
        raise click.BadParameter("a schedule can be written as .tfs or .yaml, not as .mlir", param_hint="-o")
    return spelling_of(path)


class Job:
    def __init__(self, request: Request) -> None:
        payload, schedule, settings, cpu, libraries = request
        if payload == schedule == "-":
            raise click.UsageError("only one of the payload and the schedule can come from standard input")
        if cpu is not None:
            named(cpu)  # a misspelt name is refused even if no step asks about the processor
        self.module, self.cpu = load_payload(payload), cpu
        if schedule is None:
            self.schedule = embedded_schedule(self.module, libraries)
        elif schedule == AUTO:
            self.schedule = transform_script.suggest(self.module, cpu=cpu)
        else:
            self.schedule = transform_script.load(schedule, libraries=libraries)
        self.schedule_files = [*([] if schedule in (None, AUTO) else [schedule]), *included_files(self.schedule)]
        self.files = [payload, *self.schedule_files]
        self.params = {name: _value_of(name, text, cpu) for name, text in settings.items()}
        check_params(self.schedule, self.module, self.params)

    def apply(self, observer: Callable[[Interpreter, Applied], None] | None = None) -> Operation:
        if not self.schedule.body and not may_hold_a_script(self.module):
            return self.module
        return apply_schedule(self.module, self.schedule, self.params, self.cpu, observer)

    def unscheduled(self) -> Operation:
        return apply_schedule(self.module, t.Schedule(()))


def _value_of(name: str, text: str, cpu: str | None) -> Any:
    """An expression of the text syntax. A bare word is a string."""
    match transform_script.parse(f"value = {text}", f"<--set {name}>").body:
        case [t.Run(t.Variable(word))]:
            return word
        case [t.Run(expression)]:
            return Interpreter(payload_ir.parse("module {}"), cpu=cpu).evaluate(expression)
    raise click.BadParameter(f"`{text}` is not one value", param_hint="--set")
