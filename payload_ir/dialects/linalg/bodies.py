"""Whether a named op's body computes what its name says.

Only the generic form can spell another body. Printing drops the body and steps go by the name, so it is refused.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

from payload_ir.core.attributes import Attribute
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import Type
from payload_ir.dialects.linalg.named import NAMED_OPS
from payload_ir.support.errors import Error
from payload_ir.symbolic.constants import constant_of

_DEEPEST = 4  # a sum of a product of differences of conversions


def _formula(value: Value, elements: Sequence[Value], depth: int = 0) -> Hashable:
    """Equal across what clean-ups do to a body: they hoist constants and swap the operands of a commutative op."""
    if value in elements:
        return elements.index(value)
    if (constant := constant_of(value)) is not None:
        return constant
    if value.op is None or depth == _DEEPEST:
        return value
    operands = [_formula(operand, elements, depth + 1) for operand in value.op.operands]
    return value.op.name, value.type, frozenset(operands) if value.op.has(Trait.COMMUTATIVE) else tuple(operands)


@lru_cache(maxsize=1024)
def _own_formula(name: str, elements: tuple[Type, ...], attributes: tuple[tuple[str, Attribute], ...]) -> Hashable:
    body, rewriter = Block(elements), Rewriter()
    with rewriter.at_end(body):
        return _formula(NAMED_OPS[name].body(rewriter, body.arguments, dict(attributes)), body.arguments)


def has_formula_of(name: str, attributes: Mapping[str, Attribute], result: Value, elements: Sequence[Value]) -> bool:
    """Whether `result` comes from `elements` as it does in the body of that named op."""
    try:
        wanted = _own_formula(name, tuple(element.type for element in elements), tuple(attributes.items()))
    except Error:
        return False
    return _formula(result, elements) == wanted


def verify_own_body(op: Operation) -> None:
    attributes = tuple((name, op.attributes[name]) for name in ("cast", "kind") if name in op.attributes)
    remedy = "write a `linalg.generic` to compute something else"
    try:
        wanted = _own_formula(op.name, tuple(argument.type for argument in op.body.arguments), attributes)
    except Error as error:
        raise Error(error.message, op.location, help=remedy) from None
    has_effects = any(inner.regions or inner.definition.effects(inner) != () for inner in op.body.without_terminator())
    if has_effects or _formula(op.body.terminator.operands[0], op.body.arguments) != wanted:
        raise Error(f"`{op.name}` has a body that does not compute what its name says", op.location, help=remedy)
