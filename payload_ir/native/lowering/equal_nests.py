"""A model's repeated layers are equal loop nests, and a slow pass need see only one of each kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.equivalence import equalities, inputs_of, structure
from payload_ir.core import symbols
from payload_ir.core.attributes import StringAttr, SymbolRefAttr, TypeAttr
from payload_ir.core.clone import clone
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType, MemRefType, TensorType, is_memref
from payload_ir.interfaces.loops import is_loop
from payload_ir.support.errors import Location
from payload_ir.symbolic.constants import splat_of

_LEAST_OPS_SPARED = 100


class _Nest(NamedTuple):
    op: Operation
    locations: Sequence[Location]


class _Call(NamedTuple):
    op: Operation
    function: Operation
    locations: Mapping[Location, Location]
    """Those of the nest that it stands for, by those in the function."""


@contextmanager
def equal_nests_shared(rewriter: Rewriter, entry: Operation) -> Iterator[None]:
    """Meanwhile, equal nests are calls of one function. Afterwards each is a copy of what has become of that."""
    calls = [call for nests in _equal_nests(entry) for call in _share(rewriter, entry, nests)]
    yield
    for call in calls:
        if call.op.block is not None:
            _copy_back(rewriter, call)
    for function in dict.fromkeys(call.function for call in calls):
        rewriter.erase(function)


def _is_copied_in(value: Value) -> bool:
    """Whether it holds no data, so that rewrites gain by seeing what it is."""
    op = value.op
    if op is None or op.operands or op.regions or op.has(Trait.CALL) or is_memref(value.type) or not is_pure(op):
        return False
    return not (isinstance(value.type, TensorType) and op.has(Trait.CONSTANT)) or splat_of(value) is not None


def _is_passed(value: Value) -> bool:
    """Whether its type says all that a rewrite would want to know of it."""
    return isinstance(value.type, TensorType | MemRefType) and value.type.is_static and not _is_copied_in(value)


def _equal_nests(entry: Operation) -> list[list[_Nest]]:
    by_size: dict[int, list[list[Operation]]] = defaultdict(list)
    for op in filter(is_loop, entry.body):
        inside = list(op.walk())
        by_size[len(inside)].append(inside)
    found: dict[Hashable, list[_Nest]] = defaultdict(list)
    for inside in (each for size, same in by_size.items() if _is_worth_it(size, len(same)) for each in same):
        op, locations = inside[0], [inner.location for inner in inside]
        inputs = inputs_of(op)
        if any(len(region.blocks) > 1 for inner in inside for region in inner.regions):
            continue
        if all(_is_passed(value) or _is_copied_in(value) for value in inputs):
            kinds = (structure(value.op, ()) if value.op and _is_copied_in(value) else value.type for value in inputs)
            used = tuple(bool(result.uses) for result in op.results)
            found[structure(op, inputs), used, equalities(locations), *kinds].append(_Nest(op, locations))
    return [nests for nests in found.values() if _is_worth_it(len(nests[0].locations), len(nests))]


def _is_worth_it(size: int, number: int) -> bool:
    return size * (number - 1) >= _LEAST_OPS_SPARED


def _share(rewriter: Rewriter, entry: Operation, nests: Sequence[_Nest]) -> Iterator[_Call]:
    name = next(name for i in count() if symbols.lookup(entry, name := f"nest{i}") is None)
    function = _function_of(rewriter, entry, name, nests[0].op)
    for nest, locations in nests:
        results = [result for result in nest.results if result.uses]
        with rewriter.before(nest):
            types, arguments = [result.type for result in results], list(filter(_is_passed, inputs_of(nest)))
            call = rewriter.create("func.call", arguments, types, {"callee": SymbolRefAttr(name)})
        for old, new in zip(results, call.results, strict=True):
            rewriter.replace_uses(old, new)
        rewriter.erase(nest)
        yield _Call(call, function, dict(zip(nests[0].locations, locations, strict=True)))


def _function_of(rewriter: Rewriter, entry: Operation, name: str, nest: Operation) -> Operation:
    inputs, results = inputs_of(nest), [result for result in nest.results if result.uses]
    passed = list(filter(_is_passed, inputs))
    type = FunctionType(tuple(value.type for value in passed), tuple(value.type for value in results))
    attributes = {
        "sym_name": StringAttr(name),
        "sym_visibility": StringAttr("private"),
        "function_type": TypeAttr(type),
    }
    with rewriter.after(entry):
        function = rewriter.create("func.func", attributes=attributes, regions=1)
    body = rewriter.add_block(function.regions[0], type.inputs)
    values = dict(zip(passed, body.arguments, strict=True))
    with rewriter.at_end(body):
        for op in [*(value.op for value in inputs if value.op and value not in values), nest]:
            rewriter.clone(op, values)
        rewriter.create("func.return", [values[result] for result in results])
    return function


def _copy_back(rewriter: Rewriter, call: _Call) -> None:
    body = call.function.body
    values = dict(zip(body.arguments, call.op.operands, strict=True))
    with rewriter.before(call.op):
        for op in body.without_terminator():
            copies: dict[Operation, Operation] = {}
            copy = clone(op, values, copies)
            for each in copies.values():
                each.location = call.locations.get(each.location, each.location)
            rewriter.insert(copy)
    rewriter.replace(call.op, [values[value] for value in body.terminator.operands])
