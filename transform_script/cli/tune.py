from __future__ import annotations

import json
import time
from typing import Any

import click

from transform_script.cli import _options as options

_SECONDS = click.FloatRange(0, min_open=True)


@click.command("tune")
@options.scheduling
@options.output("The best schedule: a .tfs or .yaml file, or - for standard output.", "BEST", required=True)
@click.option(
    "--objective",
    type=click.Choice(["time", "ops", "memory"], case_sensitive=False),
    default="time",
    show_default=True,
    help="Native time, operations executed, or peak bytes allocated.",
)
@click.option(
    "--trials", type=click.IntRange(1), metavar="N", default=60, show_default=True, help="In all, with a study's own."
)
@click.option("--timeout", type=_SECONDS, metavar="SECONDS", help="Stop the trials in time to end by then.")
@click.option("--study", metavar="FILE", help="Keep the trials in this SQLite file, and go on from those in it.")
@click.option("--winners", metavar="FILE", help="Keep each layer's best params in this file, for `suggest`.")
@click.option("--cluster", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler.")
@click.option("--trial-timeout", type=_SECONDS, metavar="SECONDS", default=60, show_default=True, help="For one trial.")
@click.option(
    "--trial-memory", type=click.IntRange(1), metavar="MIB", help="For one trial.  [default: half of what is there]"
)
@click.option("--report", metavar="FILE.html", help="Also write a page with plots.")
@click.option("--json", "as_json", is_flag=True, help="Print the result and every trial as JSON.")
@options.compiling
@options.link
@options.inputs
def command(
    request: options.Request,
    output: str,
    report: str | None,
    as_json: bool,
    input: str | None,
    shape: options.Shapes,
    **search_options: Any,
) -> None:
    """Search the sizes, choices and order of steps that a schedule leaves open.

    Every candidate's results are checked. The best is written as a plain schedule.
    """
    search_options["started"] = time.monotonic()
    from payload_ir.call_convention import Signature, find_entry
    from transform_script.cli._arguments import arguments_for
    from transform_script.cli._job import AUTO, Job, output_spelling
    from transform_script.cli._output import STANDARD, check_outputs, write_output, write_outputs
    from transform_script.language.files import included_files, write_schedule
    from transform_script.report.tuning import progress, summary
    from transform_script.report.tuning_page import tuning_page
    from transform_script.tuning.search import search
    from transform_script.tuning.settings import Settings

    payload, schedule = request.payload, request.schedule
    if schedule is None:
        raise click.UsageError("tune needs a schedule: give -s FILE, or -s auto")
    if [output, report].count(STANDARD) + as_json > 1:
        raise click.UsageError("only one of the schedule, the report and the JSON can go to standard output")
    spelling, study, winners = output_spelling(output), search_options["study"], search_options["winners"]
    if study == STANDARD:
        raise click.BadParameter("a study is a file, and cannot go to standard output", param_hint="--study")
    if winners == STANDARD:
        raise click.BadParameter("winners are kept in a file, and cannot go to standard output", param_hint="--winners")
    job = Job(request)
    updated = schedule if schedule != AUTO and spelling == job.schedule.spelling else None
    inputs = [payload, *included_files(job.schedule)] if updated else job.files
    check_outputs(output, report, study, winners, inputs=[*inputs, input, *search_options["link"]], updated=updated)
    signature = Signature(find_entry(job.module, search_options["entry"]))
    arguments = arguments_for(signature, input, search_options["seed"], shape)
    wanted = Settings(params=job.params, cpu=job.cpu, arguments=arguments, is_sample=input is None, **search_options)
    try:
        with progress(wanted.objective) as watcher:
            result = search(job.module, job.schedule, wanted, watcher)
    except KeyboardInterrupt:
        kept = f"The same command goes on from {study}." if study else "With --study FILE, the trials would be kept."
        click.echo(f"Interrupted. {kept}", err=True)
        raise
    text = write_schedule(result.schedule, job.schedule.spelling if output == STANDARD else spelling)
    write_outputs({output: text} | ({report: tuning_page(result, payload, text)} if report else {}))
    if as_json:
        write_output(STANDARD, json.dumps(result.to_json(), indent=2) + "\n")
    else:
        click.echo(summary(result), nl=False, err=STANDARD in (output, report))
