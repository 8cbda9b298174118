"""Batches of a product that share their right operand become rows of one batch, so that it is not repeated.

batch_matmul(x[32, 1, k], f(repeat(y[8, k, n], 4)))   ->   batch_matmul(x as [8, 4, k], f(y))
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.effects import is_pure
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_fill, build_generic, build_structured, clone_body, copy_labels
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal


class Link(NamedTuple):
    op: Operation
    dimension: int
    """Along which its result repeats."""
    operand: int | None
    """The one that repeats already. None for the op that makes the repeats."""


def repeats_of(op: Operation) -> list[Link]:
    """The ops from a product's right operand back to the one that repeats it along the batch, if there is one."""
    if op.name != "linalg.batch_matmul" or not op.results or not all(op.result.shaped.shape[:2]):
        return []
    left, right, result = (map.positions for map in Structured(op).maps)
    if left[:2] != result[:2] or right[0] != result[0] or any(each.shaped.shape[0] is None for each in op.operands):
        return []
    links: list[Link] = []
    value, dimension = Structured(op).inputs[1], 0
    while isinstance(value.type, TensorType) and not value.type.encoding and (value.type.shape[dimension] or 0) > 1:
        if collapse := value.defined_by("tensor.collapse_shape"):
            links.append(Link(collapse, dimension, 0))
            value = collapse.operand("src")
            dimension = max(at for at in reassociation_of(collapse)[dimension] if value.shaped.shape[at] != 1)
        elif view := _elementwise(value):
            loop = view.init_maps[0].positions[dimension]
            reads = [
                (i, at) for i, map in enumerate(view.input_maps) for at, p in enumerate(map.positions) if p == loop
            ]
            if len(reads) != 1:
                return [] if reads else [*links, Link(view.op, dimension, None)]
            links.append(Link(view.op, dimension, reads[0][0]))
            value, dimension = view.inputs[reads[0][0]], reads[0][1]
        else:
            break
    return []


def _elementwise(value: Value) -> Structured | None:
    """The op that gives the tensor, if each element depends on nothing but one element of each input."""
    op = value.op
    if op is None or not is_structured(op) or len(op.results) != 1 or not is_pure(op):
        return None
    view = Structured(op)
    is_plain = view.init_maps[0].is_permutation and all(m.is_projected_permutation(allow_zeros=True) for m in view.maps)
    return view if is_plain and not view.reads(len(view.inputs)) and not view.index_ops() else None


def fold_repeats(rewriter: Rewriter, op: Operation) -> Operation:
    links = repeats_of(op)
    if not links:
        cause = f"`{op.name}` is not a `linalg.batch_matmul` whose right operand is repeated along the batch"
        raise Refusal(cause, op.location, help="it must be on tensors, with static numbers of batches and rows")
    times = links[-1].op.result.shaped.shape[links[-1].dimension]
    batches, rows, _ = op.result.shaped.shape
    assert times and batches and rows
    left, right, init = op.operands
    with rewriter.before(op):
        for link in reversed(links):
            right = _once(rewriter, link, right, times)
        folded = [batches // times, times, rows]
        inputs, start = [_as_rows(rewriter, left, folded), right], _as_rows(rewriter, init, folded)
        new = build_structured(
            rewriter, op.name, inputs, [start], lambda elements: clone_body(rewriter, op, elements), dict(op.attributes)
        )
        columns = sizes_of(rewriter, start)[2]
        apart = expand_shape(rewriter, new.result, [[0], [1, 2], [3]], [*folded, columns])
        result = collapse_shape(rewriter, apart, [[0, 1], [2], [3]])
    rewriter.succeed(op, [new])
    replace_with_cast(rewriter, op, [result])
    erase_unused(rewriter, [link.op for link in links])
    return new


def _once(rewriter: Rewriter, link: Link, source: Value, times: int) -> Value:
    """The link's result without the repeats, given that of the link before."""
    op, dimension = link.op, link.dimension
    if not is_structured(op):
        return collapse_shape(rewriter, source, reassociation_of(op))
    view = Structured(op)
    sizes, length = list(sizes_of(rewriter, view.inits[0])), op.result.shaped.shape[dimension]
    assert length is not None
    sizes[dimension] = length // times
    if link.operand is None and dimension and _only_repeats(view, dimension):
        groups = [[at, at + 1] if at == dimension - 1 else [at] for at in range(view.rank) if at != dimension]
        return expand_shape(rewriter, view.inputs[0], groups, sizes)
    inputs = [source if i == link.operand else value for i, value in enumerate(view.inputs)]
    room, indexing = empty_tensor(rewriter, sizes, op.result.shaped.element), Indexing(view.maps, view.reductions)
    new = build_generic(rewriter, inputs, [room], indexing, lambda elements: clone_body(rewriter, op, elements))
    copy_labels(rewriter, op, new)
    return new.result


def _only_repeats(view: Structured, dimension: int) -> bool:
    others = [loop for at, loop in enumerate(view.init_maps[0].positions) if at != dimension]
    is_copy = len(view.inputs) == 1 and view.yielded[0] is view.argument(0) and view.op.result.shaped.is_static
    return is_copy and list(view.maps[0].positions) == others and view.inputs[0].shaped.is_static


def _as_rows(rewriter: Rewriter, value: Value, folded: Sequence[int]) -> Value:
    """`folded` has the batches that remain, how many share each, and the rows of each of those."""
    _, rows, columns = sizes_of(rewriter, value)
    fill = value.defined_by("linalg.fill")
    if fill is not None:
        room = empty_tensor(rewriter, [folded[0], folded[1] * folded[2], columns], value.shaped.element)
        if fill.operand("inputs").type == value.shaped.element:
            return build_fill(rewriter, fill.operand("inputs"), room).result
    apart = expand_shape(rewriter, value, [[0, 1], [2], [3]], [*folded[:2], rows, columns])
    return collapse_shape(rewriter, apart, [[0], [1, 2], [3]])
