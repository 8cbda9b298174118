"""Has a structured op read a transposed copy of an input."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.tensors import cast, empty_like, release
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.dialects.linalg.named import build_transpose
from payload_ir.interfaces.structured import updated_by
from payload_ir.rewrites.algebra.generalize import generalize, set_indexing, structured_view
from payload_ir.rewrites.algebra.specialize import name_if_possible
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import static_shape


def check_order(op: Operation, rank: int, order: Sequence[int]) -> list[int]:
    if sorted(order) != list(range(rank)):
        remedy = f"list each of 0 to {rank - 1} once"
        raise Refusal(f"{list(order)} is no order of {rank} dimensions", op.location, help=remedy)
    return list(order)


def transposed(rewriter: Rewriter, source: Value, order: Sequence[int]) -> Value:
    """A new tensor or buffer, whose dimension `i` is dimension `order[i]` of `source`."""
    sizes = sizes_of(rewriter, source)
    source = cast(rewriter, source, source.shaped.with_shape(static_shape(sizes)))
    room = empty_like(rewriter, source, [sizes[dimension] for dimension in order])
    return updated_by(build_transpose(rewriter, source, room, order))[0]


def permuted(rewriter: Rewriter, tensor: Value, order: Sequence[int]) -> Value:
    """Like `transposed`, for a tensor, with as few copies as can be: none, or one in the place of two."""
    if earlier := tensor.defined_by("linalg.transpose"):
        tensor, order = earlier.operand("input"), [earlier.integers("permutation")[at] for at in order]
    return tensor if list(order) == sorted(order) else transposed(rewriter, tensor, order)


def transpose_operand(rewriter: Rewriter, op: Operation, operand: int, order: Sequence[int] | None = None) -> None:
    """By default the last two dimensions swap. A named op stays named if some name says what it then does."""
    view = structured_view(op, "transpose an operand of")
    if operand >= len(view.inputs) or (rank := len(view.maps[operand].results)) < 2:
        raise Refusal(f"operand {operand} of `{op.name}` is not an input of two or more dimensions", op.location)
    order = check_order(op, rank, [*range(rank - 2), rank - 1, rank - 2] if order is None else order)
    if not op.results:
        mark_operands_apart(rewriter, op)
        StructuredTiler(op).check_loops((), (), parallel=False)
    with rewriter.before(op):
        copy = transposed(rewriter, view.inputs[operand], order)
    with rewriter.after(op):
        release(rewriter, copy)
    maps = list(view.maps)
    maps[operand] = AffineMap(view.rank, 0, tuple(maps[operand].results[dimension] for dimension in order))
    generic = generalize(rewriter, op)
    rewriter.set_operand(generic, operand, copy)
    set_indexing(rewriter, generic, Indexing(tuple(maps), view.reductions))
    if generic is not op:
        name_if_possible(rewriter, generic)
