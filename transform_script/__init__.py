"""Schedules: short scripts that rewrite a payload. Each function loads what it needs, so that the command starts fast."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation
    from transform_script.language.tree import Schedule
    from transform_script.steps.declaration import step

__all__ = ["apply", "load", "parse", "step", "suggest"]


def parse(text: str, name: str = "<schedule>") -> Schedule:
    """A schedule in the text syntax. Errors call the text `name`."""
    from payload_ir.core.errors import Source
    from transform_script.language.files import read_schedule

    return read_schedule(Source(name, text.removeprefix("\ufeff")))


def load(path: str | os.PathLike[str]) -> Schedule:
    """A schedule in the spelling that its file's ending says: `.yaml` or `.yml`, `.mlir`, or else text."""
    from transform_script.language.files import load_schedule

    return load_schedule(path)


def apply(
    module: Operation, schedule: Schedule | None, params: Mapping[str, Any] | None = None, *, cpu: str | None = None
) -> Operation:
    """A scheduled copy of the module. With no schedule, the upstream script embedded in it runs, if there is one."""
    from transform_script.interpreter.apply import apply_schedule

    return apply_schedule(module, schedule, params, cpu)


def suggest(module: Operation, *, cpu: str | None = None) -> Schedule:
    """A good first schedule for the module, made without measuring anything."""
    from transform_script.tuning.suggest import suggest

    return suggest(module, cpu)


def __getattr__(name: str) -> Any:
    if name != "step":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from transform_script.steps.declaration import step

    return step
