"""torch-mlir leaves scans, sorts and scatters in a dialect of its own. Here they become loops over tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_generic
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import DictionaryAttr, integers_of
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.plain_data import from_attribute
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.importers import nests
from payload_ir.importers.elements import Element
from payload_ir.importers.nests import Point, read
from payload_ir.support.errors import Error


def expand_tm_tensor(rewriter: Rewriter, root: Operation) -> None:
    for op in [op for op in root.walk() if op.name.startswith("tm_tensor.") and op.results]:
        if op.name not in _EXPANSIONS:
            raise Error(f"torch-mlir writes it as `{op.name}`, which is not supported", op.location)
        with rewriter.before(op):
            values = _EXPANSIONS[op.name](rewriter, op)
        rewriter.replace(op, values)


def _properties(op: Operation) -> DictionaryAttr:
    assert isinstance(op.properties, DictionaryAttr)
    return op.properties


def _run_body(rewriter: Rewriter, op: Operation, *elements: Element) -> Element:
    values = dict(zip(op.body.arguments, (element.value for element in elements), strict=True))
    for inner in op.body.without_terminator():
        rewriter.clone(inner, values)
    (yielded,) = op.body.terminator.operands
    return Element(rewriter, values.get(yielded, yielded))


def _scan(rewriter: Rewriter, op: Operation) -> Sequence[Value]:
    (source, _, totals), given = op.operands, from_attribute(_properties(op))
    dimension = given["dimension"]
    if not given["inclusive"] or op.results[1].uses:
        raise Error("torch-mlir writes it as a kind of scan that is not supported", op.location)

    def step(point: Point, running: Sequence[Element]) -> list[Element]:
        element = read(rewriter, source, point)
        return [point[dimension].equals(0).select(element, _run_body(rewriter, op, running[0], element))]

    unread = Element.of_index(rewriter, 0).to(source.shaped.element)
    return [*nests.scan(rewriter, sizes_of(rewriter, source), dimension, [unread], step), totals]


def _sort(rewriter: Rewriter, op: Operation) -> Sequence[Value]:
    """The body says whether two neighbours may stay as they are."""
    dimension, sizes = from_attribute(_properties(op))["dimension"], sizes_of(rewriter, op.operands[0])

    def precedes(first: Point, second: Point) -> Element:
        return ~_run_body(rewriter, op, *(read(rewriter, x, point) for x in op.operands for point in (second, first)))

    def moved(elements: Sequence[Value]) -> list[Value]:
        point = [nests.counter(rewriter, loop) for loop in range(len(sizes))]
        point[dimension] = Element(rewriter, elements[0]).to(INDEX)
        return [read(rewriter, x, point).value for x in op.operands]

    order = nests.sorted_order(rewriter, sizes, dimension, precedes)
    indexing = Indexing((AffineMap.identity(len(sizes)),) * (1 + len(op.operands)), (False,) * len(sizes))
    return build_generic(rewriter, [order], op.operands, indexing, moved).results


def _scatter(rewriter: Rewriter, op: Operation) -> Sequence[Value]:
    """Row `n` of the indices says where the block `updates[n]` starts."""
    updates, indices, original = op.operands
    dimensions = integers_of(dict(_properties(op).entries)["dimension_map"])

    def put(point: Point, carried: Sequence[Value]) -> list[Value]:
        row, *inside = point
        target = [row.like(0)] * (original.shaped.rank - len(inside)) + inside
        for column, d in enumerate(dimensions):
            target[d] += read(rewriter, indices, [row, row.like(column)]).to(INDEX)
        element = _run_body(rewriter, op, read(rewriter, updates, point), read(rewriter, carried[0], target))
        return [nests.write(carried[0], target, element)]

    return nests.nest(rewriter, sizes_of(rewriter, updates), [original], put)


_EXPANSIONS: dict[str, Callable[[Rewriter, Operation], Sequence[Value]]] = {
    "tm_tensor.scan": _scan,
    "tm_tensor.sort": _sort,
    "tm_tensor.scatter": _scatter,
}
