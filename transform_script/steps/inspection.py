"""Steps that read the parts of an op: its operands, their types, its loops and its body. None changes anything.

With `require` and `first_of` they make a matcher. They give lists, of numbers, of text or of the payload's values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, TypeVar

from payload_ir.analysis import bodies, loop_roles
from payload_ir.analysis.combiners import combiner_of
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import FloatType, IndexType, IntegerType, element_of
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support.errors import Error, Refusal
from transform_script.steps.declaration import Count, Flag, Integers, Kind, Name, Op, Ops, one_of, step

T = TypeVar("T")
DYNAMIC_EXTENT = -1
_ROLES = dict.fromkeys([*loop_roles.ContractionRoles._fields, *loop_roles.ConvolutionRoles._fields])


def _is_in_payload(value: object) -> bool:
    op = (value.op or value.block.op) if isinstance(value, Value) else None
    return op is not None and [op, *op.ancestors()][-1].name == "builtin.module"


def are_values(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_in_payload, value))


Values = Annotated[list[Value], Kind("a list of values that are in the payload", are_values)]
OperandGroup = Annotated[str, one_of("all", "inputs", "outputs")]


def _picked(op: Operation, noun: str, items: Sequence[T], at: list[int] | None, but: list[int] | None) -> list[T]:
    for position in [*(at or ()), *(but or ())]:
        if not -len(items) <= position < len(items):
            remedy = "they count from 0, or from -1 at the end"
            raise Refusal(f"`{op.name}` has only {len(items)} {noun}", op.location, help=remedy)
    chosen = range(len(items)) if at is None else [position % len(items) for position in at]
    if len(set(chosen)) != len(chosen):
        raise Refusal(f"`at` names one of the {noun} of `{op.name}` twice", op.location)
    left_out = {position % len(items) for position in but or ()}
    return [items[position] for position in chosen if position not in left_out]


def _structured(op: Operation) -> Structured:
    if not is_structured(op):
        remedy = '`select(ops, kind="structured")` keeps those that are'
        raise Refusal(f"`{op.name}` is not a structured op", op.location, help=remedy)
    return Structured(op)


def _in_group(op: Operation, group: str, items: Sequence[T]) -> Sequence[T]:
    """Of one item for each operand, those of a group."""
    if group == "all":
        return items
    inputs = len(_structured(op).inputs)
    return items[:inputs] if group == "inputs" else items[inputs:]


@step(example='weights = operands(matmul, "inputs", at=[1])')
def operands(
    target: Ops, group: OperandGroup = "all", at: Integers | None = None, but: Integers | None = None
) -> list[Value]:
    """The values that ops use. `group` is for structured ops. `at` keeps some positions, and `but` drops some."""
    return [value for op in target for value in _picked(op, "operands", _in_group(op, group, op.operands), at, but)]


@step(example="sums = results(matmul)")
def results(target: Ops, at: Integers | None = None, but: Integers | None = None) -> list[Value]:
    """The values that ops compute. `at` keeps some positions, and `but` drops some."""
    return [value for op in target for value in _picked(op, "results", op.results, at, but)]


@step(example='fill = defining_op(operands(matmul, "outputs"))')
def defining_op(values: Values, allow_arguments: Flag = False) -> list[Operation]:
    """The ops that compute values. With `allow_arguments`, an argument gives the function or loop that has it."""
    owners = [value.op or value.block.op for value in values]
    for value, owner in zip(values, owners, strict=True):
        if owner is not None and value.op is None and not allow_arguments:
            raise Refusal(f"this value is an argument of `{owner.name}`, so no op computes it", owner.location)
    return [owner for owner in owners if owner is not None]


@step(example='require type_of(results(matmul), element=true) == ["f32"]')
def type_of(values: Values, element: Flag = False) -> list[str]:
    """The type of each value as it prints, or that of its elements."""
    return [str(element_of(value.type) if element else value.type) for value in values]


@step(example="require bit_width(results(matmul)) == [32]")
def bit_width(values: Values) -> list[int]:
    """How many bits an element of each value has."""
    widths = []
    for element in (element_of(value.type) for value in values):
        if not isinstance(element, IntegerType | FloatType | IndexType):
            raise Error(f"`{element}` is neither an integer nor a float, so it has no width")
        widths.append(element.width)
    return widths


@step(example="rows, columns, terms = extents(matmul)")
def extents(target: Op, at: Integers | None = None, but: Integers | None = None) -> list[int]:
    """How many iterations each loop of a structured op has: -1 if that is known only at run time."""
    sizes = _picked(target, "loops", _structured(target).static_extents, at, but)
    return [DYNAMIC_EXTENT if size is None else size for size in sizes]


@step(example='terms = dimensions(matmul, "k")')
def dimensions(
    target: Op,
    role: Annotated[str, one_of("all", "parallel", "reduction", *_ROLES)] = "all",
    at: Integers | None = None,
    but: Integers | None = None,
) -> list[int]:
    """The numbers of a structured op's loops that have a role, among those that `at` and `but` leave.

    A product is `c[batch, m, n] += a[batch, m, k] * b[batch, k, n]`. A convolution slides a `window` over an `image`,
    sums its `channels` for each of its `filters`, and keeps those of its `depth` apart.
    """
    structured = _structured(target)
    loops = _picked(target, "loops", range(structured.rank), at, but)
    if role not in _ROLES:
        return [loop for loop in loops if role == "all" or structured.reductions[loop] == (role == "reduction")]
    for roles in (loop_roles.convolution_roles(structured), loop_roles.contraction_roles(structured)):
        if roles is not None and role in roles._fields:
            return [loop for loop in loops if loop in getattr(roles, role)]
    kind = "a product of two operands" if role in loop_roles.ContractionRoles._fields else "a convolution"
    raise Refusal(f"`{target.name}` is not {kind}, so it has no `{role}` loops", target.location)


@step(example="require strides(conv) == [1, 1]")
def strides(target: Op, of: Annotated[str, one_of("image", "window")] = "image") -> list[int]:
    """How far a convolution moves in its input for a step of each `image` loop. Those of `window` are its dilations."""
    return [loop_roles.window_steps(Structured(target))[loop] for loop in dimensions(target, of)]


@step(example='indexing_maps(matmul, "inputs", must_be="projected_permutation")')
def indexing_maps(
    target: Op,
    group: OperandGroup = "all",
    at: Integers | None = None,
    but: Integers | None = None,
    must_be: Annotated[str, one_of("permutation", "projected_permutation")] | None = None,
) -> list[str]:
    """How a structured op indexes its operands, as text. With `must_be`, any other kind of map is refused."""
    maps = _picked(target, "operands", _in_group(target, group, _structured(target).maps), at, but)
    for map in maps:
        if must_be and not (map.is_permutation if must_be == "permutation" else map.is_projected_permutation()):
            raise Refusal(f"`{map}` is not a {must_be.replace('_', ' ')}", target.location)
    return [str(AffineMapAttr(map)) for map in maps]


@step(example='require body_is(matmul, "contraction", times="arith.mulf", plus="arith.addf")')
def body_is(
    target: Op,
    kind: Annotated[str, one_of("copy", "elementwise", "reduction", "contraction")],
    *,
    result: Count = 0,
    times: Name | None = None,
    plus: Name | None = None,
) -> bool:
    """Whether a structured op does that kind of work.

    A reduction combines each term with the running value of its `result` by one op. A contraction is
    `plus(c, times(a, b))` with casts anywhere; the two ops may be named.
    """
    structured = _structured(target)
    if kind == "reduction":
        return result < len(structured.inits) and combiner_of(structured, result) is not None
    if kind == "contraction":
        ops = bodies.contraction_body(structured)
        return ops is not None and times in (None, ops[0].name) and plus in (None, ops[1].name)
    return bodies.is_copy(structured) if kind == "copy" else bodies.is_elementwise(structured)
