"""Turns a named linalg op into the `linalg.generic` that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.structured import indexing_attributes
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support.errors import Refusal


def structured_view(op: Operation, action: str, on_tensors: bool = False) -> Structured:
    """Refuse an op that `action` cannot work on."""
    if not is_structured(op):
        raise Refusal(
            f"cannot {action} `{op.name}`, which is not a structured op",
            op.location,
            help="give a `linalg.generic` or a named op such as `linalg.matmul`, or `decompose` this op first",
        )
    if on_tensors and not op.results:
        raise Refusal(f"cannot {action} `{op.name}` on buffers", op.location, help="do this before `bufferize`")
    return Structured(op)


def move_into_generic(
    rewriter: Rewriter, op: Operation, inputs: Sequence[Value], inits: Sequence[Value], indexing: Indexing
) -> Operation:
    """A new generic op that takes over the body and the annotations of `op`. The caller then replaces `op`."""
    own = {SEGMENT_SIZES, *(each.name for each in op.definition.properties if op.name != "linalg.generic")}
    attributes = {name: value for name, value in op.attributes.items() if name not in own}
    types = [init.type for init in inits if isinstance(init.type, TensorType)]
    operands = {"inputs": inputs, "outputs": inits}
    generic = rewriter.create("linalg.generic", operands, types, attributes | indexing_attributes(indexing), regions=1)
    rewriter.move_blocks(op.regions[0], generic.regions[0])
    return generic


def generalize(rewriter: Rewriter, op: Operation) -> Operation:
    """A generic op is left as it is."""
    view = structured_view(op, "generalize")
    if op.name == "linalg.generic":
        return op
    with rewriter.before(op):
        generic = move_into_generic(rewriter, op, view.inputs, view.inits, Indexing(view.maps, view.reductions))
    rewriter.replace(op, generic)
    return generic


def set_indexing(rewriter: Rewriter, generic: Operation, indexing: Indexing) -> None:
    for name, attribute in indexing_attributes(indexing).items():
        rewriter.set_attribute(generic, name, attribute)
