"""Branches: `scf` without its counted loops, and `cf`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from payload_ir.core.attributes import StringAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Region
from payload_ir.native.codegen.emitter import Emitter, emits, unsupported
from payload_ir.native.codegen.llvm.code import BasicBlock, Unsupported
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.native.codegen.llvm.values import Emitted
from payload_ir.support.trampoline import Task


def _weights(op: Operation, name: str) -> list[int]:
    return [weight % (1 << 32) for weight in op.integers(name)]


def _reachable(region: Region) -> list[Block]:
    """In reverse post-order, so each block comes after those that dominate it."""
    finished: list[Block] = []
    seen = {region.blocks[0]}
    stack = [(region.blocks[0], iter(region.blocks[0].terminator.successors))]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(following.terminator.successors)))
    return finished[::-1]


def write_region(
    e: Emitter, region: Region, leave: Callable[[Operation], None], inner: Callable[[Operation], Any] | None = None
) -> Task[None]:
    """The entry block's arguments are defined already. `leave` writes each terminator that has no successor."""
    first, *others = _reachable(region)
    joins = {block: e.code.block(e.types(block.arguments)) for block in others}

    def write(block: Block) -> Task[None]:
        yield e.body(block, inner)
        try:
            _branch(e, block.terminator, joins) if block.terminator.successors else leave(block.terminator)
        except Unsupported as error:
            raise unsupported(block.terminator, error) from None

    yield write(first)
    for block in others:
        with e.code.scope(joins[block]):
            e.receive(block.arguments, joins[block].arguments)
            yield write(block)


def _branch(e: Emitter, op: Operation, joins: dict[Block, BasicBlock]) -> None:
    def jump(number: int) -> None:
        assert op.definition.successor_operands is not None
        passed = [use.value for use in op.definition.successor_operands(op, number)]
        e.code.jump(joins[op.successors[number]], e.registers(passed))

    targets: Sequence[BasicBlock]
    if op.name == "cf.br":
        return jump(0)
    if op.name == "cf.cond_br":
        targets = e.code.branch(e.scalar(op.operand("condition")), _weights(op, "branch_weights"))
    elif op.name == "cf.switch":
        flag = op.operand("flag")
        cases = op.integers("case_values")
        targets = _switch(e, e.scalar(flag), cases, _weights(op, "branch_weights"))
    else:
        raise unsupported(op)
    for number, target in enumerate(targets):
        with e.code.scope(target):
            jump(number)


def _switch(e: Emitter, flag: Operand, cases: Sequence[int], weights: Sequence[int]) -> list[BasicBlock]:
    """LLVM refuses a case that comes twice. The first one wins, and the blocks of the others are never entered."""
    firsts = [cases.index(case) for case in dict.fromkeys(cases)] if len(set(cases)) < len(cases) else range(len(cases))
    kept_weights = weights and [weights[0], *(weights[i + 1] for i in firsts)]
    default, *targets = e.code.switch(flag, [cases[i] for i in firsts], kept_weights)
    taken = dict(zip(firsts, targets, strict=True))
    return [default, *(taken.get(i) or e.code.block() for i in range(len(cases)))]


@emits("cf.assert")
def _assert(e: Emitter, op: Operation) -> None:
    e.require(e.scalar(op.operand("arg")), f"assertion failed: {op.attribute('msg', StringAttr).value}")


def _yield_to(e: Emitter, after: BasicBlock) -> Callable[[Operation], None]:
    def leave(terminator: Operation) -> None:
        if not terminator.has(Trait.TERMINATOR):  # an unknown op may end a block
            raise unsupported(terminator)
        e.code.jump(after, e.registers(terminator.operands))

    return leave


@emits("scf.if", "scf.index_switch")
def _choice(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    (flag,), weights = e.registers(op.operands), _weights(op, "region_weights")
    after = e.code.block(e.types(op.results))
    is_if = op.name == "scf.if"
    targets = e.code.branch(flag, weights) if is_if else _switch(e, flag, op.integers("cases"), weights)
    for region, target in zip(op.regions, targets, strict=True):
        with e.code.scope(target):
            if is_if:
                e.learn(flag, region is op.regions[0])
            if region.blocks:
                yield write_region(e, region, _yield_to(e, after))
            else:
                e.code.jump(after)
    e.code.start(after)
    return e.unpack(op.results, after.arguments)


@emits("scf.execute_region", "memref.alloca_scope")
def _once(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    after = e.code.block(e.types(op.results))
    yield write_region(e, op.regions[0], _yield_to(e, after))
    e.code.start(after)
    return e.unpack(op.results, after.arguments)


@emits("scf.while")
def _while(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    before, body = (region.blocks[0] for region in op.regions)
    header = e.code.block(e.types(before.arguments))
    e.code.jump(header, e.registers(op.operands))
    e.code.start(header)
    e.receive(before.arguments, header.arguments)
    condition, *forwarded = yield e.body(before)
    passed = [e.values[value] for value in forwarded]
    flag = e.scalar(condition)
    again, after = e.code.branch(flag)
    with e.code.scope(again):
        e.learn(flag, True)
        e.define(body.arguments, passed)
        e.code.jump(header, e.registers((yield e.body(body))))
    e.code.start(after)
    return passed
