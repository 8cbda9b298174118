"""Index arithmetic: `affine.apply`, `min` and `max`, and splitting an index into several and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from payload_ir.core.attributes import DYNAMIC, FALSE, AffineMapAttr, Attribute, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import INDEX
from payload_ir.dialects.affine import syntax
from payload_ir.dialects.affine.operands import APPLIED_MAPS, verify_operands
from payload_ir.dialects.declare import AFFINE_MAP, FLAG, INDEX_TYPE, INTEGERS, op, require
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import linear, merge_mixed

BASIS_OPS = ("affine.linearize_index", "affine.delinearize_index")


def _verify(op: Operation) -> None:
    map = op.attribute("map", AffineMapAttr).value
    require(
        op, len(op.operands) == map.dims + map.symbols, "needs one operand for each dimension and symbol of its map"
    )
    require(
        op, len(map.results) == 1 or (map.results and op.name != "affine.apply"), "has the wrong number of map results"
    )
    verify_operands(op)


def _results(op: Operation) -> list[Linear]:
    inputs = [Linear.atom(value) if (number := integer_of(value)) is None else number for value in op.operands]
    return op.attribute("map", AffineMapAttr).value.apply(inputs)


def _fold(pick: Callable[[list[int]], int], op: Operation) -> Sequence[Value | Attribute] | None:
    forms = _results(op)
    if len(set(forms)) == 1 and isinstance(atom := forms[0].as_atom, Value):
        return [atom]
    number = pick([form.constant for form in forms])
    return None if any(form.terms for form in forms) or number.bit_length() > 63 else [IntegerAttr(number, INDEX)]


def _may_divide_badly(form: Linear) -> bool:
    return any(
        (atom.kind != "*" and (atom.right.as_constant or 0) <= 0)
        or any(map(_may_divide_badly, (atom.left, atom.right)))
        for atom in form.terms
        if isinstance(atom, Nonlinear)
    )


def _may_trap(op: Operation) -> bool:
    is_linear = all(form.is_linear for form in op.attribute("map", AffineMapAttr).value.forms)
    return not is_linear and any(map(_may_divide_badly, _results(op)))


for _name, _pick in (("apply", min), ("min", min), ("max", max)):
    op(
        f"affine.{_name}",
        (syntax.read_apply, syntax.write_apply),
        operands={"mapOperands*": INDEX_TYPE},
        results={"result": INDEX_TYPE},
        properties={"map": AFFINE_MAP},
        verify=_verify,
        fold=partial(_fold, _pick),
        may_trap=_may_trap,
    )
APPLIED_MAPS.of("affine.apply")(lambda op: [(op.attribute("map", AffineMapAttr).value, op.operands)])


def _inner_sizes(op: Operation, count: int) -> list[Linear]:
    """The sizes of all but the outermost of `count` indices, whose size has no effect."""
    basis = merge_mixed(op.integers("static_basis"), op.group("dynamic_basis"))
    return [linear(size) for size in basis[len(basis) - count + 1 :]]


def basis_results(op: Operation) -> list[Linear]:
    """What an `affine.linearize_index` or `affine.delinearize_index` gives, as sums over its operands."""
    if op.name == "affine.linearize_index":
        total, *rest = map(Linear.atom, op.group("multi_index"))
        for index, size in zip(rest, _inner_sizes(op, len(rest) + 1), strict=True):
            total = total * size + index
        return [total]
    total, parts = Linear.atom(op.operand("linear_index")), list[Linear]()
    for size in reversed(_inner_sizes(op, len(op.results))):
        total, parts = total // size, [total % size, *parts]
    return [total, *parts]


def _verify_basis(op: Operation, count: int) -> None:
    basis = op.integers("static_basis")
    require(op, basis.count(DYNAMIC) == len(op.group("dynamic_basis")), "miscounts its basis")
    require(op, count > 0 and len(basis) in (count, count - 1), "needs a size for each index, or for all but the first")
    require(op, all(size > 0 or size == DYNAMIC for size in basis), "needs positive sizes")


def _fold_basis(op: Operation) -> Sequence[Value | Attribute] | None:
    if any(integer_of(operand) is None for operand in op.operands):
        return None
    forms = [form.substitute(lambda leaf: linear(cast("Value", leaf))) for form in basis_results(op)]
    is_known = all(not form.terms and form.constant.bit_length() < 64 for form in forms)
    return [IntegerAttr(form.constant, INDEX) for form in forms] if is_known else None


op(
    "affine.linearize_index",
    "(`disjoint` $disjoint^)? ` ` `[` $multi_index `]` `by` ` ` custom<ParenIndices>($dynamic_basis, $static_basis) "
    "attr-dict `:` type($linear_index)",
    operands={"multi_index*": INDEX_TYPE, "dynamic_basis*": INDEX_TYPE},
    results={"linear_index": INDEX_TYPE},
    properties={"static_basis": INTEGERS, "disjoint": FLAG.defaulting(FALSE)},
    verify=lambda op: _verify_basis(op, len(op.group("multi_index"))),
    fold=_fold_basis,
)
op(
    "affine.delinearize_index",
    "$linear_index `into` ` ` custom<ParenIndices>($dynamic_basis, $static_basis) attr-dict `:` type($multi_index)",
    operands={"linear_index": INDEX_TYPE, "dynamic_basis*": INDEX_TYPE},
    results={"multi_index*": INDEX_TYPE},
    properties={"static_basis": INTEGERS},
    verify=lambda op: _verify_basis(op, len(op.results)),
    fold=_fold_basis,
    may_trap=lambda op: any((size.as_constant or 0) <= 0 for size in _inner_sizes(op, len(op.results))),
)
