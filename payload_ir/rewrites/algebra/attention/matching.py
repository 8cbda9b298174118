"""Finding the softmax behind a product, and the terms of it that count."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from payload_ir.analysis.bodies import sum_of_products
from payload_ir.analysis.formulas import TERM, Extents, Formula, Formulas, extent_of_loop, extremes, loops_at
from payload_ir.analysis.softmax_masks import Limit, Softmax, limits_of, softmax_of
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.affine import Dim
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import F32, F64
from payload_ir.interfaces.boxes import ONE, ZERO, Span
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.support.errors import Refusal

DEPTH = "depth"
"""The axis that the scores are summed along."""
MANY_ROWS = 8
"""From this many on, the rows go last, to run along the lanes. Keys and values then need no packing."""
_CHEAP_BODY = 2  # ops: a cast and a scaling


class Scores(NamedTuple):
    """`start + sum(keys * queries)`, along `DEPTH`."""

    op: Operation
    depth: Linear
    start: Formula
    keys: Formula
    queries: Formula


class Attention(NamedTuple):
    """`start + sum(weight * value)`, along `TERM`. The other axes are the loops whose extent is not 1."""

    view: Structured
    loop: int
    """The one that `TERM` stands for."""
    extents: Extents
    start: Formula
    weight: Formula
    value: Formula
    softmax: Softmax
    limits: list[Limit]
    products: dict[Formula, Scores]
    """By the leaf of the score that each gives."""
    pointwise: set[Value]
    ops: set[Operation]
    """Those that the formulas stand for."""

    @property
    def batches(self) -> list[Hashable]:
        return [axis for axis in self._of_scores if self.value.varies_with(axis)]

    @property
    def rows(self) -> list[Hashable]:
        return [axis for axis in self._of_scores if not self.value.varies_with(axis)]

    @property
    def columns(self) -> list[Hashable]:
        return [axis for axis in self.extents if axis not in (TERM, *self._of_scores)]

    @property
    def _of_scores(self) -> list[Hashable]:
        return [axis for axis in self.extents if axis != TERM and self.softmax.score.varies_with(axis)]

    def visible(self, boxes: BoxBuilder) -> Span:
        """The terms that any row may see. One always stays, so that a row that sees none gives what it gave."""
        terms, others = self.extents[TERM], {axis: n for axis, n in self.extents.items() if axis != TERM}
        starts: list[Linear] = []
        ends: list[Linear] = []
        for gap in (limit.gap for limit in self.limits):
            found = extremes(gap - Linear.atom(TERM) * gap.terms[TERM], others)
            assert found is not None
            starts, ends = ([*starts, -found[1]], ends) if gap.terms[TERM] == 1 else (starts, [*ends, found[1] + 1])
        start = boxes.maximum(ZERO, boxes.minimum(terms - 1, boxes.maximum(*starts))) if starts else ZERO
        rest = terms - start
        return Span(start, boxes.minimum(rest, boxes.maximum(ONE, boxes.minimum(*ends) - start)) if ends else rest)


def attention_of(op: Operation) -> Attention:
    view = structured_view(op, "find a softmax behind", on_tensors=True)
    if (found := _loop_and_factors(view)) is None:
        cause = f"`{op.name}` is not a product with one reduction that is kept in f32 or f64"
        raise Refusal(cause, op.location, help="give the product that reads the softmax")
    loop, factors = found
    axes = [TERM if at == loop else Dim(at) for at in range(view.rank)]
    extents: dict[Hashable, Linear] = {axis: extent_of_loop(view, at) for at, axis in enumerate(axes)}
    extents = {axis: extent for axis, extent in extents.items() if extent != 1 or axis == TERM}
    loops = [Linear.atom(axis) if axis in extents else ZERO for axis in axes]
    for first, second in (factors, factors[::-1]):
        far, near = Formulas(extents), Formulas(extents, _is_cheap)
        weight, value = far.scalar(view, first, loops), near.scalar(view, second, loops)
        if weight is not None and value is not None and (softmax := softmax_of(weight)):
            break
    else:
        help = "it must be `exp(x - max(x)) / sum(exp(x - max(x)))`, in f32 or f64"
        raise Refusal(f"neither operand of `{op.name}` is a softmax over its terms", op.location, help=help)
    start = near.element(view.inits[0], view.init_maps[0].apply(loops))
    ops = far.ops | near.ops
    products = {leaf: scores for leaf in softmax.score.leaves() if (scores := _scores(leaf, extents, ops))}
    limits = limits_of(softmax.score, extents)
    return Attention(view, loop, extents, start, weight, value, softmax, limits, products, far.pointwise, ops)


def _loop_and_factors(view: Structured) -> tuple[int, Sequence[Value]] | None:
    """The loop that it sums along, and the factors in its body."""
    body, reduced = sum_of_products(view), [loop for loop, reduces in enumerate(view.reductions) if reduces]
    if body is None or len(reduced) != 1 or not view.op.results or view.op.result.shaped.element not in (F32, F64):
        return None
    times, _ = body
    is_plain = all(map.is_projected_permutation(allow_zeros=True) for map in view.input_maps)
    written = view.init_maps[0]
    is_plain &= written.is_projected_permutation() and written.used_dims == set(range(view.rank)) - set(reduced)
    return (reduced[0], times.operands) if is_plain else None


def _is_cheap(view: Structured) -> bool:
    """Whether it only moves, casts or scales one tensor, which each block of rows may as well do again."""
    body = view.op.body.without_terminator()
    is_short = len(body) <= _CHEAP_BODY and all(op.name.startswith("arith.") for op in body)
    return is_short and not any(view.reductions) and sum(bool(map.results) for map in view.input_maps) <= 1


def _scores(leaf: Formula, extents: Extents, ops: set[Operation]) -> Scores | None:
    """If the leaf is a product's result. The ops that it stands for are added to `ops`."""
    op = leaf.source.value.op if leaf.source and leaf.varies_with(TERM) else None
    if leaf.source is None or op is None or not is_structured(op):
        return None
    view = Structured(op)
    if (found := _loop_and_factors(view)) is None or (
        loops := loops_at(view, 0, leaf.source.subscripts, DEPTH)
    ) is None:
        return None
    depth = extent_of_loop(view, found[0])
    formulas = Formulas({**extents, DEPTH: depth}, _is_cheap)
    left, right = (formulas.scalar(view, factor, loops) for factor in found[1])
    if left is None or right is None:
        return None
    start = formulas.element(view.inits[0], leaf.source.subscripts)
    ops |= {op, *formulas.ops}
    return Scores(op, depth, start, *((left, right) if left.varies_with(TERM) else (right, left)))
