from __future__ import annotations

from pathlib import Path

import click

from transform_script.cli import _options as options


@click.command("convert")
@click.argument("schedule")
@options.output("A .tfs or .yaml file.  [default: standard output]", "OUT", default="-")
@click.option("--to", type=click.Choice(["text", "yaml"]), help="The spelling.  [default: by the ending of OUT]")
@options.libraries
def command(schedule: str, libraries: tuple[str, ...], output: str, to: str | None) -> None:
    """Write a schedule in another spelling.

    It turns YAML into text and back, and an upstream script into either.
    """
    import transform_script
    from transform_script.cli._job import output_spelling
    from transform_script.cli._output import check_outputs, write_output
    from transform_script.language.files import included_files, moved, write_schedule
    from transform_script.language.tree import Schedule

    spelling = to or output_spelling(output)
    loaded = transform_script.load(schedule, libraries=libraries)
    check_outputs(output, inputs=[*included_files(loaded), None if spelling == loaded.spelling else schedule])
    body = loaded.body
    if output != "-":
        body = moved(body, Path(schedule).parent.resolve(), Path(output).parent.resolve())
    write_output(output, write_schedule(Schedule(body), spelling))
