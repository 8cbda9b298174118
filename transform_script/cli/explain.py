from __future__ import annotations

from typing import Any

import click

from transform_script.cli import _options as options


@click.command("explain")
@options.scheduling
@click.option("--html", metavar="FILE", help="Write one page with each step's IR diff, loop nest and handles.")
@click.option("--profile", is_flag=True, help="Also run it, and add what `profile` shows. The page gets a roofline.")
@options.seconds
@options.compiling
@options.inputs
def command(request: options.Request, html: str | None, profile: bool, **running: Any) -> None:
    """Show the loop nest after each step, and what is still slow.

    If a step is refused, it explains the steps before that one, and then fails.
    """
    from transform_script.cli._job import Job
    from transform_script.cli._output import check_outputs, write_output
    from transform_script.report.findings import findings_of
    from transform_script.report.trace import trace_of

    job = Job(request)
    check_outputs(html, inputs=[*job.files, running["input"]])
    trace = trace_of(job.unscheduled(), job.schedule, job.params, job.cpu)
    if trace.refusal is None or trace.records:
        findings = findings_of(trace, job.module, running["entry"])
        timed = None
        if profile and trace.refusal is None:
            from transform_script.cli._profiling import profile_job

            timed = profile_job(job, job.apply(), **running)
        if html is None:
            from transform_script.report.terminal import explanation

            write_output("-", explanation(trace, findings, timed))
        else:
            from transform_script.report.page import page

            write_output(html, page(trace, findings, timed))
    if trace.refusal is not None:
        raise trace.refusal
