"""A very large vector travels as a tensor: into and out of functions, around loops and along branches.

Bufferization then finds it a buffer, and `large_vectors` turns the reads and writes at each end into loops.
"""

from __future__ import annotations

from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.attributes import TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType, TensorType, Type, VectorType
from payload_ir.interfaces.arguments import function_type
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.native.lowering.large_vectors import is_large


def pass_large_vectors_as_tensors(rewriter: Rewriter, module: Operation, lanes: int) -> None:
    def passed(type: Type) -> Type:
        return TensorType(type.shape, type.element) if isinstance(type, VectorType) and is_large(type, lanes) else type

    for op in list(module.walk()):
        if not _passes_values(op.parent if op.has(Trait.TERMINATOR) and op.parent is not None else op):
            continue
        for position, operand in enumerate(op.operands):
            if (type := passed(operand.type)) is not operand.type:
                with rewriter.before(op):
                    rewriter.set_operand(op, position, _written(rewriter, operand, type))
        arguments = (argument for region in op.regions for block in region.blocks for argument in block.arguments)
        for value in (*op.results, *arguments):
            if (type := passed(value.type)) is not value.type:
                _retype(rewriter, value, type)
        if op.has(Trait.FUNCTION):
            old = function_type(op)
            new = FunctionType(tuple(map(passed, old.inputs)), tuple(map(passed, old.results)))
            rewriter.set_attribute(op, "function_type", TypeAttr(new))


def _passes_values(op: Operation) -> bool:
    if op.definition.flow is not None:
        return not (is_loop(op) and Loop(op).reduces)
    return op.has(Trait.FUNCTION) or op.has(Trait.CALL)


def _written(rewriter: Rewriter, vector: Value, type: Type) -> Value:
    rank, empty = vector.shaped.rank, rewriter.value("tensor.empty", [], type)
    return build_write(rewriter, vector, empty, [0] * rank, range(rank), [True] * rank).result


def _retype(rewriter: Rewriter, value: Value, type: Type) -> None:
    shape, rank = value.shaped.shape, value.shaped.rank
    rewriter.set_type(value, type)
    with rewriter.after_definition(value):
        vector = build_read(rewriter, value, [0] * rank, shape, range(rank), [True] * rank)
    rewriter.replace_uses(value, vector, lambda use: use.op is not vector.op)
