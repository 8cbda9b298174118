"""Ops that load or store one element of a tensor or buffer, or one vector of them."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.core.ir import Operation, Use
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.memory import Access
from payload_ir.symbolic.indices import linear

BUFFER_COPIES = ("memref.copy", "linalg.copy")
"""They copy their first operand to their second."""


def access_of(op: Operation) -> Access | None:
    """None if it is no such op, or if subscripts cannot say what it touches. Its effects still say which buffer."""
    return op.definition.access(op) if op.definition.access else None


def use_of(op: Operation, group: str) -> Use:
    """The operand of that name."""
    position = op.definition.positions.get(group)
    return Use(op, op.group_range(group).start if position is None else position)


def element_access(array: str, stored: str | None = None) -> Callable[[Operation], Access]:
    """For the record of an op whose operands `indices` are the subscripts of one element."""

    def access(op: Operation) -> Access:
        subscripts = [linear(index) for index in op.group("indices")]
        return Access(use_of(op, array), subscripts, use_of(op, stored) if stored else None)

    return access


def flat_subscript(access: Access, first: int = 0) -> Linear | None:
    """Its subscripts from `first` on as one, in row-major order. None if that needs a size that is not static."""
    total = access.subscripts[first]
    for subscript, size in zip(
        access.subscripts[first + 1 :], access.array.value.shaped.shape[first + 1 :], strict=True
    ):
        if size is None:
            return None
        total = total * size + subscript
    for atom, weight in total.terms.items():  # so that a remainder and its quotient cancel
        if isinstance(atom, Nonlinear) and atom.kind == "mod" and not atom.right.terms:
            total += (atom.left - atom.left // atom.right * atom.right - Linear.atom(atom)) * weight
    return total
