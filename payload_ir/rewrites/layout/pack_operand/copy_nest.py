"""The loops that fill a packed tensor: those of the original nest that the operand's tile moves with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.footprints import always_runs, is_inside, trips_of
from payload_ir.builders.boxes import BoxBuilder, write_back
from payload_ir.builders.loops import build_for, build_forall
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import build_generic
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, is_tensor
from payload_ir.interfaces.boxes import ONE, Box, Span, Subarray, form_of, whole_box
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value

Put = Callable[[Value, Value], tuple[Operation, Value]]
"""Copies a tile into its slot. Returns the op that does, and the updated slot."""


class Level(NamedTuple):
    """A counter of the original nest. One that the tile does not move with is kept only to see if it runs at all."""

    counter: Value
    span: Range
    is_indexed: bool


class Recipe(NamedTuple):
    """How the nest computes a tile: the counters and ops that `tile` depends on, in program order."""

    tile: Value
    steps: list[Level | Operation]

    @property
    def levels(self) -> list[Level]:
        return [step for step in self.steps if isinstance(step, Level)]


def recipe_for(tile: Value, loops: Sequence[Loop], user: Operation) -> Recipe:
    if not loops:
        return Recipe(tile, [])
    spans = {counter: span for loop in loops for counter, span in zip(loop.counters, loop.ranges, strict=True)}
    subarray = Subarray.behind(tile)
    is_safe = dominates(subarray.root, loops[0].op) and all(map(is_inside, subarray.box, whole_box(subarray.root)))
    guards = {counter for loop in loops if not is_safe and not always_runs(loop) for counter in loop.counters}
    needed: set[Value | Operation] = set()
    pending = [tile, *(value for counter in guards for value in spans[counter].values)]
    while pending:
        value = pending.pop()
        if value in needed or value.op in needed or dominates(value, loops[0].op):
            continue
        if value in spans and value.type == INDEX:
            pending += spans[value].values
        elif value.op is not None and is_pure(value.op):
            pending += [*value.op.operands, *value.op.captured()]
        else:
            raise Refusal(
                f"the operand of `{user.name}` depends on what earlier trips of these loops do",
                user.location,
                help="pack at a loop further in, with `at=`",
            )
        needed.add(value.op or value)
    steps: list[Level | Operation] = []
    for loop in loops:
        steps += [Level(c, spans[c], c in needed) for c in loop.counters if c in needed or c in guards]
        steps += sorted(
            (op for op in needed if isinstance(op, Operation) and op.block is loop.body), key=lambda op: op.order
        )
    return Recipe(tile, steps)


def build_copy_nest(
    rewriter: Rewriter, recipe: Recipe, empty: Value, put: Put, parallel: bool
) -> tuple[Value, Operation, dict[Operation, Operation]]:
    """Returns the packed tensor or buffer, the op that copies a tile into its slot, and each recipe op's clone."""
    values: dict[Value, Value] = {}
    clones: dict[Operation, Operation] = {}
    opened: list[tuple[Loop, Box, list[int]]] = []
    slab = empty
    with ExitStack() as inside:
        for step in recipe.steps:
            if isinstance(step, Operation):
                rewriter.clone(step, values, clones)
                continue
            span = step.span.renamed(values)
            builder = BoxBuilder(rewriter)
            trips = Range(
                0, builder.index(trips_of(span) if step.is_indexed else builder.minimum(trips_of(span), ONE)), 1
            )
            is_parallel = parallel and step.is_indexed and not any(drop for _, _, drop in opened)
            inits = [slab] if is_tensor(slab.type) else []
            loop = build_forall(rewriter, [trips], inits) if is_parallel else build_for(rewriter, trips, inits)
            inside.enter_context(rewriter.before(loop.body.terminator))
            builder, trip, box = BoxBuilder(rewriter), Linear.atom(loop.counters[0]), whole_box(slab)
            if step.is_indexed:
                values[step.counter] = as_value(
                    rewriter, builder.index(form_of(span.lower) + trip * form_of(span.step))
                )
                box = (Span(trip, ONE), *box[1:])
            opened.append((loop, box, [0] if step.is_indexed else []))
            slab = builder.extract(loop.carried[0] if inits else slab, *opened[-1][1:])
        copy, packed = put(values.get(recipe.tile, recipe.tile), slab)
    if not copy.results:
        return empty, copy, clones
    for loop, box, drop in reversed(opened):
        write_back(rewriter, loop, 0, packed, box, drop)
        packed = loop.op.result
    return packed, copy, clones


def copy_into(rewriter: Rewriter, order: Sequence[int], tile: Value, slot: Value) -> tuple[Operation, Value]:
    """Copy a tile to the start of a slot, which an edge tile does not fill. Returns the op and the updated slot."""
    builder, rank = BoxBuilder(rewriter), len(order)
    box = tuple(whole_box(tile)[dimension] for dimension in order)
    indexing = Indexing((AffineMap.projection(rank, order).inverse(), AffineMap.identity(rank)), (False,) * rank)
    part = builder.extract(slot, box)
    copy = build_generic(rewriter, [tile], [part], indexing, lambda elements: elements[:1])
    if not copy.results:
        return copy, slot
    return copy, copy.result if part is slot else insert_slice(rewriter, copy.result, slot, builder.slice(box))
