"""Which values may be the dimensions and the symbols of an affine op's maps.

A symbol is fixed throughout its function's loops. A dimension may also follow the counters of affine loops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.models import Models
from payload_ir.core.types import INDEX
from payload_ir.dialects.declare import require
from payload_ir.interfaces.loops import loop_counted_by
from payload_ir.support.errors import Error
from payload_ir.symbolic.indices import as_map, linear

Applied = tuple[AffineMap, Sequence[Value]]
"""A map, and its dimensions followed by its symbols."""
APPLIED_MAPS = Models[Callable[[Operation], Sequence[Applied]]]()
"""For each op that restricts its operands so."""

_KEEP_DIMENSIONS = ("affine.apply", "affine.linearize_index", "affine.delinearize_index")


def results_of(applied: Applied) -> list[Linear]:
    map, operands = applied
    return map.apply([linear(operand) for operand in operands])


def spelled(forms: Sequence[Linear]) -> tuple[AffineMapAttr, list[Value]]:
    """A map and its operands for these sums, with a symbol for each value that can be one."""
    map, operands = as_map(forms, is_symbol)
    return AffineMapAttr(map), operands


def is_affine(op: Operation) -> bool:
    return op.name.startswith("affine.")


def _is_at_top(value: Value) -> bool:
    holder = value.block.op
    return holder is None or holder.has(Trait.ISOLATED)


def _sources(value: Value, passes: Callable[[Operation], bool]) -> Iterator[Value]:
    """What `value` is computed from, by the ops that pass, inside the function's outermost regions."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        op = value.op
        if value.type != INDEX or _is_at_top(value) or op is None or not passes(op):
            yield value
            continue
        operands = _sizing(op) if op.has(Trait.SIZE_QUERY) else op.operands
        pending += [operand for operand in operands if operand not in seen]
        seen.update(operands)


def _sizing(query: Operation) -> Sequence[Value]:
    """What the size that an op asks for depends on. An array stands for a size that may change from trip to trip."""
    array = query.operand("source")
    if _is_at_top(array):
        return ()
    allocation = array.op.definition.allocation if array.op else None
    return array.op.group(allocation.sizes) if array.op and allocation and allocation.sizes else [array]


def _only_computes(op: Operation) -> bool:
    record = op.definition
    is_safe = is_affine(op) or op.has(Trait.SIZE_QUERY) or not record.may_trap(op)
    return not op.regions and record.effects(op) is not None and not record.effects(op) and is_safe


def is_symbol(value: Value) -> bool:
    return all(source.type == INDEX and _is_at_top(source) for source in _sources(value, _only_computes))


def dimension_sources(value: Value) -> list[Value]:
    """The values that are no symbols, of those that `value` is an affine function of."""
    return [source for source in _sources(value, lambda op: op.name in _KEEP_DIMENSIONS) if not is_symbol(source)]


def is_dimension(value: Value) -> bool:
    return all((loop := loop_counted_by(source)) and is_affine(loop.op) for source in dimension_sources(value))


def misused_operand(op: Operation) -> tuple[Value, str] | None:
    """An operand that the op cannot have, and what it stands as."""
    maps = APPLIED_MAPS.find(op)
    for map, operands in maps(op) if maps else ():
        for position, value in enumerate(operands):
            if op.name == "affine.apply":  # it takes any index, but no dimension as a symbol
                is_valid = position < map.dims or is_symbol(value) or not is_dimension(value)
            else:
                is_valid = is_dimension(value) if position < map.dims else is_symbol(value)
            if not is_valid:
                return value, "dimension" if position < map.dims else "symbol"
    return None


def verify_operands(op: Operation) -> None:
    maps = APPLIED_MAPS.find(op)
    for map, operands in maps(op) if maps else ():
        require(op, len(operands) == map.dims + map.symbols, "needs one operand for each dimension and symbol")
    if misused := misused_operand(op):
        value, role = misused
        allowed = "is fixed outside all loops" + ", or follows the counters of affine loops" * (role == "dimension")
        raise Error(
            f"`{op.name}` cannot have {f'`%{value.name}`' if value.name else 'this operand'} as a {role}",
            op.location,
            help=f"a {role} {allowed}; the ops of `scf` and `memref` take any index",
        )
