"""Keeping Python's cycle collector out of work that makes many objects and little garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would go through all the ops again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collector_slowed() -> Iterator[None]:
    """For work of any length, whose garbage must still go."""
    young, *older = gc.get_threshold()
    is_eager = 0 < young < _OBJECTS_BETWEEN_COLLECTIONS
    if is_eager:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        if is_eager:
            gc.set_threshold(young, *older)
