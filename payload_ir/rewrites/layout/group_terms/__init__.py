"""Give a product of narrow factors the form in which the target's dot-product instruction computes it."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.narrow_products import NO_DENORMALS, narrow_product
from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import expand_shape
from payload_ir.builders.sizes import size_of
from payload_ir.builders.structured import build_generic, copy_labels
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.attributes import UNIT
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import IntegerType
from payload_ir.dialects.linalg.scalars import apply_function, convert
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.fusion.fuse_elementwise import fuse_elementwise
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.group_terms.corrections import build_corrected_start
from payload_ir.rewrites.layout.group_terms.denormals import build_no_denormals
from payload_ir.rewrites.layout.group_terms.plan import Grouping, Stored, plan_grouping
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import emit, linear
from payload_ir.target import Target, is_unsigned

__all__ = ["group_terms"]


def group_terms(rewriter: Rewriter, op: Operation, target: Target) -> None:
    """The new op has the two factors as its first operands, and the old loops followed by one over a group's terms."""
    structured = structured_view(op, "group the terms of", on_tensors=True)
    if narrow_product(structured) is None:
        raise Refusal(
            f"`{op.name}` is not a sum of products of 8- or 16-bit numbers that is kept in i32 or f32",
            op.location,
            help="other products need no grouping",
        )
    if (plan := plan_grouping(structured, target)) is None:
        return
    rank = structured.rank + (plan.terms > 1)
    with rewriter.before(op):
        inputs = [_operand(rewriter, plan, stored) for stored in plan.operands]
        if plan.checks_denormals:
            factors = [stored.factor.narrow for stored in plan.operands]
            inputs.append((build_no_denormals(rewriter, factors), AffineMap.projection(rank, ())))
        start = build_corrected_start(rewriter, structured, plan) if plan.corrects_start else None
        maps = (*(map for _, map in inputs), AffineMap.of(rank, structured.init_maps[0].forms))
        grouped = build_generic(
            rewriter,
            [value for value, _ in inputs],
            start.results if start else structured.inits,
            Indexing(maps, (*structured.reductions, True)[:rank]),
            lambda elements: [_multiply_add(rewriter, plan, elements)],
        )
    copy_labels(rewriter, op, grouped)
    rewriter.set_attribute(grouped, NO_DENORMALS, UNIT if plan.checks_denormals else None)
    rewriter.replace(op, grouped)
    erase_unused(rewriter, [value.op for value in structured.inputs])
    first = structured.inits[0].op
    if start and first and is_structured(first) and not first.body.without_terminator():
        fuse_elementwise(rewriter, [first, start])


def _multiply_add(rewriter: Rewriter, plan: Grouping, elements: Sequence[Value]) -> Value:
    """With the old ops' fastmath flags, and none of their promises."""
    total, combiner = elements[-1], plan.product.combiner
    factors = [
        convert(rewriter, element, total.type, is_unsigned(stored.element))
        for element, stored in zip(elements, plan.operands, strict=False)
    ]
    assert combiner.operand.op is not None
    product = rewriter.create(combiner.operand.op.name, factors, [total.type], combiner.operand.op.attributes)
    drop_promises(rewriter, product)
    return combiner.combine(rewriter, total, product.result)


def _operand(rewriter: Rewriter, plan: Grouping, stored: Stored) -> tuple[Value, AffineMap]:
    """A factor as the new op reads it. In a copy, each group's terms are neighbours."""
    tensor, map = stored.factor.narrow, stored.factor.map
    forms, order = list(map.forms), list(range(len(map.forms)))
    if plan.terms > 1:
        at = map.positions.index(plan.loop)
        tensor = _in_groups(rewriter, tensor, at, plan.terms, -0.0 if stored is plan.operands[0] else 0.0)
        forms.insert(at + 1, dim(map.dims))
        order = sorted(range(len(forms)), key=lambda dimension: dimension == at + 1)
    if stored.is_copied:
        tensor, forms = _converted(rewriter, tensor, stored, order), [forms[dimension] for dimension in order]
    return tensor, AffineMap.of(map.dims + (plan.terms > 1), forms)


def _in_groups(rewriter: Rewriter, tensor: Value, at: int, terms: int, zero: float) -> Value:
    """Dimension `at` as two. The last group is filled up with `zero`: 0 * -0 changes no sum, not even one of -0."""
    rank = tensor.shaped.rank
    sizes = [size_of(rewriter, tensor, dimension) for dimension in range(rank)]
    groups = (linear(sizes[at]) + terms - 1) // terms
    if (missing := groups * terms - linear(sizes[at])) != 0:
        high = [emit(rewriter, missing) if dimension == at else 0 for dimension in range(rank)]
        tensor = build_pad(rewriter, tensor, [0] * rank, high, constant(rewriter, zero, tensor.shaped.element)).result
    sizes[at : at + 1] = emit(rewriter, groups), terms
    shown = [[at, at + 1] if dimension == at else [dimension + (dimension > at)] for dimension in range(rank)]
    return expand_shape(rewriter, tensor, shown, sizes)


def _converted(rewriter: Rewriter, tensor: Value, stored: Stored, order: Sequence[int]) -> Value:
    element = IntegerType(stored.element.width) if isinstance(stored.element, IntegerType) else stored.element

    def body(elements: Sequence[Value]) -> list[Value]:
        if stored.shift:
            return [apply_function(rewriter, "add", [elements[0], constant(rewriter, -abs(stored.shift), element)])]
        return [convert(rewriter, elements[0], element, is_unsigned(stored.factor.element))]

    rank = len(order)
    empty = empty_tensor(rewriter, [size_of(rewriter, tensor, dimension) for dimension in order], element)
    indexing = Indexing((AffineMap.projection(rank, order).inverse(), AffineMap.identity(rank)), (False,) * rank)
    return build_generic(rewriter, [tensor], [empty], indexing, body).result
