"""Ops on very large vectors become scalar loops over buffers.

A script that vectorizes a whole matmul makes vectors of millions of elements. Written out register by register, they
would take LLVM hours.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from payload_ir.analysis.combiners import combining_op, neutral
from payload_ir.builders.loops import build_if, build_nest, compare
from payload_ir.builders.sizes import size_of
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.attributes import DialectAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, MemRefType, Type, VectorType, element_of
from payload_ir.dialects.linalg.scalars import convert
from payload_ir.dialects.vector.reductions import contraction_loops, reduced_by
from payload_ir.interfaces.loops import Range
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.symbolic.constants import constant, splat_of
from payload_ir.symbolic.indices import linear

MAX_REGISTERS = 256
_MAX_PRODUCTS = 1024  # registers that one `vector.contract` may multiply

At = Sequence[Linear]
Element = Callable[[At], Value]


def spill_large_vectors(rewriter: Rewriter, module: Operation, lanes: int) -> None:
    """An op without a rule here still gets its operands in registers, read back from their buffers."""
    spiller = _Spiller(rewriter, lanes)
    for op in list(module.walk()):
        if spiller.is_large(op):
            spiller.spill(op)
    for read in spiller.reads:
        if not read.uses and read.op is not None:
            rewriter.erase(read.op)


def _registers(shape: Sequence[int], lanes: int) -> int:
    return math.prod(shape[:-1]) * -(-shape[-1] // lanes) if shape else 1


def is_large(type: VectorType, lanes: int) -> bool:
    return not type.scalable and _registers(type.static_shape, lanes) > MAX_REGISTERS


def _shape(value: Value) -> tuple[int, ...]:
    return value.type.static_shape if isinstance(value.type, VectorType) else ()


class _Spiller:
    def __init__(self, rewriter: Rewriter, lanes: int) -> None:
        self.rewriter, self.lanes = rewriter, lanes
        self.reads: dict[Value, Value] = {}
        """The buffer behind each vector that stands in for a rewritten op's."""
        self._mask: Element | None = None
        self._rules: dict[str, Callable[[Operation], Element]] = {
            READ: self._read,
            "vector.broadcast": self._broadcast,
            "vector.transpose": self._transpose,
            "vector.shape_cast": self._shape_cast,
            "vector.create_mask": self._make_mask,
            "vector.constant_mask": self._make_mask,
            "vector.multi_reduction": self._reduce,
            "vector.reduction": self._reduce,
            "vector.contract": self._contract,
        }

    def is_large(self, op: Operation) -> bool:
        types = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, VectorType)]
        if not types or any(type.scalable for type in types):
            return False
        if op.name == "vector.contract":
            loops, extents = contraction_loops(op)
            order = [*(loop for loop in extents if loop not in loops[2]), *loops[2]]
            if _registers([extents[loop] for loop in order], self.lanes) > _MAX_PRODUCTS:
                return True
        return any(is_large(type, self.lanes) for type in types)

    def spill(self, op: Operation) -> None:
        rewriter, parent = self.rewriter, op.parent
        masked = parent if parent is not None and parent.has(Trait.WRAPPER) else None
        is_simple = op.has(Trait.ELEMENTWISE) and len(op.results) == 1
        rule = self._elementwise if is_simple else self._rules.get(op.name)
        if op.name in (READ, WRITE) and isinstance(op.operand("base").shaped.element, VectorType):
            return
        if (rule is None and op.name != WRITE) or (masked and (is_simple or masked.group("passthru"))):
            return
        with rewriter.before(masked or op):
            masks = masked.group("mask") if masked else op.group("mask") if op.name in (READ, WRITE) else ()
            self._mask = self._elements(masks[0]) if masks else None
            results = [self._tabulate(op.result.type, rule(op))] if rule else self._write(op)
        rewriter.replace(masked or op, results)

    # Between vectors and buffers

    def _buffer(self, type: Type) -> Value:
        assert isinstance(type, VectorType)
        return self.rewriter.value("memref.alloc", {}, MemRefType(type.shape, type.element))

    def _elements(self, vector: Value) -> Element:
        """Call it outside the loops that use what it gives."""
        rewriter, rank = self.rewriter, len(_shape(vector))
        if not isinstance(vector.type, VectorType):
            return lambda at: vector
        if (splat := splat_of(vector)) is not None:
            return lambda at: constant(rewriter, splat, element_of(vector.type))
        buffer = self.reads.get(vector)
        if buffer is None:
            buffer = self._buffer(vector.type)
            build_write(rewriter, vector, buffer, [0] * rank, range(rank), [True] * rank)
        return lambda at: build_read(rewriter, buffer, at)

    def _each(self, shape: Sequence[int], body: Callable[[At], object]) -> None:
        def trip(counters: Sequence[Value], _: Sequence[Value]) -> list[Value]:
            body([Linear.atom(counter) for counter in counters])
            return []

        build_nest(self.rewriter, [Range(0, size) for size in shape], (), trip)

    def _tabulate(self, type: Type, element: Element) -> Value:
        rewriter = self.rewriter
        if not isinstance(type, VectorType):
            return element([])
        if not type.rank:
            return rewriter.value("vector.broadcast", [element([])], type)
        buffer, rank = self._buffer(type), type.rank
        self._each(type.static_shape, lambda at: build_write(rewriter, element(at), buffer, at))
        vector = build_read(rewriter, buffer, [0] * rank, type.shape, range(rank), [True] * rank)
        self.reads[vector] = buffer
        return vector

    def _all(self, conditions: Sequence[Value]) -> Value:
        total = constant(self.rewriter, 1, I1)
        for condition in conditions:
            total = self.rewriter.value("arith.andi", [total, condition], I1)
        return total

    # Rules

    def _elementwise(self, op: Operation) -> Element:
        operands, type = [self._elements(operand) for operand in op.operands], element_of(op.result.type)
        name = "math.fma" if op.name == "vector.fma" else op.name
        return lambda at: self.rewriter.create(name, [x(at) for x in operands], [type], op.attributes).result

    def _broadcast(self, op: Operation) -> Element:
        source, shape = self._elements(op.operand("source")), _shape(op.operand("source"))
        return lambda at: source([i * (n > 1) for i, n in zip(at[len(at) - len(shape) :], shape, strict=True)])

    def _transpose(self, op: Operation) -> Element:
        source, order = self._elements(op.operand("vector")), op.integers("permutation")
        return lambda at: source([at[order.index(i)] for i in range(len(order))])

    def _shape_cast(self, op: Operation) -> Element:
        source, old, new = self._elements(op.operand("source")), _shape(op.operand("source")), _shape(op.result)

        def element(at: At) -> Value:
            flat = sum((index * math.prod(new[i + 1 :]) for i, index in enumerate(at)), Linear())
            return source([flat // math.prod(old[i + 1 :]) % size for i, size in enumerate(old)])

        return element

    def _make_mask(self, op: Operation) -> Element:
        counts: Sequence[Value | int] = op.operands or op.integers("mask_dim_sizes")
        return lambda at: self._all([compare(self.rewriter, "slt", i, n) for i, n in zip(at, counts, strict=True)])

    def _access(self, transfer: Transfer, at: At) -> tuple[Value, list[Linear]]:
        """Whether an element of a transfer exists, and its position in the buffer."""
        steps = {dim: index for dim, index in zip(transfer.dims, at, strict=True) if dim is not None}
        position = [offset + steps.get(dim, 0) for dim, offset in enumerate(transfer.offsets)]
        edges = [dim for dim, inside in zip(transfer.dims, transfer.in_bounds, strict=True) if not inside]
        ends = {dim: linear(size_of(self.rewriter, transfer.base, dim)) for dim in edges if dim is not None}
        conditions = [compare(self.rewriter, "slt", position[dim], end) for dim, end in ends.items()]
        if self._mask is not None:
            conditions.append(self._mask([steps[dim] for dim in sorted(steps)] or [Linear()]))
        return self._all(conditions), position

    def _read(self, op: Operation) -> Element:
        def element(at: At) -> Value:
            exists, position = self._access(Transfer(op), at)
            base, padding = op.operand("base"), op.operand("padding")
            return build_if(
                self.rewriter, exists, lambda: [build_read(self.rewriter, base, position)], lambda: [padding]
            )[0]

        return element

    def _write(self, op: Operation) -> list[Value]:
        rewriter, source = self.rewriter, self._elements(op.operand("valueToStore"))

        def store(at: At) -> None:
            exists, position = self._access(Transfer(op), at)
            base = op.operand("base")
            build_if(rewriter, exists, lambda: build_write(rewriter, source(at), base, position).results, list)

        self._each(_shape(op.operand("valueToStore")), store)
        return []

    def _folded(
        self, op: Operation, extents: dict[int, int], kept: Sequence[int], first: Element, term: Element
    ) -> Element:
        """`first`, combined with `term` at each point of the loops that are not kept."""
        rewriter, reduced = self.rewriter, [loop for loop in sorted(extents) if loop not in kept]
        kind = op.attribute("kind", DialectAttr).body or "add"

        def element(at: At) -> Value:
            def step(counters: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
                known = dict(zip([*kept, *reduced], [*at, *map(Linear.atom, counters)], strict=True))
                point = [known[loop] for loop in sorted(known)]
                total = _combine(rewriter, kind, totals[0], term(point))
                if self._mask is None:
                    return [total]
                return [rewriter.value("arith.select", [self._mask(point), total, totals[0]], total.type)]

            return build_nest(rewriter, [Range(0, extents[loop]) for loop in reduced], [first(at)], step).results[0]

        return element

    def _reduce(self, op: Operation) -> Element:
        (reduced, dims), kind = reduced_by(op), op.attribute("kind", DialectAttr).body or "add"
        source, extents = self._elements(reduced), dict(enumerate(_shape(reduced)))
        (first,) = op.group("acc") or [constant(self.rewriter, neutral(kind, op.result.type), op.result.type)]
        return self._folded(op, extents, [loop for loop in extents if loop not in dims], self._elements(first), source)

    def _contract(self, op: Operation) -> Element:
        (loops, extents), type = contraction_loops(op), element_of(op.result.type)
        *factors, first = map(self._elements, op.operands)

        def product(point: At) -> Value:
            a, b = (x([point[loop] for loop in own]) for x, own in zip(factors, loops, strict=False))
            return _combine(self.rewriter, "mul", convert(self.rewriter, a, type), convert(self.rewriter, b, type))

        return self._folded(op, extents, loops[2], first, product)


def _combine(rewriter: Rewriter, kind: str, a: Value, b: Value) -> Value:
    name = combining_op(kind, a.type)
    assert name is not None, kind
    return rewriter.value(name, [a, b], a.type)
