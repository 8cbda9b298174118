"""Rules for `scf.if`, and for what the condition of an `scf.while` tells its body."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.rewrites.cleanup.canonicalize.arithmetic import INVERSE_PREDICATES, negated
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Replacement
from payload_ir.symbolic.constants import constant, integer_of

_LOOK_BACK = 32
_MAX_JOINED_RESULTS = 16  # a join takes time for each result so far, which would be quadratic along a row of ifs
_POISONOUS = ("ub.poison", "arith.sh", "arith.fpto")


def _yielded(region: Region) -> Sequence[Value]:
    return region.blocks[0].terminator.operands if region.blocks else ()


def _is_bare(region: Region) -> bool:
    return all(block.first is block.last for block in region.blocks)


@rule("scf.if")
def know_the_condition_in_each_arm(rewriter: Rewriter, op: Operation) -> None:
    condition = op.operand("condition")
    if len(condition.uses) > 1 and integer_of(condition) is None:
        for region, truth in zip(op.regions, (1, 0), strict=True):
            for inner in [inner for block in region.blocks for top in block for inner in top.walk()]:
                for position in [i for i, operand in enumerate(inner.operands) if operand is condition]:
                    rewriter.set_operand(inner, position, constant(rewriter, truth, I1))


@rule("scf.if")
def select_outside_values(rewriter: Rewriter, op: Operation) -> None:
    for result, *choices in zip(op.results, *map(_yielded, op.regions), strict=True):
        if result.uses and not any(map(op.contains, choices)):
            rewriter.replace_uses(
                result, rewriter.value("arith.select", [op.operand("condition"), *choices], result.type)
            )


@rule("scf.if")
def drop_an_empty_else(rewriter: Rewriter, op: Operation) -> None:
    if not op.results and _is_bare(op.regions[1]):
        rewriter.erase_blocks(op.regions[1].blocks)


@rule("scf.if")
def swap_the_arms_of_a_negation(rewriter: Rewriter, op: Operation) -> None:
    if op.regions[1].blocks and "region_weights" not in op.attributes and (inverse := negated(op.operand("condition"))):
        spare = Region()
        for source, target in ((op.regions[0], spare), (op.regions[1], op.regions[0]), (spare, op.regions[1])):
            rewriter.move_blocks(source, target)
        rewriter.set_operand(op, 0, inverse)


def _arm(rewriter: Rewriter, region: Region) -> Block:
    if not region.blocks:
        with rewriter.at_end(rewriter.add_block(region)):
            rewriter.create("scf.yield")
    return region.blocks[0]


@rule("scf.if")
def join_the_if_before(rewriter: Rewriter, op: Operation) -> Replacement:
    first = op.previous
    if first is None or first.name != "scf.if" or len(first.results) > _MAX_JOINED_RESULTS:
        return None
    ours, theirs = op.operand("condition"), first.operand("condition")
    if ours is not theirs and negated(ours) is not theirs and negated(theirs) is not ours:
        return None
    earlier_results = first.results
    for target, source in zip(first.regions, op.regions if ours is theirs else op.regions[::-1], strict=True):
        if source.blocks:
            end = _arm(rewriter, target).terminator
            known = dict(zip(earlier_results, end.operands, strict=True))
            for inner in [inner for top in source.blocks[0] for inner in top.walk()]:
                if any(operand in known for operand in inner.operands):
                    rewriter.set_operands(inner, [known.get(operand, operand) for operand in inner.operands])
            with rewriter.before(end):
                rewriter.set_operands(end, [*end.operands, *rewriter.inline_block(source.blocks[0], ())])
    rewriter.succeed(op, [first])
    for result in op.results:
        rewriter.replace_uses(result, rewriter.add_result(first, result.type))
    return op.results


def _may_be_poison(value: Value) -> bool:
    """Whether the arithmetic that computes it may be undefined for some operands, or is too long to tell."""
    pending = [value]
    for _ in range(_LOOK_BACK):
        if not pending:
            return False
        if op := pending.pop().op:
            if op.name.startswith(_POISONOUS) or not {"overflowFlags", "fastmath"}.isdisjoint(op.attributes):
                return True
            pending += op.operands
    return True


@rule("scf.if")
def join_the_if_inside(rewriter: Rewriter, op: Operation) -> Replacement:
    """`if a { if b { f } }` becomes `if a and b { f }`."""
    inner, end = op.body.first, op.body.terminator
    if inner is None or inner.name != "scf.if" or inner.next is not end:
        return None
    if not _is_bare(op.regions[1]) or not _is_bare(inner.regions[1]):
        return None
    otherwise = _yielded(op.regions[1])
    for value, other in zip(end.operands, otherwise, strict=True):
        if value.op is not inner or _yielded(inner.regions[1])[value.position] is not other:
            return None
    conditions = [op.operand("condition"), inner.operand("condition")]
    if _may_be_poison(conditions[1]):  # a select, unlike `andi`, ignores it where the outer condition is false
        both = rewriter.value("arith.select", [*conditions, constant(rewriter, 0, I1)], I1)
    else:
        both = rewriter.value("arith.andi", conditions, I1)
    rewriter.set_operand(op, 0, both)
    with rewriter.before(inner):
        values = rewriter.inline_block(inner.body, ())
    rewriter.succeed(inner, [op])
    rewriter.replace(inner, values)
    return None


@rule("scf.while")
def know_the_condition_in_the_body(rewriter: Rewriter, op: Operation) -> None:
    condition, *passed = op.body.terminator.operands
    arguments = op.regions[1].blocks[0].arguments
    origin = dict(zip(arguments, passed, strict=True))
    test = condition.defined_by("arith.cmpi")
    for argument, value in origin.items():
        if value is condition and argument.uses:
            rewriter.replace_uses(argument, constant(rewriter, 1, I1))
        for user in argument.users if test is not None else ():
            if test and user.name == test.name and tuple(origin.get(v, v) for v in user.operands) == test.operands:
                truth = {predicate_of(test): 1, INVERSE_PREDICATES[predicate_of(test)]: 0}.get(predicate_of(user))
                if truth is not None:
                    rewriter.replace(user, [constant(rewriter, truth, I1)])


@rule("scf.while")
def move_a_guarded_tail_into_the_body(rewriter: Rewriter, op: Operation) -> None:
    """An `scf.if` on the loop's own condition, just before the test, runs exactly when the body is next."""
    test, body = op.body.terminator, op.regions[1].blocks[0]
    guard = test.previous
    if guard is None or guard.name != "scf.if" or guard.operand("condition") is not test.operand("condition"):
        return
    if not _is_bare(guard.regions[1]):
        return
    outside = [value for value in guard.captured() if value.block is op.body]
    passed = test.group("args")
    rewriter.set_operands(test, [*test.operands, *outside])
    renamed = {value: rewriter.add_argument(body, value.type) for value in outside}
    for value in outside:
        rewriter.add_result(op, value.type)
    otherwise = _yielded(guard.regions[1])
    for value, argument in renamed.items():
        rewriter.replace_uses(value, argument, lambda use: guard.contains(use.op))
    with rewriter.at_start(body):
        taken = rewriter.inline_block(guard.body, ())
    for value, argument in zip(passed, body.arguments, strict=False):
        if value.op is guard:
            rewriter.replace_uses(argument, taken[value.position])
    rewriter.replace(guard, otherwise)
