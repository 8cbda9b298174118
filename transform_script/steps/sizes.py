"""Sizes that a schedule gives as numbers, or as the ops that compute them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from payload_ir.core.attributes import Attribute
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation
from payload_ir.core.types import INDEX
from payload_ir.support.errors import Error, Refusal
from payload_ir.symbolic.indices import Index
from transform_script.steps.declaration import Kind
from transform_script.steps.fragments import parse_attribute


def _is_size(item: object) -> bool:
    return isinstance(item, Operation) or (type(item) is int and 0 <= item < 1 << 63)


def _are_sizes(value: object) -> bool:
    return isinstance(value, list) and all(all(map(_is_size, x if isinstance(x, list) else [x])) for x in value)


Sizes = Annotated[list[Any], Kind("a list of integers, 0 or more, or of ops that compute a size", _are_sizes)]


def sizes_for(op: Operation, targets: Sequence[Operation], sizes: Sequence[Any]) -> list[Index]:
    """The sizes of one of the targets. A size that is a handle or a list has one item, or one for each target."""
    found: list[Index] = []
    for size in sizes:
        if isinstance(size, list):
            if len(size) not in (1, len(targets)):
                raise Error(
                    f"a size holds {len(size)} items for {len(targets)} ops", help="give one, or one for each op"
                )
            size = size[targets.index(op) if len(size) > 1 else 0]
        if isinstance(size, Operation):
            if [result.type for result in size.results] != [INDEX] or not dominates(size, op):
                raise Refusal(f"`{size.name}` does not give one `index` before `{op.name}` runs", size.location)
            size = size.result
        found.append(size)
    return found


def mapping_of(text: str | None) -> Attribute | None:
    """An `scf.forall`'s mapping to devices, which we only carry along."""
    return None if text is None else parse_attribute(text)
