"""Arrays at the addresses that native code wants."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.native.executable import ALIGNMENT, Data

_PAGE, _PLACED_BYTES = 4096, 1 << 17
_OBJECT_BYTES = object.__basicsize__
DATA_FIELD = ctypes.c_int64(_OBJECT_BYTES)
"""Where NumPy's C ABI has an array's `data`."""
_STORE_FIELD = 32  # in a workspace
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


def address_of(array: Array) -> int:
    return ctypes.c_size_t.from_address(id(array) + _OBJECT_BYTES).value


def aligned_array(shape: Sequence[int], dtype: np.dtype[Any], size: int) -> Array:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)


class Workspace:
    """The memory of one call at a time. Native code keeps a store for its heap there, which goes when this does."""

    def __init__(self, size: int) -> None:
        memory = aligned_array([size], np.dtype(np.uint8), size)
        memory[:ALIGNMENT] = 0
        self.address = address_of(memory)
        weakref.finalize(self, _free_store, memory).atexit = False  # a daemon thread may be using it


def _free_store(workspace: Array) -> None:
    _free(ctypes.c_void_p.from_address(address_of(workspace) + _STORE_FIELD))


def adjacent_arrays(layouts: Sequence[tuple[tuple[int, ...], np.dtype[Any], int]]) -> list[Array]:
    """In one allocation: NumPy asks for huge pages only from 4 MiB on, which one layer's weights seldom reach."""
    *starts, end = accumulate((size + -size % ALIGNMENT for _, _, size in layouts), initial=0)
    memory = aligned_array([end], np.dtype(np.uint8), end)
    return [np.ndarray(shape, dtype, memory, start) for (shape, dtype, _), start in zip(layouts, starts, strict=True)]


def new_result(layout: tuple[tuple[int, ...], np.dtype[Any], int], arguments: Sequence[Array]) -> Array:
    """A large one starts a little earlier in its page than the largest argument does.

    A load waits for a recent store to the same place in another page. Allocators tend to put a result just later,
    where each load of an elementwise loop meets the store before it.
    """
    shape, dtype, size = layout
    if size < _PLACED_BYTES or not arguments:
        return aligned_array(shape, dtype, size)
    memory = np.empty(size + _PAGE, np.uint8)
    start = address_of(max(arguments, key=lambda array: array.nbytes)) // ALIGNMENT * ALIGNMENT - _PAGE // 8
    return np.ndarray(shape, dtype, memory, (start - address_of(memory)) % _PAGE)


def place(data: Data) -> Array:
    """A global's bytes. A constant stays where it is if that is aligned."""
    return _in_place(data) if _is_aligned(data) and not data.is_variable else _copied(data)


def kept(data: Data) -> Data:
    """The global with contents that will not change, and that `place` need not copy a second time."""
    if not data.contents or (_is_aligned(data) and not data.is_lent):
        return data
    return data._replace(contents=_copied(data).data, is_lent=False)


def _in_place(data: Data) -> Array:
    return np.frombuffer(data.contents or b"", np.uint8)


def _is_aligned(data: Data) -> bool:
    return bool(data.contents) and address_of(_in_place(data)) % data.alignment == 0


def _copied(data: Data) -> Array:
    memory = np.zeros(data.size + data.alignment, np.uint8)  # whose pages cost nothing until they are used
    array = np.ndarray([data.size], np.uint8, memory, -address_of(memory) % data.alignment)
    if data.contents:
        fill(array, data)
    return array


def fill(array: Array, data: Data) -> None:
    array[:] = _in_place(data) if data.contents else 0
