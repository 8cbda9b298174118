from __future__ import annotations

import json

import click

from transform_script.cli import _options as options


@click.command("steps")
@click.argument("name", required=False)
@click.option(
    "--format",
    type=click.Choice(["text", "markdown", "schema"]),
    default="text",
    help="With `schema`, a JSON Schema for YAML schedules.",
)
@options.output("Where to write.  [default: standard output]", default="-")
def command(name: str | None, format: str, output: str) -> None:
    """List the steps, or show one's signature and example."""
    from payload_ir.support.errors import Error, Location
    from transform_script.cli._output import write_output
    from transform_script.language.schema import json_schema
    from transform_script.report import reference
    from transform_script.steps import all_steps
    from transform_script.steps.navigation import near

    steps = all_steps()
    if name is None:
        writers = {
            "text": lambda: reference.listing(steps.values()),
            "markdown": lambda: reference.markdown(steps.values()),
            "schema": lambda: json.dumps(json_schema(), indent=1) + "\n",
        }
        write_output(output, writers[format]())
    elif format != "text":
        raise click.UsageError(f"--format {format} covers every step, so it takes no NAME")
    elif name in steps:
        write_output(output, reference.description(steps[name]))
    else:
        remedy = near(name, steps) or "`transform-script steps` lists them"
        raise Error(f"there is no step `{name}`", Location.of_file("<command line>"), help=remedy)
