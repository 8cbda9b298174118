from __future__ import annotations

import click

from transform_script.cli import _options as options


@click.command("suggest")
@click.argument("payload")
@options.output("A .tfs or .yaml file.  [default: text on standard output]", "SCHEDULE", default="-")
@options.cpu
def command(payload: str, output: str, cpu: str | None) -> None:
    """Write a good first schedule, to be edited or tuned."""
    import transform_script
    from transform_script.cli._job import load_payload, output_spelling
    from transform_script.cli._output import check_outputs, write_output
    from transform_script.language.files import write_schedule

    check_outputs(output, inputs=[payload])
    spelling = output_spelling(output)
    write_output(output, write_schedule(transform_script.suggest(load_payload(payload), cpu=cpu), spelling))
