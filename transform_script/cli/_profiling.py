"""What `profile` and `explain --profile` measure."""

from __future__ import annotations

from typing import Any

from payload_ir.call_convention import Signature, find_entry
from payload_ir.core.ir import Operation
from payload_ir.native.runtime.imports import Links
from transform_script.cli._arguments import arguments_for
from transform_script.cli._interrupts import running_native_code
from transform_script.cli._job import Job
from transform_script.report.profile import Profile, profile_of
from transform_script.report.stages import stages_of


def profile_job(
    job: Job,
    scheduled: Operation,
    entry: str | None,
    threads: int | None,
    seconds: float,
    link: Links = (),
    **inputs: Any,
) -> Profile:
    written = find_entry(job.module, entry)
    arguments = arguments_for(Signature(written), **inputs)
    with running_native_code():
        return profile_of(
            find_entry(scheduled, entry), written, stages_of(job.module), arguments, seconds, threads, job.cpu, link
        )
