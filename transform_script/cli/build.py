from __future__ import annotations

from pathlib import Path

import click

from transform_script.cli import _options as options

_HEADER_START = "/* Written by transform-script"


@click.command("build")
@options.scheduling
@options.output("The object file. Its name is the C function's too.", "NAME.o", required=True)
@options.compiling
def command(request: options.Request, output: str, entry: str | None, threads: int | None) -> None:
    """Write an object file, and NAME.h beside it.

    Link it with `cc main.c NAME.o -lm -lpthread`.
    """
    from payload_ir.native.runtime.objects import build_object
    from transform_script.cli._job import Job
    from transform_script.cli._output import check_is_ours, check_outputs, write_outputs

    path = Path(output)
    if output == "-" or path.name in ("", "..") or path.suffix.lower() == ".h":
        raise click.BadParameter("give the name of an object file, such as kernel.o", param_hint="-o")
    job = Job(request)
    header = str(path.with_suffix(".h"))
    check_outputs(output, header, inputs=job.files)
    check_is_ours(header, _HEADER_START)
    built = build_object(job.apply(), path.stem, entry, threads, job.cpu)
    write_outputs({output: built.object, header: built.header})
