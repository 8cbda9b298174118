"""Sums of products of 8- or 16-bit numbers that are kept in 32 bits, which is what dot-product instructions compute."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve, frozen

from payload_ir.analysis.combiners import KINDS, Combiner, combiner_of
from payload_ir.analysis.widenings import widening_of
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import BF16, F16, F32, I1, I8, I16, I32, IntegerType, ShapedType, Type
from payload_ir.interfaces.extensions import EXTENSIONS
from payload_ir.interfaces.structured import Structured
from payload_ir.target import DotProduct, Target

NO_DENORMALS = "no_denormals"
"""Marks a sum in which, if it starts from zero, no factor and no partial sum is denormal.

On a structured op, that holds only if its last input, an `i1` that it does not read, is true.
"""


@frozen
class ZeroPoint:
    """What is subtracted from every term of one sum: the result of `ops`, which start from `source` if there is one."""

    source: Value | None
    ops: tuple[Operation, ...]
    operand: tuple[Value, AffineMap] | None = None
    """If `source` is an element of one: that, and the map to it from the product's loops."""


@frozen
class Factor:
    position: int
    narrow: Value
    """That operand or, if another op has widened it, that op's input."""
    map: AffineMap
    """From the product's loops to `narrow`."""
    element: Type
    """An integer that is widened with zeros is unsigned here."""
    zero_point: ZeroPoint | None


@frozen
class NarrowProduct:
    factors: tuple[Factor, ...]
    """The two, in the order of their operands."""
    combiner: Combiner
    is_widened_before: bool
    """Whether another op widens either factor."""

    @property
    def total(self) -> Type:
        return self.combiner.op.result.type


def widened(value: Value) -> tuple[Value, Type] | None:
    """The narrow scalar or vector that `value` is widened from, and the type of numbers that it holds."""
    if value.op is None or value.op.name not in EXTENSIONS:
        return None
    narrow = value.op.operand("in")
    element = narrow.type.element if isinstance(narrow.type, ShapedType) else narrow.type
    if element not in (I8, I16, F16, BF16):
        return None
    return narrow, IntegerType(element.width, "u") if value.op.name == "arith.extui" else element


def narrow_product(structured: Structured) -> NarrowProduct | None:
    """If all that the op does is `total += (widen(a) - zero_a) * (widen(b) - zero_b)`, with or without the zeros."""
    combiner = combiner_of(structured, 0) if len(structured.inits) == 1 else None
    if combiner is None or combiner.kind != "add" or combiner.op.result.type not in (I32, F32):
        return None
    product, (written,) = combiner.operand.op, structured.init_maps
    kept = {loop for loop, reduces in enumerate(structured.reductions) if not reduces}
    if product is None or KINDS.get(product.name) != "mul":
        return None
    if not written.is_projected_permutation(allow_zeros=True) or written.used_dims != kept:
        return None
    understood: set[Operation | None] = {combiner.op, product}
    factors = []
    for value in product.operands:
        if (found := _factor(structured, value, kept)) is None or not found[0].map.used_dims:
            return None
        factor, ops = found
        understood.update(ops)
        factors.append(factor)
    if not understood.issuperset(structured.op.body.without_terminator()):
        return None
    factors.sort(key=lambda factor: factor.position)
    is_widened_before = any(each.narrow is not structured.inputs[each.position] for each in factors)
    return NarrowProduct(tuple(factors), combiner, is_widened_before)


def _factor(structured: Structured, value: Value, kept: set[int]) -> tuple[Factor, list[Operation]] | None:
    """With the ops of the body that compute it."""
    zero_point, ops = None, list[Operation]()
    if difference := value.defined_by("arith.subi"):
        zero_point = _zero_point(structured, structured.maps, difference.operand("rhs"), kept)
        if zero_point is None:
            return None
        value, ops = difference.operand("lhs"), [difference, *zero_point.ops]
    if value.op and (found := widened(value)) and found[0].owner is structured.op.body:
        at = found[0].position
        return Factor(at, structured.inputs[at], structured.maps[at], found[1], zero_point), [*ops, value.op]
    is_input = value.owner is structured.op.body and value.position < len(structured.inputs)
    factor = _widened_before(structured, value.position, kept) if is_input else None
    if factor is None or (zero_point and factor.zero_point):
        return None
    return evolve(factor, zero_point=zero_point or factor.zero_point), ops


def _widened_before(structured: Structured, position: int, kept: set[int]) -> Factor | None:
    """The factor in an operand that another op has widened, and may have subtracted a zero point from."""
    cast = widening_of(structured.inputs[position])
    if cast is None:
        return None
    maps = [map.compose(cast.init_maps[0].inverse()).compose(structured.maps[position]) for map in cast.input_maps]
    value, zero_point, ops = cast.yielded[0], None, list[Operation]()
    if difference := value.defined_by("arith.subi"):
        zero_point = _zero_point(cast, maps, difference.operand("rhs"), kept)
        if zero_point is None:
            return None
        value, ops = difference.operand("lhs"), [difference, *zero_point.ops]
    found = widened(value)
    if not found or found[0].owner is not cast.op.body or {*cast.op.body.without_terminator()} != {*ops, value.op}:
        return None
    at = found[0].position
    return Factor(position, cast.inputs[at], maps[at], found[1], zero_point) if cast.maps[at].is_permutation else None


def _zero_point(within: Structured, maps: Sequence[AffineMap], value: Value, kept: set[int]) -> ZeroPoint | None:
    """`maps` lead from the product's loops to the operands of the op that computes `value`."""
    body, ops = within.op.body, list[Operation]()
    while (op := value.op) is not None and op.block is body:
        ops.insert(0, op)
        if op.has(Trait.CONSTANT):
            return ZeroPoint(None, tuple(ops))
        if widened(value) is None:
            return None
        value = op.operand("in")
    if value.owner is not body:
        return ZeroPoint(value, tuple(ops))
    at = value.position
    is_fixed = at < len(within.inputs) and maps[at].used_dims <= kept
    return ZeroPoint(value, tuple(ops), (within.inputs[at], maps[at])) if is_fixed else None


def dot_product_of(structured: Structured, target: Target) -> DotProduct | None:
    """The instruction that sums the whole of the op's last loop, if the target has one."""
    product, last = narrow_product(structured), structured.rank - 1
    if product is None or not structured.reductions[last]:
        return None
    if product.is_widened_before or any(each.zero_point or last not in each.map.positions for each in product.factors):
        return None
    left, right = (factor.element for factor in product.factors)
    return target.dot_product(left, right, structured.static_extents[last] or 0)


def no_denormals_if(structured: Structured) -> Value | None:
    """The condition of an op that is marked `NO_DENORMALS`."""
    last = len(structured.inputs) - 1
    is_marked = NO_DENORMALS in structured.op.attributes and last >= 0 and not structured.reads(last)
    return structured.inputs[last] if is_marked and structured.inputs[last].type == I1 else None
