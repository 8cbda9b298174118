"""Schedules: short scripts that rewrite a payload. Each function loads what it needs, so the command starts fast."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation
    from transform_script.language.tree import Schedule
    from transform_script.steps.declaration import step
    from transform_script.tuning.result import Result
    from transform_script.tuning.trials import Objective

__all__ = ["apply", "load", "parse", "step", "suggest", "tune"]


def parse(text: str, name: str = "<schedule>") -> Schedule:
    """A schedule in the text syntax. Errors call the text `name`."""
    from payload_ir.api_checks import source_of
    from transform_script.language.files import read_schedule

    return read_schedule(source_of(text, name))


def load(path: str | os.PathLike[str], *, libraries: Sequence[str | os.PathLike[str]] = ()) -> Schedule:
    """A schedule in the spelling that its file's ending says: `.yaml` or `.yml`, `.mlir`, or else text.

    The files of `libraries` are included first: they hold the named sequences that an upstream script only declares.
    """
    from transform_script.language.files import load_schedule

    return load_schedule(path, libraries)


def apply(
    module: Operation, schedule: Schedule | None, params: Mapping[str, Any] | None = None, *, cpu: str | None = None
) -> Operation:
    """A scheduled copy of the module. With no schedule, the upstream script embedded in it runs, if there is one."""
    from transform_script.interpreter.apply import apply_schedule

    _check_module(module)
    if schedule is not None:
        _check_schedule(schedule)
    return apply_schedule(module, schedule, params, cpu)


def suggest(module: Operation, *, cpu: str | None = None, winners: str | os.PathLike[str] | None = None) -> Schedule:
    """A good first schedule for the module, made without measuring anything. `winners` is a file that `tune` wrote."""
    from transform_script.suggesting import suggest
    from transform_script.suggesting.winners import Winners

    _check_module(module)
    return suggest(module, cpu, None if winners is None else Winners(winners))


def tune(
    module: Operation,
    schedule: Schedule,
    *,
    objective: Objective = "time",
    trials: int = 60,
    timeout: float | None = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    arguments: Sequence[Any] | None = None,
    entry: str | None = None,
    threads: int | None = None,
    cpu: str | None = None,
    study: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    trial_timeout: float = 60,
    trial_memory: int | None = None,
    winners: str | os.PathLike[str] | None = None,
    link: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
) -> Result:
    """Search all that the schedule leaves open, but for `params`. The result's `schedule` is the best, made plain.

    The keywords are the options of `transform-script tune`. `arguments` are by default random. Times are in seconds,
    and `trial_memory` is in MiB.
    """
    from transform_script.tuning.search import search
    from transform_script.tuning.settings import Settings

    _check_module(module)
    _check_schedule(schedule)
    settings = Settings(
        objective=objective, trials=trials, timeout=timeout, seed=seed, params=params or {}, arguments=arguments,
        entry=entry, threads=threads, cpu=cpu, study=study, cluster=cluster, trial_timeout=trial_timeout,
        trial_memory=trial_memory, winners=winners, link=[link] if isinstance(link, str | os.PathLike) else link,
    )  # fmt: skip
    return search(module, schedule, settings)


def _check_module(module: object) -> None:
    from payload_ir.api_checks import check_module

    check_module(module)


def _check_schedule(schedule: object) -> None:
    from payload_ir.api_checks import check_type
    from transform_script.language.tree import Schedule

    remedy = "make one with `transform_script.load(path)`, `parse(text)` or `suggest(module)`"
    check_type(schedule, Schedule, "schedule", remedy)


def __getattr__(name: str) -> Any:
    if name != "step":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from transform_script.steps import declare_built_in_steps
    from transform_script.steps.declaration import step

    declare_built_in_steps()  # first, so that a name that is taken fails where it is declared again
    return step
