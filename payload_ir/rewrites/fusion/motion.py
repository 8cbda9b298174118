"""Moving ops up to where a tile needs them, and erasing what a tile has replaced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from payload_ir.analysis.effects import is_dead
from payload_ir.analysis.footprints import needed_before
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import Span, form_of, values_in
from payload_ir.symbolic.indices import as_value


def hoist(rewriter: Rewriter, forms: Iterable[Linear | Span], anchor: Operation) -> None:
    """Move what these sums count in before `anchor`. They must be `is_fixed_before` it."""
    needed = needed_before(values_in(forms), anchor)
    assert needed is not None, "the sums are not fixed before the anchor"
    with rewriter.before(anchor):
        for op in needed:
            rewriter.move(op)


def answer_size(rewriter: Rewriter, dim: Operation) -> bool:
    """Give the uses of a `tensor.dim` the size as earlier values know it, if they do, so that it holds nothing up."""
    form = form_of(dim.result)
    if {dim.result, dim.operand("source")} & set(values_in([form])):
        return False
    with rewriter.before(dim):
        rewriter.replace_uses(dim.result, as_value(rewriter, BoxBuilder(rewriter).index(form)))
    return True


def erase_unused(
    rewriter: Rewriter, ops: Iterable[Operation | None], heirs: Mapping[Operation, Operation] | None = None
) -> None:
    """Erase the dead among these ops, and whatever only they used. The handles of each go to its heir, if any."""
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op is not None and op.block is not None and op.results and is_dead(op):
            pending += [value.op for value in (*op.operands, *(op.captured() if op.regions else ()))]
            if heirs and op in heirs:
                rewriter.succeed(op, [heirs[op]])
            rewriter.erase(op)
