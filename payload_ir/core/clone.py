"""Deep copies of ops. Types, attributes and blobs are shared."""

from __future__ import annotations

from payload_ir.core.ir import Block, Operation, Region, Value


def clone(
    root: Operation, values: dict[Value, Value] | None = None, ops: dict[Operation, Operation] | None = None
) -> Operation:
    """A detached copy. Operands are renamed by `values`; it and `ops` gain each original's copy."""
    values = {} if values is None else values
    ops = {} if ops is None else ops
    blocks: dict[Block, Block] = {}
    originals = list(root.walk())
    for op in originals:
        for region in op.regions:
            for block in region.blocks:
                blocks[block] = Block(argument.type for argument in block.arguments)
                _pair(block.arguments, blocks[block].arguments, values)
        regions = [Region(blocks[block] for block in region.blocks) for region in op.regions] if op.regions else ()
        successors = [blocks.get(block, block) for block in op.successors] if op.successors else ()
        types = [result.type for result in op.results]
        copy = Operation(op.name, (), types, dict(op.attributes), regions, successors, op.location, op.properties)
        copy.definition = op.definition  # a schedule may have declared the effects of an unknown op
        ops[op] = copy
        _pair(op.results, copy.results, values)
        if op is not root and op.block is not None:
            blocks[op.block].link(copy)
    for op in originals:  # only now, since a block may use a value of a later one
        ops[op].operands = tuple(map(values.get, op.operands, op.operands))
        ops[op].add_uses()
    return ops[root]


def _pair(originals: tuple[Value, ...], copies: tuple[Value, ...], values: dict[Value, Value]) -> None:
    for original, copy in zip(originals, copies, strict=True):
        copy.name = original.name
        values[original] = copy
