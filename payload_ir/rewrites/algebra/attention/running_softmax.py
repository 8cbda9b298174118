"""`softmax(scores) @ values` in one loop over blocks of terms, with a running maximum, total and result.

The maximum starts at the lowest finite number, so a score of -inf always weighs 0, and a row is empty if its total is.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

from payload_ir.analysis.bounds import is_nonnegative, upper_bound
from payload_ir.analysis.effects import is_speculatable
from payload_ir.analysis.footprints import divides
from payload_ir.analysis.formulas import TERM, Formula, extremes, number
from payload_ir.analysis.softmax_masks import within
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import build_if, build_nest, compare
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import copy_labels
from payload_ir.builders.tensors import cast
from payload_ir.core.affine import Dim
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32, I1, Type
from payload_ir.dialects.arith.reals import FLOAT_PREDICATES
from payload_ir.interfaces.boxes import ZERO, Box, Span
from payload_ir.interfaces.loops import Range
from payload_ir.rewrites.algebra.attention.blocks import Axes, Block, Blocks, formula
from payload_ir.rewrites.algebra.attention.matching import DEPTH, MANY_ROWS, Attention, Scores, attention_of
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.tiling.tile import tile
from payload_ir.symbolic.constants import constant

_MOST_PADDED = 256  # rows. A looser bound is not a tile's size.
_ROW_BY_ROW = 4  # so few rows are faster one at a time than in a tile that is filled up


def running_softmax(rewriter: Rewriter, op: Operation, size: int) -> list[Operation]:
    """Returns the products that give a block's scores. The op's handles go to the one that adds a block's values."""
    attention = attention_of(op)
    products: dict[Operation, Operation] = {}

    def in_blocks() -> list[Value]:
        return [cast(rewriter, _Writer(rewriter, attention, size, products).write(), op.result.type)]

    with rewriter.before(op):
        if _may_be_mostly_padding(attention):
            is_short = compare(rewriter, "sle", BoxBuilder(rewriter).index(_rows(attention)), _ROW_BY_ROW)
            (result,) = build_if(rewriter, is_short, partial(_row_by_row, rewriter, attention, size), in_blocks)
        else:
            (result,) = in_blocks()
    scores = {each.op: products[each.op] for each in attention.products.values()}
    copy_labels(rewriter, op, products[op])
    rewriter.succeed(op, [products[op]])
    producers = [value.op for value in op.operands]
    rewriter.replace(op, [result])
    erase_unused(rewriter, producers, scores)
    return list(scores.values())


def _rows(attention: Attention) -> Linear:
    return attention.extents[attention.rows[-1]] if attention.rows else Linear(1)


def _padded_rows(attention: Attention) -> int | None:
    """A short last tile is filled up to so many rows, whose results are dropped. All sizes are then constants."""
    rows = _rows(attention)
    bound = upper_bound(rows) if rows.terms else None
    may_pad = all(is_speculatable(inner) for op in attention.ops for inner in op.body.without_terminator())
    return bound if may_pad and bound is not None and 0 < bound <= _MOST_PADDED else None


def _may_be_mostly_padding(attention: Attention) -> bool:
    """As when one kernel serves both a prompt and the single tokens that follow it."""
    return (_padded_rows(attention) or 0) > 2 * _ROW_BY_ROW and not is_nonnegative(_rows(attention) - _ROW_BY_ROW - 1)


def _row_by_row(rewriter: Rewriter, attention: Attention, size: int) -> list[Value]:
    sizes = [int(Dim(loop) == attention.rows[-1]) for loop in range(attention.view.rank)]
    row, (loop,) = tile(rewriter, rewriter.clone(attention.view.op), sizes)
    running_softmax(rewriter, row, size)
    return list(loop.results)


def _compared(predicate: str, left: Formula, right: Formula) -> Formula:
    return formula("arith.cmpf", left, right, type=I1, predicate=IntegerAttr(FLOAT_PREDICATES.index(predicate)))


def _as(type: Type, value: Formula) -> Formula:
    """Between f32 and f64."""
    return value if value.type == type else formula("arith.truncf" if type == F32 else "arith.extf", value, type=type)


def _power(score: Formula, most: Formula) -> Formula:
    return formula("math.exp", formula("arith.subf", score, most))


