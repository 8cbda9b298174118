"""An object file and its C header."""

from __future__ import annotations

import ctypes
import re
from typing import Any, NamedTuple

import numpy as np

from payload_ir.call_convention import Signature, find_entry
from payload_ir.call_convention.arrays import dtype_of
from payload_ir.call_convention.parameters import Parameter
from payload_ir.core.ir import Operation
from payload_ir.core.types import BF16, Type
from payload_ir.native.codegen.entry import Port, Program
from payload_ir.native.codegen.externals import External
from payload_ir.native.codegen.launch import OUT_OF_MEMORY, WRONG_PROCESSOR, c_module
from payload_ir.native.runtime.backend import LlvmModule
from payload_ir.native.runtime.compiling import translate
from payload_ir.support.errors import Error
from payload_ir.support.progress import showing_progress

_RESERVED = """
    alignas alignof and and_eq asm assert atexit auto bitand bitor bool break case catch char class co_await co_return
    co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum errno explicit export extern false float for friend goto if inline int linux long main
    mutable namespace new noexcept not not_eq nullptr offsetof operator or or_eq private protected pthread_atfork public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast std struct
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned
    using virtual void volatile while xor xor_eq NULL
"""
_STANDARD_NAME = re.compile(r"\w+_t|[A-Z0-9_]+_(MIN|MAX|WIDTH|C)")
_MOST_LISTED = 40


class Built(NamedTuple):
    object: bytes
    header: str


@showing_progress("compiling")
def build_object(
    module: Operation, name: str, entry: str | None = None, threads: int | None = None, cpu: str | None = None
) -> Built:
    """Position-independent code with one exported function, whose name is made from `name`."""
    signature, program = translate(find_entry(module, entry), threads, cpu, standalone=True)
    symbol = c_name(name)
    for external in program.unit.externals.values():
        if (wanted := external.imported.name) == symbol or _is_reserved(wanted):
            message = f"a C program cannot define `@{wanted}`, since that name is taken"
            raise Error(message, external.imported.location, help="rename the function, or the object file")
    by_value = {
        port: _llvm_type(_parameter(signature, port)) for port in program.ports if _is_by_value(signature, port)
    }
    code = LlvmModule(c_module(program, symbol, by_value), program.unit.target).object()
    return Built(code, _header(signature, program, symbol))


def c_name(name: str) -> str:
    """An identifier that C and C++ allow, and that replaces nothing in the C library."""
    word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "kernel"
    if word[0].isdigit():
        return f"kernel_{word}"
    return f"{word}_kernel" if _is_reserved(word) or hasattr(ctypes.CDLL(None), word) else word


def _is_reserved(word: str) -> bool:
    return word in _RESERVED.split() or _STANDARD_NAME.fullmatch(word) is not None


def _parameter(signature: Signature, port: Port) -> Parameter:
    return (signature.results if port.is_result else signature.parameters)[port.position]


def _is_by_value(signature: Signature, port: Port) -> bool:
    return not port.is_result and _parameter(signature, port).is_scalar


def _c_type(parameter: Parameter) -> str:
    return _c_element(parameter.dtype, parameter.is_bf16)


def _c_element(dtype: np.dtype[Any] | None, is_bf16: bool) -> str:
    assert dtype is not None
    kind, bits = dtype.kind, 8 * dtype.itemsize
    if is_bf16 or (kind, bits) == ("f", 16):
        return "uint16_t"
    return {"f": "float" if bits == 32 else "double", "i": f"int{bits}_t"}.get(kind, f"uint{bits}_t")


def _llvm_type(parameter: Parameter) -> str:
    name = _c_type(parameter)
    return name if name in ("float", "double") else "i16" if parameter.is_bf16 else f"i{8 * parameter.dtype.itemsize}"


def _prototype(external: External) -> str:
    def c_type(type: Type) -> str:
        return _c_element(dtype_of(type), type == BF16)

    parameters = [
        f"{'const ' * each.is_read_only}{c_type(each.element)} {'*' * each.is_pointer}{each.name}"
        for each in external.parameters
    ]
    returned = "void" if external.returned is None else c_type(external.returned)
    return f"""\
/* Yours to define. Strides count elements, and the last one of each array is 1. */
{returned} {external.imported.name}({", ".join(parameters) or "void"});

"""


def _comment(text: str) -> str:
    """Users' text, unable to end a `/* */` comment or to open another."""
    return (
        re.sub(r"[^ -~]", "?", text).replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").replace("??", "? ?")
    )


def _header(signature: Signature, program: Program, symbol: str) -> str:
    declarations, described = [], []
    for port in program.ports:
        parameter = _parameter(signature, port)
        if port.dimension is not None:
            declarations.append(f"int64_t {port.name}")
            continue
        writes = port.is_result or port.position in signature.buffers
        pointer = f"{'' if writes else 'const '}{_c_type(parameter)} *"
        declarations.append(
            f"{_c_type(parameter)} {port.name}" if _is_by_value(signature, port) else pointer + port.name
        )
        described.append(f"  {port.name}: {parameter.type}")
    unit, sharing = program.unit, signature.sharing
    failures = [
        f"  {i}: {location}: {message}" for i, (message, location) in enumerate(unit.failures[:_MOST_LISTED], 1)
    ]
    lines = [
        f"@{signature.name}, for {unit.target.cpu}, on {unit.threads if unit.is_parallel else 1} thread(s).",
        "Arrays are contiguous, row-major and the caller's. No result may overlap another array.",
        *(
            f"arg{a} may not overlap arg{b}{', unless they are the same array' * ((a, b) in sharing.may_be_same)}."
            for a, b in (*sharing.apart, *sharing.unchanging)
        ),
        *described,
        "Returns 0 on success, or else:",
        f"  {OUT_OF_MEMORY}: out of memory",
        f"  {WRONG_PROCESSOR}: this processor lacks an instruction that the code may use",
        *failures,
        *([f"  {_MOST_LISTED + 1} and up: another check failed"] if len(unit.failures) > _MOST_LISTED else []),
    ]
    comment = "\n".join(f" * {_comment(line)}" for line in lines)
    return f"""\
/* Written by transform-script. Link with -lm -lpthread. */
#ifndef TRANSFORM_SCRIPT_{symbol}_H
#define TRANSFORM_SCRIPT_{symbol}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{"".join(map(_prototype, unit.externals.values()))}/*
{comment}
 */
int {symbol}({", ".join(declarations) or "void"});

#ifdef __cplusplus
}}
#endif

#endif
"""
