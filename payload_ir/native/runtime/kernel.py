"""A compiled payload that Python can call."""

from __future__ import annotations

import ctypes
import math
import os
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from payload_ir.call_convention import Signature, find_entry
from payload_ir.call_convention.arrays import Array, scalar_of
from payload_ir.call_convention.signature import Parameter
from payload_ir.core.ir import Operation
from payload_ir.core.types import BF16
from payload_ir.native import targets
from payload_ir.native.codegen.entry import Program, is_dynamic, write_program
from payload_ir.native.codegen.llvm.code import typed
from payload_ir.native.codegen.storage import ALIGNMENT
from payload_ir.native.codegen.unit import Unit
from payload_ir.native.lowering import pipeline
from payload_ir.native.lowering.precompute import precompute
from payload_ir.native.runtime.backend import Compiled, pool_address
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Error

MAX_THREADS = 1024
_PAGE, _PLACED_BYTES = 4096, 1 << 17
# Native code reads an array's `data` and `dimensions` where NumPy's C ABI has them; asking Python takes microseconds.
_DATA_FIELD, _DIMENSIONS_FIELD = object.__basicsize__, object.__basicsize__ + 16


def compile_module(
    module: Operation, entry: str | None = None, threads: int | None = None, cpu: str | None = None
) -> Kernel:
    """Native code for `@main`, the only public function, or the function named `entry`.

    `threads` is how many run a parallel loop: by default, one for each core that this process may use. `cpu` is an LLVM
    processor name, by default this machine's.
    """
    return Kernel(*translate(find_entry(module, entry), threads, cpu))


@collector_paused()
def translate(
    function: Operation, threads: int | None, cpu: str | None, standalone: bool = False, fold_weights: bool = True
) -> tuple[Signature, Program]:
    signature, machine = Signature(function), targets.machine(cpu)
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    elif not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise Error(f"cannot run on {threads!r} threads", function.location, help=f"use 1 to {MAX_THREADS}")
    if any(parameter.shape is None for parameter in (*signature.parameters, *signature.results)):
        message = f"the native engine cannot run `@{signature.name}`, which passes an unranked type"
        raise Error(message, function.location, help="give each argument and result a rank")
    entry = pipeline.isolate(function)
    if fold_weights:
        precompute(entry, _evaluate)
    pipeline.lower(entry, machine.target)
    return signature, write_program(Unit(machine, threads), entry, signature, standalone)


def _evaluate(function: Operation) -> list[bytes]:
    kernel = Kernel(*translate(function, 1, None, fold_weights=False))
    results = zip(kernel.signature.results, kernel.signature.observe(kernel, ()), strict=True)
    return [_to_native(result, array).tobytes() for result, array in results]


def _is_bf16(parameter: Parameter) -> bool:
    return scalar_of(parameter.type) == BF16


def _to_native(parameter: Parameter, array: Array) -> Array:
    return np.asarray(array.view(np.uint32) >> 16).astype(np.uint16) if _is_bf16(parameter) else array


def _from_native(parameter: Parameter, array: Array) -> Array:
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if _is_bf16(parameter) else array


def _address(array: Array) -> int:
    return ctypes.c_size_t.from_address(id(array) + _DATA_FIELD).value


def _aligned_array(shape: Sequence[int], dtype: np.dtype[Any], size: int) -> Array:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % ALIGNMENT)


def _new_result(layout: tuple[tuple[int, ...], np.dtype[Any], int], arguments: Sequence[Array]) -> Array:
    """A large one starts a little earlier in its page than the largest argument does.

    A load waits for a recent store to the same place in another page. Allocators tend to put a result just later,
    where each load of an elementwise loop meets the store before it.
    """
    shape, dtype, size = layout
    if size < _PLACED_BYTES or not arguments:
        return _aligned_array(shape, dtype, size)
    memory = np.empty(size + _PAGE, np.uint8)
    start = _address(max(arguments, key=lambda array: array.nbytes)) // ALIGNMENT * ALIGNMENT - _PAGE // 8
    return np.ndarray(shape, dtype, memory, (start - _address(memory)) % _PAGE)


