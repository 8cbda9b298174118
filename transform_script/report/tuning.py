"""A search in the terminal: its progress, and its summary."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from transform_script.report.amounts import amount, factor
from transform_script.tuning.exploring import Watcher
from transform_script.tuning.result import Result
from transform_script.tuning.trials import Objective, Trial, ranked

_MOST_LISTED = 8


def headline(result: Result) -> str:
    best = amount(result.best, result.objective)
    if result.written is None:
        return f"Best: {best} (trial {result.best_trial}). The schedule as written is not valid."
    if result.best == result.written:
        return f"Best: {best}, the schedule as written."
    gain = "" if result.gain is None else f"{factor(result.gain)}x "
    written = amount(result.written, result.objective)
    return f"Best: {best} (trial {result.best_trial}), {gain}better than {written} as written."


def coverage(result: Result) -> str:
    if result.space_size == 1:
        return "The schedule leaves nothing open: add `param ... in`, `choose`, `optional` or `any_order`."
    count = len(result.trials)
    repeats = sum(row.same_as is not None for row in result.trials)
    invalid = sum(row.status != "valid" and row.same_as is None for row in result.trials)
    size = f"{result.space_size:,}" if result.space_size < 10**15 else "over 10^15"
    extent = f"all {count:,}" if result.is_exhaustive else f"{count:,} of {size}"
    kinds = f"{count - repeats - invalid:,} measured, {repeats:,} with the IR of another, {invalid:,} not valid"
    text = f"Tried {extent} candidates: {kinds}."
    if result.passed_over:
        text += f" Passed over {result.passed_over:,} more, which were refused or gave IR that had been measured."
    if result.inherited:
        text += f" {result.inherited:,} of the trials are of the study's other schedule, and could not win."
    if len(result.parts) > 1:
        text += f" Searched {len(result.parts)} independent parts side by side."
    return text


def _chosen(result: Result) -> list[str]:
    """Where there are parts, a line for each, the costliest first."""
    chosen = {name: f"{name}: {option}" for name, option in result.choices.items()}
    if len(result.parts) == 1:
        return list(chosen.values())
    lines = [f"{'share':>6}  measured"]
    for part in sorted(result.parts, key=lambda part: -(part.share or 0)):
        share = "-" if part.share is None else f"{part.share:.1%}"
        lines.append(f"{share:>6}  {part.measured:>8}  {'; '.join(chosen[n] for n in part.choices if n in chosen)}")
    return lines


def summary(result: Result) -> str:
    effects = [f"{factor(e.factor):>5}x  {e.choice}: {e.better}, not {e.worse}" for e in result.effects]
    sections = {
        "Chosen": _chosen(result),
        "What mattered": effects[:_MOST_LISTED],
        "Not valid": [f"{r.count} {r.status}: {r.reason}" for r in result.rejections[:_MOST_LISTED]],
    }
    lines = [headline(result), coverage(result)]
    for title, items in sections.items():
        lines += ["", title, *(f"  {item}" for item in items)] if items else []
    return "\n".join(lines) + "\n"


@contextmanager
def progress(objective: Objective) -> Iterator[Watcher]:
    """A live bar on standard error. If that is not a terminal, a line for each new best."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # Drawn only between trials: a thread that redraws would disturb the timings.
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal)
    task = bar.add_task("running the unscheduled payload", total=None)

    def watch(trials: list[Trial], planned: int) -> None:
        status = "nothing valid yet"
        for value, best in ranked(trials)[:1]:
            status = f"best {amount(value, objective)} (trial {best.number})"
            if not console.is_terminal and best is trials[-1]:
                console.out(f"{len(trials)}/{planned}: {status}", highlight=False)
        bar.update(task, description=status, completed=len(trials), total=planned, refresh=True)

    with bar if console.is_terminal else nullcontext():
        yield watch
