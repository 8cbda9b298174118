"""Keeps an element that every trip of a loop writes in a carried value, and stores it once afterwards."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.footprints import always_runs
from payload_ir.analysis.loop_dependences import Dependences
from payload_ir.analysis.touches import is_same_element
from payload_ir.builders.loops import skip_if_empty
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.ir import Value
from payload_ir.core.memory import Access
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.symbolic.constants import constant


def carry_elements(rewriter: Rewriter, loop: Loop) -> None:
    """Of a serial loop. If it may not run and that would show, it is put in an `scf.if`."""
    cells = _cells(loop)
    if not cells:
        return
    dependences = Dependences(loop.op)
    cells = [cell for cell in cells if _is_alone(cell, dependences)]
    if not cells:
        return
    dependences.rely(rewriter)
    may_race = any(is_loop(outer) and Loop(outer).is_parallel for outer in loop.op.ancestors())
    is_certain = always_runs(loop)
    if not is_certain and (may_race or any(_store_can_fail(cell[0]) for cell in cells)):
        skip_if_empty(rewriter, loop)
        is_certain = True
    for cell in cells:
        _carry(rewriter, loop, cell, is_certain)


def _store_can_fail(access: Access) -> bool:
    return can_fail(access.op) or Aliasing().may_be_constant(access.array.value)


def _cells(loop: Loop) -> list[list[Access]]:
    """The loads and stores of each scalar that all trips share and write, in order."""
    cells: list[list[Access]] = []
    for access in filter(None, map(access_of, loop.body)):
        leaves = (leaf for subscript in access.subscripts for leaf in subscript.leaves())
        values = [access.array.value, *(leaf for leaf in leaves if isinstance(leaf, Value))]
        is_scalar = is_memref(values[0].type) and not isinstance(access.value.type, ShapedType)
        if is_scalar and not any(map(loop.op.contains, values)):
            cell = next((cell for cell in cells if is_same_element(cell[0], access)), None)
            cells += [] if cell else [[access]]
            if cell:
                cell.append(access)
    return [cell for cell in cells if any(access.is_write for access in cell)]


def _is_alone(cell: Sequence[Access], dependences: Dependences) -> bool:
    """Whether nothing else in the loop touches the element."""
    own = {access.op for access in cell}
    store = next(touch for touch in dependences.touches if touch.op in own and touch.is_write)
    others = (touch for touch in dependences.touches if touch.op not in own)
    return not any(dependences.between(store, other) or dependences.between(other, store) for other in others)


def _carry(rewriter: Rewriter, loop: Loop, cell: Sequence[Access], is_certain: bool) -> None:
    first = cell[0]
    array, subscripts = first.array.value, first.subscripts
    with rewriter.before(loop.op):
        rewriter.location = first.op.location
        is_overwritten = first.is_write and is_certain
        init = constant(rewriter, 0, first.value.type) if is_overwritten else build_read(rewriter, array, subscripts)
    current, last = loop.carry(rewriter, init)
    current.name = array.name
    for access in cell:
        if access.is_write:
            current = access.value
        rewriter.replace(access.op, [] if access.is_write else [current])
    loop.set_yielded(rewriter, [*loop.yielded[:-1], current])
    with rewriter.after(loop.op):
        rewriter.location = cell[-1].op.location
        build_write(rewriter, last, array, subscripts)
