"""Reorders the loops of a structured op."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import generalize, set_indexing, structured_view
from payload_ir.rewrites.reordering import allow_reordering
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.support.errors import Refusal


def interchange(rewriter: Rewriter, op: Operation, order: Sequence[int]) -> Operation:
    """Loop `order[i]` becomes loop `i`. A named op becomes generic, unless the order is the one it has."""
    view = structured_view(op, "interchange")
    if list(order) in ([], list(range(view.rank))):
        return op
    if sorted(order) != list(range(view.rank)):
        raise Refusal(
            f"`{op.name}` has {view.rank} loops, and {list(order)} is no order of them",
            op.location,
            help=f"list the loops from 0 to {view.rank - 1}, each once",
        )
    mark_operands_apart(rewriter, op)
    StructuredTiler(op).check_loops(order, unit=order, parallel=False)  # tiles of size 1 run in just this order
    allow_reordering(rewriter, op, order, order)
    generic = generalize(rewriter, op)
    renumbering = AffineMap.projection(view.rank, order).inverse()
    maps = tuple(map.compose(renumbering) for map in view.maps)
    set_indexing(rewriter, generic, Indexing(maps, tuple(view.reductions[loop] for loop in order)))
    for index in Structured(generic).index_ops():
        rewriter.set_attribute(index, "dim", IntegerAttr(order.index(loop_of(index))))
    return generic
