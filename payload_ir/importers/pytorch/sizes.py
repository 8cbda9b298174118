"""The numbers that PyTorch tracks as SymPy expressions, such as dynamic sizes, as values of the payload."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeAlias

import sympy

from payload_ir.core.ir import Block
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F64, I1, INDEX
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import Unsupported
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index

Size: TypeAlias = Any
"""A Python number, or a SymPy expression."""


def simplified(number: Any) -> Size:
    """Equal sizes compare equal in this form. It takes PyTorch's `SymInt` and its like too."""
    expression = number.node.expr if hasattr(number, "node") else number
    if not isinstance(expression, sympy.Basic):
        return expression
    if expression in (sympy.true, sympy.false):
        return bool(expression)
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    return sympy.expand(expression) if expression.is_integer else expression


def at_least(size: Size, bound: Size) -> Size:
    return simplified(sympy.Max(size, bound))


def at_most(size: Size, bound: Size) -> Size:
    return simplified(sympy.Min(size, bound))


def _floor_divide(a: Element, b: Element) -> Element:
    return a.apply("arith.floordivsi", b)


def _rounded(function: str) -> Callable[[Element], Element]:
    return lambda x: x.to(F64).apply(f"math.{function}").to(INDEX)


# By the name of the expression's class. Those of two operands also take more, from the left.
_FUNCTIONS: dict[str, Callable[..., Element]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": Element.maximum,
    "Min": Element.minimum,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
    "Equality": Element.equals,
    "Unequality": Element.differs,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "Abs": abs,
    "Identity": lambda x: x,
    "ToFloat": lambda x: x.to(F64),
    "OpaqueUnaryFn_sqrt": lambda x: x.to(F64).apply("math.sqrt"),
    "OpaqueUnaryFn_log2": lambda x: x.to(F64).apply("math.log2"),
    "TruncToInt": _rounded("trunc"),
    "RoundToInt": _rounded("roundeven"),
    "PowByNatural": lambda a, b: a.to(F64).apply("math.powf", b.to(F64)).to(INDEX),
    **dict.fromkeys(("FloorToInt", "floor"), _rounded("floor")),
    **dict.fromkeys(("CeilToInt", "ceiling"), _rounded("ceil")),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), _floor_divide),
    **dict.fromkeys(("Mod", "PythonMod"), lambda a, b: a - _floor_divide(a, b) * b),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), lambda a, b: a.to(F64) / b.to(F64)),
    **dict.fromkeys(("FloatPow", "Pow"), lambda a, b: a.to(F64).apply("math.powf", b.to(F64))),
}


class Sizes:
    """Each expression is computed once, in the function's own block, so that any later op may use it."""

    def __init__(self, rewriter: Rewriter, body: Block) -> None:
        self._rewriter, self._body = rewriter, body
        self._known: dict[Size, Element] = {}

    def bind(self, expression: Size, element: Element) -> None:
        self._known.setdefault(expression, element)

    def knows(self, expression: Size) -> bool:
        return not isinstance(expression, sympy.Basic) or all(s in self._known for s in expression.free_symbols)

    def index(self, size: Size) -> Index:
        size = simplified(size)
        return size if isinstance(size, int) else self.element(size).to(INDEX).value

    def element(self, number: Size) -> Element:
        """An index, an f64 or an i1."""
        number = simplified(number)
        if not isinstance(number, sympy.Basic):
            type = I1 if isinstance(number, bool) else INDEX if isinstance(number, int) else F64
            return Element(self._rewriter, constant(self._rewriter, number, type))
        if number not in self._known:
            with self._at_top():
                self._known[number] = self._compute(number)
        return self._known[number]

    @contextmanager
    def _at_top(self) -> Iterator[None]:
        if (block := self._rewriter.block) is self._body:
            yield
            return
        outermost = block.op.ancestor_in(self._body) if block.op else None
        assert outermost is not None
        with self._rewriter.before(outermost):
            yield

    def _compute(self, expression: Size) -> Element:
        function = _FUNCTIONS.get(type(expression).__name__)
        if function is None:
            raise Unsupported(f"it needs the size `{expression}`, which is not known")
        operands = [self.element(argument) for argument in expression.args]
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            function, operands = operator.mul, operands[:1] * int(expression.exp)
        if any(operand.is_float for operand in operands):
            operands = [operand.to(F64) for operand in operands]
        return function(*operands) if len(operands) == 1 else reduce(function, operands)
