"""Bufferization lets an elementwise op overwrite an input that is no longer needed. It cannot see that in loops."""

from __future__ import annotations

from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import byte_size
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.vectorize.hints import is_nontemporal
from payload_ir.target import Target

_PATIENCE = 64  # earlier states of a tensor that are looked back through


def update_an_input(rewriter: Rewriter, view: Structured, target: Target) -> None:
    """Make such an input the op's destination, if a second tensor of its size would crowd the cache."""
    op, last = view.op, len(view.inputs)
    if len(op.results) != 1 or not is_blank_tensor(view.inits[0].op) or view.reads(last) or is_nontemporal(op):
        return
    type, old = op.result.shaped, view.argument(last)
    if not type.is_static or type.count * byte_size(type.element) <= target.l2_bytes or old is None:
        return
    for position, value in enumerate(view.inputs if view.maps[last].is_permutation else ()):
        is_in_step = value.type == type and view.maps[position] == view.maps[last]
        if is_in_step and (element := view.argument(position)) and value.block is op.block and _is_temporary(value):
            rewriter.replace_uses(element, old)
            rewriter.set_operand(op, last, value)
            return


def _is_temporary(value: Value) -> bool:
    """Whether it was computed in a tensor of its own, for one reader."""
    state: Value | None = value
    for _ in range(_PATIENCE):
        if state is None or state.block is not value.block or is_blank_tensor(state.op):
            break
        state = same_shape_source(state) if len(state.uses) == 1 else None
    return state is not None and state is not value and is_blank_tensor(state.op)
