"""Edits of a payload's ops, printed in generic form. They are always well spelled, so they test the verifier."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from attrs import evolve

import payload_ir
from payload_ir.core import attributes as a
from payload_ir.core.definition import DEFINITIONS
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.types import ShapedType, Type, is_scalable
from payload_ir.syntax.printer import Printer

T = TypeVar("T")


class _GenericPrinter(Printer):
    def operation(self, op: Operation) -> None:
        if op.results:
            self.write(f"{self.name(op.results[0]).partition('#')[0]}:{len(op.results)} = ")
        self.generic(op)


def generic_text(module: Operation) -> str:
    printer = _GenericPrinter()
    printer.operation(module)
    return "".join(printer.parts)


def _edited(items: Sequence[T], new: T, generator: random.Random) -> tuple[T, ...]:
    """With one item added, removed or replaced."""
    at = generator.randint(0, len(items))
    return (*items[:at], *[new][: generator.randint(0, 2)], *items[at + generator.randint(0, 1) :])


class OpMutator:
    def __init__(self, texts: Iterable[str]) -> None:
        ops: list[Operation] = []
        for text in texts:
            with suppress(payload_ir.Error):
                ops += payload_ir.parse(text).walk()
        self._types = list(dict.fromkeys(value.type for op in ops for value in (*op.operands, *op.results)))
        self._attributes = list(dict.fromkeys(item for op in ops for item in op.attributes.values()))

    def mutate(self, text: str, generator: random.Random) -> str:
        """A text that is no valid payload stays as it is."""
        with suppress(payload_ir.Error):
            module = payload_ir.parse(text)
            ops = list(module.walk())
            op = generator.choice([op for op in ops if not op.name.startswith(("func.", "builtin."))] * 4 + ops)
            edits = self._operand, self._result, self._attribute, self._attribute, self._region, self._name
            for edit in generator.choices(edits, k=generator.choice([1, 1, 2])):
                edit(op, generator)
            return generic_text(module)
        return text

    def _type(self, near: Sequence[Value], generator: random.Random) -> Type:
        old, other = generator.choice([value.type for value in near] or self._types), generator.choice(self._types)
        if isinstance(old, ShapedType) and not is_scalable(old) and generator.random() < 0.6:
            return old.with_shape(_edited(old.shape, generator.choice([None, 0, 1, 2, 4]), generator))
        return generator.choice([old, other, other])

    def _operand(self, op: Operation, generator: random.Random) -> None:
        if op.block is not None:
            source = Operation("my.source", (), [self._type(op.operands, generator)])
            op.block.link(source, op)
            op.assign_operands(_edited(op.operands, source.result, generator))

    def _result(self, op: Operation, generator: random.Random) -> None:
        type = self._type(op.results, generator)
        if op.results and generator.random() < 0.7:
            generator.choice(op.results).type = type
        elif op.results and not op.results[-1].uses:
            op.results = op.results[:-1]
        else:
            op.results += (Value(type, op, len(op.results)),)

    def _attribute(self, op: Operation, generator: random.Random) -> None:
        name = generator.choice([*op.attributes, *(each.name for each in op.definition.properties), "other"])
        old = op.attributes.pop(name, None)
        if generator.random() < 0.9:
            op.attributes[name] = self._varied(old, generator)

    def _varied(self, old: a.Attribute | None, generator: random.Random) -> a.Attribute:
        number = generator.choice([-1, 0, 1, 2, 3, 100])
        if generator.random() < 0.2:
            return generator.choice(self._attributes)
        if isinstance(old, a.DenseArrayAttr):
            return evolve(old, values=_edited(old.values, number, generator))
        if isinstance(old, a.ArrayAttr):
            item = self._varied(generator.choice(old.items or (a.IntegerAttr(0),)), generator)
            return a.ArrayAttr(_edited(old.items, item, generator))
        if isinstance(old, a.IntegerAttr):
            return a.scalar(number, old.type)
        return generator.choice([item for item in self._attributes if type(item) is type(old)] or self._attributes)

    def _region(self, op: Operation, generator: random.Random) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        if blocks and generator.random() < 0.6:
            block = generator.choice(blocks)
            extra = Value(self._type(block.arguments, generator), block, len(block.arguments))
            block.arguments = _edited(block.arguments, extra, generator)
        else:
            op.regions = _edited(op.regions, Region([Block()][: generator.randint(0, 1)]), generator)

    def _name(self, op: Operation, generator: random.Random) -> None:
        dialect = op.name.partition(".")[0]
        op.name = generator.choice([name for name in DEFINITIONS if name.startswith(dialect)] or list(DEFINITIONS))
