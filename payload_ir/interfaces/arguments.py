"""A function's type, and the marks on its arguments that bind its callers."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr, Attribute, DenseArrayAttr, DictionaryAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType, MemRefType, TensorType, is_tensor
from payload_ir.support.errors import Error

COPY_ON_ENTRY = "payload.copy_on_entry"
"""A unit attribute, on a buffer argument that was a tensor and that the function writes."""
NO_ALIAS = "llvm.noalias"
"""A unit attribute, on a buffer argument that shares no memory with any other."""
APART_FROM = "payload.apart_from"
"""The positions of the other buffer arguments that this one shares no element with."""
SAME_OR_APART_FROM = "payload.same_or_apart_from"
"""The positions of the other buffer arguments that are either this very array, or share no element with it."""
PAIR_MARKS = (APART_FROM, SAME_OR_APART_FROM)
READ_ONLY = "llvm.readonly"
"""A unit attribute, on an array argument that a function without a body does not write."""
IN_PLACE = "payload.in_place"
"""A unit attribute, on a function without a body whose array results are as `updated_arguments` says."""


def updated_arguments(type: FunctionType) -> dict[int, int] | None:
    """A C function returns no array: it updates its last array arguments, one for each array result.

    Gives the argument for each such result, or None if the types do not allow that.
    """
    arguments, results = (
        [(at, each) for at, each in enumerate(side) if isinstance(each, TensorType | MemRefType)]
        for side in (type.inputs, type.results)
    )
    pairs = list(zip(reversed(results), reversed(arguments), strict=False))
    agree = all((is_tensor(a), a.rank, a.element) == (is_tensor(b), b.rank, b.element) for (_, a), (_, b) in pairs)
    return {result: argument for (result, _), (argument, _) in pairs} if agree and len(pairs) == len(results) else None


def function_type(function: Operation) -> FunctionType:
    type = function.attribute("function_type", TypeAttr).value
    if not isinstance(type, FunctionType):
        raise Error(f"`{function.name}` needs a function type", function.location)
    return type


def function_taking(value: Value) -> Operation | None:
    """The function that it is an argument of."""
    owner = value.block.op if value.op is None else None
    return owner if owner is not None and owner.has(Trait.FUNCTION) and value.block is owner.body else None


def copied_on_entry(function: Operation) -> set[int]:
    listed = function.find("arg_attrs", ArrayAttr)
    return {at for at in range(len(listed.items) if listed else 0) if COPY_ON_ENTRY in marks_at(function, at)}


def marks_at(function: Operation, position: int) -> dict[str, Attribute]:
    """The attributes of one argument."""
    listed = function.find("arg_attrs", ArrayAttr)
    marks = listed.items[position] if listed else None
    return dict(marks.entries) if isinstance(marks, DictionaryAttr) else {}


def is_read_only(function: Operation, position: int) -> bool:
    return READ_ONLY in marks_at(function, position)


def _marks_of(argument: Value) -> dict[str, Attribute]:
    function = function_taking(argument)
    assert function is not None
    return marks_at(function, argument.position)


def _listed(argument: Value, mark: str) -> tuple[int, ...]:
    listed = _marks_of(argument).get(mark)
    return tuple(map(int, listed.values)) if isinstance(listed, DenseArrayAttr) else ()


def is_marked_unique(argument: Value) -> bool:
    return NO_ALIAS in _marks_of(argument)


def are_marked_apart(a: Value, b: Value) -> bool:
    """For two arguments of one function."""
    return a is not b and any(is_marked_unique(x) or y.position in _listed(x, APART_FROM) for x, y in ((a, b), (b, a)))


def are_marked_same_or_apart(a: Value, b: Value) -> bool:
    """For two arguments of one function."""
    return any(y.position in _listed(x, SAME_OR_APART_FROM) for x, y in ((a, b), (b, a)))


def mark_apart(rewriter: Rewriter, a: Value, b: Value, mark: str = APART_FROM) -> None:
    """Only for what holds of every call in the module: see `analysis.aliasing`. The later one gets the mark."""
    function = function_taking(a)
    assert function is not None
    if not are_marked_apart(a, b):
        earlier, later = sorted((a, b), key=lambda argument: argument.position)
        marks = {**_marks_of(later), mark: DenseArrayAttr(tuple(sorted({*_listed(later, mark), earlier.position})))}
        listed = function.find("arg_attrs", ArrayAttr)
        items = list(listed.items) if listed else [DictionaryAttr(())] * len(function.body.arguments)
        items[later.position] = DictionaryAttr(tuple(sorted(marks.items())))
        rewriter.set_attribute(function, "arg_attrs", ArrayAttr(tuple(items)))
