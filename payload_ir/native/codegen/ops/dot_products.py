"""A `vector.contract` of narrow factors, by one of the target's dot-product instructions."""

from __future__ import annotations

from attrs import frozen

from payload_ir.analysis.narrow_products import NO_DENORMALS, widened
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import BF16, Type, element_of
from payload_ir.dialects.vector.reductions import contraction_loops
from payload_ir.interfaces.flags import allows
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import BFLOAT, Operand, vector_type
from payload_ir.native.codegen.llvm.shuffles import resized
from payload_ir.native.codegen.llvm.words import word_type
from payload_ir.target import DotProduct, Target, is_unsigned


@frozen
class Dots:
    """`instruction` sums the contraction's `loop`. The `factors` are not yet widened, and hold such `elements`."""

    instruction: DotProduct
    loop: int
    factors: tuple[Value, ...]
    elements: tuple[Type, ...]

    def add_products(self, lanes: Lanes, left: Operand, right: Operand, total: Operand) -> Operand:
        """The rule for one register. Each lane of `left` and `right` is a word of terms."""
        instruction, code, whole = self.instruction, lanes.code, lanes.wide(self.instruction.lanes)
        given = list(zip((left, right), self.elements, strict=True))
        if not instruction.takes(*self.elements):
            given.reverse()
        operands = [self._terms(lanes, words, element) for words, element in given]
        total = resized(lanes, total, whole.width)
        if instruction.accumulates:
            total = code.pure(code.call(whole.type, instruction.name, total, *operands))
        else:
            total = whole.op("add", total, code.pure(code.call(whole.type, instruction.name, *operands)))
        return resized(whole, total, lanes.width)

    def _terms(self, lanes: Lanes, register: Operand, element: Type) -> Operand:
        """A register of words as the instruction's operand, widened if its own terms are wider."""
        instruction, words = self.instruction, lanes.of(word_type(element, self.instruction.terms))
        register = resized(words, register, instruction.lanes)
        narrow = Lanes(lanes.code, word_type(element, 1), instruction.lanes * instruction.terms)
        type = vector_type(BFLOAT, narrow.width) if element == BF16 else narrow.type
        register = lanes.code.pure(instructions.cast("bitcast", register, type))
        return narrow.resize(register, narrow.of(word_type(instruction.left, 1)), not is_unsigned(element))


def dots_for(op: Operation, target: Target) -> Dots | None:
    """For a contraction that adds, and has no mask."""
    (left, right, kept), extents = contraction_loops(op)
    found = [
        (value.block is op.block and widened(value)) or (value, element_of(value.type)) for value in op.operands[:2]
    ]
    factors, elements = zip(*found, strict=True)
    for loop in sorted({*left} & {*right} - {*kept}, reverse=True) if kept else ():
        instruction = target.dot_product(elements[0], elements[1], extents[loop])
        if instruction is None or instruction.total != element_of(op.result.type):
            continue
        if instruction.is_allowed(allows(op, "reassoc"), NO_DENORMALS in op.attributes):
            return Dots(instruction, loop, factors, elements)
    return None