def _layout(result: Parameter) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, dtype and bytes of the array that native code fills: the result, or else words that describe it."""
    assert result.shape is not None
    shape, dtype = tuple(size or 0 for size in result.shape), _native_dtype(result)
    if is_dynamic(result):
        shape, dtype = (1 + len(shape),), np.dtype(np.int64)
    return shape, dtype, math.prod(shape) * dtype.itemsize


def _native_dtype(parameter: Parameter) -> np.dtype[Any]:
    return np.dtype(np.uint16) if _is_bf16(parameter) else parameter.dtype


def _module_text(program: Program, arguments: int) -> str:
    """`ts.run` takes the arrays' objects and a workspace: the call's words, and then the arena."""
    lines, passed = [], [("ptr", "%scratch"), ("ptr", "%call")]
    for port in program.ports:
        name, array = f"%{port.name}", f"%{port._replace(dimension=None).name}.object"
        if port.dimension is None:
            lines += [
                f"{name}.item = getelementptr ptr, ptr %arrays, i64 {port.position + arguments * port.is_result}",
                f"{array} = load ptr, ptr {name}.item, align 1",
                f"{name}.at = getelementptr i8, ptr {array}, i64 {_DATA_FIELD}",
            ]
        else:
            lines += [
                f"{name}.field = getelementptr i8, ptr {array}, i64 {_DIMENSIONS_FIELD}",
                f"{name}.all = load ptr, ptr {name}.field",
                f"{name}.at = getelementptr i64, ptr {name}.all, i64 {port.dimension}",
            ]
        lines.append(f"{name} = load {port.type}, ptr {name}.at")
        passed.append((port.type, name))
    return "\n".join(
        [
            str(program.unit),
            *(f"{name} = external constant [0 x i8], align {ALIGNMENT}" for name in program.unit.data),
            "declare i32 @ts.parallel(ptr, ptr, i64, i64) nounwind",
            "define void @ts.finish(ptr %call) nounwind { call void @ts.free_all(ptr %call) ret void }",
            "define i32 @ts.run(ptr %arrays, ptr %call) nounwind {",
            f"%scratch = getelementptr i8, ptr %call, i64 {ALIGNMENT}",
            *lines,
            f"%status = call i32 @ts.main({typed(passed)})",
            "ret i32 %status }",
        ]
    )


class Kernel:
    """Call it with NumPy arrays and numbers. It gives an array, or a tuple of them. Threads may share it."""

    def __init__(self, signature: Signature, program: Program) -> None:
        unit = program.unit
        self.signature = signature
        self.arena_bytes = program.arena_bytes
        """Of temporaries whose places are fixed. They are kept between calls, once for each calling thread."""
        self._machine, self._failures = unit.machine, unit.failures
        self._text = _module_text(program, len(signature.parameters))
        self._layouts = [_layout(result) for result in signature.results]
        self._pack = struct.Struct(f"{len(signature.parameters) + len(signature.results)}P").pack
        self._converts = any(map(_is_bf16, (*signature.parameters, *signature.results)))
        self._is_direct = not self._converts and not any(map(is_dynamic, signature.results))
        self._uses_heap = "call ptr @ts.allocate" in self._text
        self._idle: list[tuple[int, Array]] = []
        if not unit.machine.runs_here:
            return
        self._data = {name[1:]: _aligned_copy(item) for name, item in unit.data.items()}
        addresses = {name: _address(array) for name, array in self._data.items()}
        if unit.is_parallel:
            addresses["ts.parallel"] = pool_address()
        self._engine = engine = Compiled(self._text, unit.machine).load(addresses)
        self._run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(
            engine.get_function_address("ts.run")
        )
        self._finish = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("ts.finish"))

    @cached_property
    def llvm(self) -> str:
        """The optimised LLVM IR."""
        return Compiled(self._text, self._machine).llvm()

    @cached_property
    def assembly(self) -> str:
        return Compiled(self._text, self._machine).assembly()

    def __call__(self, *arguments: object, out: Array | Sequence[Array] | None = None) -> Any:
        """`out` is an array for each result, to be filled and returned in place of new ones."""
        signature = self.signature
        arrays = signature.check_arguments(arguments)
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

    def _checked_outputs(self, out: Array | Sequence[Array]) -> list[Array]:
        given, results = list(out) if isinstance(out, tuple | list) else [out], self.signature.results
        if len(given) != len(results):
            message = f"`@{self.signature.name}` has {len(results)} results, but `out` has {len(given)} arrays"
            raise Error(message, self.signature.function.location, help="pass one array for each result")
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
        return Error(message, self.signature.function.location, help="pass a writable array of that shape and dtype")

    def _if_direct(self, array: Array, others: Sequence[Array]) -> Array | None:
        usable = self._is_direct and array.flags.carray and not any(np.may_share_memory(array, a) for a in others)
        return array if usable else None

    def _workspace(self) -> tuple[int, Array]:
        if not self._machine.runs_here:
            message = f"this processor cannot run code for {self._machine.target.cpu}"
            raise Error(message, self.signature.function.location, help="leave out the CPU, or `build` an object file")
        size = ALIGNMENT + self.arena_bytes
        memory = _aligned_array([size], np.dtype(np.uint8), size)
        memory[:ALIGNMENT] = 0
        return _address(memory), memory

    def _execute(self, arrays: list[Array], given: Sequence[Array | None]) -> list[Array]:
        signature = self.signature
        passed = list(map(_to_native, signature.parameters, arrays)) if self._converts else arrays
        try:
            results = [
                _new_result(self._layouts[i], passed) if array is None else array for i, array in enumerate(given)
            ]
            try:
                workspace = self._idle.pop()
            except IndexError:
                workspace = self._workspace()
            try:
                status = self._run(self._pack(*map(id, passed), *map(id, results)), workspace[0])
                if not status and not self._is_direct:
                    results = list(map(_collected, signature.results, results))
            finally:
                if self._uses_heap:
                    self._finish(workspace[0])
                self._idle.append(workspace)
        except MemoryError:
            raise Error(f"there is not enough memory to run `@{signature.name}`", signature.function.location) from None
        if status:
            raise Error(*self._failures[status - 1])
        for i in signature.buffers if self._converts else ():
            arrays[i][...] = _from_native(signature.parameters[i], passed[i])
        return results


def _aligned_copy(contents: bytes) -> Array:
    array = _aligned_array([len(contents)], np.dtype(np.uint8), len(contents))
    array[:] = np.frombuffer(contents, np.uint8)
    return array


def _collected(result: Parameter, array: Array) -> Array:
    """A result as the caller gets it, from the array that native code filled."""
    if is_dynamic(result):
        address, *shape = array.tolist()
        dtype = _native_dtype(result)
        array = _aligned_array(shape, dtype, math.prod(shape) * dtype.itemsize)
        ctypes.memmove(_address(array), address, array.nbytes)
    return _from_native(result, array)
