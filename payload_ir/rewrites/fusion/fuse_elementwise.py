"""Merging an elementwise op into the op that reads it, so that the tensor between them is never stored."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from payload_ir.analysis.effects import is_pure, is_speculatable
from payload_ir.analysis.widenings import widening_of
from payload_ir.builders.structured import build_generic, clone_body, copy_labels
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, is_memref
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.fusion.expand_loops import expand_to_widenings
from payload_ir.rewrites.fusion.merge_reductions import merge_reductions
from payload_ir.rewrites.fusion.merge_siblings import merge_siblings
from payload_ir.rewrites.fusion.sink_reshapes import sink_reshapes
from payload_ir.rewrites.vectorize.ramps import keeps_ramps, leading_to
from payload_ir.symbolic.constants import constant

_MAX_BODY_OPS = 200  # keeps a long chain linear in time, and a body within the instruction cache
_FEW_ROWS = 8
_CHEAP_NAMES = "addf subf mulf negf addi subi extf truncf extsi extui trunci sitofp uitofp index_cast"
_CHEAP = frozenset(f"arith.{name}" for name in _CHEAP_NAMES.split())


def fuse_elementwise(rewriter: Rewriter, ops: Sequence[Operation]) -> None:
    """Fuse among these ops, given in program order, wherever that saves work. Handles go to the merged op."""
    members: set[Operation] = set()
    # Reshapes go first: one that is still there would pass for another reader of its source.
    sunk = [sink_reshapes(rewriter, op) for op in ops if _on_tensors(op)]
    for op in filter(lambda op: op.block is not None, sunk):  # one that only gave a reshape its sizes is gone
        members.add(op := expand_to_widenings(rewriter, op, members))
        while found := _next_fusion(Structured(op), members):
            producer, position, keep = found
            merged = _merge(rewriter, Structured(producer), Structured(op), position, keep)
            members.remove(op)
            if not any(result.uses for result in producer.results):
                members.remove(producer)
                rewriter.succeed(producer, [merged])
                rewriter.erase(producer)
            members.add(op := expand_to_widenings(rewriter, merged, members))
    merge_reductions(rewriter, merge_siblings(rewriter, sorted(members, key=lambda op: op.order)))


def _on_tensors(op: Operation) -> bool:
    return is_structured(op) and bool(op.results) and not any(is_memref(value.type) for value in op.operands)


def _next_fusion(consumer: Structured, members: Collection[Operation]) -> tuple[Operation, int, bool] | None:
    """A producer worth merging, the operand that reads it, and whether the merged op must still yield it."""
    extents = consumer.static_extents
    for position, (value, map) in enumerate(zip(consumer.inputs, consumer.input_maps, strict=True)):
        op = value.op
        if op is None or op not in members or op.block is not consumer.op.block:
            continue
        producer = Structured(op)
        body = op.body.without_terminator()
        if (
            not producer.init_maps[0].is_permutation
            or (len(op.results) > 1 and not _is_read_only_by(producer, consumer, map))
            or not map.is_projected_permutation(allow_zeros=True)
            or not all(is_pure(inner) or inner.name == "cf.assert" for inner in body)
            or len(body) + len(list(consumer.op.body)) > _MAX_BODY_OPS
            or (_skips_elements(value, map) and not all(is_speculatable(inner) for inner in body))
            or not _extents_survive(producer, consumer, position)
        ):
            continue
        once = all(loop in map.used_dims or extent == 1 for loop, extent in enumerate(extents))
        elsewhere = [use for use in value.uses if use.op is not consumer.op or consumer.maps[use.position] != map]
        elsewhere += [use for use in value.uses if use.op is consumer.op and use.position >= len(consumer.inputs)]
        if not once and _is_table_of_subscripts(producer, consumer, position):
            return op, position, False
        if not once:  # the producer would run again on each trip of the loops that it does not depend on
            if (body and not _is_widened_in_place(value, consumer, map)) or (elsewhere and op.name != "linalg.fill"):
                continue
            return op, position, False
        if not elsewhere or _is_cheap(producer):
            return op, position, False
        later = (use.op.ancestor_in(op.block) for use in elsewhere if op.block)
        if map.is_permutation and all(user is not None and consumer.op.is_before(user) for user in later):
            return op, position, True
    return None


def _is_table_of_subscripts(producer: Structured, consumer: Structured, position: int) -> bool:
    """Whether it shifts, clamps or mirrors a counter for a lookup, which `vectorize` can then turn into plain loads."""
    element, body = consumer.argument(position), producer.op.body.without_terminator()
    if element is None or any(producer.reads(at) and map.used_dims for at, map in enumerate(producer.maps)):
        return False
    lookups = [op for op in consumer.op.body if op.name == "tensor.extract"]
    subscripts = [value for op in lookups for value in op.group("indices")]
    between = leading_to(subscripts, lambda value: value.block is not consumer.op.body)
    is_subscript = element in subscripts or any(element in op.operands for op in between)
    return is_subscript and all(map(keeps_ramps, body))


def _is_widened_in_place(value: Value, consumer: Structured, map: AffineMap) -> bool:
    """Whether a sum reads widened data for so few rows that one block of vector code has them all, and widens once."""
    repeats = [extent for loop, extent in enumerate(consumer.static_extents) if loop not in map.used_dims]
    is_skinny = None not in repeats and math.prod(filter(None, repeats)) <= _FEW_ROWS
    return is_skinny and any(consumer.reductions) and widening_of(value) is not None


def _is_read_only_by(producer: Structured, consumer: Structured, map: AffineMap) -> bool:
    """Whether all its results are laid out alike, and are used only as inputs of the consumer, through that map."""
    uses = (use for result in producer.op.results for use in result.uses)
    return len(set(producer.init_maps)) == 1 and all(
        use.op is consumer.op and use.position < len(consumer.inputs) and consumer.maps[use.position] == map
        for use in uses
    )


def _skips_elements(value: Value, map: AffineMap) -> bool:
    return any(loop is None and size != 1 for loop, size in zip(map.positions, value.shaped.shape, strict=True))


def _is_cheap(producer: Structured) -> bool:
    """Whether computing it again costs no more than storing it and reading it back."""
    body = producer.op.body.without_terminator()
    streams = [map for i, map in enumerate(producer.maps) if producer.reads(i) and len(map.used_dims) == map.dims]
    in_order = all(map == producer.init_maps[0] for map in streams)
    return len(body) <= 1 and all(op.name in _CHEAP for op in body) and len(streams) <= 1 and in_order


def _through(producer: Structured, consumer: Structured, position: int) -> AffineMap:
    """From the consumer's loops to the producer's."""
    return producer.init_maps[0].inverse().compose(consumer.maps[position])


def _extents_survive(producer: Structured, consumer: Structured, position: int) -> bool:
    """Whether each loop of the merged op would still have an operand that gives its extent."""
    through = _through(producer, consumer, position)
    maps = [map.compose(through) for i, map in enumerate(producer.maps) if producer.reads(i)]
    maps += [
        map for operand, map in zip(consumer.op.operands, consumer.maps, strict=True) if operand.op is not producer.op
    ]
    return {loop for map in maps for loop in map.positions} >= set(range(consumer.rank))


def _merge(rewriter: Rewriter, producer: Structured, consumer: Structured, position: int, keep: bool) -> Operation:
    fused = [(result, consumer.maps[position]) for result in producer.op.results]
    through = _through(producer, consumer, position)
    theirs = [(operand, map.compose(through)) for operand, map in zip(producer.op.operands, producer.maps, strict=True)]
    ours = list(zip(consumer.inputs, consumer.input_maps, strict=True))
    needed = [source for i, source in enumerate(theirs) if producer.reads(i)]
    inputs = list(dict.fromkeys(part for source in ours for part in (needed if source in fused else [source])))

    def counter(loop: int) -> Value:
        return rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop))

    def producer_counter(loop: int) -> Value:
        mapped = through.positions[loop]
        return constant(rewriter, 0, INDEX) if mapped is None else counter(mapped)

    def body(arguments: Sequence[Value]) -> list[Value]:
        elements = dict(zip(inputs, arguments, strict=False))
        given = [elements.get(source, arguments[0]) for source in theirs]  # the stand-in is for those it never reads
        computed = clone_body(rewriter, producer.op, given, producer_counter)
        elements.update(zip(fused, computed, strict=True))
        own = [*(elements[source] for source in ours), *arguments[len(inputs) :]]
        return [*clone_body(rewriter, consumer.op, own), *(computed if keep else [])]

    with rewriter.before(consumer.op):
        extra = [producer.inits[0]] if keep else []
        maps = (*(map for _, map in inputs), *consumer.init_maps, *([consumer.maps[position]] if keep else []))
        indexing = Indexing(maps, consumer.reductions)
        merged = build_generic(rewriter, [value for value, _ in inputs], [*consumer.inits, *extra], indexing, body)
    copy_labels(rewriter, consumer.op, merged)
    rewriter.succeed(consumer.op, [merged])
    rewriter.replace(consumer.op, merged.results[: len(consumer.op.results)])
    if keep:
        rewriter.replace_uses(producer.op.result, merged.results[-1])
    return merged
