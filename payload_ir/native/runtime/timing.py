"""A kernel that tells how long each of its top-level nests took."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import name_of
from payload_ir.native.lowering.pipeline import isolate
from payload_ir.native.lowering.timers import add_timers
from payload_ir.native.runtime.compiling import compile_module
from payload_ir.native.runtime.imports import Links


class TimedKernel:
    """`nests` are ops of `entry`, a simplified copy of the function. `seconds` has their times in the last call.

    A nest's time includes that of the copies and views that come just before it.
    """

    def __init__(
        self, function: Operation, threads: int | None = None, cpu: str | None = None, links: Links = ()
    ) -> None:
        self.entry = isolate(function)
        self.nests = add_timers(Rewriter(), self.entry)
        assert self.entry.parent is not None
        self._kernel = compile_module(self.entry.parent, name_of(self.entry), threads, cpu).linked(links)
        self._times = np.zeros(len(self.nests) + 1, np.int64)

    def __call__(self, *arguments: object, out: Sequence[Array] | None = None) -> Any:
        """Gives a tuple of the function's results."""
        returned = self._kernel(*arguments, out=None if out is None else [*out, self._times])
        *results, self._times = returned if isinstance(returned, tuple) else [returned]
        return tuple(results)

    @property
    def seconds(self) -> Array:
        return np.diff(self._times) / 1e9

    def reset(self) -> None:
        self._kernel.reset()
