"""Making `vector.contract` and `vector.outerproduct` of the ops that spell them out."""

from __future__ import annotations

from functools import partial

from payload_ir.analysis.combiners import may_regroup
from payload_ir.builders.vectors import contract
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, DialectAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType, element_of
from payload_ir.dialects.vector.reductions import contraction_loops
from payload_ir.interfaces.extensions import SIGNED_EXTENSIONS
from payload_ir.rewrites.cleanup.canonicalize.rules import edit_if_valid
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set

CONTRACTIONS = pattern_set(
    "contractions", "A sum of vector products becomes a contraction, which takes over transposes and broadcasts."
)
EXTENSIONS = pattern_set("widening_contractions", "A contraction widens its factors by itself.")
OUTER_PRODUCTS = pattern_set("outer_products", "A product of a column and a row becomes an outer product.")
_MULTIPLYING = ("arith.mulf", "arith.muli")


@CONTRACTIONS.on("vector.multi_reduction")
def contract_a_sum_of_products(rewriter: Rewriter, op: Operation) -> Replacement:
    product, summed = op.operand("source").defined_by(*_MULTIPLYING), op.integers("reduction_dims")
    if product is None or not summed or op.attribute("kind", DialectAttr).body != "add" or not may_regroup(op, "add"):
        return None
    loops = range(product.result.shaped.rank)
    axes = [loops, loops, [loop for loop in loops if loop not in summed]]
    return contract(rewriter, product.operand("lhs"), product.operand("rhs"), op.operand("acc"), axes)


def _index_factor(op: Operation, position: int, factor: Value, loops: list[int], rewriter: Rewriter) -> None:
    maps = list(op.attribute("indexing_maps", ArrayAttr).items)
    maps[position] = AffineMapAttr(AffineMap.projection(len(op.attribute("iterator_types", ArrayAttr).items), loops))
    rewriter.set_operand(op, position, factor)
    rewriter.set_attribute(op, "indexing_maps", ArrayAttr(tuple(maps)))


@CONTRACTIONS.on("vector.contract")
def index_a_factor_where_it_lies(rewriter: Rewriter, op: Operation) -> None:
    for position, (factor, loops) in enumerate(zip(op.operands[:2], contraction_loops(op)[0], strict=False)):
        if transpose := factor.defined_by("vector.transpose"):
            source, order = transpose.operand("vector"), transpose.integers("permutation")
            own = [loops[order.index(axis)] for axis in range(len(order))]
        elif (spread := factor.defined_by("vector.broadcast")) and _only_adds_dimensions(spread):
            source = spread.operand("source")
            own = loops[len(loops) - source.shaped.rank :]
        else:
            continue
        if edit_if_valid(rewriter, op, partial(_index_factor, op, position, source, own)):
            return


def _only_adds_dimensions(broadcast: Operation) -> bool:
    source, shape = broadcast.operand("source").type, broadcast.result.shaped.shape
    return isinstance(source, VectorType) and 0 < source.rank < len(shape) and source.shape == shape[-source.rank :]


@EXTENSIONS.on("vector.contract")
def widen_inside(rewriter: Rewriter, op: Operation) -> None:
    lhs, rhs = (op.operand(side).defined_by(*SIGNED_EXTENSIONS) for side in ("lhs", "rhs"))
    if lhs and rhs and lhs.result.shaped.element == element_of(op.result.type):
        narrow = lhs.operand("in"), rhs.operand("in")
        if narrow[0].shaped.element == narrow[1].shaped.element:
            rewriter.set_operands(op, [*narrow, op.operand("acc")])


def _row_of(matrix: Value) -> Value | None:
    """The vector that each row of the matrix is."""
    spread = matrix.defined_by("vector.broadcast")
    return spread.operand("source") if spread and _only_adds_dimensions(spread) else None


def _column_of(matrix: Value) -> Value | None:
    transpose = matrix.defined_by("vector.transpose")
    return _row_of(transpose.operand("vector")) if transpose and transpose.integers("permutation") == (1, 0) else None


@OUTER_PRODUCTS.on(*_MULTIPLYING)
def multiply_a_column_by_a_row(rewriter: Rewriter, op: Operation) -> Replacement:
    for left, right in (op.operands, op.operands[::-1]):
        if (column := _column_of(left)) and (row := _row_of(right)):
            return rewriter.value("vector.outerproduct", [column, row], op.result.type)
    return None
