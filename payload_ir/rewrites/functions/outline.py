"""Moving an op into a function of its own."""

from __future__ import annotations

from payload_ir.analysis.effects import is_pinned
from payload_ir.builders.symbols import add_symbol, build_call
from payload_ir.core.attributes import TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.memory import Lifetime
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import unused_name
from payload_ir.core.types import FunctionType, is_memref
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.buffers.allocations import lifetime_of
from payload_ir.support.errors import Refusal


def outline(rewriter: Rewriter, op: Operation, name: str) -> tuple[Operation, Operation]:
    """Returns the function and its call. Constants are copied in, and the arguments that it updates come last."""
    check_stands_alone(op, "outline")
    if any(is_memref(r.type) for r in op.results) and any(lifetime_of(inner) is Lifetime.STACK for inner in op.walk()):
        raise Refusal("a buffer on the stack could not leave the new function", op.location, help="use `memref.alloc`")
    updated = updated_by(op)
    used = list(dict.fromkeys([*(v for v in (*op.operands, *op.captured()) if v not in updated), *updated]))
    passed = [value for value in used if value.op is None or not value.op.has(Trait.CONSTANT)]
    type = FunctionType(tuple(value.type for value in passed), tuple(result.type for result in op.results))
    function = add_symbol(rewriter, op, "func.func", unused_name(op, name), {"function_type": TypeAttr(type)}, 1)
    body = rewriter.add_block(function.regions[0], type.inputs)
    with rewriter.before(op):
        call = build_call(rewriter, function, passed)
    for old, new in zip(op.results, call.results, strict=True):
        rewriter.replace_uses(old, new)
    inside = dict(zip(passed, body.arguments, strict=True))
    with rewriter.at_end(body):
        for value in used:
            if value.op is not None and value not in inside:
                rewriter.clone(value.op, inside)
        rewriter.move(op)
        rewriter.create("func.return", op.results)
    for old, new in inside.items():
        new.name = old.name
        rewriter.replace_uses(old, new, lambda use: function.contains(use.op))
    return function, call


def updated_by(op: Operation) -> tuple[Value, ...]:
    """The operands that an op's results go on from, in order."""
    return Loop(op).inits if is_loop(op) else op.destinations


def check_stands_alone(op: Operation, verb: str) -> None:
    """That a call could take the op's place."""
    around = list(op.ancestors())
    is_part = any(is_structured(outer) for outer in around) or any(o.has(Trait.TERMINATOR) for o in around[:1])
    if is_pinned(op) or is_part or not any(outer.has(Trait.FUNCTION) for outer in around):
        remedy = "name a loop or a linalg op inside a function"
        raise Refusal(f"cannot {verb} this `{op.name}`: it is not a statement of its own", op.location, help=remedy)
