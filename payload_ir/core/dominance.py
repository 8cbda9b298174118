"""Which definitions are certain to have run when an op runs."""

from __future__ import annotations

from payload_ir.core.ir import Block, Operation, Region, Value


def _successors(block: Block) -> tuple[Block, ...]:
    return block.last.successors if block.last else ()


def reverse_post_order(region: Region) -> list[Block]:
    """The reachable blocks, each before those that it dominates."""
    order: list[Block] = []
    seen = set(region.blocks[:1])
    stack = [(block, iter(_successors(block))) for block in seen]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(_successors(following))))
    return order[::-1]


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """For each reachable block but the entry, in reverse post-order."""
    order = reverse_post_order(region)
    rank = {block: number for number, block in enumerate(order)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for successor in _successors(block):
            predecessors[successor].append(block)
    parents: dict[Block, Block] = {}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            common, *others = (p for p in predecessors[block] if p in parents or p is order[0])
            for other in others:
                while other is not common:
                    common, other = (parents[common], other) if rank[common] > rank[other] else (common, parents[other])
            changed |= parents.get(block) is not common
            parents[block] = common
    return parents


def dominates(
    definition: Value | Operation, op: Operation, cache: dict[Region, dict[Block, Block]] | None = None
) -> bool:
    """Whether a value, or an op's results, can be used by `op`. A `cache` is good while no branch changes."""
    source, home = definition.op if isinstance(definition, Value) else definition, definition.block
    user: Operation | None = op
    while user is not None and (user.block is None or home is None or user.block.region is not home.region):
        user = user.parent
    if user is None or home is None or home.region is None:
        return False
    if user.block is home:
        return source is None or source.is_before(user)
    cache = {} if cache is None else cache
    if home.region not in cache:
        cache[home.region] = immediate_dominators(home.region)
    parents, block = cache[home.region], user.block
    if home is home.region.blocks[0] or (block not in parents and block is not home.region.blocks[0]):
        return True  # anything goes in a block that never runs
    while block in parents and block is not home:
        block = parents[block]
    return block is home
