"""What the vectorizer must know of a structured op, and the reasons to refuse one."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import frozen

from payload_ir.analysis.bounds import lower_bound, upper_bound
from payload_ir.analysis.combiners import Combiner, combiner_of
from payload_ir.analysis.dependences import mark_operands_apart, ordered_effect, overlapping_buffer
from payload_ir.builders.structured import loop_extents
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, IndexType, IntegerType, element_of
from payload_ir.interfaces.structured import Structured
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import linear

_MAX_LOOPS = 64


@frozen
class ExaminedOp:
    structured: Structured
    extents: tuple[Linear, ...]
    bounds: tuple[int | None, ...]
    """The most that each extent can be."""
    reductions: tuple[int, ...]
    """The loops that revisit an element of some destination, whatever the op calls them."""
    accumulators: tuple[int, ...]
    """The destinations that those loops revisit. Each iteration has its own element of the others."""
    combiners: Mapping[int, Combiner]
    """One for each accumulator, or none at all if any of them must be updated in order."""


def examine(rewriter: Rewriter, structured: Structured) -> ExaminedOp:
    """Builds the ops that hold the extents."""
    _check_types(structured)
    mark_operands_apart(rewriter, structured.op)
    _check_memory(structured)
    extents = [linear(extent) for extent in loop_extents(rewriter, structured)]
    bounds = [upper_bound(extent) for extent in extents]
    extents = [Linear(b) if b is not None and lower_bound(e) == b else e for e, b in zip(extents, bounds, strict=True)]
    revisiting: list[tuple[int, ...]] = []
    for map in structured.init_maps:
        if not map.is_projected_permutation(allow_zeros=True):
            raise _refusal(structured, f"it writes through `{map}`, and only plain loop counters can index a result")
        revisiting.append(tuple(d for d in range(structured.rank) if d not in map.used_dims and extents[d] != 1))
    if len(set(revisiting) - {()}) > 1:
        raise _refusal(structured, "its results are reduced over different loops")
    accumulators = tuple(i for i, loops in enumerate(revisiting) if loops)
    combiners = {i: combiner for i in accumulators if (combiner := combiner_of(structured, i))}
    return ExaminedOp(
        structured,
        tuple(extents),
        tuple(bounds),
        max(revisiting, default=()),
        accumulators,
        combiners if len(combiners) == len(accumulators) else {},
    )


def _refusal(structured: Structured, cause: str) -> Refusal:
    op = structured.op
    return Refusal(f"`{op.name}` cannot be vectorized: {cause}", op.location, help="leave it to run as scalar loops")


def _check_types(structured: Structured) -> None:
    if structured.rank > _MAX_LOOPS:
        raise _refusal(structured, f"it has more than {_MAX_LOOPS} loops")
    body = structured.op.body
    types = [element_of(operand.type) for operand in structured.op.operands]
    for type in [*types, *(result.type for op in body for result in op.results)]:
        if not isinstance(type, IntegerType | IndexType | FloatType):
            raise _refusal(structured, f"a vector cannot hold `{type}`")
    if any(index.parent is not structured.op for index in structured.index_ops()):
        raise _refusal(structured, "it reads a loop counter inside a nested region")


def _check_memory(structured: Structured) -> None:
    """Blocks reorder the iterations, so none may see what another writes, but through its own destination element."""
    if (writer := ordered_effect(structured.op)) is not None:
        raise _refusal(structured, f"`{writer.name}` in its body may write to memory")
    if overlapping_buffer(structured.op) is not None:
        raise _refusal(structured, "it writes a buffer that may overlap another that it uses")
