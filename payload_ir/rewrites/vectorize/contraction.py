"""A reduction that sums products, as `vector.contract`. Only there is a product fused with the sum that takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from attrs import frozen

from payload_ir.analysis.combiners import KINDS, Combiner
from payload_ir.builders.vectors import broadcast, contract, select
from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType
from payload_ir.interfaces.extensions import INTEGER_EXTENSIONS, SIGNED_EXTENSIONS
from payload_ir.rewrites.vectorize.block import Block
from payload_ir.symbolic.constants import constant

ONE_TERM = -1
"""An axis of size 1 that is no loop of the op. A block that holds one term of each sum contracts along it."""


@frozen
class SumOfProducts:
    """`ops` are those of the body that the contraction stands for."""

    factors: tuple[Value, ...]
    ops: tuple[Operation, ...]
    widenings: tuple[str, ...] = ()
    """The op that widens each factor, where a contraction would not do so by itself."""


class Factor(NamedTuple):
    vector: Value
    block: Block


def sum_of_products(combiner: Combiner) -> SumOfProducts | None:
    product = _only_for(combiner.operand, combiner.op)
    if combiner.kind != "add" or product is None or KINDS.get(product.name) != "mul":
        return None
    left, right = (_only_for(factor, product) for factor in product.operands)
    # A contraction widens its factors by itself, and in that form one instruction may multiply several.
    if left and right and left.name == right.name and left.name in SIGNED_EXTENSIONS:
        narrow = left.operand("in"), right.operand("in")
        if narrow[0].type == narrow[1].type:
            return SumOfProducts(narrow, (left, right, product, combiner.op))
    if left and right and {left.name, right.name} <= {*INTEGER_EXTENSIONS}:
        narrow = left.operand("in"), right.operand("in")
        return SumOfProducts(narrow, (left, right, product, combiner.op), (left.name, right.name))
    return SumOfProducts(product.operands, (product, combiner.op))


def _only_for(value: Value, user: Operation) -> Operation | None:
    """The op that gives the value, if it stands beside `user` and serves nothing else."""
    return value.op if value.block is user.block and value.users == [user] else None


def build_contraction(
    rewriter: Rewriter,
    product: SumOfProducts,
    factors: Sequence[Factor],
    total: Value,
    axes: Sequence[int],
    is_cut: bool,
    marks: Mapping[str, Attribute],
) -> Value:
    """Add the products to `total`, which runs along `axes`. If `is_cut`, some terms in the factors do not exist."""
    vectors = [factor.vector for factor in factors]
    if is_cut:  # 0 * -0 changes no sum, not even one of -0
        for i, ((vector, block), zero) in enumerate(zip(factors, (0.0, -0.0), strict=True)):
            vectors[i] = select(rewriter, block.mask(rewriter), vector, constant(rewriter, zero, vector.type))
    for i, name in enumerate(product.widenings):
        vectors[i] = rewriter.value(name, [vectors[i]], VectorType(factors[i].block.shape, total.shaped.element))
    lhs, rhs = vectors
    return contract(rewriter, lhs, rhs, total, [*(factor.block.axes for factor in factors), axes], **marks)


def multiply_add(rewriter: Rewriter, left: Value, right: Value, total: Value) -> Value:
    """Add one product to each lane of a running sum."""
    lhs, rhs = (broadcast(rewriter, factor, (1, *total.shaped.shape)) for factor in (left, right))
    return contract(rewriter, lhs, rhs, total, [(ONE_TERM, 0), (ONE_TERM, 0), (0,)])
