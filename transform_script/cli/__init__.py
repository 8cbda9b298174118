"""The `transform-script` command.

Each file here whose name has no leading underscore defines one `command`. They import the compiler only when they run,
so that `--help` is quick.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import pkgutil
import sys
from typing import Any

import click

__all__ = ["main"]

_INTERRUPTED = 130


def _open_closed_streams() -> None:
    """A daemon or a build tool may start us with one closed. It then reads as empty, or drops what is written."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (it lasts as long as the process)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        _open_closed_streams()
        try:
            super().invoke(ctx)
            sys.stdout.flush()  # here, where click turns a closed pipe into a quiet exit
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except MemoryError:
            click.echo("transform-script: error: there is not enough memory", err=True)
            ctx.exit(1)
        except Exception as failure:
            from payload_ir import Error

            if not isinstance(failure, Error):
                raise
            click.echo(failure, err=True)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="transform-script")
def main() -> None:
    """Schedule MLIR tensor programs with a short script, and run them as fast native code.

    A schedule is text (.tfs), YAML (.yaml, .yml) or upstream's transform IR (.mlir). `-` is standard input or output.
    The exit status is 0 when done, 1 when refused and 2 for a wrong command line.
    """
    atexit.register(gc.freeze)  # taking a large payload apart at exit would add a third to the time
