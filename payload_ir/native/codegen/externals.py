"""How a function without a body is called, as C. docs/microkernels.md describes it."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

from payload_ir.call_convention.arrays import dtype_of
from payload_ir.core.ir import Operation
from payload_ir.core.symbols import name_of
from payload_ir.core.types import F32, F64, INDEX, IntegerType, MemRefType, Type, element_of
from payload_ir.interfaces.arguments import function_type, is_read_only, updated_arguments
from payload_ir.interfaces.buffer_types import fits
from payload_ir.native.codegen.llvm.operands import DOUBLE, FLOAT, POINTER, VOID, WORD, LlvmType, integer_type
from payload_ir.native.executable import Import
from payload_ir.support.errors import Error

_SCALARS: dict[Type, LlvmType] = {F32: FLOAT, F64: DOUBLE, INDEX: WORD}
_SCALARS |= {IntegerType(width): integer_type(width) for width in (32, 64)}


class CParameter(NamedTuple):
    name: str
    element: Type
    is_pointer: bool = False
    is_read_only: bool = False

    @property
    def type(self) -> LlvmType:
        return POINTER if self.is_pointer else _SCALARS[self.element]


class External(NamedTuple):
    imported: Import
    parameters: list[CParameter]
    returned: Type | None
    updated: dict[int, int]
    """For each array result, the argument that it is."""

    @property
    def result_type(self) -> LlvmType:
        return VOID if self.returned is None else _SCALARS[self.returned]

    def declaration(self, symbol: str | None = None) -> str:
        types = ", ".join(each.type.name for each in self.parameters)
        return f"declare {self.result_type.name} @{symbol or self.imported.symbol}({types}) nounwind"

    def bound_by_name(self) -> str:
        """For an object file. A name that starts with byte 1 is taken as it is, so ours or LLVM's cannot clash."""
        name = f'"\\01{"_" * (sys.platform == "darwin")}{self.imported.name}"'
        passed, result = ", ".join(f"{each.type.name} %{each.name}" for each in self.parameters), self.result_type.name
        kept, returned = ("", "") if self.returned is None else ("%result = ", "%result")
        return (
            f"{self.declaration(name)}\n"
            f"define internal {result} @{self.imported.symbol}({passed}) alwaysinline nounwind {{\n"
            f"  {kept}call {result} @{name}({passed})\n"
            f"  ret {result} {returned}\n}}"
        )


def external_of(function: Operation) -> External:
    """`function` is on buffers. What C sees depends only on ranks and elements, so no schedule can change it."""
    name, type = name_of(function) or "", function_type(function)

    def refusal(problem: str, remedy: str) -> Error:
        return Error(f"`@{name}` has no body, and {problem}", function.location, help=remedy)

    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise refusal("C does not allow its name", "use letters, digits and `_`")
    for each in (*type.inputs, *type.results):
        is_array = (
            isinstance(each, MemRefType) and element_of(each.element) is each.element and dtype_of(each) is not None
        )
        if not is_array and each not in _SCALARS:
            raise refusal(f"C cannot be passed a `{each}`", "pass f32, f64, i32, i64, index, or arrays of numbers")
    updated, scalars = updated_arguments(type), [each for each in type.results if each in _SCALARS]
    is_updatable = [
        fits(type.inputs[at], type.results[to]) and not is_read_only(function, at) for to, at in (updated or {}).items()
    ]
    if updated is None or len(scalars) > 1 or not all(is_updatable):
        remedy = "return at most one number; for each array result, end the arguments with an array for it to update"
        raise refusal("C cannot return its results", remedy)
    parameters = []
    for position, each in enumerate(type.inputs):
        stem = f"arg{position}"
        if isinstance(each, MemRefType):
            parameters.append(CParameter(stem, each.element, True, is_read_only(function, position)))
            parameters += [CParameter(f"{stem}_size{dimension}", INDEX) for dimension in range(each.rank)]
            parameters += [CParameter(f"{stem}_stride{dimension}", INDEX) for dimension in range(each.rank - 1)]
        else:
            parameters.append(CParameter(stem, each))
    return External(Import(name, function.location), parameters, next(iter(scalars), None), updated)
