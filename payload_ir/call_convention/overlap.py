"""Which arrays of a call may share memory, and finding those that do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from attrs import frozen

from payload_ir.analysis.origins import written_arguments
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.core.types import is_memref, is_tensor
from payload_ir.interfaces.arguments import are_marked_apart, copied_on_entry
from payload_ir.interfaces.buffer_types import accepts_row_major

_MOST_WORK = 10_000  # candidate solutions that NumPy may try for two strided arrays

Pairs = tuple[tuple[int, int], ...]


@frozen
class Sharing:
    """By the positions of a function's arguments. Arrays that are only read may always overlap."""

    written: tuple[int, ...]
    """The buffers that a call may change."""
    apart: Pairs
    """Buffers that must not overlap: they are marked so, or one is passed as a copy in another layout."""
    unchanging: Pairs
    """A tensor, and a buffer that must not change it."""
    entangled: tuple[int, ...]
    """The buffers that may still see another's writes, or write what another sees."""

    @staticmethod
    def of(function: Operation) -> Sharing:
        arguments, copied = function.body.arguments, copied_on_entry(function)
        written = written_arguments(function) - copied
        buffers = [value for value in arguments if is_memref(value.type) and value.position not in copied]
        apart, entangled = [], set[int]()
        for a, b in combinations(buffers, 2) if written else ():
            if a.position in written or b.position in written:
                if are_marked_apart(a, b) or not (accepts_row_major(a.type) and accepts_row_major(b.type)):
                    apart.append((a.position, b.position))
                else:
                    entangled |= {a.position, b.position}
        unchanging = [(value.position, at) for value in arguments if is_tensor(value.type) for at in sorted(written)]
        return Sharing(tuple(sorted(written)), tuple(apart), tuple(unchanging), tuple(sorted(entangled)))


def arrays_overlap(a: Array, b: Array) -> bool:
    """For any strides. It answers yes where that is too hard to tell."""
    try:
        return bool(np.shares_memory(a, b, max_work=_MOST_WORK))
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
