"""What `apply` can do between steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from attrs import evolve

import payload_ir
from payload_ir.core.verify import verify
from payload_ir.support.errors import Error, Note
from transform_script.cli._interrupts import running_native_code
from transform_script.cli._job import Job
from transform_script.interpreter.statements import Applied, Interpreter
from transform_script.language import tree as t
from transform_script.language.text_writer import expression_text
from transform_script.steps.errors import DefiniteError

if TYPE_CHECKING:
    from transform_script.cli._options import Shapes


class WrongResult(DefiniteError):
    """Like a limit, it ends the run: `first_of` must not hide it by taking its next branch."""


class ResultCheck:
    """Compares a native run after each step with one reference run of the unscheduled payload."""

    def __init__(
        self,
        job: Job,
        entry: str | None,
        threads: int | None,
        link: tuple[str, ...],
        input: str | None,
        seed: int,
        shape: Shapes,
    ) -> None:
        from payload_ir import call_convention, evaluate
        from transform_script.cli._arguments import arguments_for

        reference = evaluate.prepare(job.unscheduled(), entry)
        self._signature, self._threads, self._cpu = reference.signature, threads, job.cpu
        self._arguments = arguments_for(self._signature, input, seed, shape)
        self._expected = self._signature.observe(reference, self._arguments)
        self._tolerance = call_convention.tolerance_of(job.module)
        self._link, self.checked = link, 0

    def __call__(self, interpreter: Interpreter, applied: Applied) -> None:
        from payload_ir.call_convention import compare

        if not applied.changed:
            return
        name, location = applied.call.name, applied.call.location
        try:
            verify(interpreter.module)
            kernel = payload_ir.compile(
                interpreter.module, self._threads, entry=self._signature.name, cpu=self._cpu, link=self._link
            ).flat
            with running_native_code():
                actual = self._signature.observe(kernel, self._arguments)
        except Error as error:
            notes = [Note(error.location, error.message), *error.notes]
            raise WrongResult(f"the payload does not run after `{name}`", location, notes, error.help) from None
        if difference := compare(actual, self._expected, self._tolerance):
            raise WrongResult(f"`{name}` changes a result: {difference}", location)
        self.checked += 1


def print_payload(interpreter: Interpreter, applied: Applied) -> None:
    heading = f"// {applied.call.location}: after {expression_text(applied.call)}"
    click.echo(f"{heading}\n{interpreter.module}" if applied.changed else f"{heading}: no change\n", err=True)


def print_timing(steps: Sequence[Applied]) -> None:
    for step in steps:
        remark = "" if step.changed else " (no change)"
        click.echo(
            f"{step.seconds * 1e3:9.2f} ms  {step.call.location}: {expression_text(step.call)}{remark}", err=True
        )
    click.echo(f"{sum(step.seconds for step in steps) * 1e3:9.2f} ms  in all", err=True)


def stop_after(job: Job, line: int) -> None:
    """Drop the statements that start after a line. One that repeats or chooses is kept whole."""
    job.schedule = evolve(job.schedule, body=_up_to(job.schedule.body, line))
    kept = {statement.name for statement in t.walk(job.schedule.body) if isinstance(statement, t.Param)}
    job.params = {name: value for name, value in job.params.items() if name in kept}


def _up_to(block: t.Block, line: int) -> t.Block:
    return tuple(
        evolve(statement, body=_up_to(statement.body, line))
        if isinstance(statement, t.AnyOrder | t.Optional)
        else statement
        for statement in block
        if statement.location.line <= line
    )
