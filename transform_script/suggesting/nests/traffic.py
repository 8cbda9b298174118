"""What plans ask about a nest: how long its loops are, and how its accesses move as they count."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from payload_ir.analysis.bounds import upper_bound
from payload_ir.analysis.effects import is_speculatable
from payload_ir.core.ir import Operation
from payload_ir.core.memory import Access
from payload_ir.core.types import byte_size, element_of
from payload_ir.interfaces.accesses import access_of, flat_subscript
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop

_TYPICAL_TRIPS = 1024  # stands in for a count that has no known bound
SHORT = 4  # trips that fill too little of a vector, such as a pixel's channels


def trips(loop: Operation) -> int:
    """At most, but never 0."""
    bounds = (upper_bound(span.trips) for span in Loop(loop).ranges)
    return math.prod(_TYPICAL_TRIPS if bound is None else max(1, bound) for bound in bounds)


def loops_in(root: Operation) -> list[Operation]:
    """With the root, outermost first."""
    return [op for op in root.walk() if is_loop(op)]


def inner_loops(root: Operation) -> list[Operation]:
    """Those that no other loop in it is around."""
    return [op for op in loops_in(root)[1:] if next(filter(is_loop, op.ancestors())) is root]


def innermost_loops(root: Operation) -> list[Operation]:
    return [op for op in loops_in(root) if not inner_loops(op)]


def loops_between(root: Operation, op: Operation) -> list[Operation]:
    """Those around an op, from the root inwards."""
    return [outer for outer in op.ancestors() if is_loop(outer) and (outer is root or root.contains(outer))][::-1]


def depth(root: Operation) -> int:
    return max(len(loops_between(root, op)) for op in innermost_loops(root)) + 1


def iterations(root: Operation) -> int:
    return sum(math.prod(map(trips, [*loops_between(root, op), op])) for op in innermost_loops(root))


def band_at(loop: Operation) -> list[Operation]:
    """The serial loops that are perfectly nested from this one."""
    band = [loop]
    while len(body := [op for op in band[-1].body.without_terminator() if op.regions or not is_speculatable(op)]) == 1:
        if not is_serial_loop(body[0]):
            break
        band += body
    return band


def accesses_in(*roots: Operation) -> list[Access]:
    return [access for root in roots for op in root.walk() if (access := access_of(op))]


def moves(access: Access, loop: Operation) -> bool:
    return any(leaf in Loop(loop).counters for subscript in access.subscripts for leaf in subscript.leaves())


def jumps(access: Access, loop: Operation) -> bool:
    """Whether the trips of a serial loop take it to elements that are not neighbours in memory."""
    counter = Loop(loop).counter
    if any(counter in subscript.leaves() for subscript in access.subscripts[:-1]):
        return True
    return moves(access, loop) and abs(access.subscripts[-1].terms.get(counter, 0)) != 1


def is_smooth(loop: Operation, accesses: Iterable[Access]) -> bool:
    """Whether lanes along this loop would make each access one whole vector, or one scalar for all."""
    accesses = list(accesses)
    return any(moves(access, loop) for access in accesses) and not any(jumps(access, loop) for access in accesses)


def stride(access: Access, loop: Operation) -> int | None:
    """The elements that it moves on each trip of a serial loop, if that is a known number."""
    counter = Loop(loop).counter
    first = next((at for at, form in enumerate(access.subscripts) if counter in form.leaves()), None)
    if first is None:
        return 0
    flat = flat_subscript(access, first)
    return None if flat is None else flat.terms.get(counter)


def is_dense(loop: Operation, accesses: Iterable[Access]) -> bool:
    """Whether lanes along this loop would make each access a few whole vectors, to be shuffled."""
    strides = [stride(access, loop) for access in accesses]
    return any(strides) and all(each is not None and abs(each) <= SHORT for each in strides)


def revisits(loop: Operation, accesses: Iterable[Access]) -> bool:
    """Whether all its trips update the same things."""
    return not any(access.is_write and moves(access, loop) for access in accesses)


def shares(loop: Operation, along: Operation, accesses: Iterable[Access]) -> bool:
    """Whether its trips can share a vector that runs along the other loop."""
    return any(moves(access, along) and not moves(access, loop) for access in accesses)


def element_bytes(accesses: Iterable[Access]) -> int:
    return max((byte_size(element_of(access.value.type)) for access in accesses), default=1)


def footprint(accesses: Iterable[Access], loops: Sequence[Operation]) -> int:
    """Roughly, the bytes that these loops sweep."""
    swept: dict[object, int] = {}
    for access in accesses:
        along = ([loop for loop in loops if Loop(loop).counters[0] in form.leaves()] for form in access.subscripts)
        size = math.prod(sum(map(trips, each)) or 1 for each in along) * element_bytes([access])
        swept[access.array.value] = max(size, swept.get(access.array.value, 0))
    return sum(swept.values())
