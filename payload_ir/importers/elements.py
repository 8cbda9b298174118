"""Scalar code, written with Python's operators."""

from __future__ import annotations

from attrs import frozen

from payload_ir.core.attributes import IntegerAttr, StringAttr
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32, I1, I64, INDEX, FloatType, IntegerType, Type
from payload_ir.dialects.arith.reals import FLOAT_PREDICATES
from payload_ir.dialects.linalg.scalars import convert
from payload_ir.interfaces.comparisons import PREDICATES
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, as_value


@frozen(eq=False)
class Element:
    """A scalar value. Each operator adds an op at the insertion point. Integers are signed, and `/` truncates them."""

    rewriter: Rewriter
    value: Value

    @staticmethod
    def of_index(rewriter: Rewriter, index: Index) -> Element:
        return Element(rewriter, as_value(rewriter, index))

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def is_float(self) -> bool:
        return isinstance(self.type, FloatType)

    @property
    def width(self) -> int:
        assert isinstance(self.type, IntegerType | FloatType), self.type
        return self.type.width

    def like(self, other: Operand) -> Element:
        """A Python number takes this element's type."""
        if isinstance(other, Element):
            return other
        return Element(self.rewriter, constant(self.rewriter, other, self.type))

    def apply(self, name: str, *others: Operand) -> Element:
        operands = [self.value, *(self.like(other).value for other in others)]
        return Element(self.rewriter, self.rewriter.value(name, operands, self.type))

    def _arith(self, on_floats: str, on_integers: str, other: Operand) -> Element:
        return self.apply(f"arith.{on_floats if self.is_float else on_integers}", other)

    def _compare(self, on_floats: str, on_integers: str, other: Operand) -> Element:
        name = "arith.cmpf" if self.is_float else "arith.cmpi"
        predicate = FLOAT_PREDICATES.index(on_floats) if self.is_float else PREDICATES.index(on_integers)
        operands = [self.value, self.like(other).value]
        return Element(self.rewriter, self.rewriter.value(name, operands, I1, predicate=IntegerAttr(predicate)))

    def __add__(self, other: Operand) -> Element:
        return self._arith("addf", "addi", other)

    def __sub__(self, other: Operand) -> Element:
        return self._arith("subf", "subi", other)

    def __rsub__(self, other: float) -> Element:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Element:
        return self._arith("mulf", "muli", other)

    def __truediv__(self, other: Operand) -> Element:
        return self._arith("divf", "divsi", other)

    def __rtruediv__(self, other: float) -> Element:
        return self.like(other) / self

    def __mod__(self, other: Operand) -> Element:
        """With the sign of the dividend, as in C."""
        return self._arith("remf", "remsi", other)

    def __neg__(self) -> Element:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Element:
        return self.apply("math.absf" if self.is_float else "math.absi")

    def __and__(self, other: Operand) -> Element:
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> Element:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> Element:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Element:
        return self ^ -1

    def __lt__(self, other: Operand) -> Element:
        return self._compare("olt", "slt", other)

    def __le__(self, other: Operand) -> Element:
        return self._compare("ole", "sle", other)

    def __gt__(self, other: Operand) -> Element:
        return self._compare("ogt", "sgt", other)

    def __ge__(self, other: Operand) -> Element:
        return self._compare("oge", "sge", other)

    def __bool__(self) -> bool:
        raise TypeError("an element has no value until the payload runs")

    def equals(self, other: Operand) -> Element:
        return self._compare("oeq", "eq", other)

    def differs(self, other: Operand) -> Element:
        return self._compare("une", "ne", other)

    def is_nan(self) -> Element:
        return self.differs(self)

    def maximum(self, other: Operand) -> Element:
        return self._arith("maximumf", "maxsi", other)

    def minimum(self, other: Operand) -> Element:
        return self._arith("minimumf", "minsi", other)

    def select(self, if_true: Operand, if_false: Operand) -> Element:
        model = if_true if isinstance(if_true, Element) else if_false
        assert isinstance(model, Element), "one of the two must give the type"
        operands = [self.value, model.like(if_true).value, model.like(if_false).value]
        return Element(self.rewriter, self.rewriter.value("arith.select", operands, model.type))

    def require(self, message: str) -> None:
        self.rewriter.create("cf.assert", [self.value], attributes={"msg": StringAttr(message)})

    def to(self, type: Type, unsigned: bool = False) -> Element:
        """Converted as in C. `unsigned` is said of this element."""
        if type == self.type:
            return self
        if type == I1:
            return self.differs(0)
        if INDEX in (type, self.type):
            if I64 not in (type, self.type):
                return self.to(I64, unsigned).to(type)
            return Element(self.rewriter, self.rewriter.value("arith.index_cast", [self.value], type))
        if isinstance(type, FloatType) and type.width < F32.width and self.type != F32:
            return self.to(F32, unsigned).to(type)
        return Element(self.rewriter, convert(self.rewriter, self.value, type, unsigned or self.type == I1))


Operand = Element | float
