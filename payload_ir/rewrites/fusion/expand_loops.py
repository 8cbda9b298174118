"""Splitting an op's loops so that no reshape stands between a widening and its reader, as with a scale per group.

sum(x * collapse(widen(w)))   ->   sum(expand(x) * widen(w))
f(expand(widen(w)))           ->   f(widen(expand(w)))
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count, islice

from payload_ir.analysis.widenings import widening_of
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.structured import build_generic, clone_body, copy_labels
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.reshapes import reassociation_of, regroups_tensor
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.fusion.motion import erase_unused

Splits = Mapping[int, Sequence[int]]
"""The extents into which each of some loops is split."""


def expand_to_widenings(rewriter: Rewriter, op: Operation, members: set[Operation]) -> Operation:
    """Returns the op that stands for `op` afterwards. `members` are the producers that may change, and follows them."""
    for position in range(len(Structured(op).inputs)):
        reshape, view = op.operands[position].op, Structured(op)
        if reshape is None or not regroups_tensor(reshape):
            continue
        source = reshape.operand("src")
        producer = widening_of(source)
        if producer is None or producer.op not in members or len(source.uses) + len(reshape.result.uses) != 2:
            continue
        if reshape.name == "tensor.expand_shape":
            if splits := _splits(producer, producer.init_maps[0], reshape, reshape.result):
                members.remove(producer.op)
                members.add(new := _expanded(rewriter, producer, splits))
                rewriter.set_operand(op, position, new.result)
                erase_unused(rewriter, [reshape])
        elif (splits := _splits(view, view.maps[position], reshape, source)) and all(
            view.reductions[i] for i in splits
        ):
            op = _expanded(rewriter, view, splits)
            erase_unused(rewriter, [reshape])
    return op


def _splits(view: Structured, map: AffineMap, reshape: Operation, finer: Value) -> Splits | None:
    """None unless the op's loops can be split as the reshape splits the operand that has this map."""
    is_plain = all(each.is_projected_permutation(allow_zeros=True) for each in view.maps) and not view.index_ops()
    tensors = [value.type for value in (*view.op.operands, finer) if isinstance(value.type, TensorType)]
    if not is_plain or None in map.positions or not all(type.is_static and not type.encoding for type in tensors):
        return None
    sizes = [[finer.shaped.static_shape[at] for at in group] for group in reassociation_of(reshape)]
    return {loop: each for loop, each in zip(map.positions, sizes, strict=True) if loop is not None and len(each) > 1}


def _expanded(rewriter: Rewriter, view: Structured, splits: Splits) -> Operation:
    op, numbers = view.op, count()
    loops = [list(islice(numbers, len(splits.get(loop, [0])))) for loop in range(view.rank)]
    reductions = tuple(reduces for reduces, group in zip(view.reductions, loops, strict=True) for _ in group)

    def groups_of(map: AffineMap) -> list[list[int]]:
        dimensions = count()
        return [list(islice(dimensions, 1 if loop is None else len(loops[loop]))) for loop in map.positions]

    def operand(value: Value, map: AffineMap) -> Value:
        if map.used_dims.isdisjoint(splits):
            return value
        pairs = zip(map.positions, value.shaped.static_shape, strict=True)
        sizes = tuple(n for loop, size in pairs for n in ([size] if loop is None else splits.get(loop, [size])))
        collapse = value.defined_by("tensor.collapse_shape")
        if collapse is not None and collapse.operand("src").shaped.shape == sizes:
            return collapse.operand("src")
        return expand_shape(rewriter, value, groups_of(map), sizes)

    def finer(map: AffineMap) -> AffineMap:
        forms = ([0] if loop is None else [dim(each) for each in loops[loop]] for loop in map.positions)
        return AffineMap.of(len(reductions), [form for group in forms for form in group])

    with rewriter.before(op):
        operands, first = list(map(operand, op.operands, view.maps)), len(view.inputs)
        indexing = Indexing(tuple(map(finer, view.maps)), reductions)
        new = build_generic(
            rewriter, operands[:first], operands[first:], indexing, lambda elements: clone_body(rewriter, op, elements)
        )
        results = [
            result if result.type == init.type else collapse_shape(rewriter, result, groups_of(written))
            for result, init, written in zip(new.results, view.inits, view.init_maps, strict=True)
        ]
    copy_labels(rewriter, op, new)
    rewriter.succeed(op, [new])
    rewriter.replace(op, results)
    return new
