"""Tensor ops as fills, generic ops and slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from payload_ir.builders.loops import build_if, build_nest, compare
from payload_ir.builders.padding import uniform_padding
from payload_ir.builders.sizes import result_size, size_of, sizes_of
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import cast
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX, IntegerType, TensorType, Type, UnrankedTensorType
from payload_ir.interfaces.loops import Range
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.algebra.decompose.decomposable import DECOMPOSITIONS
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, as_value, emit, linear, static_shape


def _empty_like(rewriter: Rewriter, result: Value, like: Value | None = None) -> Value:
    """An empty tensor of the result's very type, with the sizes of `like` or else those that its op computes."""
    size = partial(size_of, rewriter, like) if like else partial(result_size, rewriter, result)
    dynamic = [as_value(rewriter, size(d)) for d, static in enumerate(result.shaped.shape) if static is None]
    return rewriter.value("tensor.empty", dynamic, result.type)


def _tabulate(
    rewriter: Rewriter, op: Operation, init: Value, element: Callable[[list[Value]], Value]
) -> list[Operation]:
    """Replace `op` by a generic op that computes each element from its position."""
    rank = init.shaped.rank

    def body(_: Sequence[Value]) -> list[Value]:
        return [element([rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop)) for loop in range(rank)])]

    generic = build_generic(rewriter, [], [init], Indexing((AffineMap.identity(rank),), (False,) * rank), body)
    rewriter.replace(op, generic)
    return [generic]


def _place(rewriter: Rewriter, part: Value, whole: Value, offsets: Sequence[Index]) -> Value:
    if 0 in part.shaped.shape:  # its offset may lie just past the end
        return whole
    sizes = sizes_of(rewriter, part)
    part = cast(rewriter, part, part.shaped.with_shape(static_shape(sizes)))
    return insert_slice(rewriter, part, whole, Slice.dense(offsets, sizes))


@DECOMPOSITIONS.of("tensor.generate")
def _generate(rewriter: Rewriter, op: Operation) -> list[Operation]:
    init = _empty_like(rewriter, op.result)
    return _tabulate(rewriter, op, init, lambda position: rewriter.inline_block(op.body, position)[0])


@DECOMPOSITIONS.of("tensor.splat")
def _splat(rewriter: Rewriter, op: Operation) -> list[Operation]:
    init = _empty_like(rewriter, op.result)
    fill = build_fill(rewriter, op.operand("input"), init)
    rewriter.replace(op, fill)
    return [fill]


@DECOMPOSITIONS.of("tensor.pad")
def _pad(rewriter: Rewriter, op: Operation) -> list[Operation]:
    view = Pad(op)
    init = _empty_like(rewriter, op.result)
    only_grows = all(isinstance(amount, Value) or amount >= 0 for amount in (*view.low, *view.high))
    if only_grows and (padding := uniform_padding(rewriter, view)) is not None:
        fill = build_fill(rewriter, padding, init)
        replace_with_cast(rewriter, op, [_place(rewriter, view.source, fill.result, view.low)])
        return [fill]
    sizes = sizes_of(rewriter, view.source)

    def element(position: list[Value]) -> Value:
        """The body runs only outside the source, as it may trap inside."""
        indices = [as_value(rewriter, linear(at) - linear(low)) for at, low in zip(position, view.low, strict=True)]
        inside = constant(rewriter, 1, I1)
        for index, size in zip(indices, sizes, strict=True):
            for test in (compare(rewriter, "sge", index, 0), compare(rewriter, "slt", index, size)):
                inside = rewriter.value("arith.andi", [inside, test], I1)
        return build_if(
            rewriter,
            inside,
            lambda: [_extract(rewriter, view.source, indices)],
            lambda: rewriter.inline_block(op.body, position),
        )[0]

    return _tabulate(rewriter, op, init, element)


@DECOMPOSITIONS.of("tensor.concat")
def _concat(rewriter: Rewriter, op: Operation) -> list[Operation]:
    axis = op.attribute("dim", IntegerAttr).value
    whole, start = _empty_like(rewriter, op.result), Linear(0)
    for part in op.group("inputs"):
        offsets = [emit(rewriter, start) if dimension == axis else 0 for dimension in range(whole.shaped.rank)]
        whole = _place(rewriter, part, whole, offsets)
        start += linear(size_of(rewriter, part, axis))
    replace_with_cast(rewriter, op, [whole])
    return []


