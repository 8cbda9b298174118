"""Calls that share a mutable global take turns."""

from __future__ import annotations

import os
import threading
import weakref


class Turns:
    """A lock that the child of a fork finds free, whichever thread held it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _ALL.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_ALL: weakref.WeakSet[Turns] = weakref.WeakSet()


def _free_all() -> None:
    for turns in _ALL:
        turns._lock = threading.Lock()


os.register_at_fork(after_in_child=_free_all)