class _Writer:
    def __init__(
        self, rewriter: Rewriter, attention: Attention, size: int, products: dict[Operation, Operation]
    ) -> None:
        """For each of the payload's products, `products` receives the one that usually runs in its place."""
        self.rewriter, self.attention, self.softmax, self.size = rewriter, attention, attention.softmax, size
        self.batches, self.rows, self.columns = attention.batches, attention.rows, attention.columns
        self.visible = attention.visible(BoxBuilder(rewriter))
        self.exact = self.whole = Blocks(rewriter, {axis: Span(ZERO, n) for axis, n in attention.extents.items()})
        bound = upper_bound(_rows(attention))
        self.has_many_rows = bound is None or bound >= MANY_ROWS
        if padded := _padded_rows(attention):
            self.whole = self.exact.along({self.rows[-1]: Span(ZERO, Linear(padded))})
        self.products = products
        self.queries = {
            leaf: self._copy_factor(self.whole.along({DEPTH: Span(ZERO, each.depth)}), each.queries, [DEPTH])
            for leaf, each in attention.products.items()
            if not each.queries.varies_with(TERM)
        }

    def write(self) -> Value:
        softmax, whole = self.softmax, self.whole
        lowest = -float.fromhex("0x1.fffffep127") if softmax.most.type == F32 else -sys.float_info.max
        most = whole.stored(self._axes([]), number(lowest, softmax.most.type))
        total = whole.stored(self._axes([]), number(0, softmax.total.type))
        if softmax.is_rounded:
            return self._in_two_passes(most, total)

        def step(blocks: Blocks, most: Block, total: Block, sums: Block) -> list[Block]:
            scores, most, total, change = self._rescaled(blocks, most, total)
            powers, total = self._powers_and_total(blocks, scores, most, total)
            sums = blocks.update(sums, formula("arith.mulf", sums.element, _as(sums.element.type, change.element)))
            return [most, total, self._add_values(blocks, sums, _as(sums.element.type, powers.element))]

        most, total, sums = self._sweep(self.size, step, most, total, self._no_sums())
        zero, divisor = number(0, sums.element.type), _as(sums.element.type, total.element)
        scale = formula("arith.divf", number(1, zero.type), divisor)
        if softmax.is_empty is not None:
            scale = formula("arith.select", _compared("oeq", divisor, zero), zero, scale)
        sums = whole.update(sums, formula("arith.mulf", sums.element, whole.stored(total.axes, scale).element))

        def scores(blocks: Blocks) -> Formula:
            return self._score(blocks, softmax.score, self._products(blocks))

        def again() -> list[Value]:
            """A term at a time, which takes the least code."""
            return [self._weighted_sums(most, total, whole.update(sums, zero), scores, size=1).tensor]

        # Sums that are not yet divided can overflow, and an infinity gives NaN only if its final weight is 0.
        (checked,) = build_if(self.rewriter, self._is_finite(sums), lambda: [sums.tensor], again)
        return self._result(sums.holding(checked))

    def _in_two_passes(self, most: Block, total: Block) -> Value:
        """A weight is rounded after it is divided, so the scores are kept until the total is known."""
        axes, rewriter = self._axes([TERM]), self.rewriter

        def part(blocks: Blocks) -> Box:
            return tuple(blocks.spans[axis] for axis in axes)

        def step(blocks: Blocks, most: Block, total: Block, kept: Block) -> list[Block]:
            scores, most, total, _ = self._rescaled(blocks, most, total)
            total = self._sum(blocks, total, _power(scores.element, most.element))
            place = BoxBuilder(rewriter).slice(part(blocks))
            return [most, total, kept.holding(insert_slice(rewriter, scores.tensor, kept.tensor, place))]

        most, total, kept = self._sweep(self.size, step, most, total, self.whole.empty(axes, self.softmax.score.type))

        def scores(blocks: Blocks) -> Formula:
            return kept.holding(BoxBuilder(rewriter).extract(kept.tensor, part(blocks))).element

        return self._result(self._weighted_sums(most, total, self._no_sums(), scores, self.size))

    def _weighted_sums(
        self, most: Block, total: Block, zeros: Block, scores: Callable[[Blocks], Formula], size: int
    ) -> Block:
        """With each weight computed as the payload does."""
        softmax = self.softmax

        def step(blocks: Blocks, sums: Block) -> list[Block]:
            known: dict[Formula | None, Formula] = {
                softmax.score: scores(blocks),
                softmax.most: most.element,
                softmax.total: total.element,
                softmax.is_empty: _compared("oeq", total.element, number(0, total.element.type)),
            }
            weights = blocks.stored(self._axes([TERM]), self.attention.weight.replaced(known.get))
            return [self._add_values(blocks, sums, weights.element)]

        return self._sweep(size, step, zeros)[0]

    def _axes(self, others: Axes) -> list[Hashable]:
        return [*self.batches, *others, *self.rows] if self.has_many_rows else [*self.batches, *self.rows, *others]

    def _copy_factor(self, blocks: Blocks, factor: Formula, needed: Axes) -> Formula:
        axes = [axis for axis in self._axes(needed) if axis in needed or factor.varies_with(axis)]
        return self._copy(blocks, axes, factor).element

    def _copy(self, blocks: Blocks, axes: Axes, value: Formula) -> Block:
        """With zeros in the rows that fill up a tile, if it reads a tensor along the rows."""
        if self.whole is self.exact or not self._reads_rows(value):
            return blocks.stored(axes, value)
        row = self.rows[-1]
        real = self.exact.spans[row]
        block = blocks.empty(axes, value.type)
        for span, each in ((real, value), (Span.between(real.end, blocks.spans[row].end), number(0, value.type))):
            block = blocks.update_part(block, row, span, each)
        return block

    def _reads_rows(self, value: Formula) -> bool:
        return any(leaf.source and leaf.varies_with(row) for leaf in value.leaves() for row in self.rows)

    def _no_sums(self) -> Block:
        return self.whole.stored(self._axes(self.columns), number(0, self.attention.start.type))

    def _sweep(self, size: int, step: Callable[..., Sequence[Block]], *first: Block) -> list[Block]:
        """A loop over the visible terms. `step` takes a block of them and what is carried, and gives that anew."""
        start, count, boxes = self.visible.offset, self.visible.size, BoxBuilder(self.rewriter)
        if is_nonnegative(size - count):
            return list(step(self.whole.along({TERM: self.visible}), *first))

        def trip(counters: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
            done, full = Linear.atom(counters[0]), Linear(size)
            terms = Span(start + done, full if divides(full, count) else boxes.minimum(full, count - done))
            return [each.tensor for each in step(self.whole.along({TERM: terms}), *map(Block.holding, first, carried))]

        nest = build_nest(self.rewriter, [Range(0, boxes.index(count), size)], [each.tensor for each in first], trip)
        return list(map(Block.holding, first, nest.results))

    def _factor(self, blocks: Blocks, factor: Formula, axes: Axes) -> Formula:
        """Many rows share a copy of keys or values that are computed, or not stored as one dense block."""
        if (not self.has_many_rows or blocks.is_dense(factor, axes)) and not self._reads_rows(factor):
            return factor
        return self._copy_factor(blocks, factor, axes)

    def _multiply(
        self, blocks: Blocks, original: Operation, sums: Block, factors: Sequence[Formula], axis: str
    ) -> Block:
        sums = blocks.update(sums, formula("arith.addf", sums.element, formula("arith.mulf", *factors)), [axis])
        self.products.setdefault(original, sums.op)
        return sums

    def _add_values(self, blocks: Blocks, sums: Block, weight: Formula) -> Block:
        value = self._factor(blocks, self.attention.value, [TERM, *self.columns])
        return self._multiply(blocks, self.attention.view.op, sums, [value, weight], TERM)

    def _product(self, blocks: Blocks, leaf: Formula, scores: Scores) -> Formula:
        blocks = blocks.along({DEPTH: Span(ZERO, scores.depth)})
        queries = self.queries.get(leaf) or self._copy_factor(blocks, scores.queries, [TERM, DEPTH])
        factors = self._factor(blocks, scores.keys, [TERM, DEPTH]), queries
        start = self._copy(blocks, self._axes([TERM]), scores.start)
        return self._multiply(blocks, scores.op, start, factors, DEPTH).element

    def _products(self, blocks: Blocks) -> dict[Formula, Formula]:
        return {leaf: self._product(blocks, leaf, scores) for leaf, scores in self.attention.products.items()}

    def _score(self, blocks: Blocks, score: Formula, products: Mapping[Formula, Formula]) -> Formula:
        """A mask that is stored row by row is transposed by an op of its own."""

        def reading(part: Formula) -> Formula | None:
            if not products.keys().isdisjoint(part.leaves()):
                return products.get(part)
            is_copied = self._reads_rows(part) and (self.has_many_rows or self.whole is not self.exact)
            return self._copy(blocks, self._axes([TERM]), part).element if is_copied else part

        return score.replaced(reading)

    def _rescaled(self, blocks: Blocks, most: Block, total: Block) -> tuple[Block, Block, Block, Block]:
        """A block's scores, the maximum with them, the total for that maximum, and the factor that it changed by."""
        before = blocks.stored(most.axes, most.element)
        scores, most = self._scores_and_maximum(blocks, most)
        change = blocks.update(before, _power(before.element, most.element))
        total = blocks.update(total, formula("arith.mulf", total.element, _as(total.element.type, change.element)))
        return scores, most, total, change

    def _scores_and_maximum(self, blocks: Blocks, most: Block) -> tuple[Block, Block]:
        """A block that is wholly inside the mask does not compute it."""
        products, axes = self._products(blocks), self._axes([TERM])
        own = (each.detail for each in products.values() if each.type == most.element.type)
        room = next((each for each in own if isinstance(each, Block)), None) or blocks.empty(axes, most.element.type)

        def compute(score: Formula) -> list[Value]:
            score = self._score(blocks, score, products)
            # NaN may be passed over, which is faster: its power makes the total NaN anyway.
            greater = formula("arith.select", _compared("ogt", score, most.element), score, most.element)
            greater = greater if self.has_many_rows else formula("arith.maximumf", score, most.element)
            if score == room.element:
                return [room.tensor, blocks.compute(axes, {most: greater})[0].tensor]
            return [block.tensor for block in blocks.compute(axes, {room: score, most: greater})]

        score, limits = self.softmax.score, self.attention.limits
        masked, plain = partial(compute, score), partial(compute, within(score, limits))
        scores, greatest = build_if(self.rewriter, self._is_inside(blocks), plain, masked) if limits else masked()
        return blocks.part(room.holding(scores)), most.holding(greatest)

    def _is_inside(self, blocks: Blocks) -> Value:
        boxes, sizes = BoxBuilder(self.rewriter), {axis: span.size for axis, span in blocks.spans.items()}
        gaps = (limit.gap + blocks.spans[TERM].offset * limit.gap.terms[TERM] for limit in self.attention.limits)
        least = [ends[0] for gap in gaps if (ends := extremes(gap, sizes))]
        return compare(self.rewriter, "sge", boxes.index(boxes.minimum(*least)), 0)

    def _powers_and_total(self, blocks: Blocks, scores: Block, most: Block, total: Block) -> tuple[Block, Block]:
        power = _power(scores.element, most.element)
        if total.element.type != power.type:  # in one op, the wider sum would halve the lanes of the powers
            powers = blocks.update(scores, power)
            return powers, self._sum(blocks, total, powers.element)
        powers, total = blocks.compute(scores.axes, {scores: power, total: formula("arith.addf", power, total.element)})
        return powers, total

    def _sum(self, blocks: Blocks, total: Block, term: Formula) -> Block:
        return blocks.update(total, formula("arith.addf", _as(total.element.type, term), total.element), [TERM])

    def _is_finite(self, sums: Block) -> Value:
        rewriter, type, sums = self.rewriter, sums.element.type, self.exact.part(sums)
        total = self.exact.stored([], number(0, type))
        total = self.exact.update(total, formula("arith.addf", sums.element, total.element), sums.axes)
        size = rewriter.value("math.absf", [rewriter.value("tensor.extract", [total.tensor], type)], type)
        less = IntegerAttr(FLOAT_PREDICATES.index("olt"))
        return rewriter.value("arith.cmpf", [size, constant(rewriter, math.inf, type)], I1, predicate=less)

    def _result(self, sums: Block) -> Value:
        """In the product's destination, which need not be filled first."""
        view, start = self.attention.view, self.attention.start
        fill = view.inits[0].defined_by("linalg.fill")
        axes = tuple(Dim(loop) for loop in view.init_maps[0].positions if loop is not None)
        room = Block(fill.operand("outputs") if fill else view.inits[0], axes)
        return self.exact.update(room, formula("arith.addf", start, self.exact.part(sums).element)).tensor
