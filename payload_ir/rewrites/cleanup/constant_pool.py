"""Keeps one op for each constant, at the top of its function."""

from __future__ import annotations

from collections.abc import Hashable

from payload_ir.core.attributes import Attribute, DialectAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import Type


def materialize(rewriter: Rewriter, attribute: Attribute, type: Type) -> Value:
    """A new op for a constant that a fold gave."""
    if isinstance(attribute, DialectAttr) and attribute.name == "ub.poison":
        return rewriter.value("ub.poison", (), type)
    return rewriter.value("arith.constant", (), type, value=attribute)


def may_be_isolated(op: Operation) -> bool:
    """Whether the op's regions may be barred from using outside values, as those of an unknown op may."""
    return op.has(Trait.ISOLATED) or not op.definition.name


class ConstantPool:
    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.kept: dict[Hashable, Operation] = {}
        self.last: dict[Block, Operation] = {}

    def share(self, op: Operation) -> None:
        """Replace a constant by the one that is kept for its value, or else hoist it and keep it."""
        rewriter, home = self.rewriter, _home(op)
        key = home, op.name, op.result.type, frozenset(op.attributes.items())
        kept = self.kept.get(key)
        if kept is op:
            return
        if kept is not None and kept.block is home:
            if op.block is home and op.is_before(kept):
                with rewriter.at_start(home):
                    rewriter.move(kept)
            rewriter.replace(op, kept)
            return
        self.kept[key] = op
        last = self.last.get(home)
        if op.block is not home or (op.previous is not None and op.previous is not last):
            in_order = last is not None and last.block is home and (op.block is not home or last.is_before(op))
            with rewriter.after(last) if last is not None and in_order else rewriter.at_start(home):
                rewriter.move(op)
        self.last[home] = op


def _home(op: Operation) -> Block:
    """The outermost entry block that is certain to be visible from `op`."""
    while (parent := op.parent) is not None and parent.block is not None and not may_be_isolated(parent):
        op = parent
    assert op.block is not None and op.block.region is not None
    return op.block.region.blocks[0]
