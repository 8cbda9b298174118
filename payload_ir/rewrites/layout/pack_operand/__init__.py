"""Copy the tiles of an operand into one contiguous tensor or buffer, in the order in which the loops read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.bounds import is_nonnegative, upper_bound
from payload_ir.analysis.footprints import is_fixed_before, trips_of
from payload_ir.analysis.narrow_products import dot_product_of
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.tensors import release
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import Effect, EffectKind, Indexing, Resource
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType
from payload_ir.interfaces.boxes import ONE, ZERO, Span, form_of, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import generalize, set_indexing, structured_view
from payload_ir.rewrites.fusion.motion import erase_unused, hoist
from payload_ir.rewrites.layout.pack_operand.absorb import absorb_producers
from payload_ir.rewrites.layout.pack_operand.copy_nest import Put, build_copy_nest, copy_into, recipe_for
from payload_ir.support.errors import Note, Refusal
from payload_ir.target import Target

__all__ = ["loops_between", "pack_operand", "packed_tile"]

_LARGEST_SLOT = 1 << 16  # a looser bound on a size than this comes from its type, and not from a tile


def pack_operand(
    rewriter: Rewriter,
    op: Operation,
    target: Target,
    operand: int,
    at: Operation | None = None,
    order: Sequence[int] | None = None,
) -> list[Operation]:
    """Pack what one trip of `at` reads or, without it, what the whole nest does. Returns the ops that copy.

    The packed tensor has a dimension for each loop between that the tile moves with, then the tile's own in `order`.
    """
    view = _checked(op, operand)
    source = op.operands[operand]
    order = _tile_order(view, operand, order, target)
    loops = loops_between(op, at)
    tile, copy, clones = packed_tile(
        rewriter, op, source, loops, order, partial(copy_into, rewriter, order), at is None
    )
    if order != sorted(order):
        maps = list(view.maps)
        maps[operand] = AffineMap(view.rank, 0, tuple(maps[operand].results[dimension] for dimension in order))
        op = generalize(rewriter, op)
        set_indexing(rewriter, op, Indexing(tuple(maps), view.reductions))
    rewriter.set_operand(op, operand, tile)
    erase_unused(rewriter, [source.op], clones)
    return absorb_producers(rewriter, copy)


def packed_tile(
    rewriter: Rewriter,
    op: Operation,
    source: Value,
    loops: Sequence[Loop],
    order: Sequence[int],
    put: Put,
    parallel: bool,
) -> tuple[Value, Operation, dict[Operation, Operation]]:
    """Gather `source` for all trips before `loops`. Returns its slot as `op` sees it, the copy, and the clones."""
    anchor = loops[0].op if loops else op
    recipe = recipe_for(source, loops, op)
    if isinstance(source.type, MemRefType):
        _check_unchanged(rewriter, op, source, anchor)
    indexed = [level for level in recipe.levels if level.is_indexed]
    sizes = [whole_box(source)[dimension].size for dimension in order]
    shape = [_largest(rewriter, size, anchor, op) for size in (*(trips_of(level.span) for level in indexed), *sizes)]
    with rewriter.before(anchor):
        empty = BoxBuilder(rewriter).empty(source, tuple(Span(ZERO, size) for size in shape))
        packed, copy, clones = build_copy_nest(rewriter, recipe, empty, put, parallel)
    with rewriter.after(anchor):
        release(rewriter, empty)

    trips = [(Linear.atom(level.counter) - form_of(level.span.lower)) // form_of(level.span.step) for level in indexed]
    slot = (*(Span(trip, ONE) for trip in trips), *(Span(ZERO, size) for size in sizes))
    with rewriter.before(op):
        tile = BoxBuilder(rewriter).extract(packed, slot, range(len(trips)))
    return tile, copy, clones


def _checked(op: Operation, operand: int) -> Structured:
    view = structured_view(op, "pack an operand of")
    inputs = [
        at
        for at, value in enumerate(view.inputs)
        if isinstance(value.type, TensorType | MemRefType) and value.type.rank
    ]
    if operand not in inputs:
        raise Refusal(
            f"operand {operand} of `{op.name}` is not an input tensor or buffer",
            op.location,
            help=f"give one of {inputs}" if inputs else None,
        )
    return view


def _check_unchanged(rewriter: Rewriter, op: Operation, buffer: Value, during: Operation) -> None:
    """The copy is made before `during` starts, so that must not change the buffer."""
    aliasing = Aliasing()
    for inner in during.walk():
        effects = inner.definition.effects(inner)
        for effect in [Effect(EffectKind.WRITE)] if effects is None else effects:
            changes = effect.on is Resource.MEMORY and effect.kind in (EffectKind.WRITE, EffectKind.FREE)
            if changes and not (effect.buffer and aliasing.assume_apart(buffer, effect.buffer, during)):
                raise Refusal(
                    f"this operand of `{op.name}` may change after it is copied",
                    op.location,
                    [Note(inner.location, f"`{inner.name}` may write it")],
                    "pack at a loop further in, with `at=`" if inner is not op else None,
                )
    aliasing.mark(rewriter)


def _tile_order(view: Structured, operand: int, order: Sequence[int] | None, target: Target) -> list[int]:
    """The terms that one instruction sums go last, and `order` need not count their dimension."""
    forms, positions = view.maps[operand].forms, view.maps[operand].positions
    terms = [at for at, loop in enumerate(positions) if loop == view.rank - 1 and dot_product_of(view, target)]
    others = [at for at in range(len(forms)) if at not in terms]
    if order is None:
        used = [[leaf.position for leaf in form.leaves() if isinstance(leaf, Dim)] for form in forms]
        return [*sorted(others, key=lambda at: not all(view.reductions[loop] for loop in used[at])), *terms]
    if sorted(order) == list(range(len(others))):
        return [*(others[at] for at in order), *terms]
    if sorted(order) != list(range(len(forms))):
        raise Refusal(
            f"operand {operand} has {len(forms)} dimensions, and {list(order)} is no order of them",
            view.op.location,
            help=f"list each of 0 to {len(forms) - 1} once",
        )
    return list(order)


def loops_between(op: Operation, at: Operation | None) -> list[Loop]:
    """Outermost first."""
    if at is not None and not at.contains(op):
        raise Refusal(f"`{op.name}` is not inside this loop", op.location, help="`at` must be a loop around the op")
    loops = []
    for parent in op.ancestors():
        if parent is at or (at is None and not is_loop(parent)):
            break
        if not is_loop(parent):
            raise Refusal(
                f"`{parent.name}` lies between this loop and `{op.name}`, so its tiles may never be read",
                parent.location,
                help="pack at a loop further in",
            )
        loops.append(Loop(parent))
    return loops[::-1]


def _largest(rewriter: Rewriter, size: Linear, anchor: Operation, op: Operation) -> Linear:
    """A size, known before `anchor`, that has room for `size` on every trip."""
    bound, is_fixed = upper_bound(size), is_fixed_before([size], anchor)
    if bound is not None and (bound <= _LARGEST_SLOT or not size.terms or not is_fixed):
        return Linear(max(bound, 0))
    if not is_fixed:
        raise Refusal(
            f"the tiles of `{op.name}` have a size or a number with no known bound",
            op.location,
            help="pack at a loop further in, or tile with constant sizes",
        )
    hoist(rewriter, [size], anchor)
    with rewriter.before(anchor):
        return size if is_nonnegative(size) else BoxBuilder(rewriter).maximum(size, ZERO)
