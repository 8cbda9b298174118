"""Rules for branches between blocks."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.definition import Trait
from payload_ir.core.dominance import reverse_post_order
from payload_ir.core.ir import Block, Operation, Region, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.cleanup.canonicalize.rules import drop_operands, rule
from payload_ir.rewrites.driver import Replacement, editable_ops
from payload_ir.symbolic.constants import integer_of


def _passed(branch: Operation, number: int) -> Sequence[Use]:
    assert branch.definition.successor_operands is not None
    return branch.definition.successor_operands(branch, number)


def _values(branch: Operation, number: int) -> list[Value]:
    return [use.value for use in _passed(branch, number)]


def _jump(rewriter: Rewriter, op: Operation, target: Block, values: Sequence[Value]) -> None:
    with rewriter.before(op):
        rewriter.replace(op, rewriter.create("cf.br", values, successors=[target]))


@rule("cf.assert")
def drop_what_holds(rewriter: Rewriter, op: Operation) -> Replacement:
    return [] if integer_of(op.operand("arg")) else None


@rule("cf.cond_br", "cf.switch")
def jump_where_there_is_no_choice(rewriter: Rewriter, op: Operation) -> None:
    flag = op.operand("condition" if op.name == "cf.cond_br" else "flag")
    known, cases = integer_of(flag), op.integers("case_values")
    if known is not None:
        taken = int(not known) if op.name == "cf.cond_br" else cases.index(known) + 1 if known in cases else 0
        _jump(rewriter, op, op.successors[taken], _values(op, taken))
    elif len(set(op.successors)) == 1:
        columns = list(zip(*(_values(op, number) for number in range(len(op.successors))), strict=True))
        if op.name == "cf.cond_br":
            values = [rewriter.value("arith.select", [flag, *pair], pair[0].type) for pair in columns]
            _jump(rewriter, op, op.successors[0], values)
        elif all(len(set(column)) == 1 for column in columns):
            _jump(rewriter, op, op.successors[0], _values(op, 0))


@rule("cf.cond_br")
def jump_past_a_lone_jump(rewriter: Rewriter, op: Operation) -> None:
    for number, (block, group) in enumerate(zip(op.successors, ("trueDestOperands", "falseDestOperands"), strict=True)):
        onward = block.terminator
        if not _only_jumps(block) or _only_jumps(onward.successors[0]):  # such jumps may form a cycle
            continue
        if all(use.op is onward for argument in block.arguments for use in argument.uses):
            given = dict(zip(block.arguments, _values(op, number), strict=True))
            rewriter.set_operands(op, {group: [given.get(value, value) for value in onward.operands]})
            rewriter.set_successors(op, [*op.successors[:number], *onward.successors, *op.successors[number + 1 :]])


def _only_jumps(block: Block) -> bool:
    return block.first is block.last and block.terminator.name == "cf.br"


def _has_blocks_to_spill(op: Operation) -> bool:
    return op.name == "scf.execute_region" and len(op.regions[0].blocks) > 1 and "no_inline" not in op.attributes


@rule("scf.execute_region")
def spill_blocks_into_the_region_around(rewriter: Rewriter, op: Operation) -> None:
    block, parent = op.block, op.parent
    if block is None or parent is None or parent.name not in ("func.func", op.name) or not _has_blocks_to_spill(op):
        return
    # All of this block's go at once, the last first, so that the ops after them move only once.
    for each in list(filter(_has_blocks_to_spill, reversed(block))):
        _spill(rewriter, each, block)


def _spill(rewriter: Rewriter, op: Operation, block: Block) -> None:
    """The ops go into new blocks, since moving blocks takes time for each that the region has already."""
    assert block.region is not None
    spilled = {old: rewriter.add_block(block.region, [a.type for a in old.arguments]) for old in op.regions[0].blocks}
    rest = rewriter.add_block(block.region, [result.type for result in op.results])
    with rewriter.at_end(rest):
        while op.next is not None:
            rewriter.move(op.next)
    with rewriter.at_end(block):
        rewriter.create("cf.br", successors=[spilled[op.body]])
    for old, new in spilled.items():
        for argument, value in zip(old.arguments, new.arguments, strict=True):
            value.name = argument.name
            rewriter.replace_uses(argument, value)
        with rewriter.at_end(new):
            for inner in old:
                rewriter.move(inner)
        end = new.terminator
        if end.name == "scf.yield":
            _jump(rewriter, end, rest, end.operands)
        else:
            rewriter.set_successors(end, [spilled[successor] for successor in end.successors])
    rewriter.replace(op, rest.arguments)


def simplify_blocks(rewriter: Rewriter, root: Operation) -> None:
    """Erase blocks that never run, and arguments that say nothing; join a block to the only one that jumps to it."""
    for op in [op for op in editable_ops(root) if op.regions and op.definition.name][::-1]:
        for region in op.regions:
            if len(region.blocks) > 1 and not op.has(Trait.NO_TERMINATOR):
                _simplify(rewriter, region)


def _simplify(rewriter: Rewriter, region: Region) -> None:
    order = reverse_post_order(region)
    reached = set(order)
    rewriter.erase_blocks([block for block in region.blocks if block not in reached])
    arrivals: dict[Block, list[tuple[Operation, int]]] = {block: [] for block in order}
    for block in order:
        for number, successor in enumerate(block.terminator.successors):
            arrivals[successor].append((block.terminator, number))
    joined = []
    for block in order[1:]:
        (branch, _), *others = arrivals[block]
        if not others and branch.name == "cf.br":
            for argument, value in zip(block.arguments, branch.operands, strict=True):
                rewriter.replace_uses(argument, value)
            with rewriter.before(branch):
                for op in block:
                    rewriter.move(op)
            rewriter.erase(branch)
            joined.append(block)
        elif all(branch.name in ("cf.br", "cf.cond_br") for branch, _ in arrivals[block]):
            _drop_idle_arguments(rewriter, block, arrivals[block])
    rewriter.erase_blocks(joined)


def _drop_idle_arguments(rewriter: Rewriter, block: Block, arrivals: Sequence[tuple[Operation, int]]) -> None:
    for argument in reversed(block.arguments):
        given = {_values(*arrival)[argument.position] for arrival in arrivals} - {argument}
        if len(given) == 1 and (value := given.pop()).block is not block:
            rewriter.replace_uses(argument, value)
        if not argument.uses:
            for branch, number in arrivals:
                drop_operands(rewriter, branch, [_passed(branch, number)[argument.position].position])
            rewriter.erase_values([argument])
