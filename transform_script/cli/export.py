from __future__ import annotations

import click

from transform_script.cli import _options as options


@click.command("export")
@options.scheduling
@options.output("Where to write.  [default: standard output]", default="-")
def command(request: options.Request, output: str) -> None:
    """Print the payload with an upstream script of the schedule's steps.

    `mlir-opt --transform-interpreter` applies it. Steps that upstream lacks are named on standard error.
    """
    from transform_script.cli._job import Job
    from transform_script.cli._output import check_outputs, write_output
    from transform_script.exporting import export

    job = Job(request)
    check_outputs(output, inputs=job.files)
    exported = export(job.module, job.schedule, job.params, job.cpu)
    for note in exported.differences:
        click.echo(f"{note.location}: note: {note.message}", err=True)
    write_output(output, exported.text)
