"""Keeping a part of a tensor or buffer in a loop-carried value, when each trip reads and writes that same part."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce

from attrs import frozen

from payload_ir.analysis.aliasing import Aliasing, may_alias
from payload_ir.analysis.bounds import lower_bound
from payload_ir.analysis.effects import effects_of
from payload_ir.builders.loops import build_if, compare
from payload_ir.builders.transfers import with_padding
from payload_ir.core.definition import EffectKind
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, is_memref, is_tensor
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.transfers import READ, WRITE, Transfer, are_disjoint
from payload_ir.rewrites.loops.licm import licm
from payload_ir.symbolic.indices import linear

_READS = ("tensor.extract_slice", READ)
_WRITES = ("tensor.insert_slice", WRITE)


@frozen
class _Part:
    """Equal parts hold the same elements in the same arrangement."""

    box: tuple[tuple[Linear, Linear], ...]
    arrangement: object


def _base_position(op: Operation) -> int:
    return 0 if op.name in _READS else 1


def _part(op: Operation) -> _Part | None:
    if op.name in (READ, WRITE):
        transfer = Transfer(op)
        if not transfer.is_plain:
            return None
        box = zip(transfer.offsets, map(Linear, transfer.sizes), strict=True)
        return _Part(tuple(box), (transfer.dims, transfer.vector.type))
    part = Slice.of(op)
    strides = tuple(map(linear, part.strides))
    reach = ((linear(size) - 1) * stride + 1 for size, stride in zip(part.sizes, strides, strict=True))
    small = op.result if op.name in _READS else op.operands[0]
    return _Part(tuple(zip(map(linear, part.offsets), reach, strict=True)), (strides, small.type))


def hoist_subsets(rewriter: Rewriter, root: Operation, distinct_arguments: bool = False) -> None:
    """Hoist from each `scf.for` in `root`: a buffer's parts from a whole nest at once, a tensor's loop by loop."""
    for op in [op for op in root.walk() if op.name == "scf.for"]:
        _hoist_from_buffers(rewriter, Loop(op), distinct_arguments)
    for op in root.walk_post_order():
        if op.name == "scf.for":
            _hoist_from_tensors(rewriter, Loop(op))


def hoist_from(rewriter: Rewriter, loop: Loop) -> None:
    _hoist_from_buffers(rewriter, loop)
    _hoist_from_tensors(rewriter, loop)


def _hoist_from_tensors(rewriter: Rewriter, loop: Loop) -> None:
    if any(op.name in _READS for op in loop.body):
        licm(rewriter, loop.op)
    position = 0
    while position < len(loop.carried):  # a hoisted slice is carried too, and may have parts of its own
        if is_tensor(loop.carried[position].type) and (accesses := _chain(loop, position)):
            for group in _hoistable(loop, accesses):
                _hoist(rewriter, loop, group, position)
                licm(rewriter, loop.op)
        position += 1


def _nest_ops(loop: Loop) -> list[Operation]:
    """The ops of the body, with those of a serial loop in it in place of that loop."""
    found, pending = [], list(reversed(loop.body))
    while pending:
        op = pending.pop()
        if op.name == "scf.for":
            pending += reversed(op.body)
        else:
            found.append(op)
    return found


def _hoist_from_buffers(rewriter: Rewriter, loop: Loop, distinct_arguments: bool = False) -> None:
    buffers = dict.fromkeys(
        op.operands[0] for op in _nest_ops(loop) if op.name == READ and is_memref(op.operands[0].type)
    )
    if buffers:
        licm(rewriter, loop.op)
    for buffer in buffers:
        aliasing = Aliasing()
        if loop.op.contains(buffer) or aliasing.may_repeat(buffer):
            continue
        if accesses := _buffer_accesses(loop, buffer, aliasing, distinct_arguments):
            for group in _hoistable(loop, accesses):
                nest = [Loop(op) for op in itertools.takewhile(loop.op.contains, group[0].ancestors())][::-1]
                is_fixed = not any(loop.op.contains(bound) for inner in nest for bound in inner.op.operands[:3])
                if is_fixed and all(op.block is group[0].block for op in group):
                    aliasing.mark(rewriter)
                    _hoist_transfers(rewriter, [loop, *nest], group)


def _hoist_transfers(rewriter: Rewriter, nest: Sequence[Loop], group: Sequence[Operation]) -> None:
    """Carry a part of a buffer through the nest. It is read and written only if every loop runs: it may not exist."""
    read = next(op for op in group if op.name == READ)
    write = next((op for op in group if op.name == WRITE), None)

    def guarded(op: Operation, values: dict[Value, Value]) -> Sequence[Value]:
        def run() -> Sequence[Value]:
            copy = rewriter.clone(op, values)
            rewriter.succeed(op, [copy])
            return copy.results

        tests = [_test_for_trips(rewriter, loop) for loop in nest if not _is_sure_to_run(loop)]
        if not tests:
            return run()
        runs = reduce(lambda a, b: rewriter.value("arith.andi", [a, b], I1), tests)
        return build_if(rewriter, runs, run, lambda: [rewriter.value("ub.poison", (), r.type) for r in op.results])

    with rewriter.before(nest[0].op):
        (current,) = guarded(read, {})
    if write is not None:
        for loop in nest:
            current, _ = loop.carry(rewriter, current)
        with rewriter.after(nest[0].op):
            guarded(write, {write.operands[0]: nest[0].op.results[-1]})
    current = _forward(rewriter, group, current, read.operands[0])
    for loop in nest[::-1] if write is not None else ():
        rewriter.set_operand(loop.body.terminator, len(loop.carried) - 1, current)
        current = loop.op.results[-1]


def _chain(loop: Loop, position: int) -> list[Operation]:
    """The reads and writes that lead from a carried tensor to its next value; none if anything else uses it."""
    accesses: list[Operation] = []
    value, last = loop.carried[position], Use(loop.body.terminator, position)
    while True:
        uses = [use for use in value.uses if use != last]
        if not all(
            use.op.name in _READS + _WRITES and use.position == _base_position(use.op) and use.op.block is loop.body
            for use in uses
        ):
            return []
        writes = [use.op for use in uses if use.op.name in _WRITES]
        accesses += [use.op for use in uses if use.op.name in _READS] + writes
        if len(writes) != (last not in value.uses):
            return []
        if not writes:
            return accesses
        value = writes[0].result


def _buffer_accesses(loop: Loop, buffer: Value, aliasing: Aliasing, distinct_arguments: bool) -> list[Operation]:
    """The nest's transfers on a buffer; none if anything else in it could disturb them."""

    def is_apart(other: Value) -> bool:
        if distinct_arguments:
            return aliasing.assume_apart(other, buffer, loop.op)
        return not aliasing.may_overlap(other, buffer, loop.op)

    ops = _nest_ops(loop)
    accesses = [op for op in ops if op.name in (READ, WRITE) and Transfer(op).base is buffer]
    written, own = any(op.name == WRITE for op in accesses), set(accesses)
    for op in ops:
        effects = () if op in own else effects_of(op)
        if effects is None:
            if _may_reach(op, buffer):
                return []
        elif any(
            (written or effect.kind is not EffectKind.READ) and not (effect.buffer and is_apart(effect.buffer))
            for effect in effects
            if effect.kind is not EffectKind.ALLOCATE
        ):
            return []
    return accesses


