"""Reading from a function how it is called."""

from __future__ import annotations

from dataclasses import fields
from itertools import combinations

from payload_ir.analysis.origins import restricted_pairs, written_arguments
from payload_ir.call_convention.arrays import array_shape, dtype_of, scalar_of
from payload_ir.call_convention.entry import name_of
from payload_ir.call_convention.models import MODEL
from payload_ir.call_convention.parameters import Parameter, Sharing
from payload_ir.call_convention.prototype import Prototype
from payload_ir.call_convention.sizes import agreements
from payload_ir.core.ir import Operation
from payload_ir.core.plain_data import from_attribute
from payload_ir.core.types import (
    BF16,
    IndexType,
    IntegerType,
    Type,
    element_of,
    is_memref,
    is_scalable,
    is_tensor,
)
from payload_ir.interfaces.arguments import are_marked_apart, are_marked_same_or_apart, copied_on_entry, function_type
from payload_ir.interfaces.buffer_types import accepts_row_major
from payload_ir.support.errors import Error


class Signature(Prototype):
    """The prototype of a function that is at hand."""

    def __init__(self, function: Operation) -> None:
        type, copied = function_type(function), copied_on_entry(function)
        self.function, self.type = function, type
        super().__init__(
            name=name_of(function),
            location=function.location,
            parameters=[_parameter(function, input, i in copied) for i, input in enumerate(type.inputs)],
            results=[_parameter(function, result) for result in type.results],
            buffers=[i for i, input in enumerate(type.inputs) if is_memref(input) and i not in copied],
            agreements=agreements(function),
            sharing=_sharing(function),
            model=from_attribute(function.attributes[MODEL]) if MODEL in function.attributes else None,
        )

    def detached(self) -> Prototype:
        """Without the function, which keeps its module and all its weights alive."""
        return Prototype(**{field.name: getattr(self, field.name) for field in fields(Prototype)})


def _parameter(function: Operation, type: Type, is_copied: bool = False) -> Parameter:
    dtype, scalar = dtype_of(type), scalar_of(type)
    if dtype is None or is_scalable(type):
        raise Error(
            f"`@{name_of(function)}` passes a `{type}`, which NumPy cannot hold",
            function.location,
            help="an entry passes f16, bf16, f32, f64, index and integers of up to 64 bits, alone or in arrays",
        )
    limits = None
    if isinstance(scalar, IntegerType | IndexType):
        sign, half = getattr(scalar, "sign", "s"), 1 << scalar.width - 1
        limits = 0 if sign == "u" else -half, half - 1 if sign == "s" else 2 * half - 1
    is_narrow = isinstance(scalar, IntegerType) and dtype.kind != "b" and scalar.width < 8 * dtype.itemsize
    return Parameter(
        type=str(type),
        dtype=dtype,
        shape=array_shape(type),
        is_scalar=element_of(type) is type,
        is_bf16=scalar == BF16,
        is_exact=scalar != BF16 and not is_narrow,
        is_copied=is_copied,
        limits=limits,
    )


def _sharing(function: Operation) -> Sharing:
    arguments, copied = function.body.arguments, copied_on_entry(function)
    written = written_arguments(function) - copied
    buffers = [value for value in arguments if is_memref(value.type) and value.position not in copied]
    apart, may_be_same, entangled, restricted = [], [], set[int](), restricted_pairs(function)
    for a, b in combinations(buffers, 2) if written else ():
        if a.position in written or b.position in written:
            is_promised = are_marked_apart(a, b) or (a, b) in restricted
            if is_promised or not (accepts_row_major(a.type) and accepts_row_major(b.type)):
                apart.append((a.position, b.position))
            else:
                entangled |= {a.position, b.position}
                if are_marked_same_or_apart(a, b):
                    may_be_same.append((a.position, b.position))
    unchanging = [(value.position, at) for value in arguments if is_tensor(value.type) for at in sorted(written)]
    return Sharing(
        tuple(sorted(written)), (*apart, *may_be_same), tuple(unchanging), tuple(sorted(entangled)), tuple(may_be_same)
    )
