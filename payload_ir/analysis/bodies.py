"""What kind of work the scalar body of a structured op does."""

from __future__ import annotations

from payload_ir.analysis.combiners import KINDS, accumulation_of
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.interfaces.structured import Structured


def is_copy(structured: Structured) -> bool:
    """Whether it yields its inputs' elements as they are."""
    return structured.yielded == structured.op.body.arguments[: len(structured.inputs)]


def is_elementwise(structured: Structured) -> bool:
    """Whether each result element is computed once, from at most one element of each input."""
    counters = set(structured.index_ops())
    return (
        not any(structured.reductions)
        and all(map.is_projected_permutation() for map in structured.input_maps)
        and all(map.is_permutation for map in structured.init_maps)
        and all(
            op.has(Trait.ELEMENTWISE) or op.has(Trait.CONSTANT) or op in counters
            for op in structured.op.body.without_terminator()
        )
    )


def _before_casts(value: Value) -> Value:
    while (op := value.op) and op.has(Trait.ELEMENTWISE) and len(op.operands) == 1:
        (source,) = op.operands
        if source.type == value.type:
            break
        value = source
    return value


def contraction_body(structured: Structured) -> tuple[Operation, Operation] | None:
    """The ops `times` and `plus` of a body that is `plus(c, times(a, b))`, with casts anywhere."""
    arguments = structured.op.body.arguments
    if len(arguments) != 3 or len(structured.yielded) != 1:
        return None
    plus = _before_casts(structured.yielded[0]).op
    terms = [_before_casts(value) for value in plus.operands] if plus else []
    if plus is None or len(terms) != 2 or arguments[2] not in terms:
        return None
    times = terms[1 - terms.index(arguments[2])].op
    factors = [_before_casts(value) for value in times.operands] if times else []
    return (times, plus) if times and len(factors) == 2 and set(factors) == set(arguments[:2]) else None


def sum_of_products(structured: Structured) -> tuple[Operation, Operation] | None:
    """The ops `times` and `plus` of a body that is `c + a * b`, with no cast but of `a` and `b`."""
    body = contraction_body(structured)
    total = accumulation_of(structured, 0) if body and len(structured.inits) == 1 else None
    if body is None or total is None or total.operand.op is not body[0]:
        return None
    return body if [KINDS.get(op.name) for op in body] == ["mul", "add"] else None
