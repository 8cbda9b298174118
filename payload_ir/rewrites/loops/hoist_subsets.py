"""Keeping a part of a tensor or buffer in a loop-carried value, when each trip reads and writes that same part."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import reduce

from payload_ir.analysis.aliasing import Aliasing, may_alias
from payload_ir.analysis.effects import effects_of
from payload_ir.analysis.footprints import always_runs
from payload_ir.analysis.places import boxes_are_apart
from payload_ir.builders.loops import build_if, has_trips, skip_if_empty
from payload_ir.builders.transfers import with_padding
from payload_ir.core.definition import EffectKind, Resource
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, is_memref, is_tensor
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.subsets import Part, SubsetAccess, subset_access
from payload_ir.interfaces.transfers import Transfer
from payload_ir.rewrites.loops.licm import licm
from payload_ir.symbolic.indices import same_index

Group = Sequence[SubsetAccess]
"""All the accesses to one part, in order."""


def hoist_subsets(rewriter: Rewriter, root: Operation, distinct_arguments: bool = False) -> None:
    """Hoist from each serial loop in `root`: a buffer's parts from a whole nest at once, a tensor's loop by loop."""
    for op in list(filter(is_serial_loop, root.walk())):
        _hoist_from_buffers(rewriter, Loop(op), distinct_arguments)
    for op in filter(is_serial_loop, root.walk_post_order()):
        _hoist_from_tensors(rewriter, Loop(op))


def hoist_from(rewriter: Rewriter, loop: Loop) -> None:
    _hoist_from_buffers(rewriter, loop, distinct_arguments=False)
    _hoist_from_tensors(rewriter, loop)


def _hoistable(loop: Loop, accesses: Sequence[SubsetAccess]) -> list[Group]:
    groups: dict[Part, list[SubsetAccess]] = {}
    for access in accesses:
        groups.setdefault(access.part, []).append(access)
    written = {access.part for access in accesses if access.stored}

    def is_alone(part: Part) -> bool:
        rivals = groups if part in written else written
        return all(other == part or boxes_are_apart(part.box, other.box) for other in rivals)

    return [
        group
        for part, group in groups.items()
        if any(access.stored is None for access in group)
        and not any(loop.op.contains(value) for access in group for value in access.position)
        and is_alone(part)
    ]


def _first_read_and_write(group: Group) -> tuple[SubsetAccess, SubsetAccess | None]:
    return next(each for each in group if not each.stored), next((each for each in group if each.stored), None)


def _copy(rewriter: Rewriter, access: SubsetAccess, whole: Value, stored: Value | None = None) -> Operation:
    """The same access at the insertion point, which takes over its handles."""
    copy = rewriter.clone(access.op)
    rewriter.set_operand(copy, access.whole.position, whole)
    if access.stored is not None and stored is not None:
        rewriter.set_operand(copy, access.stored.position, stored)
    rewriter.succeed(access.op, [copy])
    return copy


def _forward(rewriter: Rewriter, group: Group, current: Value, whole: Value) -> Value:
    """Replace each read by what the part then holds, and erase the writes. Returns what it holds in the end."""
    for access in group:
        op = access.op
        if access.stored is not None:
            current = access.stored.value
            rewriter.replace(op, [access.whole.value] * len(op.results))
        else:
            with rewriter.before(op):
                seen = with_padding(rewriter, Transfer(op), current, whole) if access.is_clipped else current
            rewriter.replace(op, [seen])
    return current


def _yield_last(rewriter: Rewriter, loop: Loop, value: Value) -> None:
    loop.set_yielded(rewriter, [*loop.yielded[:-1], value])


def _is_sure_to_run(loop: Loop) -> bool:
    op, parent = loop.op, loop.op.parent
    if always_runs(loop):
        return True
    if parent is None or parent.name != "scf.if" or op.block is not parent.body:
        return False
    test = parent.operand("condition").defined_by("arith.cmpi")
    is_less = test is not None and predicate_of(test) == ("ult" if loop.is_unsigned else "slt")
    return test is not None and is_less and all(map(same_index, test.operands, loop.span[:2]))


# Buffers


def _hoist_from_buffers(rewriter: Rewriter, loop: Loop, distinct_arguments: bool) -> None:
    if _buffers_read(loop):
        licm(rewriter, loop.op)
        for buffer in _buffers_read(loop):
            if not loop.op.contains(buffer):
                _hoist_from_buffer(rewriter, loop, buffer, distinct_arguments)


def _buffers_read(loop: Loop) -> dict[Value, None]:
    ops = (op for op in _nest_ops(loop) if op.results and any(is_memref(value.type) for value in op.operands))
    return dict.fromkeys(access.array.value for op in ops if (access := access_of(op)) is not None)


def _hoist_from_buffer(rewriter: Rewriter, loop: Loop, buffer: Value, distinct_arguments: bool) -> None:
    ops, aliasing = _nest_ops(loop), Aliasing()
    accesses = [each for op in ops if buffer in op.operands and (each := subset_access(op))]
    accesses = [each for each in accesses if each.whole.value is buffer]
    groups = [(group, nest) for group in _hoistable(loop, accesses) if (nest := _nest_around(loop, group, ops))]

    def is_apart(other: Value) -> bool:
        if distinct_arguments:
            return aliasing.assume_apart(other, buffer, loop.op)
        return not aliasing.may_overlap(other, buffer, loop.op)

    if groups and not aliasing.may_repeat(buffer) and _are_undisturbed(accesses, ops, is_apart):
        aliasing.mark(rewriter)
        for group, nest in groups:
            _hoist_from_nest(rewriter, nest, group)


def _nest_ops(loop: Loop) -> list[Operation]:
    """The ops of the body, with those of a serial loop in it in place of that loop."""
    found, pending = [], list(reversed(loop.body))
    while pending:
        op = pending.pop()
        if is_serial_loop(op):
            pending += reversed(op.body)
        else:
            found.append(op)
    return found


def _nest_around(loop: Loop, group: Group, ops: Sequence[Operation]) -> list[Loop] | None:
    """The loops to carry the part through, outermost first. None unless their bounds alone say if it is reached."""
    first = group[0].op
    nest = [Loop(op) for op in itertools.takewhile(loop.op.contains, first.ancestors())][::-1]
    if any(loop.op.contains(bound) for inner in nest for bound in inner.span.values):
        return None
    if any(access.op.block is not first.block for access in group):
        return None
    earlier = (effect for op in itertools.takewhile(lambda op: op is not first, ops) for effect in effects_of(op) or ())
    return None if any(effect.on is Resource.RUN for effect in earlier) else [loop, *nest]


def _are_undisturbed(accesses: Group, ops: Sequence[Operation], is_apart: Callable[[Value], bool]) -> bool:
    """Whether no other op changes what these accesses to one buffer read, or sees what they write."""
    buffer, own = accesses[0].whole.value, {access.op for access in accesses}
    harmless = [EffectKind.ALLOCATE, *([] if any(access.stored for access in accesses) else [EffectKind.READ])]
    others: dict[Value | None, None] = {}
    for op in ops:
        effects = () if op in own else effects_of(op)
        if effects is None and _may_reach(op, buffer):
            return False
        others.update((e.buffer, None) for e in effects or () if e.on is Resource.MEMORY and e.kind not in harmless)
    return all(other is not None and is_apart(other) for other in others)


def _may_reach(op: Operation, buffer: Value) -> bool:
    """Whether an op of unknown effects could touch the buffer. As upstream, take it to use only its operands."""
    for inner in op.walk():
        if inner.definition.name and inner.definition.effects(inner) is None:  # such as a call
            return True
        if any(is_memref(value.type) and may_alias(value, buffer) for value in inner.operands):
            return True
    return False


def _hoist_from_nest(rewriter: Rewriter, nest: Sequence[Loop], group: Group) -> None:
    """Carry a part of a buffer through the nest. It is read and written only if every loop runs: it may not exist."""
    read, write = _first_read_and_write(group)
    buffer = read.whole.value

    def guarded(access: SubsetAccess, stored: Value | None = None) -> Sequence[Value]:
        def run() -> Sequence[Value]:
            return _copy(rewriter, access, buffer, stored).results

        def skip() -> Sequence[Value]:
            return [rewriter.value("ub.poison", (), result.type) for result in access.op.results]

        tests = [has_trips(rewriter, loop) for loop in nest if not _is_sure_to_run(loop)]
        if not tests:
            return run()
        return build_if(rewriter, reduce(lambda a, b: rewriter.value("arith.andi", [a, b], I1), tests), run, skip)

    with rewriter.before(nest[0].op):
        (current,) = guarded(read)
    if write is not None:
        for loop in nest:
            current, _ = loop.carry(rewriter, current)
        with rewriter.after(nest[0].op):
            guarded(write, nest[0].results[-1])
    current = _forward(rewriter, group, current, buffer)
    for loop in nest[::-1] if write is not None else ():
        _yield_last(rewriter, loop, current)
        current = loop.results[-1]


# Tensors


def _hoist_from_tensors(rewriter: Rewriter, loop: Loop) -> None:
    if not any(is_tensor(value.type) for value in loop.carried):
        return
    if any((access := subset_access(op)) and access.stored is None for op in loop.body):
        licm(rewriter, loop.op)
    position = 0
    while position < len(loop.carried):  # a hoisted slice is carried too, and may have parts of its own
        if is_tensor(loop.carried[position].type):
            for group in _hoistable(loop, _chain(loop, position)):
                _hoist_carried(rewriter, loop, group, position)
                licm(rewriter, loop.op)
        position += 1


def _chain(loop: Loop, position: int) -> list[SubsetAccess]:
    """The reads and writes that lead from a carried tensor to its next value; none if anything else uses it."""
    accesses: list[SubsetAccess] = []
    value, last = loop.carried[position], Use(loop.body.terminator, position)
    while True:
        uses = [use for use in value.uses if use != last]
        found = [each for use in uses if (each := subset_access(use.op)) and each.whole == use]
        if len(found) < len(uses) or any(use.op.block is not loop.body for use in uses):
            return []
        writes = [each for each in found if each.stored]
        accesses += [each for each in found if not each.stored] + writes
        if len(writes) != (last not in value.uses):
            return []
        if not writes:
            return accesses
        value = writes[0].op.result


def _hoist_carried(rewriter: Rewriter, loop: Loop, group: Group, position: int) -> None:
    """Carry a part of the tensor at that position among the carried values."""
    if not _is_sure_to_run(loop):  # or else the part may not exist
        skip_if_empty(rewriter, loop)
    read, write = _first_read_and_write(group)
    with rewriter.before(loop.op):
        current = _copy(rewriter, read, loop.inits[position]).result
    if write is not None:
        current, final = loop.carry(rewriter, current)
        whole = loop.results[position]
        with rewriter.after(loop.op):
            last = _copy(rewriter, write, whole, final)
        rewriter.replace_uses(whole, last.result, lambda use: use.op is not last)
    current = _forward(rewriter, group, current, loop.inits[position])
    if write is not None:
        _yield_last(rewriter, loop, current)
