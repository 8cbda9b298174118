"""Finding the arrays of a call that share memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from payload_ir.call_convention.arrays import Array

_MOST_WORK = 10_000  # candidate solutions that NumPy may try for two strided arrays


def arrays_overlap(a: Array, b: Array) -> bool:
    """For any strides. It answers yes where that is too hard to tell."""
    try:
        return bool(np.shares_memory(a, b, max_work=_MOST_WORK))  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: Array) -> bool:
    reach = 0
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride < reach + array.itemsize:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def are_one_view(a: Array, b: Array) -> bool:
    return (address_of(a), a.shape, a.strides, a.dtype) == (address_of(b), b.shape, b.strides, b.dtype)


def overlapping_runs(arrays: Sequence[tuple[int, Array]]) -> list[list[int]]:
    """The numbers of these contiguous arrays, grouped where they share memory, each group by address."""
    runs: list[list[int]] = []
    end = 0
    for start, size, number in sorted((address_of(array), array.nbytes, number) for number, array in arrays):
        if start >= end:
            runs.append([])
        runs[-1].append(number)
        end = max(end, start + size)
    return runs
