"""A compiled payload that Python can call."""

from __future__ import annotations

import ctypes
import math
import os
import struct
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array, bfloat16, is_bfloat16
from payload_ir.call_convention.parameters import Parameter
from payload_ir.call_convention.prototype import Prototype
from payload_ir.call_convention.tensors import is_torch_tensor
from payload_ir.call_convention.turns import Turns
from payload_ir.native import targets
from payload_ir.native.executable import Needs
from payload_ir.native.runtime import saving
from payload_ir.native.runtime.backend import LlvmModule
from payload_ir.native.runtime.imports import Links, Resolved, not_linked, resolve
from payload_ir.native.runtime.linking import Library, pool_address
from payload_ir.native.runtime.memory import (
    DATA_FIELD,
    Workspace,
    address_of,
    adjacent_arrays,
    aligned_array,
    fill,
    new_result,
    place,
)
from payload_ir.support.errors import Error


def to_native(parameter: Parameter, array: Array) -> Array:
    if is_bfloat16(array):
        return array.view(np.uint16)
    return np.asarray(array.view(np.uint32) >> 16).astype(np.uint16) if parameter.is_bf16 else array


def _from_native(parameter: Parameter, array: Array, as_bfloat16: bool) -> Array:
    if parameter.is_bf16 and as_bfloat16:
        return array.view(bfloat16())
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if parameter.is_bf16 else array


