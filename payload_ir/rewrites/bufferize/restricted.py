"""A tensor from `to_tensor restrict` lives in that buffer, which must then stay as it is while the tensor is in use."""

from __future__ import annotations

from functools import cache

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.call_graph import CallGraph
from payload_ir.analysis.origins import buffers_changed_by, is_restricted
from payload_ir.core.definition import EffectKind, Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_memref, is_tensor
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.bufferize.bufferizable import accesses_of, is_insertion


def copy_where_overwritten(rewriter: Rewriter, root: Operation) -> None:
    """Take `restrict` off wherever the buffer may change too soon, and `writable` wherever a change would show."""
    aliasing = Aliasing()
    graph = cache(lambda: CallGraph([root, *root.ancestors()][-1]))

    @cache
    def writes_in(block: Block) -> list[tuple[Operation, Value | None]]:
        return [(op, buffer) for op in block for inner in op.walk() for buffer in buffers_changed_by(inner)]

    for op in [op for op in root.walk() if is_restricted(op)]:
        block, buffer, users = op.result.block, op.operand("buffer"), _users(op.result)
        assert block.region is not None
        outermost = [user.ancestor_in(block) for user in users]
        last = max(filter(None, outermost), key=lambda user: user.order, default=op)
        puts_back = False
        if None in outermost or last.successors:  # it lives on in other blocks
            writes = [write for other in block.region.blocks for write in writes_in(other)]
        else:
            puts_back = is_insertion(last) and aliasing.are_identical(last.operand("dest"), buffer)
            end = last.order - puts_back
            writes = [(writer, changed) for writer, changed in writes_in(block) if op.order < writer.order <= end]
        changed = (other for _, other in writes if other is None or is_memref(other.type))
        function = last.parent if last.has(Trait.RETURN) else None
        outlives = function is not None and aliasing.is_from_outside(buffer) and graph().calls_to[function]
        if outlives or any(other is None or aliasing.may_overlap(buffer, other, op.parent) for other in changed):
            rewriter.set_attribute(op, "restrict", None)
        elif "writable" in op.attributes and _may_be_seen(aliasing, op, last if puts_back else None):
            rewriter.set_attribute(op, "writable", None)


def _may_be_seen(aliasing: Aliasing, op: Operation, put_back: Operation | None) -> bool:
    """Whether the buffer's elements may be used after `op` has made a tensor of it, and before they are replaced."""
    buffer = op.operand("buffer")
    is_outside = aliasing.is_from_outside(buffer)
    if put_back is None:
        base = base_of(buffer)
        is_new = base.op is not None and base.op.definition.allocation is not None and base.block is op.block
        if is_outside or not is_new or op.result.block.terminator.successors:
            return True
    later = op.next
    while later is not None and later is not put_back:
        for inner in later.walk():
            effects = inner.definition.effects(inner)
            if effects is None and is_outside:
                return True
            only_frees = bool(effects) and all(effect.kind is EffectKind.FREE for effect in effects or ())
            used = () if only_frees or inner.has(Trait.SIZE_QUERY) else inner.operands
            if any(is_memref(other.type) and aliasing.may_overlap(buffer, other, op.parent) for other in used):
                return True
        later = later.next
    return False


def _users(tensor: Value) -> list[Operation]:
    """Of the tensor, and of all that may come to live in its buffer."""
    tensors, users = [tensor], dict[Operation, None]()
    seen = set[Value]()
    for value in tensors:
        for use in () if value in seen else value.uses:
            op, accesses = use.op, accesses_of(use.op)
            owner = op.parent if op.has(Trait.TERMINATOR) and not op.has(Trait.RETURN) else op
            if accesses is not None:
                tensors += [a.result for a in accesses if a.position == use.position and a.result is not None]
            elif owner is not None:
                tensors += [result for result in owner.results if is_tensor(result.type)]
            users[op] = None
        seen.add(value)
    return list(users)
