"""The vector ops that combine elements. Sums are trees, unless they are kept in f16 or bf16."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from payload_ir.analysis.combiners import may_regroup, neutral
from payload_ir.core.attributes import DialectAttr, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import I1, FloatType, Type, element_of
from payload_ir.dialects.vector.reductions import REDUCTION_OPS, contraction_loops, reduced_by
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.native.codegen.llvm.shuffles import (
    Mover,
    Positions,
    broadcast,
    exchange,
    from_scalars,
    rearranged,
    resized,
)
from payload_ir.native.codegen.llvm.values import Vec, filled, fixed_shape, lanes_for
from payload_ir.native.codegen.llvm.words import joined
from payload_ir.native.codegen.ops.arith import BINARY, convert
from payload_ir.native.codegen.ops.dot_products import dots_for
from payload_ir.native.codegen.ops.elementwise import each_piece


class _Kind:
    """An op's `kind`, as a function of two vectors."""

    def __init__(self, op: Operation, element: Type) -> None:
        found = op.find("kind", DialectAttr)
        self.element, self.kind = element, (found and found.body) or "add"
        suffix = "f" if isinstance(element, FloatType) else "i"
        self.rule = BINARY.get(self.kind) or BINARY[self.kind + suffix]
        self._product = BINARY[f"mul{suffix}"]
        self.may_regroup = may_regroup(op, self.kind)

    @property
    def neutral(self) -> float:
        return neutral(self.kind, self.element).value

    def __call__(self, a: Vec, b: Vec) -> Vec:
        return each_piece(self.rule, [a, b], [self.element])[0]

    def product(self, a: Vec, b: Vec) -> Vec:
        return each_piece(self._product, [a, b], [self.element])[0]

    def accumulate(self, a: Vec, b: Vec, total: Vec) -> Vec:
        """`total`, combined with a product. The two are fused if that is a sum of 32 bits or more."""
        if self.kind == "add" and total.lanes.is_float and not total.lanes.is_half:
            return each_piece(Lanes.multiply_add, [a, b, total], [self.element])[0]
        return self(self.product(a, b), total)

    def where(self, mask: Vec | None, a: Vec, b: Vec | None = None) -> Vec:
        """`a`, but `b` or the neutral element outside the mask."""
        if mask is None:
            return a
        b = b or filled(a.lanes.code, self.element, a.shape, self.neutral)
        return each_piece(Lanes.select, [mask, a, b], [self.element])[0]

    def in_order(self, source: Vec, dims: Sequence[int], total: Vec | None) -> Vec:
        mover = Mover(source.lanes)
        numbers = np.moveaxis(mover.number(source), sorted(dims), range(len(dims)))
        terms = [mover.build(np.asarray(term)) for term in numbers.reshape(-1, *numbers.shape[len(dims) :])]
        return functools.reduce(self, terms if total is None else [total, *terms])

    def tree(self, lanes: Lanes, registers: Sequence[Operand]) -> Operand:
        while len(registers) > 1:
            pairs = [self.rule(lanes, a, b) for a, b in zip(registers[::2], registers[1::2], strict=False)]
            registers = [*pairs, *registers[2 * len(pairs) :]]
        return registers[0]

    def reduce(self, source: Vec, dims: Sequence[int]) -> Vec:
        rank, lanes = len(source.shape), source.lanes
        if not dims or not rank:
            return source
        outer, kept = [i for i in dims if i != rank - 1], [i for i in range(rank - 1) if i not in dims]
        grid = np.arange(len(source.pieces)).reshape(*source.shape[:-1], source.per_row)
        groups = grid.transpose(*kept, rank - 1, *outer).reshape(-1, math.prod(source.shape[i] for i in outer))
        pieces = [self.tree(lanes, [source.pieces[i] for i in group]) for group in groups.tolist()]
        shape = tuple(source.shape[i] for i in kept)
        if rank - 1 not in dims:
            return Vec(lanes, (*shape, source.shape[-1]), pieces)
        used = lanes.of(I1).constants([1] * source.used_lanes(source.per_row - 1))
        rows = [pieces[start : start + source.per_row] for start in range(0, len(pieces), source.per_row)]
        return self._across_lanes(
            lanes, [self.tree(lanes, [*r[:-1], lanes.select(used, r[-1], self.neutral)]) for r in rows], shape
        )

    def _across_lanes(self, lanes: Lanes, rows: Sequence[Operand], shape: tuple[int, ...]) -> Vec:
        """Each register's lanes, combined. Neighbouring results share their shuffles."""
        if not shape or shape[-1] == 1 or lanes.width < lanes_for(lanes.code, self.element, shape).width:
            return from_scalars(lanes, shape, [self._halve(lanes, row) for row in rows])
        narrow, pieces = lanes_for(lanes.code, self.element, shape), []
        for first in range(0, len(rows), shape[-1]):
            for start in range(first, first + shape[-1], narrow.width):
                group = list(rows[start : min(start + narrow.width, first + shape[-1])])
                block = narrow.width // 2
                group = [self._halve(lanes, row, narrow.width) for row in group]
                while block:
                    partners = [*group[block:], *[None] * block]
                    pairs = [exchange(narrow, a, b, block) for a, b in zip(group[:block], partners, strict=False)]
                    group, block = [self.rule(narrow, *pair) for pair in pairs], block // 2
                pieces += group
        return Vec(narrow, shape, pieces)

    def _halve(self, lanes: Lanes, register: Operand, width: int = 1) -> Operand:
        while lanes.width > width:
            half = lanes.wide(lanes.width // 2)
            register = self.rule(
                half, resized(lanes, register, half.width), resized(lanes, register, half.width, half.width)
            )
            lanes = half
        return register


@emits(*REDUCTION_OPS)
def _reduction(e: Emitter, op: Operation) -> Vec:
    reduced, dims = reduced_by(op)
    source, combine = e.vector(reduced), _Kind(op, element_of(op.result.type))
    terms, start = combine.where(e.mask, source), next(map(e.vector, op.group("acc")), None)
    if source.shape and not combine.may_regroup:
        return combine.in_order(terms, dims, start)
    total = combine.reduce(terms, dims)
    return total if start is None else combine(start, total)


@emits("vector.scan")
def _scan(e: Emitter, op: Operation) -> list[Vec]:
    source, initial = map(e.vector, op.operands)
    combine, axis = _Kind(op, source.lanes.element), op.attribute("reduction_dim", IntegerAttr).value
    mover = Mover(source.lanes)
    parts = [mover.build(np.asarray(part)) for part in np.moveaxis(mover.number(source), axis, 0)]
    inclusive = op.attribute("inclusive", IntegerAttr).value
    totals = list(itertools.accumulate(parts if inclusive else [initial, *parts[:-1]], combine))
    return [rearranged(lambda *each: np.stack(each, axis), *totals), totals[-1]]


@emits("vector.outerproduct")
def _outer_product(e: Emitter, op: Operation) -> Vec:
    lhs, rhs, *acc = map(e.vector, op.operands)
    shape, combine = fixed_shape(op.result.type), _Kind(op, lhs.lanes.element)
    columns = rearranged(lambda x: np.broadcast_to(x[:, None], shape), lhs) if rhs.shape else lhs
    rows = broadcast(rhs, shape)
    if not acc:
        return combine.product(columns, rows)
    return combine.where(e.mask, combine.accumulate(columns, rows, acc[0]), acc[0])


@emits("vector.contract")
def _contract(e: Emitter, op: Operation) -> Vec:
    """One product in the accumulator's shape for each point of the reduced loops, or one dot product for several."""
    lhs, rhs, total = map(e.vector, op.operands)
    element = total.lanes.element
    combine = _Kind(op, element)
    loops, extents = contraction_loops(op)
    dots = dots_for(op, e.code.target) if combine.kind == "add" and e.mask is None else None
    reduced = [loop for loop in sorted(extents) if loop not in loops[2] and not (dots and loop == dots.loop)]
    points = itertools.product(*(range(extents[loop]) for loop in reduced))
    order = [*reduced, *loops[2]]

    def spread(vector: Vec, own: Sequence[int], width: int | None = None) -> Callable[[tuple[int, ...]], Vec]:
        mover = Mover(vector.lanes)
        numbers = mover.number(vector).transpose([own.index(loop) for loop in order if loop in own])
        numbers = numbers.reshape([extents[loop] if loop in own else 1 for loop in order])
        whole: Positions = np.broadcast_to(numbers, [extents[loop] for loop in order])
        return lambda point: mover.build(np.asarray(whole[point]), width)

    if dots:
        left, right = (
            spread(joined(e.vector(value), own.index(dots.loop)), [i for i in own if i != dots.loop], total.lanes.width)
            for value, own in zip(dots.factors, loops, strict=False)
        )
        for point in points:
            (total,) = each_piece(dots.add_products, [left(point), right(point), total], [element])
            e.code.release(total.pieces)
        return total
    left, right = (
        spread(each_piece(lambda lanes, a: convert(lanes, a, lanes.of(element)), [vector], [element])[0], own)
        for vector, own in zip((lhs, rhs), loops, strict=False)
    )
    mask = spread(e.mask, sorted(extents)) if e.mask else lambda point: None
    if not loops[2] and combine.may_regroup:
        products = combine.where(mask(()), combine.product(left(()), right(())))
        return combine(total, combine.reduce(products, range(len(reduced))))
    for point in points:
        total = combine.where(mask(point), combine.accumulate(left(point), right(point), total), total)
        e.code.release(total.pieces)
    return total
