"""Work on constants alone, such as transposing and packing weights, is done once, at compile time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.analysis.effects import is_pure
from payload_ir.core.attributes import Blob, DenseResourceAttr, StringAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType, TensorType, is_memref
from payload_ir.dialects.math import is_approximated
from payload_ir.interfaces.views import viewed
from payload_ir.native import targets
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.support.errors import Error
from payload_ir.symbolic.constants import splat_of
from payload_ir.target import Target

_GROWTH = 2  # packing pads a little; an op that grows its data by more is cheaper to run than to read

Evaluate = Callable[[Operation, Target], Sequence[memoryview]]
"""Gives the bytes of each result of a function without arguments."""


def precompute(rewriter: Rewriter, entry: Operation, target: Target, evaluate: Evaluate) -> None:
    """Code for another processor gives other last bits of `exp` and the like, so those then wait for run time."""
    is_foreign = not targets.runs_here(target)
    ops, wanted = _constant_work(entry.body, lambda op: is_foreign and _approximates(op))
    if not wanted:
        return
    try:
        contents = evaluate(_function_of(entry, ops, wanted), targets.host() if is_foreign else target)
    except Error:
        return  # the ops stay, and fail where they are
    for value, data in zip(wanted, contents, strict=True):
        with rewriter.after_definition(value):
            attribute = DenseResourceAttr(value.shaped, Blob("precomputed", data))
            rewriter.replace_uses(value, rewriter.value("arith.constant", (), value.type, value=attribute))
    for op in reversed(ops):
        if not any(result.uses for result in op.results):
            rewriter.erase(op)  # it has run without failing, which `dce` cannot know
    dce(rewriter, entry)


def precomputed_ops(block: Block) -> set[Operation]:
    """Those that `precompute` would take out of an entry's block, for this processor."""
    ops, wanted = _constant_work(block, lambda op: False)
    gone = {value.op for value in wanted if value.op}
    for op in reversed(ops):
        if all(user.ancestor_in(block) in gone for result in op.results for user in result.users):
            gone.add(op)
    return gone


def _size(value: Value) -> int | None:
    return (value.type.count if value.type.is_static else None) if isinstance(value.type, TensorType) else 1


def _approximates(op: Operation) -> bool:
    return op.name == "linalg.softmax" or any(map(is_approximated, op.walk()))


def _constant_work(block: Block, must_wait: Callable[[Operation], bool]) -> tuple[list[Operation], list[Value]]:
    """The ops that depend on no argument, and the tensors that they compute for the others."""
    data: dict[Value, int] = {}  # the elements of real data in each known value; none in fills and the like
    computed: dict[Value, None] = {}
    ops = []
    for op in block.without_terminator():
        if not all(operand in data for operand in op.operands) or any(is_memref(r.type) for r in op.results):
            continue
        inputs = dict.fromkeys([*op.operands, *op.captured()])
        if not all(value in data for value in inputs) or not is_pure(op) or must_wait(op):
            continue
        sizes, held = [_size(result) for result in op.results], sum(data[value] for value in inputs)
        if op.has(Trait.CONSTANT) and splat_of(op.result) is None:
            held = sizes[0] or 0
        if held and any(size is None or size > _GROWTH * held for size in sizes):
            continue
        ops.append(op)
        data.update({result: (size or 0) if held else 0 for result, size in zip(op.results, sizes, strict=True)})
        source = viewed(op.results[0]) if op.results else None
        if held and inputs and (source is None or source in computed):
            computed.update(dict.fromkeys(result for result in op.results if isinstance(result.type, TensorType)))
    known = set(ops)
    return ops, [value for value in computed if any(user.ancestor_in(block) not in known for user in value.users)]


def _function_of(entry: Operation, ops: Sequence[Operation], results: Sequence[Value]) -> Operation:
    module = Operation("builtin.module", regions=[Region([Block()])], location=entry.location)
    rewriter = Rewriter()
    type = TypeAttr(FunctionType((), tuple(value.type for value in results)))
    with rewriter.at_end(module.body):
        function = rewriter.create(
            "func.func", attributes={"sym_name": StringAttr("main"), "function_type": type}, regions=1
        )
    values: dict[Value, Value] = {}
    with rewriter.at_end(rewriter.add_block(function.regions[0])):
        for op in ops:
            rewriter.clone(op, values)
        rewriter.create("func.return", [values[value] for value in results])
    return function
