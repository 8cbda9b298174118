"""Which loops of a nest carry a dependence from one trip to another, and so cannot simply be run in parallel."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.types import is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.nests.perfect import dependences_of

_MOST_ACCESSES = 64  # a nest with more is unrolled already, and the pairs take seconds


def carried_in(root: Operation) -> dict[Operation, str]:
    """A comment for each such loop, of those that the payload names and that load or store in buffers."""
    loops = [op for op in root.walk() if is_serial_loop(op) and Loop(op).counter.name]
    accesses = [access for op in root.walk() if (access := access_of(op))] if loops else []
    count = sum(is_memref(access.array.value.type) for access in accesses)
    if not 0 < count <= _MOST_ACCESSES:
        return {loops[0]: "  # too many accesses to show dependences"} if count else {}
    dependences, comments = dependences_of(root), {}
    for loop in loops:
        found = dependences.carried_by(loop, reorder_reductions=True) or dependences.carried_by(loop)
        if found is not None:
            name = found.first.array.name if found.first.array else None
            what = "a reduction" if found.is_reduction else "a dependence"
            comments[loop] = f"  # carries {what}" + f" in {name}" * bool(name)
    return comments
