"""Choosing the instruction for a product of narrow factors, and the form in which each operand is stored for it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from attrs import frozen

from payload_ir.analysis.constant_data import is_constant
from payload_ir.analysis.narrow_products import Factor, NarrowProduct, dot_product_of, narrow_product
from payload_ir.core.affine import Dim
from payload_ir.core.types import F32, IntegerType, Type, byte_size
from payload_ir.interfaces.flags import allows
from payload_ir.interfaces.structured import Structured
from payload_ir.target import Accuracy, DotProduct, Target, holds

_WORTH_CONVERTING = 8  # uses of each element
_WORTH_COPYING = 24  # the same, where the inner loop can do without the copy, and that would be made on each call
_TYPICAL_EXTENT = 256  # stands in for a dynamic one


@frozen
class Stored:
    """The op will read this factor's numbers, plus `shift`, as such an `element`."""

    factor: Factor
    element: Type
    shift: int = 0
    is_copied: bool = False


@frozen
class Grouping:
    """`loop` is cut into groups for the `instruction`. Without one, the factors are only widened."""

    product: NarrowProduct
    operands: tuple[Stored, ...]
    loop: int
    instruction: DotProduct | None = None
    checks_denormals: bool = False

    @property
    def terms(self) -> int:
        return self.instruction.terms if self.instruction else 1

    @property
    def corrects_start(self) -> bool:
        return any(each.shift or each.factor.zero_point for each in self.operands)


def plan_grouping(structured: Structured, target: Target) -> Grouping | None:
    """None if the op is no product of narrow factors on tensors, or is best left as it is."""
    product = narrow_product(structured)
    if product is None or not structured.op.results or dot_product_of(structured, target):
        return None
    planner = _Planner(structured, product)
    plans = [plan for instruction in target.dot_products for plan in planner.plans(instruction)]
    return min(plans, key=planner.cost) if plans else planner.widening()


class _Planner:
    def __init__(self, structured: Structured, product: NarrowProduct) -> None:
        self.structured, self.product = structured, product
        self.extents = [_TYPICAL_EXTENT if extent is None else extent for extent in structured.static_extents]
        self.is_shared = all(self._uses(factor) >= _WORTH_CONVERTING for factor in product.factors)
        """Whether another pass over either operand costs little beside the product."""

    def _uses(self, factor: Factor) -> int:
        return math.prod(n for loop, n in enumerate(self.extents) if loop not in factor.map.used_dims)

    def _is_worth_copying(self, factor: Factor) -> bool:
        return self._uses(factor) >= (_WORTH_CONVERTING if is_constant(factor.narrow) else _WORTH_COPYING)

    def _longest_sum(self) -> int | None:
        """Of the reductions that run along one dimension of each factor, and no other."""

        def is_plain(loop: int, factor: Factor) -> bool:
            map = factor.map
            users = [at for at, form in enumerate(map.forms) if Dim(loop) in form.leaves()]
            return [map.positions[at] for at in users] == [loop]

        loops = [loop for loop, reduces in enumerate(self.structured.reductions) if reduces and self.extents[loop] > 1]
        plain = [loop for loop in loops if all(is_plain(loop, factor) for factor in self.product.factors)]
        return max(reversed(plain), key=self.extents.__getitem__, default=None)

    def plans(self, instruction: DotProduct) -> Iterator[Grouping]:
        loop, is_fast = self._longest_sum(), allows(self.product.combiner.op, "reassoc")
        if loop is None or instruction.total != self.product.total or not instruction.is_allowed(is_fast, True):
            return
        checks = instruction.accuracy is not Accuracy.EXACT and not is_fast
        extent = self.structured.static_extents[loop]
        if not self.is_shared and (checks or extent is None or extent % instruction.terms):
            return
        for slots in ((instruction.left, instruction.right), (instruction.right, instruction.left)):
            found = [self._stored(factor, slot, loop) for factor, slot in zip(self.product.factors, slots, strict=True)]
            operands = tuple(filter(None, found))
            if len(operands) == len(slots) and not all(each.shift for each in operands):
                yield Grouping(self.product, operands, loop, instruction, checks)

    def _stored(self, factor: Factor, slot: Type, loop: int) -> Stored | None:
        given = factor.element
        if holds(slot, given) and not self._is_worth_copying(factor):
            return Stored(factor, given)  # the inner loop widens and interleaves it
        if holds(slot, given):
            is_in_order = factor.map.positions[-1] == loop
            return Stored(factor, slot, is_copied=slot != given or not is_in_order)
        if self.is_shared and isinstance(slot, IntegerType) and byte_size(slot) == byte_size(given):
            half = 1 << slot.width - 1
            return Stored(factor, slot, half if slot.sign == "u" else -half, is_copied=True)
        return None

    def cost(self, plan: Grouping) -> tuple[int, float]:
        """The most terms at once. Shifting one operand takes a pass over the other, unless that is constant."""
        summed = [other.factor for each, other in zip(plan.operands, plan.operands[::-1], strict=True) if each.shift]
        return -plan.terms, sum(map(self._work_to_sum, summed))

    def _work_to_sum(self, factor: Factor) -> int:
        loops = factor.map.used_dims
        return 1 if is_constant(factor.narrow) else math.prod(self.extents[i] for i in loops)

    def widening(self) -> Grouping | None:
        is_worth_it = all(map(self._is_worth_copying, self.product.factors))
        if self.product.total != F32 or self.product.is_widened_before or not is_worth_it:
            return None
        return Grouping(self.product, tuple(Stored(each, F32, is_copied=True) for each in self.product.factors), 0)
