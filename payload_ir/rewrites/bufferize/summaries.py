"""What a caller needs to know of a function."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.attributes import ArrayAttr, Attribute, DictionaryAttr, StringAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.arguments import IN_PLACE, function_type, updated_arguments
from payload_ir.rewrites.bufferize.bufferizable import Role


@frozen
class Returned:
    """The buffer of one tensor result."""

    argument: int | None  # the argument whose very buffer it is
    may_alias: frozenset[int]  # arguments
    sharing: object  # equal for results that may alias each other
    writable: bool
    strided: bool


@frozen
class Summary:
    arguments: dict[int, Role]
    results: dict[int, Returned]


def is_external(function: Operation) -> bool:
    return not function.regions[0].blocks


def argument_attributes(function: Operation) -> Sequence[dict[str, Attribute]]:
    listed = function.find("arg_attrs", ArrayAttr)
    if listed is None:
        return [{} for _ in function_type(function).inputs]
    return [dict(item.entries) for item in listed.items if isinstance(item, DictionaryAttr)]


_DECLARED_ACCESS = {"none": Role.SHAPE, "read": Role.READ, "write": Role.OVERWRITE, "read-write": Role.UPDATE}


def declared_role(attributes: dict[str, Attribute]) -> Role:
    access = attributes.get("bufferization.access")
    return _DECLARED_ACCESS.get(access.value, Role.UPDATE) if isinstance(access, StringAttr) else Role.UPDATE


def assumed_summary(function: Operation) -> Summary:
    """For a function whose body is absent, or is needed before it has been analysed.

    An external one may write its arguments. A recursive one is made to leave them alone.
    """
    type = function_type(function)
    roles = {
        position: declared_role(attributes) if is_external(function) else Role.READ
        for position, attributes in enumerate(argument_attributes(function))
        if is_tensor(type.inputs[position])
    }
    updated = updated_arguments(type) if is_external(function) and IN_PLACE in function.attributes else None
    if updated is not None and all(roles.get(position) is Role.UPDATE for position in updated.values()):
        tied = {at: Returned(own, frozenset([own]), at, writable=True, strided=True) for at, own in updated.items()}
        return Summary(roles, tied)
    anything = Returned(None, frozenset(roles), function, writable=False, strided=True)
    return Summary(roles, {position: anything for position, result in enumerate(type.results) if is_tensor(result)})
