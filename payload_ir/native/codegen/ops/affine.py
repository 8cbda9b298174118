"""The affine dialect's index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.affine import Dim, Symbol
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm.operands import FALSE
from payload_ir.symbolic.indices import MAP_OPS, merge_mixed


def _positive(e: Emitter, divisor: Linear) -> Linear:
    positive = e.indices.at_most(1, divisor)
    e.require(positive, "division by zero, or by a negative number")
    return Linear(1) if positive == FALSE else divisor


def _evaluate(e: Emitter, form: Linear, dims: Sequence[Linear], symbols: Sequence[Linear]) -> Linear:
    total = Linear(form.constant)
    for atom, weight in form.terms.items():
        if isinstance(atom, Nonlinear):
            left, right = (_evaluate(e, side, dims, symbols) for side in (atom.left, atom.right))
            term = e.indices.nonlinear(atom, left, right if atom.kind == "*" else _positive(e, right))
        else:
            assert isinstance(atom, Dim | Symbol)
            term = (dims if isinstance(atom, Dim) else symbols)[atom.position]
        total += term * weight
    return e.indices.settled(total)


@emits(*MAP_OPS)
def _map(e: Emitter, op: Operation) -> Linear:
    map, operands = op.attribute("map", AffineMapAttr).value, e.index_list(op.operands)
    results = [_evaluate(e, form, operands[: map.dims], operands[map.dims :]) for form in map.forms]
    return e.indices.maximum(*results) if op.name == "affine.max" else e.indices.minimum(*results)


def _inner_basis(e: Emitter, op: Operation, count: int) -> list[Linear]:
    """The sizes of all but the outermost of `count` indices."""
    basis = e.index_list(merge_mixed(op.integers("static_basis"), op.group("dynamic_basis")))
    return basis[len(basis) - count + 1 :]


def delinearize(e: Emitter, index: Linear, inner_sizes: Sequence[Linear]) -> list[Linear]:
    """The sizes are positive."""
    parts = []
    for size in reversed(inner_sizes):
        parts.append(e.indices.mod(index, size))
        index = e.indices.floordiv(index, size)
    return [index, *reversed(parts)]


@emits("affine.delinearize_index")
def _delinearize(e: Emitter, op: Operation) -> list[Linear]:
    return delinearize(
        e, e.index(op.operand("linear_index")), [_positive(e, n) for n in _inner_basis(e, op, len(op.results))]
    )


@emits("affine.linearize_index")
def _linearize(e: Emitter, op: Operation) -> Linear:
    total, *rest = e.index_list(op.group("multi_index"))
    for index, size in zip(rest, _inner_basis(e, op, len(rest) + 1), strict=True):
        total = e.indices.settled(e.indices.wrapping_product(total, size) + index)
    return total
