"""The sizes of results that ops compute from their operands' sizes: each is some op's `result_size`."""

from __future__ import annotations

import math

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import output_sizes, reassociation_of
from payload_ir.interfaces.shapes import index_term, size_term


def expanded(op: Operation, dimension: int) -> Linear:
    return index_term(output_sizes(op)[dimension])


def collapsed(op: Operation, dimension: int) -> Linear:
    return math.prod((size_term(op.operand("src"), part) for part in reassociation_of(op)[dimension]), start=Linear(1))


def padded(op: Operation, dimension: int) -> Linear:
    pad = Pad(op)
    return index_term(pad.low[dimension]) + size_term(pad.source, dimension) + index_term(pad.high[dimension])


def concatenated(op: Operation, dimension: int) -> Linear:
    first, *others = (size_term(part, dimension) for part in op.group("inputs"))
    return sum(others, first) if dimension == op.attribute("dim", IntegerAttr).value else first


def gathered(op: Operation, dimension: int) -> Linear:
    """The sizes of the list of positions, then those of the source, in which a gathered one is 1 or left out."""
    source, indices, dims = op.operand("source"), op.operand("indices"), op.integers("gather_dims")
    sizes = [size_term(indices, each) for each in range(indices.shaped.rank - 1)]
    keeps_units = op.result.shaped.rank == len(sizes) + source.shaped.rank
    kept = (each for each in range(source.shaped.rank) if keeps_units or each not in dims)
    return [*sizes, *(Linear(1) if each in dims else size_term(source, each) for each in kept)][dimension]
