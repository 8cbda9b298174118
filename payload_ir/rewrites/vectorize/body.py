"""A structured op's scalar body, widened to a block. What all lanes share stays scalar."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence

from payload_ir.builders.loops import build_if
from payload_ir.builders.transfers import build_read
from payload_ir.builders.vectors import broadcast, extract_lane, select
from payload_ir.core.attributes import IntegerAttr, dense
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, VectorType
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.vectorize.access import exact_part
from payload_ir.rewrites.vectorize.block import Block
from payload_ir.rewrites.vectorize.interior import ANYWHERE, Interior, find_interior, is_plain_branch
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value, linear


def _is_vector(value: Value) -> bool:
    return isinstance(value.type, VectorType)


def widen_body(
    rewriter: Rewriter,
    structured: Structured,
    block: Block,
    elements: dict[Value, Value],
    skipped: Collection[Operation],
    reordered: Collection[Operation],
) -> dict[Value, Value]:
    """Compute the body, less the `skipped` ops, from its arguments' `elements`. Returns what stands for each value.

    `reordered` are combiners whose terms come in another order, and so lose their promises.
    """
    ops = [op for op in structured.op.body.without_terminator() if op not in skipped]
    interior = find_interior(rewriter, ops, elements, block)
    if interior.condition is None:
        return _widen(rewriter, ops, block, elements, reordered, interior)
    own = set(ops)
    wanted = [value for op in ops for value in op.results if any(user not in own for user in _users_in_body(value))]

    def version(known: Interior) -> list[Value]:
        values = _widen(rewriter, ops, block, elements, reordered, known)
        return [broadcast(rewriter, values[value], block.shape) for value in wanted]

    results = build_if(rewriter, interior.condition, lambda: version(interior), lambda: version(ANYWHERE))
    return elements | dict(zip(wanted, results, strict=True))


def _users_in_body(value: Value) -> list[Operation | None]:
    return [user.ancestor_in(value.block) for user in value.users]


def _widen(
    rewriter: Rewriter,
    ops: Sequence[Operation],
    block: Block,
    elements: Mapping[Value, Value],
    reordered: Collection[Operation],
    known: Interior,
) -> dict[Value, Value]:
    values = dict(elements)
    for op in ops:
        inputs = [value for value in (*op.operands, *op.captured()) if value in values]
        results: Sequence[Value]
        if op.name == "linalg.index":
            results = [_counter(rewriter, block, loop_of(op))]
        elif op.results and op.results[0] in known.outcomes:
            results = [known.outcomes[op.result]]
        elif not any(_is_vector(values[value]) for value in inputs):
            results = rewriter.clone(op, {value: values[value] for value in inputs}).results
        elif op.has(Trait.ELEMENTWISE):
            results = _elementwise(rewriter, op, values, block)
        elif is_plain_branch(op) and not _is_vector(values.get(op.operands[0], op.operands[0])):
            results = _branches(rewriter, op, values, block, known)
        else:
            lookup = _row_lookup(rewriter, op, values, block, known.starts)
            results = lookup or _each_lane(rewriter, op, inputs, values, block)
        values.update(zip(op.results, results, strict=True))
        if op in reordered and (copy := results[0].op) is not None:
            drop_promises(rewriter, copy)
    return values


def _branches(
    rewriter: Rewriter, op: Operation, values: Mapping[Value, Value], block: Block, known: Interior
) -> Sequence[Value]:
    def branch(number: int) -> list[Value]:
        body = op.regions[number].blocks[0]
        inner = _widen(rewriter, body.without_terminator(), block, values, (), known)
        return [broadcast(rewriter, inner.get(value, value), block.shape) for value in body.terminator.operands]

    condition = op.operand("condition")
    return build_if(rewriter, values.get(condition, condition), lambda: branch(0), lambda: branch(1))


def _counter(rewriter: Rewriter, block: Block, loop: int) -> Value:
    start = as_value(rewriter, block.spans[loop].start)
    if loop not in block.axes:
        return start
    type = VectorType(block.shape, INDEX)
    lanes = itertools.product(*map(range, block.shape))
    steps = dense(type, (IntegerAttr(lane[block.axes.index(loop)], INDEX) for lane in lanes))
    addends = [broadcast(rewriter, start, block.shape), rewriter.value("arith.constant", (), type, value=steps)]
    return rewriter.value("arith.addi", addends, type)


def _elementwise(rewriter: Rewriter, op: Operation, values: dict[Value, Value], block: Block) -> Sequence[Value]:
    operands = [broadcast(rewriter, values.get(value, value), block.shape) for value in op.operands]
    if op.definition.may_trap(op) and not block.is_full:  # lanes that do not exist divide 1 by 1
        mask = block.mask(rewriter)
        operands = [select(rewriter, mask, operand, constant(rewriter, 1, operand.type)) for operand in operands]
    types = [VectorType(block.shape, result.type) for result in op.results]
    return rewriter.create(op.name, operands, types, op.attributes).results


def _row_lookup(
    rewriter: Rewriter, op: Operation, values: dict[Value, Value], block: Block, firsts: Mapping[Value, Value]
) -> list[Value] | None:
    """`table[row, j]`, where `j` is a loop counter or among `firsts`, is a transfer. Embeddings are exported so."""
    if op.name != "tensor.extract" or op.operand("tensor") in values:
        return None
    offsets: list[Value] = []
    dims: dict[int, int] = {}
    for dimension, index in enumerate(op.group("indices")):
        counter = index.defined_by("linalg.index")
        if not _is_vector(values.get(index, index)):
            offsets.append(values.get(index, index))
        elif index in firsts and not dims:
            dims[block.axes[-1]] = dimension
            offsets.append(firsts[index])
        elif counter is None or loop_of(counter) in dims:
            return None
        else:
            dims[loop_of(counter)] = dimension
            offsets.append(as_value(rewriter, block.spans[loop_of(counter)].start))
    in_bounds = [inside or axis not in dims for axis, inside in zip(block.axes, block.in_bounds, strict=True)]
    table, starts = op.operand("tensor"), [linear(offset) for offset in offsets]
    if not all(in_bounds):  # only the block's end may cut the read short: the table's is an error
        walked = {axis: (dimension, 1) for axis, dimension in dims.items()}
        table, starts = exact_part(rewriter, table, starts, walked, block), [Linear()] * len(starts)
    return [build_read(rewriter, table, starts, block.shape, [dims.get(a) for a in block.axes], in_bounds)]


def _each_lane(
    rewriter: Rewriter, op: Operation, inputs: Sequence[Value], values: dict[Value, Value], block: Block
) -> list[Value]:
    def one(lane: Sequence[int]) -> Sequence[Value]:
        wide = {value: values[value] for value in inputs}
        scalars = {value: extract_lane(rewriter, v, lane) if _is_vector(v) else v for value, v in wide.items()}
        return rewriter.clone(op, scalars).results

    return block.lane_by_lane(rewriter, [result.type for result in op.results], one)
