"""A scheduled payload as it is sent to be measured: whole or, if it is a large model, nest by nest."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from payload_ir.call_convention.arrays import Array, dtype_of
from payload_ir.core.attributes import Attribute, StringAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType, is_memref, is_tensor
from payload_ir.evaluate.numbers import constant_value
from payload_ir.native.lowering.timers import is_nest
from payload_ir.support.errors import UNKNOWN
from payload_ir.symbolic.constants import splat_of
from transform_script.tuning.origins import NOWHERE, Origins, top_level_ops
from transform_script.tuning.trials import Origin

_STRING_OR_NAME = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(%[\w$.-]+)')


def digest_of(text: str) -> str:
    """Equal for payloads that differ only in the names of values."""
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        return f"%{numbers.setdefault(found[1], len(numbers))}" if found[1] else found[0]

    return hashlib.sha256(_STRING_OR_NAME.sub(numbered, text).encode(errors="surrogateescape")).hexdigest()


class Whole(NamedTuple):
    text: str
    origins: Sequence[Origin] = ()
    """Of its `top_level_ops`."""

    @property
    def digest(self) -> str:
        return digest_of(self.text)


class Piece(NamedTuple):
    """One nest as a function. Equal layers have the same text, since weights are passed to it."""

    text: str
    inputs: list[int]
    outputs: list[int]
    origin: Origin


class Pieces(NamedTuple):
    """Values are known by number: first the entry's arguments, in order. The last piece gives the entry's results."""

    pieces: list[Piece]
    weights: dict[int, Array | int]
    """One that the unscheduled payload has too is its place in `weights_of` that, so that no trial sends it."""

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(piece.text for piece in self.pieces))

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr([piece[:3] for piece in self.pieces]).encode()).hexdigest()


Program = Whole | Pieces


def whole(module: Operation, origins: Origins) -> Whole:
    return Whole(str(module), [origins.of(op) for op in top_level_ops(module)])


def _is_weights(op: Operation) -> bool:
    is_tensor_constant = op.has(Trait.CONSTANT) and is_tensor(op.result.type) and "value" in op.attributes
    return is_tensor_constant and splat_of(op.result) is None


def weights_of(entry: Operation) -> list[Attribute]:
    return [op.attributes["value"] for op in entry.body if _is_weights(op)]


def can_split(entry: Operation) -> bool:
    """Whether its nests affect each other only through values that can be passed to a function."""
    values = [*entry.body.arguments, *(result for op in entry.body if is_nest(op) for result in op.results)]
    return (
        len(entry.regions[0].blocks) == 1
        and all(dtype_of(value.type) is not None for value in values)
        and not any(op.has(Trait.CALL) or any(is_memref(v.type) for v in op.operands) for op in entry.walk())
    )


def in_pieces(entry: Operation, origins: Origins, shared: Sequence[Attribute] = ()) -> Pieces:
    places = {id(weights): place for place, weights in enumerate(shared)}
    numbers = {value: number for number, value in enumerate(entry.body.arguments)}
    program = Pieces([], {})

    def number(values: Iterable[Value]) -> list[int]:
        return [numbers.setdefault(value, len(numbers)) for value in values]

    for op in entry.body:
        if _is_weights(op):
            data = op.attributes["value"]
            program.weights[number(op.results)[0]] = places[id(data)] if id(data) in places else constant_value(data)
        elif op is entry.body.terminator:
            text, inputs = _function(op.operands, numbers)
            program.pieces.append(Piece(text, number(inputs), [], NOWHERE))
        elif is_nest(op) and op.results:
            text, inputs = _function(op.results, numbers)
            program.pieces.append(Piece(text, number(inputs), number(op.results), origins.of(op)))
    return program


def _function(results: Sequence[Value], passed: dict[Value, int]) -> tuple[str, list[Value]]:
    """The text of one that computes them, and what it is passed. Views, constants and the like are made again."""
    ops, inputs = dict[Operation, None](), dict[Value, None]()
    # In the order in which they are needed, which is the same for equal layers, as that of hoisted constants is not.
    pending = list(results)[::-1]
    while pending:
        value = pending[-1]
        if value.op is None or value in passed:
            inputs[pending.pop()] = None
        elif missing := [v for v in (*value.op.operands, *value.op.captured()) if v not in inputs and v.op not in ops]:
            pending += reversed(missing)
        else:
            ops[value.op] = None
            pending.pop()
    module, rewriter = Operation("builtin.module", regions=[Region([Block()])]), Rewriter()
    type = FunctionType(tuple(value.type for value in inputs), tuple(value.type for value in results))
    with rewriter.at_end(module.body):
        attributes = {"sym_name": StringAttr("main"), "function_type": TypeAttr(type)}
        function = rewriter.create("func.func", attributes=attributes, regions=1)
    body = rewriter.add_block(function.regions[0], type.inputs)
    values = dict(zip(inputs, body.arguments, strict=True))
    with rewriter.at_end(body):
        for op in ops:
            rewriter.clone(op, values)
        rewriter.create("func.return", [values[value] for value in results])
    for op in module.walk():
        op.location = UNKNOWN
    for value in values.values():
        value.name = None
    return str(module), list(inputs)
