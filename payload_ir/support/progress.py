"""A line on the terminal that says what slow work is under way, and for how long it has been."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0

_LINE = threading.Lock()
os.register_at_fork(after_in_child=lambda: _LINE.acquire(blocking=False))  # the terminal is the parent's


@contextmanager
def showing_progress(work: str) -> Iterator[None]:
    """Quick work shows nothing, and nor does work inside other work. The line goes when the work is done."""
    if sys.stderr is None or not sys.stderr.isatty() or not _LINE.acquire(blocking=False):
        yield
        return
    done = threading.Event()
    thread = threading.Thread(target=_show, args=(work, time.monotonic(), done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        _LINE.release()


def _show(work: str, started: float, done: threading.Event) -> None:
    if done.wait(QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live

    def line() -> str:
        return f"transform-script: {work} ({time.monotonic() - started:.0f} s)"

    console = Console(stderr=True, highlight=False)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False):
        done.wait()
