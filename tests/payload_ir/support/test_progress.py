import io
import sys
import time

import pytest

from payload_ir.support import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal


def test_slow_work_shows_on_a_terminal_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen(True))
    with progress.showing_progress("outer"), progress.showing_progress("inner"):
        deadline = time.monotonic() + 60
        while "outer" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "transform-script: outer (" in screen.getvalue() and "inner" not in screen.getvalue()
    assert screen.getvalue().endswith("\x1b[2K")  # which erases the line


@pytest.mark.parametrize(("is_terminal", "quiet_seconds"), [(True, 600), (False, 0)])
def test_quick_work_and_files_get_nothing(monkeypatch, is_terminal, quiet_seconds):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    with progress.showing_progress("work"):
        time.sleep(0.05)
    assert screen.getvalue() == ""
