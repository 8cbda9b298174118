from __future__ import annotations

import json
from typing import Any

import click

from transform_script.cli import _options as options


@click.command("profile")
@options.scheduling
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.seconds
@options.compiling
@options.link
@options.inputs
def command(request: options.Request, as_json: bool, **running: Any) -> None:
    """Show the time of each top-level nest, and how far it is from this machine's peak."""
    from transform_script.cli._job import Job
    from transform_script.cli._output import write_output
    from transform_script.cli._profiling import profile_job
    from transform_script.report.profile_views import table

    job = Job(request)
    profile = profile_job(job, job.apply(), **running)
    write_output("-", json.dumps(profile.to_json()) + "\n" if as_json else table(profile))
