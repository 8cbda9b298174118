from __future__ import annotations

import click

from transform_script.cli import _options as options


@click.command("suggest")
@click.argument("payload")
@options.output("A .tfs or .yaml file.  [default: text on standard output]", "SCHEDULE", default="-")
@options.cpu
@click.option("--winners", metavar="FILE", help="Take the params of the layers that `tune --winners` has kept there.")
def command(payload: str, output: str, cpu: str | None, winners: str | None) -> None:
    """Write a good first schedule, to be edited or tuned."""
    import transform_script
    from transform_script.cli._job import load_payload, output_spelling
    from transform_script.cli._output import check_outputs, write_output
    from transform_script.language.files import write_schedule

    check_outputs(output, inputs=[payload, winners])
    spelling = output_spelling(output)
    write_output(
        output, write_schedule(transform_script.suggest(load_payload(payload), cpu=cpu, winners=winners), spelling)
    )
