"""Turns blocks of transform ops into statements, by a table with one entry per op."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from payload_ir.core.attributes import IntegerAttr, StringAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.support.errors import UNKNOWN, Error, Location
from payload_ir.symbolic.indices import merge_mixed
from transform_script.language import tree as t
from transform_script.steps.values import ELEMENT_TYPES

MAX_DEPTH = 24
Plain = t.Expression | Value | int | float | str | Sequence["Plain"]
Translation = Callable[["Translator", Operation], None]


class Entry(NamedTuple):
    translation: Translation
    becomes: str
    """For the docs: the steps or the statement."""
    consumes: tuple[str, ...]
    """The operand groups whose handles, and all others to ops in theirs, are invalid afterwards."""


_TABLE: dict[str, Entry] = {}
TABLE: Mapping[str, Entry] = _TABLE


def translates(*names: str, becomes: str, consumes: str = "") -> Callable[[Translation], Translation]:
    """Declare what `transform.NAME` means. The function's docstring says, for the docs, how we differ from upstream."""

    def declare(translation: Translation) -> Translation:
        for name in names:
            _TABLE[f"transform.{name}"] = Entry(translation, becomes, tuple(consumes.split()))
        return translation

    return declare


def unsupported(what: str, location: Location) -> Error:
    return Error(f"{what} is not supported", location, help="docs/coming-from-mlir.md lists what is, and what to use")


def flag(op: Operation, name: str, default: bool = False) -> bool:
    found = op.attributes.get(name)
    return default if found is None else not isinstance(found, IntegerAttr) or bool(found.value)


def number(op: Operation, name: str) -> int | None:
    found = op.find(name, IntegerAttr)
    return None if found is None else found.value


def string(op: Operation, name: str) -> str | None:
    found = op.find(name, StringAttr)
    return None if found is None else found.value


def sizes(op: Operation, static: str, dynamic: str) -> list[Value | int]:
    if any(op.integers("scalable_sizes")):
        raise unsupported("a scalable size", op.location)
    return merge_mixed(op.integers(static), op.group(dynamic))


class Translator:
    def __init__(self) -> None:
        self.statements: list[t.Statement] = []
        self.definitions: list[t.Def] = []
        self.defined: dict[tuple[Operation, bool], str] = {}
        self.location = UNKNOWN
        self.depth = 0
        self._names: dict[Value, str] = {}
        self._taken = dict.fromkeys(ELEMENT_TYPES, 1)

    def script(self, entry: Operation) -> t.Block:
        if entry.name == "transform.named_sequence":
            if not entry.regions[0].blocks or len(entry.body.arguments) != 1:
                raise Error("the script's entry needs a body, and one argument: the payload", entry.location)
            self.location = entry.location
            self.bind(entry.body.arguments, self.call("module"), hints=["root"])
            self.inline(entry.body)
        else:
            self._operation(entry, suppress=False)
        return (*self.definitions, *self.statements)

    # Names and expressions

    def fresh(self, hint: str) -> str:
        name = stem = re.sub(r"\W|^(?=\d)", "_", hint, flags=re.ASCII) or "handle"
        while name in self._taken or t.is_reserved(name):
            self._taken[stem] = self._taken.get(stem, 1) + 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 1
        return name

    def name(self, value: Value, hint: str = "handle") -> str:
        if value not in self._names:
            self._names[value] = self.fresh(value.name if value.name and not value.name.startswith("arg") else hint)
        return self._names[value]

    def expression(self, plain: Plain) -> t.Expression:
        if isinstance(plain, t.Expression):
            return plain
        if isinstance(plain, Value):
            return t.Variable(self.name(plain), location=self.location)
        if isinstance(plain, int | float | str):
            return t.Literal(plain, location=self.location)
        return t.ListOf(tuple(map(self.expression, plain)), location=self.location)

    def operator(self, symbol: str, *operands: Plain) -> t.Expression:
        return t.Operator(symbol, tuple(map(self.expression, operands)), location=self.location)

    def call(self, step: str, /, *positional: Plain, **named: Plain | None) -> t.Call:
        """Named arguments that are None are left out."""
        given = tuple((name, self.expression(plain)) for name, plain in named.items() if plain is not None)
        return t.Call(step, tuple(map(self.expression, positional)), given, location=self.location)

    # Statements

    def add(self, statement: t.Statement) -> None:
        self.statements.append(evolve(statement, location=self.location))

    def run(self, step: str, /, *positional: Plain, **named: Plain | None) -> None:
        self.add(t.Run(self.call(step, *positional, **named)))

    def bind(self, values: Sequence[Value], plain: Plain, hints: Iterable[str] = ()) -> None:
        """Give the values what an expression gives, unpacked if they are several. Names that nothing uses go."""
        expression, stems = self.expression(plain), [*hints, *["handle"] * len(values)]
        if any(value.uses for value in values):
            names = (
                self.name(v, stem) if v.uses else self.fresh(f"_{stem}") for v, stem in zip(values, stems, strict=False)
            )
            self.add(t.Run(expression, tuple(names)))
        elif isinstance(expression, t.Call):
            self.add(t.Run(expression))

    def follow(self, result: Value, operand: Value) -> None:
        """A result that holds what has become of an operand's ops."""
        self.bind([result], operand, [self.name(operand)])

    def nested(self, build: Callable[[], object]) -> t.Block:
        """The statements that `build` adds, as a block of their own."""
        outer, location = self.statements, self.location
        self.statements, self.depth = [], self.depth + 1
        if self.depth > MAX_DEPTH:
            raise Error(f"the script nests, or includes, more than {MAX_DEPTH} levels deep", location)
        build()
        block, self.statements, self.location, self.depth = tuple(self.statements), outer, location, self.depth - 1
        return block

    def inline(self, block: Block, suppress: bool = False) -> Sequence[Value]:
        """Add a block's statements, and return what it yields. With `suppress`, an op that is refused is skipped."""
        for op in block.without_terminator():
            self._operation(op, suppress)
        end = block.terminator
        if end.name != "transform.yield":
            raise unsupported(f"`{end.name}`", end.location)
        self.location = end.location
        return end.operands

    def uses(self, op: Operation, consumed: Sequence[Value] = ()) -> t.Uses:
        return t.Uses(op.name, tuple(map(self.name, op.operands)), tuple(map(self.name, consumed)))

    def _operation(self, op: Operation, suppress: bool) -> None:
        entry = TABLE.get(op.name)
        if entry is None:
            raise unsupported(f"`{op.name}`", op.location)
        self.location = op.location
        statements = self.nested(lambda: entry.translation(self, op))
        if suppress and statements:
            nothing = tuple(
                t.Run(self.expression([]), (self.name(r),), location=op.location) for r in op.results if r.uses
            )
            statements = (t.FirstOf((statements, nothing), location=op.location),)
        self.add_all(statements, self.uses(op, [value for group in entry.consumes for value in op.group(group)]))

    def add_all(self, statements: t.Block, uses: t.Uses) -> None:
        if not statements and uses.read:  # an op that comes to nothing still reads, and may consume, its handles
            statements = (t.Run(self.call("len", t.Variable(uses.read[0])), location=self.location),)
        if statements:
            self.statements += [evolve(statements[0], uses=(uses, *statements[0].uses)), *statements[1:]]
