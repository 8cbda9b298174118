"""The scalar functions that named ops' bodies are made of, for each kind of element."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX, ComplexType, FloatType, IntegerType, MemRefType, TensorType, Type
from payload_ir.support.errors import Error
from payload_ir.symbolic.constants import constant

UNARY = ("exp", "log", "abs", "ceil", "floor", "negf", "reciprocal", "round", "sqrt", "rsqrt", "square", "tanh", "erf")
_BINARY_OPS = {  # on floats, on integers, on i1, on complex numbers
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui", None, None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi", None),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi", None),
    "max_unsigned": (None, "arith.maxui", None, None),
    "min_unsigned": (None, "arith.minui", None, None),
    "powf": ("math.powf", None, None, None),
}
ARITIES = {**dict.fromkeys(UNARY, 1), **dict.fromkeys(_BINARY_OPS, 2), "select": 3}


def element_in_body(type: Type) -> Type:
    """What a structured op's body gets of an operand. A vector counts as a scalar."""
    return type.element if isinstance(type, TensorType | MemRefType) else type


def apply_function(rewriter: Rewriter, function: str, operands: Sequence[Value]) -> Value:
    """One of the functions in `ARITIES`."""
    type = operands[-1].type
    name: str | None = None
    if function == "select":
        name = "arith.select"
    elif function in _BINARY_OPS:
        kinds = (isinstance(type, FloatType), isinstance(type, IntegerType) and type != I1, type == I1)
        column = (*kinds, isinstance(type, ComplexType))
        name = _BINARY_OPS[function][column.index(True)] if any(column) and operands[0].type == type else None
    elif isinstance(type, FloatType):
        if function == "reciprocal":
            name, operands = "arith.divf", [constant(rewriter, 1, type), *operands]
        elif function == "square":
            name, operands = "arith.mulf", [*operands, *operands]
        else:
            name = {"abs": "math.absf", "negf": "arith.negf"}.get(function, f"math.{function}")
    if name is None:
        types = " and ".join(str(operand.type) for operand in operands)
        raise Error(f"`{function}` is not defined on {types}", rewriter.location)
    return rewriter.value(name, operands, type)


def convert(rewriter: Rewriter, value: Value, type: Type, unsigned: bool = False) -> Value:
    """`value` as another type of number."""
    source, sign = value.type, "u" if unsigned else "s"
    if source == type:
        return value
    name = None
    if isinstance(type, IntegerType):
        if isinstance(source, FloatType):
            name = f"fpto{sign}i"
        elif source == INDEX:
            name = "index_cast"
        elif isinstance(source, IntegerType) and source.width != type.width:
            name = f"ext{sign}i" if source.width < type.width else "trunci"
    elif isinstance(type, FloatType):
        if isinstance(source, IntegerType):
            name = f"{sign}itofp"
        elif isinstance(source, FloatType) and source.width != type.width:
            name = "extf" if source.width < type.width else "truncf"
    if name is None:
        raise Error(f"a named linalg op cannot convert {source} to {type}", rewriter.location)
    return rewriter.value(f"arith.{name}", [value], type)
