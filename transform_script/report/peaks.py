"""What this machine can do at best, measured with our own code."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

import payload_ir
from payload_ir.core.types import F32
from payload_ir.native import targets
from payload_ir.native.runtime.kernel import Kernel

PAST_THE_CACHES = 1 << 28  # bytes
_LEAST_BYTES = 1 << 14
_SUMS = 12  # independent ones: they hide an FMA's latency, and fit in 16 registers
_STREAMS = 4  # vectors that are read at a time
_SECONDS = 0.05

# Each thread goes `%passes` times over its row of `%data`, and keeps what it gets so that none of it is dead.
_LOOPS = """
func.func @main(%data: memref<?x?xf32>, %kept: memref<?x{count}xf32>, %passes: index) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %step = arith.constant {count} : index
  %threads = memref.dim %data, %zero : memref<?x?xf32>
  %length = memref.dim %data, %one : memref<?x?xf32>
  scf.forall (%thread) in (%threads) {{
    %start = vector.load %kept[%thread, %zero] : memref<?x{count}xf32>, {vector}
    %half = arith.constant dense<0.5> : {vector}
    %end = scf.for %pass = %zero to %passes step %one iter_args(%before = %start) -> {vector} {{
      {work}
      scf.yield %after : {vector}
    }}
    vector.store %end, %kept[%thread, %zero] : memref<?x{count}xf32>, {vector}
  }}
  return
}}"""
_MULTIPLYING = "%after = vector.fma %before, %half, %half : {vector}"
_READING = """%after = scf.for %at = %zero to %length step %step iter_args(%sum = %before) -> {vector} {{
        %read = vector.load %data[%thread, %at] : memref<?x?xf32>, {vector}
        %more = arith.addf %sum, %read : {vector}
        scf.yield %more : {vector}
      }}"""


class Peaks:
    """Each is measured when it is first asked for, on that many threads."""

    def __init__(self, threads: int, cpu: str | None) -> None:
        self._threads, self._cpu, self._lanes = threads, cpu, targets.named(cpu).lanes(F32)
        self._bandwidths: dict[int, float] = {}

    @cached_property
    def flops(self) -> float:
        """In a second, of fused multiply-adds on f32."""
        count, passes = _SUMS * self._lanes, 1 << 20  # milliseconds, so that the call itself is nothing
        kernel, data = self._kernel(_MULTIPLYING, count), np.zeros((self._threads, 0), np.float32)
        return 2 * count * passes * self._threads / self._shortest(kernel, data, count, passes)

    def bandwidth(self, size: int) -> float:
        """Bytes read in a second, from data of about that size, and so from the cache that it fits in."""
        size = min(max(_LEAST_BYTES, 1 << size.bit_length() >> 1), PAST_THE_CACHES)
        if size not in self._bandwidths:
            count, passes = _STREAMS * self._lanes, max(1, (1 << 25) // size)
            data = np.ones((self._threads, math.ceil(size / (4 * count * self._threads)) * count), np.float32)
            self._bandwidths[size] = data.nbytes * passes / self._shortest(self._reader, data, count, passes)
        return self._bandwidths[size]

    @cached_property
    def _reader(self) -> Kernel:
        return self._kernel(_READING, _STREAMS * self._lanes)

    def _kernel(self, work: str, count: int) -> Kernel:
        vector = f"vector<{count}xf32>"
        text = _LOOPS.format(count=count, vector=vector, work=work.format(vector=vector))
        return payload_ir.compile(payload_ir.parse(text), self._threads, cpu=self._cpu).flat

    def _shortest(self, kernel: Callable[..., object], data: object, count: int, passes: int) -> float:
        kept, times = np.zeros((self._threads, count), np.float32), list[float]()
        while len(times) < 3 or sum(times) < _SECONDS:
            started = time.perf_counter()
            kernel(data, kept, passes)
            times.append(time.perf_counter() - started)
        return min(times)
