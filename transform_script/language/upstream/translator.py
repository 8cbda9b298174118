"""Turns blocks of transform ops into statements, by a table with one entry per op."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from payload_ir.core.attributes import IntegerAttr, StringAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.types import DialectType
from payload_ir.support.errors import UNKNOWN, Error, Location
from payload_ir.symbolic.indices import merge_mixed
from payload_ir.syntax.unsupported import Missing, missing_op, not_supported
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


class Unsupported(Exception):
    """The translation of one op ends, and that of the script goes on, so as to list all that is missing at once."""

    def __init__(self, what: str, location: Location, instead: str) -> None:
        self.missing = Missing(what, location, instead)


def is_list(value: Value) -> bool:
    """Whether a script's value holds params or values of the payload, which are lists here, and not ops."""
    return isinstance(value.type, DialectType) and value.type.name not in ("transform.any_op", "transform.op")


def holds_values(value: Value) -> bool:
    return isinstance(value.type, DialectType) and value.type.name == "transform.any_value"


def required_name(value: Value) -> str | None:
    """The name in a type such as `!transform.op<"scf.for">`."""
    if isinstance(value.type, DialectType) and value.type.name == "transform.op":
        return (value.type.body or "").strip('" ')
    return None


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
        raise Unsupported("a scalable size", op.location, "give a fixed size")
    return merge_mixed(op.integers(static), op.group(dynamic))


class Translator:
    def __init__(self, included: Collection[str] = ()) -> None:
        """`included` names the `def`s of the libraries that come before the script."""
        self.included = included
        self.statements: list[t.Statement] = []
        self.definitions: list[t.Def] = []
        self.defined: dict[tuple[Operation, bool], str] = {}
        self.left_to_back_end: dict[str, None] = {}
        self.missing: list[Missing] = []
        self.location = UNKNOWN
        self.depth = 0
        self._names: dict[Value, str] = {}
        self._taken = dict.fromkeys([*ELEMENT_TYPES, *included], 1)

    def finish(self) -> t.Block:
        if self.missing:
            raise not_supported(self.missing)
        if self.left_to_back_end:
            listed = ", ".join(self.left_to_back_end)
            self.run("remark", message=f"left to the back end, which lowers by itself: {listed}")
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

    def bind_ops(self, result: Value, plain: Plain, hint: str) -> None:
        """Bind a result. As upstream does, test its type even if nothing uses it."""
        name = required_name(result)
        if name is None:
            self.bind([result], plain, [hint])
            return
        self.add(t.Run(self.expression(plain), (self.name(result, hint),)))
        is_met = self.operator("==", self.call("len", self.call("select", result, name)), self.call("len", result))
        reason = f"this handle's type says `{name}`, but it holds another op"
        self.add(t.Require(is_met, reason=reason, is_definite=True))

    def bind_each(self, op: Operation, values: Sequence[Value], given: Sequence[Plain]) -> None:
        if len(values) != len(given):
            raise Error(f"`{op.name}` passes {len(given)} handles where {len(values)} are expected", op.location)
        for value, plain in zip(values, given, strict=True):
            self.bind([value], plain)

    def temporary(self, hint: str, plain: Plain) -> t.Variable:
        """A new name for what an expression gives."""
        name = self.fresh(hint)
        self.add(t.Run(self.expression(plain), (name,)))
        return t.Variable(name, location=self.location)

    def require(self, condition: t.Expression, reason: str) -> None:
        self.add(t.Require(condition, reason=reason))

    def follow(self, result: Value, operand: Value) -> None:
        """A result that holds what has become of an operand's ops."""
        self.bind([result], operand, [self.name(operand)])

    def nested(self, build: Callable[[], object]) -> t.Block:
        """The statements that `build` adds, as a block of their own."""
        outer, location = self.statements, self.location
        self.statements, self.depth = [], self.depth + 1
        if self.depth > MAX_DEPTH:
            raise Error(f"the script nests, or includes, more than {MAX_DEPTH} levels deep", location)
        try:
            build()
        except Unsupported as unsupported:
            self.missing.append(unsupported.missing)
        block, self.statements, self.location, self.depth = tuple(self.statements), outer, location, self.depth - 1
        return block

    def inline(self, block: Block, suppress: bool = False) -> Sequence[Value]:
        """Add a block's statements, and return what it yields. With `suppress`, an op that is refused is skipped."""
        for op in block.without_terminator():
            self.operation(op, suppress)
        end = block.terminator
        if end.name not in ("transform.yield", "transform.match.structured.yield"):
            self.missing.append(missing_op(end.name, end.location))
        self.location = end.location
        return end.operands

    def inline_region(self, op: Operation, block: Block, given: Sequence[Plain], suppress: bool = False) -> None:
        """Give a block its arguments, add its statements, and give the op's results what it yields."""
        self.bind_each(op, block.arguments, given)
        yielded = self.inline(block, suppress)
        self.add_all(self.nested(lambda: self.bind_each(op, op.results, yielded)), self.uses(block.terminator))

    def attempt(self, statements: t.Block, results: Sequence[Value] = ()) -> t.FirstOf:
        """If the statements are refused, they are undone and the results are empty."""
        nothing = (t.Run(self.expression([]), (self.name(r),), location=self.location) for r in results if r.uses)
        return t.FirstOf((statements, tuple(nothing)), location=self.location)

    def uses(self, op: Operation, consumed: Sequence[Value] = ()) -> t.Uses:
        return t.Uses(op.name, tuple(map(self.name, op.operands)), tuple(map(self.name, consumed)))

    def operation(self, op: Operation, suppress: bool = False) -> None:
        entry = TABLE.get(op.name)
        if entry is None:
            self.missing.append(missing_op(op.name, op.location))
            return
        self.location = op.location
        statements = self.nested(lambda: entry.translation(self, op))
        if suppress and statements:
            statements = (self.attempt(statements, op.results),)
        self.add_all(statements, self.uses(op, [value for group in entry.consumes for value in op.group(group)]))

    def add_all(self, statements: t.Block, uses: t.Uses) -> None:
        if not statements and uses.read:  # an op that comes to nothing still reads, and may consume, its handles
            statements = (t.Run(self.call("len", t.Variable(uses.read[0])), location=self.location),)
        if statements:
            self.statements += [evolve(statements[0], uses=(uses, *statements[0].uses)), *statements[1:]]
