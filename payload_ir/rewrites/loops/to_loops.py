"""Spells a structured op out as a nest of scalar loops."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.loops import build_nest
from payload_ir.builders.structured import clone_body, loop_extents
from payload_ir.core.affine import AffineMap
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType
from payload_ir.interfaces.loops import Range
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value


def convert_to_loops(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Replace `op` by an `scf.for` per loop, and return them outermost first. Tensors are carried through them."""
    if not is_structured(op):
        raise Refusal(f"`{op.name}` is not a structured op", op.location, help="`decompose` it first")
    structured = Structured(op)
    first_init = len(structured.inputs)

    def body(counters: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
        def indices(map: AffineMap) -> list[Value]:
            return [as_value(rewriter, form) for form in map.apply([Linear.atom(counter) for counter in counters])]

        operands = [*structured.inputs, *(carried or structured.inits)]
        elements = [
            _read(rewriter, operand, indices(map)) if structured.reads(position) else operand
            for position, (operand, map) in enumerate(zip(operands, structured.maps, strict=True))
        ]
        yielded = clone_body(rewriter, op, elements, counters.__getitem__)
        writes = zip(yielded, operands[first_init:], structured.init_maps, strict=True)
        return [result for value, init, map in writes for result in _write(rewriter, value, init, indices(map))]

    with rewriter.before(op):
        spans = [Range(0, extent) for extent in loop_extents(rewriter, structured)]
        loops, results = build_nest(rewriter, spans, structured.inits if op.results else (), body)
    rewriter.replace(op, results)
    return [loop.op for loop in loops]


def _read(rewriter: Rewriter, operand: Value, indices: Sequence[Value]) -> Value:
    type = operand.type
    if not isinstance(type, TensorType | MemRefType):
        return operand
    name = "tensor.extract" if isinstance(type, TensorType) else "memref.load"
    return rewriter.value(name, [operand, *indices], type.element)


def _write(rewriter: Rewriter, element: Value, init: Value, indices: Sequence[Value]) -> Sequence[Value]:
    if isinstance(init.type, TensorType):
        return rewriter.create("tensor.insert", [element, init, *indices], [init.type]).results
    return rewriter.create("memref.store", [element, init, *indices]).results
