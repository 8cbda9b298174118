"""What is still slow after a schedule."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from payload_ir.analysis.bounds import upper_bound
from payload_ir.call_convention import dtype_of, find_entry
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, VectorType, byte_size, is_memref
from payload_ir.evaluate.work import Work, predict_work
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.native import targets
from payload_ir.native.lowering.pipeline import lower
from payload_ir.rewrites.bufferize import Cause, bufferize
from payload_ir.support.errors import Error, Location
from transform_script.language.text_writer import expression_text
from transform_script.report.nest import array_text, loop_text, structured_text
from transform_script.report.outline import Piece
from transform_script.report.places import place
from transform_script.report.trace import Trace

_NOTABLE_GROWTH = 1.05
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")


class Finding(NamedTuple):
    location: Location
    message: str
    weight: float = 0
    """Heavier ones are listed first."""

    def __str__(self) -> str:
        return f"{place(self.location)}: {self.message}"


def findings_of(trace: Trace, payload: Operation, entry: str | None) -> dict[str, list[Finding]]:
    """By heading. `payload` is the unscheduled one."""
    origins = {op.location: op for op in payload.walk_post_order()}
    found: dict[str, list[Finding]] = {}
    if entry is not None:
        find_entry(payload, entry)
    try:
        module, causes = _lowered(find_entry(trace.module, entry))
    except Error as error:
        message = f"{error.message}{f' ({error.help})' if error.help else ''}"
        found["Allocations, copies and scalar loops are unknown"] = [Finding(error.location, message)]
    else:
        ops, work = list(module.walk()), predict_work(module)
        copies = [op for op in ops if op.name == "memref.copy"]
        causes = {op: trace.causes[op.location] for op in copies if op.location in trace.causes} | causes
        found["Allocations"] = [_allocation(op, work, origins, causes) for op in ops if _is_blank_buffer(op)]
        found["Copies"] = [_copy(op, work, causes.get(op)) for op in copies]
        found["Scalar loops"] = [finding for op in ops if (finding := _scalar_loop(op, work))]
    found["Recomputation"] = list(_recomputation(trace, origins))
    found["Steps that changed nothing"] = list(_idle_steps(trace))
    return {heading: sorted(items, key=lambda item: -item.weight) for heading, items in found.items()}


def _lowered(function: Operation) -> tuple[Operation, dict[Operation, Cause]]:
    """On buffers, as compiling would have it."""

    def evaluate(work: Operation, target: object) -> list[memoryview]:
        return [memoryview(b"")] * len(work.body.terminator.operands)  # nothing here reads the contents

    entry = lower(function, targets.host(), evaluate, last="precompute")
    assert entry.parent is not None
    return entry.parent, dict(bufferize(Rewriter(), entry.parent, deallocate=False, entry=entry))


def _bytes(buffer: Value) -> int | None:
    if not isinstance(buffer.type, MemRefType) or dtype_of(buffer.type) is None:
        return None
    sizes = [upper_bound(extent_of(buffer, axis)) for axis in range(buffer.type.rank)]
    size = math.prod((math.inf if size is None else size for size in sizes), start=byte_size(buffer.type.element))
    return int(size) if size < 1 << 50 else None


def _amount(buffer: Value, op: Operation, work: Work) -> tuple[str, float]:
    """The buffer and how often the op runs, in words, and the bytes in all."""
    size, runs, text = _bytes(buffer), work.runs_of(op), array_text(buffer)
    if size is not None:
        unit = max(size.bit_length() - 1, 0) // 10
        text += f", {size / 1024**unit:.4g} {_UNITS[unit]}"
    if runs != 1 and any(map(is_loop, op.ancestors())):
        text += ", in a loop" if runs is None else f", {runs:,} times"
    return text, math.inf if size is None else size * (runs or 1)


def _allocation(
    op: Operation, work: Work, origins: Mapping[Location, Operation], causes: Mapping[Operation, Cause]
) -> Finding:
    users = _users(op.result)
    writers = [user for user, buffer in users if buffer in _written(user)]
    text, weight = _amount(op.result, op, work)
    if any(user.name == "func.return" for user, _ in users):
        cause = "it is a result"
    elif writers and writers[0] in causes:
        cause = f"it takes a copy, since {causes[writers[0]].reason}"
    elif writers:
        last = origins.get(writers[-1].location, writers[-1])
        cause = f"a temporary for `{last.name}`" + f" at {place(last.location)}" * (last.location != op.location)
    else:
        cause = "a temporary"
    return Finding(op.location, f"{text}: {cause}", weight)


def _users(buffer: Value) -> list[tuple[Operation, Value]]:
    """Of a buffer and its views, in program order, each with the view that it uses."""
    views, found = [buffer], []
    for view in views:
        for user in view.users:
            found.append((user, view))
            views += [result for result in user.results if is_memref(result.type) and result not in views]
    return sorted(found, key=lambda use: [op.order for op in reversed([use[0], *use[0].ancestors()])])


def _written(op: Operation) -> tuple[Value, ...]:
    is_store = op.name.endswith(("store", ".copy", "transfer_write", "scatter"))
    return op.destinations if is_structured(op) else op.operands[1:] if is_store else ()


def _copy(op: Operation, work: Work, cause: Cause | None) -> Finding:
    text, weight = _amount(op.operands[0], op, work)
    if cause is None:
        return Finding(op.location, f"{text}: the payload asks for it", weight)
    read = f" at {place(cause.read)}" if cause.read else ""
    return Finding(cause.write, f"{text}: {cause.reason}{read}", weight)


def _scalar_loop(op: Operation, work: Work) -> Finding | None:
    if is_structured(op):
        text = structured_text(op)
    elif is_loop(op) and _moves_scalars(op):
        text = loop_text(op)
    else:
        return None
    trips = work.runs_of(op.body.terminator)
    if trips is not None and trips == work.runs_of(op):
        return None
    return Finding(op.location, text if trips is None else f"{text}: {trips:,} trips in all", trips or math.inf)


def _moves_scalars(loop: Operation) -> bool:
    """Whether it is an innermost loop that loads or stores, and has no vectors."""
    moves = False
    for op in loop.walk():
        if op is not loop and (is_loop(op) or is_structured(op)):
            return False
        if any(isinstance(value.type, VectorType) for value in (*op.operands, *op.results)):
            return False
        moves |= op.name in ("memref.load", "memref.store")
    return moves


def _recomputation(trace: Trace, origins: Mapping[Location, Operation]) -> Iterator[Finding]:
    for record in trace.records:
        if not record.changed or record.is_undone:
            continue
        before, after = map(_work, record.edited())
        total = {location: 0 for location in after if after[location] > before[location]}
        for piece in record.before if total else ():
            for location in piece.work.keys() & total.keys():
                total[location] += piece.work[location]
        grown: dict[Operation, tuple[int, int]] = {}  # the old and the extra work of each of the payload's ops
        for location in total.keys() & origins.keys():
            origin = next(filter(is_structured, origins[location].ancestors()), origins[location])
            old, extra = grown.get(origin, (0, 0))
            grown[origin] = old + total[location], extra + after[location] - before[location]
        for origin, (old, extra) in sorted(grown.items(), key=lambda item: item[0].location.offset):
            if old and (growth := 1 + extra / old) > _NOTABLE_GROWTH:
                step = f"`{record.call.name}` at {place(record.call.location)}"
                yield Finding(origin.location, f"`{origin.name}` does {growth:.3g} times the work after {step}", extra)


def _work(pieces: Iterable[Piece]) -> Counter[Location]:
    total: Counter[Location] = Counter()
    for piece in pieces:
        total.update(piece.work)
    return total


def _idle_steps(trace: Trace) -> Iterator[Finding]:
    """A step that runs several times counts only if it never changes anything."""
    records = [record for record in trace.records if not record.is_undone]
    useful = {record.call.location for record in records if record.changed}
    idle = {record.call.location: record.call for record in records if record.call.location not in useful}
    return (Finding(location, expression_text(call)) for location, call in idle.items())


def _is_blank_buffer(op: Operation) -> bool:
    allocation = op.definition.allocation
    return allocation is not None and allocation.is_blank and is_memref(op.result.type)