def _reinterpreted(rewriter: Rewriter, value: Value, type: Type) -> Value:
    """`arith` takes no integer that has a sign, so a cast takes the sign off or puts it on."""
    before, after = (IntegerType(t.width) if isinstance(t, IntegerType) else t for t in (value.type, type))
    change_sign = "builtin.unrealized_conversion_cast"
    for name, wanted in ((change_sign, before), ("arith.bitcast", after), (change_sign, type)):
        if value.type != wanted:
            value = rewriter.value(name, [value], wanted)
    return value


@DECOMPOSITIONS.of("tensor.bitcast", lambda record: Trait.ELEMENTWISE in record.traits)
def _elementwise(rewriter: Rewriter, op: Operation) -> list[Operation]:
    if any(isinstance(value.type, UnrankedTensorType) for value in (*op.operands, *op.results)):
        raise Refusal(f"`{op.name}` works on a tensor of unknown rank", op.location, help="cast it to a ranked type")
    tensors = [operand for operand in op.operands if isinstance(operand.type, TensorType)]
    rank = tensors[0].shaped.rank
    inits = [_empty_like(rewriter, result, tensors[0]) for result in op.results]

    def body(elements: Sequence[Value]) -> Sequence[Value]:
        scalars = dict(zip(tensors, elements, strict=False))
        operands = [scalars.get(operand, operand) for operand in op.operands]
        if op.name == "tensor.bitcast":
            return [_reinterpreted(rewriter, elements[0], op.result.shaped.element)]
        return rewriter.create(op.name, operands, [init.shaped.element for init in inits], op.attributes).results

    indexing = Indexing((AffineMap.identity(rank),) * (len(tensors) + len(inits)), (False,) * rank)
    generic = build_generic(rewriter, tensors, inits, indexing, body)
    rewriter.replace(op, generic)
    return [generic]


def _extract(rewriter: Rewriter, tensor: Value, indices: Sequence[Linear | Index]) -> Value:
    return rewriter.value("tensor.extract", [tensor, *(as_value(rewriter, i) for i in indices)], tensor.shaped.element)


def _indirect(
    rewriter: Rewriter, op: Operation, dims: Sequence[int], rank: int, position: Sequence[Value]
) -> list[Value]:
    """For a gather or scatter: the place in the whole tensor, of that rank, of a position in the gathered one."""
    indices = op.operand("indices")
    batch, rest = position[: indices.shaped.rank - 1], position[indices.shaped.rank - 1 :]
    found = [value for d, value in enumerate(rest) if len(rest) < rank or d not in dims]
    for number, dimension in enumerate(dims):
        index = _extract(rewriter, indices, [*batch, number])
        found.insert(dimension, index if index.type == INDEX else rewriter.value("arith.index_cast", [index], INDEX))
    return found


@DECOMPOSITIONS.of("tensor.gather")
def _gather(rewriter: Rewriter, op: Operation) -> list[Operation]:
    source = op.operand("source")
    dims, rank = op.integers("gather_dims"), source.shaped.rank
    init = _empty_like(rewriter, op.result)
    return _tabulate(rewriter, op, init, lambda at: _extract(rewriter, source, _indirect(rewriter, op, dims, rank, at)))


@DECOMPOSITIONS.of("tensor.scatter")
def _scatter(rewriter: Rewriter, op: Operation) -> list[Operation]:
    source, dest = op.operand("source"), op.operand("dest")

    def body(position: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
        target = _indirect(rewriter, op, op.integers("scatter_dims"), dest.shaped.rank, position)
        return [rewriter.value("tensor.insert", [_extract(rewriter, source, position), *carried, *target], dest.type)]

    spans = [Range(0, size) for size in sizes_of(rewriter, source)]
    replace_with_cast(rewriter, op, build_nest(rewriter, spans, [dest], body).results)
    return []