def _layout(result: Parameter) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, dtype and bytes of the array that native code fills: the result, or else words that describe it."""
    assert result.shape is not None
    shape, dtype = tuple(size or 0 for size in result.shape), _native_dtype(result)
    if result.is_dynamic:
        shape, dtype = (1 + len(shape),), np.dtype(np.int64)
    return shape, dtype, math.prod(shape) * dtype.itemsize


def _native_dtype(parameter: Parameter) -> np.dtype[Any]:
    return np.dtype(np.uint16) if parameter.is_bf16 else parameter.dtype


class Kernel:
    """Call it with NumPy arrays and numbers. It gives an array, or a tuple of them. Threads may share it."""

    def __init__(self, signature: Prototype, needs: Needs, code: LlvmModule | bytes) -> None:
        self.signature = signature
        self.arena_bytes = needs.arena_bytes
        """Of temporaries whose places are fixed. They are kept between calls, once for each calling thread."""
        self._needs, self._code = needs, code
        self._layouts = [_layout(result) for result in signature.results]
        self._pack = struct.Struct(f"{len(signature.parameters) + len(signature.results)}P").pack
        self._converts = any(parameter.is_bf16 for parameter in (*signature.parameters, *signature.results))
        self._is_direct = not self._converts and not any(result.is_dynamic for result in signature.results)
        self._idle: list[Workspace] = []
        self._memory: list[Array] = []
        self._turns = Turns() if any(data.is_variable for data in needs.data) else None
        self._lacking = targets.lacking(needs.architecture, needs.features)
        self._imported: Resolved | None = None
        if not needs.imports:
            self.linked(())

    def linked(self, links: Links) -> Kernel:
        """This kernel, once it has the code of the functions that its payload only declares. It takes that once."""
        resolved = resolve(self._needs.imports, links)
        if self._imported is None and self.runs_here:
            self._link(resolved.addresses)
            self._imported = resolved
        return self

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Kernel:
        return Kernel(*saving.read(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for `payload_ir.load_kernel`, whole or not at all. Globals have their initial values there."""
        saving.write(path, saving.Saved(self.signature, self._needs, self._object))

    @property
    def runs_here(self) -> bool:
        return not self._lacking

    @property
    def saved_bytes(self) -> int:
        """About how large its file is."""
        return len(self._object) + sum(data.size for data in self._needs.data if data.contents)

    @cached_property
    def _object(self) -> bytes:
        return self._code if isinstance(self._code, bytes) else self._code.object()

    @property
    def _module(self) -> LlvmModule:
        if isinstance(self._code, bytes):
            raise Error("a saved kernel holds only machine code", self.signature.location, help="compile its payload")
        return self._code

    def _link(self, functions: Mapping[str, int]) -> None:
        needs = self._needs
        self._memory = [place(data) for data in needs.data]
        imports = {data.symbol: address_of(array) for data, array in zip(needs.data, self._memory, strict=True)}
        imports |= functions
        imports["ts.data_field"] = ctypes.addressof(DATA_FIELD)
        if needs.uses_pool:
            imports["ts.parallel"] = pool_address()
        self._library = Library(self._object, imports, ["ts.run", "ts.finish"])
        self._run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(self._library.addresses["ts.run"])
        self._finish = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library.addresses["ts.finish"])

    @cached_property
    def llvm(self) -> str:
        """The optimised LLVM IR."""
        return self._module.llvm()

    @cached_property
    def assembly(self) -> str:
        return self._module.assembly()

    def reset(self) -> None:
        """Give each mutable global its initial value again."""
        if self._turns is not None:
            with self._turns:
                for data, array in zip(self._needs.data, self._memory, strict=False):
                    if data.is_variable:
                        fill(array, data)

    @property
    def flat(self) -> Kernel:
        """This kernel. That of an imported model gives the one inside it, which passes flat lists of arrays."""
        return self

    def __call__(self, *arguments: object, out: Array | Sequence[Array] | None = None) -> Any:
        """`out` is an array for each result, to be filled and returned in place of new ones."""
        signature = self.signature
        if out is None and any(map(is_torch_tensor, arguments)):
            return signature.call_with_tensors(self, arguments)
        arrays = signature.check_arguments(arguments, keeps_bfloat16=True)
        if out is None:
            return signature.pack_results(self._execute(arrays, [None] * len(self._layouts)), arguments, arrays)
        given = self._checked_outputs(out)
        direct = [self._if_direct(array, [*arrays, *given[:i], *given[i + 1 :]]) for i, array in enumerate(given)]
        for position, (array, result) in enumerate(zip(given, self._execute(arrays, direct), strict=True)):
            if array.shape != result.shape:
                raise self._bad_output(position, f"shape {array.shape}, not {result.shape}")
            if array is not result:
                array[...] = result
        return signature.pack_results(given, arguments, arrays)

    def constant_results(self) -> list[memoryview]:
        """The bytes of each result, for a function that has no arguments and no dynamic sizes."""
        arrays = adjacent_arrays(self._layouts)
        self._execute([], arrays)
        return [array.reshape(-1).view(np.uint8).data for array in arrays]

    def _checked_outputs(self, out: Array | Sequence[Array]) -> list[Array]:
        given, results = list(out) if isinstance(out, tuple | list) else [out], self.signature.results
        if len(given) != len(results):
            message = f"`@{self.signature.name}` has {len(results)} results, but `out` has {len(given)} arrays"
            raise Error(message, self.signature.location, help="pass one array for each result")
        arrays = []
        for position, (array, result) in enumerate(zip(given, results, strict=True)):
            if not isinstance(array, np.ndarray) or not array.flags.writeable:
                raise self._bad_output(position, "no writable NumPy array")
            if array.dtype != result.dtype or not result.fits(array.shape):
                raise self._bad_output(position, f"dtype {array.dtype} and shape {array.shape}")
            arrays.append(array)
        return arrays

    def _bad_output(self, position: int, problem: str) -> Error:
        message = f"result{position} is a `{self.signature.results[position].type}`, but `out` has {problem}"
        return Error(message, self.signature.location, help="pass a writable array of that shape and dtype")

    def _if_direct(self, array: Array, others: Sequence[Array]) -> Array | None:
        usable = self._is_direct and array.flags.carray and not any(np.may_share_memory(array, a) for a in others)
        return array if usable else None

    def _workspace(self) -> Workspace:
        if self._lacking:
            message = f"this processor cannot run code for {self._needs.cpu}: it lacks {', '.join(self._lacking)}"
            raise Error(message, self.signature.location, help="leave out the CPU, or `build` an object file")
        if self._imported is None:
            raise not_linked(self._needs.imports[0])
        return Workspace(self._needs.workspace_bytes)

    def _execute(self, arrays: list[Array], given: Sequence[Array | None]) -> list[Array]:
        if self._turns is None:
            return self._execute_now(arrays, given)
        with self._turns:
            return self._execute_now(arrays, given)

    def _execute_now(self, arrays: list[Array], given: Sequence[Array | None]) -> list[Array]:
        signature = self.signature
        passed = list(map(to_native, signature.parameters, arrays)) if self._converts else arrays
        try:
            results = [
                new_result(self._layouts[i], passed) if array is None else array for i, array in enumerate(given)
            ]
            try:
                workspace = self._idle.pop()
            except IndexError:
                workspace = self._workspace()
            try:
                status = self._run(self._pack(*map(id, passed), *map(id, results)), workspace.address)
                if not status and not self._is_direct:
                    as_bfloat16 = any(map(is_bfloat16, arrays))
                    results = [_collected(*pair, as_bfloat16) for pair in zip(signature.results, results, strict=True)]
            finally:
                if self._needs.uses_heap:
                    self._finish(workspace.address)
                self._idle.append(workspace)
        except MemoryError:
            raise Error(f"there is not enough memory to run `@{signature.name}`", signature.location) from None
        if status:
            raise Error(*self._needs.failures[status - 1])
        for i in signature.sharing.written if self._converts else ():
            arrays[i][...] = _from_native(signature.parameters[i], passed[i], is_bfloat16(arrays[i]))
        return results


def _collected(result: Parameter, array: Array, as_bfloat16: bool) -> Array:
    """A result as the caller gets it, from the array that native code filled."""
    if result.is_dynamic:
        address, *shape = array.tolist()
        dtype = _native_dtype(result)
        array = aligned_array(shape, dtype, math.prod(shape) * dtype.itemsize)
        ctypes.memmove(address_of(array), address, array.nbytes)
    return _from_native(result, array, as_bfloat16)