def _may_reach(op: Operation, buffer: Value) -> bool:
    """Whether an op of unknown effects could touch the buffer. As upstream, take it to use only its operands."""
    if any(inner.name.startswith("func.call") or inner.name == "memref.get_global" for inner in op.walk()):
        return True
    return any(is_memref(v.type) and may_alias(v, buffer) for inner in op.walk() for v in inner.operands)


def _hoistable(loop: Loop, accesses: Sequence[Operation]) -> list[list[Operation]]:
    groups: dict[_Part, list[Operation]] = {}
    for op in accesses:
        if (part := _part(op)) is None:
            return []
        groups.setdefault(part, []).append(op)

    def writes(part: _Part) -> bool:
        return any(op.name in _WRITES for op in groups[part])

    return [
        group
        for part, group in groups.items()
        if any(op.name in _READS for op in group)
        and not any(loop.op.contains(value) for op in group for value in op.operands[_base_position(op) + 1 :])
        and all(
            other is part or not (writes(part) or writes(other)) or are_disjoint(part.box, other.box)
            for other in groups
        )
    ]


def _hoist(rewriter: Rewriter, loop: Loop, group: Sequence[Operation], position: int) -> None:
    """Carry a part of the tensor at that position among the carried values."""
    _guard_against_no_trips(rewriter, loop)
    read = next(op for op in group if op.name in _READS)
    write = next((op for op in group if op.name in _WRITES), None)
    with rewriter.before(loop.op):
        first = rewriter.clone(read, {read.operands[0]: loop.inits[position]})
    rewriter.succeed(read, [first])
    current = first.result
    if write is not None:
        current, final = loop.carry(rewriter, current)
        base = loop.op.results[position]
        with rewriter.after(loop.op):
            last = rewriter.clone(write, {write.operands[0]: final, write.operands[1]: base})
        rewriter.succeed(write, [last])
        rewriter.replace_uses(base, last.result, lambda use: use.op is not last)
    current = _forward(rewriter, group, current, loop.inits[position])
    if write is not None:
        rewriter.set_operand(loop.body.terminator, len(loop.carried) - 1, current)


def _forward(rewriter: Rewriter, group: Sequence[Operation], current: Value, whole: Value) -> Value:
    """Replace each read by what the part then holds, and erase the writes. Returns what it holds in the end."""
    for op in group:
        if op.name in _WRITES:
            current = op.operands[0]
            rewriter.replace(op, op.operands[1 : 1 + len(op.results)])
        else:
            with rewriter.before(op):
                seen = with_padding(rewriter, Transfer(op), current, whole) if op.name == READ else current
            rewriter.replace(op, [seen])
    return current


def _is_sure_to_run(loop: Loop) -> bool:
    (span,) = loop.ranges
    is_signed = "unsignedCmp" not in loop.op.attributes
    return (is_signed and (lower_bound(linear(span.upper) - linear(span.lower)) or 0) >= 1) or _is_guarded(loop.op)


def _test_for_trips(rewriter: Rewriter, loop: Loop) -> Value:
    return compare(rewriter, "ult" if "unsignedCmp" in loop.op.attributes else "slt", *loop.op.operands[:2])


def _guard_against_no_trips(rewriter: Rewriter, loop: Loop) -> None:
    """The hoisted accesses may be out of bounds for a loop that never runs, so put it under `if lower < upper`."""
    op = loop.op
    if _is_sure_to_run(loop):
        return
    uses = [list(result.uses) for result in op.results]

    def run() -> Sequence[Value]:
        rewriter.move(op)
        return op.results

    with rewriter.after(op):
        results = build_if(rewriter, _test_for_trips(rewriter, loop), run, lambda: loop.inits)
    for result, old in zip(results, uses, strict=True):
        for use in old:
            rewriter.set_operand(use.op, use.position, result)


def _is_guarded(op: Operation) -> bool:
    parent = op.parent
    if parent is None or parent.name != "scf.if" or op.block is not parent.body:
        return False
    test = parent.operands[0].defined_by("arith.cmpi")
    return test is not None and test.operands == op.operands[:2] and predicate_of(test) in ("slt", "ult")
