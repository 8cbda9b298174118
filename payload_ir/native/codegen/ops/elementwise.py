"""Lifting a rule for one register to scalars and vectors of any shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.core.ir import Operation
from payload_ir.core.types import I1, Type, element_of
from payload_ir.native.codegen.emitter import HANDLERS, Emitter, Handler
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.native.codegen.llvm.shuffles import broadcast, recut
from payload_ir.native.codegen.llvm.values import Vec, common_width

Rule = Callable[..., Operand | tuple[Operand, ...]]
"""Takes the `Lanes` of the last operand and a register of each operand. Gives a register of each result."""


def each_piece(rule: Rule, vectors: Sequence[Vec], elements: Sequence[Type]) -> list[Vec]:
    """Equal pieces are computed once, and those that are the same in every lane as scalars."""
    code, shape = vectors[-1].lanes.code, vectors[-1].shape
    if shape:
        width = common_width(code, {*elements, *(vector.lanes.element for vector in vectors)}, shape)
        vectors = [recut(vector, width) for vector in vectors]
    lanes = vectors[-1].lanes
    outputs = [lanes.of(element) for element in elements]
    done: dict[tuple[Operand, ...], list[Operand]] = {}
    rows = list(zip(*(vector.pieces for vector in vectors), strict=True))
    for operands in rows:
        if operands not in done:
            scalars = [vector.lanes.shared(name) for vector, name in zip(vectors, operands, strict=True)]
            uniform = all(scalars)
            found = rule(lanes.wide(1), *scalars) if uniform else rule(lanes, *operands)
            registers = [found] if isinstance(found, Operand) else found
            done[operands] = [out.splat(r) if uniform else r for out, r in zip(outputs, registers, strict=True)]
    return [Vec(out, shape, [done[row][i] for row in rows]) for i, out in enumerate(outputs)]


def apply(e: Emitter, op: Operation, rule: Rule) -> list[Vec]:
    vectors = [e.vector(operand) for operand in op.operands]
    shape = max((vector.shape for vector in vectors), key=len)
    elements = [element_of(result.type) for result in op.results]
    return each_piece(rule, [broadcast(vector, shape) for vector in vectors], elements)


def handler(rule: Rule) -> Handler:
    return lambda e, op: apply(e, op, rule)


def declare(dialect: str, rules: dict[str, Rule]) -> None:
    HANDLERS.update({f"{dialect}.{name}": handler(rule) for name, rule in rules.items()})


def rounding(rule: Callable[..., Operand]) -> Callable[..., Operand]:
    """A float rule, with its result rounded if the type is narrower than a register's."""
    return lambda lanes, *operands: lanes.rounded(rule(lanes, *operands))


def any_element(mask: Vec) -> Operand:
    """Whether an element is true. The lanes past a row's end do not count."""
    lanes = mask.lanes.of(I1)
    total = lanes.constant(0)
    for piece, used in dict.fromkeys((piece, mask.used_lanes(i)) for i, piece in enumerate(mask.pieces)):
        total = lanes.op("or", total, lanes.select(lanes.constants([1] * used), piece, 0))
    return lanes.any_lane(total)


def require_none(e: Emitter, faults: Vec, message: str) -> None:
    e.require(e.lanes(I1).op("xor", any_element(faults), 1), message)
