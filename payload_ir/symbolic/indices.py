"""Index arithmetic: from SSA values to `Linear` sums, and back to as few ops as will do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from payload_ir.core.affine import AffineMap, Dim, Symbol
from payload_ir.core.attributes import DYNAMIC, AffineMapAttr, DenseArrayAttr, DialectAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import OPPOSITE, Linear, Nonlinear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.symbolic.constants import constant, integer_of

Index = int | Value
"""An offset or a size: known now, or when the payload runs."""

AFFINE_EXTREMES = {"affine.min": "min", "affine.max": "max"}
EXTREMES = {**AFFINE_EXTREMES, "arith.minsi": "min", "arith.maxsi": "max"}
MAP_OPS = ("affine.apply", *AFFINE_EXTREMES)
"""They give the one result of their `map`, or choose among several."""

_LOOK_THROUGH = 24  # ops per query, which keeps long chains linear in time
_OPERATORS = {"arith.addi": Linear.__add__, "arith.subi": Linear.__sub__, "arith.muli": Linear.__mul__}


def linear(index: Index | Linear) -> Linear:
    """`index` as a sum over SSA values, seen through constants, `affine.apply` and `index` arithmetic.

    That arithmetic wraps, so the sum has the value's bits, and is the same number if it is a bound or a subscript.
    """
    return _expanded(index, through_wrapping=True)


def exact(index: Index | Linear) -> Linear:
    """Like `linear`, but always the same number: it stops at arithmetic that has no flag against wrapping."""
    return _expanded(index, through_wrapping=False)


def arithmetic_of(op: Operation, read: Callable[[Value], Linear]) -> Linear | None:
    """What an `index` sum, difference or product is if it does not wrap, given how to `read` its operands."""
    is_arithmetic = op.name in _OPERATORS and op.result.type == INDEX
    return _OPERATORS[op.name](read(op.operand("lhs")), read(op.operand("rhs"))) if is_arithmetic else None


def promises_no_wrap(op: Operation) -> bool:
    flags = op.find("overflowFlags", DialectAttr)
    return flags is not None and "nsw" in (flags.body or "")


def _expanded(index: Index | Linear, through_wrapping: bool) -> Linear:
    if not isinstance(index, Value):
        return Linear(index) if isinstance(index, int) else index
    if index.op is None or not (index.op.name in _OPERATORS or index.op.name == "affine.apply"):  # as most are
        number = integer_of(index)
        return Linear.atom(index) if number is None else Linear(number)
    budget = _LOOK_THROUGH

    def expand(value: Value, through_wrapping: bool) -> Linear:
        nonlocal budget
        if (number := integer_of(value)) is not None:
            return Linear(number)
        op = value.op
        if op is None or budget == 0 or value.type != INDEX:
            return Linear.atom(value)
        if op.name == "affine.apply":
            budget -= 1
            map = op.attribute("map", AffineMapAttr).value
            through_wrapping = through_wrapping and map.forms[0].is_linear  # a quotient shows what was lost
            return map.apply([expand(operand, through_wrapping) for operand in op.operands])[0]
        if op.name in _OPERATORS and (through_wrapping or promises_no_wrap(op)):
            budget -= 1
            left, right = op.operands
            return _OPERATORS[op.name](expand(left, through_wrapping), expand(right, through_wrapping))
        return Linear.atom(value)

    return expand(index, through_wrapping)


def same_index(a: Index | Linear, b: Index | Linear) -> bool:
    return a is b or linear(a) == linear(b)


def _multipliers(form: Linear) -> Iterator[Hashable]:
    """The leaves that the sum multiplies or divides by."""
    for atom in form.terms:
        if isinstance(atom, Nonlinear):
            yield from atom.right.leaves()
            yield from _multipliers(atom.left)


def as_map(
    forms: Sequence[Linear], is_symbol: Callable[[Value], bool] = lambda value: False
) -> tuple[AffineMap, list[Value]]:
    """A map and its operands that compute these sums. MLIR multiplies and divides only by symbols."""
    values = dict.fromkeys(leaf for form in forms for leaf in form.leaves() if isinstance(leaf, Value))
    multipliers = {leaf for form in forms for leaf in _multipliers(form)}
    symbols = [value for value in values if value in multipliers or is_symbol(value)]
    dims = [value for value in values if value not in symbols]
    names: dict[Hashable, Linear] = {value: Linear.atom(Dim(i)) for i, value in enumerate(dims)}
    names |= {value: Linear.atom(Symbol(i)) for i, value in enumerate(symbols)}
    return AffineMap.of(len(dims), [form.substitute(names.__getitem__) for form in forms], len(symbols)), dims + symbols


def _affine_op(rewriter: Rewriter, name: str, forms: Sequence[Linear]) -> Value:
    map, operands = as_map(forms)
    return rewriter.value(name, operands, INDEX, map=AffineMapAttr(map))


def emit(rewriter: Rewriter, form: Linear | Index) -> Index:
    """The sum as a number, an existing value or one new `affine.apply`, after the minima and maxima in it."""
    if not isinstance(form, Linear):
        return form
    form = without_extremes(rewriter, form)
    if not form.terms:
        return form.constant
    atom = form.as_atom
    return atom if isinstance(atom, Value) else _affine_op(rewriter, "affine.apply", [form])


def as_value(rewriter: Rewriter, form: Linear | Index) -> Value:
    index = emit(rewriter, form)
    return constant(rewriter, index, INDEX) if isinstance(index, int) else index


def without_extremes(rewriter: Rewriter, form: Linear) -> Linear:
    """The sum with a new value in place of each minimum and maximum, which no affine map can spell."""
    if form.is_linear:
        return form
    for kind in OPPOSITE:
        if len(form.choices(kind)) > 1:
            return linear(_extreme(rewriter, kind, [form]))
    total = Linear(form.constant)
    for atom, weight in form.terms.items():
        if isinstance(atom, Nonlinear):
            left, right = without_extremes(rewriter, atom.left), without_extremes(rewriter, atom.right)
            is_same = left == atom.left and right == atom.right
            total += (Linear.atom(atom) if is_same else left.combine(atom.kind, right)) * weight
        else:
            total += Linear.atom(atom) * weight
    return total


def _extreme(rewriter: Rewriter, kind: str, indices: Iterable[Linear | Index]) -> Index:
    forms = [without_extremes(rewriter, form) for form in Linear.extreme(kind, map(linear, indices)).choices(kind)]
    return emit(rewriter, forms[0]) if len(forms) == 1 else _affine_op(rewriter, f"affine.{kind}", forms)


def minimum(rewriter: Rewriter, *indices: Linear | Index) -> Index:
    return _extreme(rewriter, "min", indices)


def maximum(rewriter: Rewriter, *indices: Linear | Index) -> Index:
    return _extreme(rewriter, "max", indices)


def merge_mixed(static: Iterable[int], dynamic: Iterable[Value]) -> list[Index]:
    """One list from a `static_*` attribute and the operands that fill its gaps."""
    values = iter(dynamic)
    return [next(values) if number == DYNAMIC else number for number in static]


def split_mixed(indices: Iterable[Index]) -> tuple[DenseArrayAttr, list[Value]]:
    """The inverse of `merge_mixed`."""
    indices = list(indices)
    static = DenseArrayAttr(tuple(index if isinstance(index, int) else DYNAMIC for index in indices))
    return static, [index for index in indices if isinstance(index, Value)]


def static_shape(sizes: Iterable[Index]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)
