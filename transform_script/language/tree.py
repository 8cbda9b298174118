"""One syntax tree for all spellings. Locations and comments are not part of a node's identity."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import evolve, field, frozen

from payload_ir.core.text import Printable
from payload_ir.support.errors import UNKNOWN, Error, Location

MAX_NESTING = 100
MAX_SCHEDULE_BYTES = 2 << 20
_WORDS = {
    "for",
    "repeat",
    "def",
    "param",
    "include",
    "require",
    "return",
    "first_of",
    "choose",
    "optional",
    "any_order",
}
_OPERATORS = {"in", "or", "and", "not", "if", "else"}


def is_reserved(name: str) -> bool:
    return name in _WORDS or name in _OPERATORS or name.lower() in ("true", "false")


@frozen
class Node:
    location: Location = field(default=UNKNOWN, eq=False, kw_only=True, repr=False)


class Expression(Node):
    __slots__ = ()


@frozen
class Literal(Expression):
    value: int | float | bool | str


@frozen
class Variable(Expression):
    name: str


@frozen
class ListOf(Expression):
    items: tuple[Expression, ...]


@frozen
class Operator(Expression):
    """`symbol` is infix or prefix, `[]` (indexing), `[:]` (slicing) or `if` (chosen, condition, otherwise)."""

    symbol: str
    operands: tuple[Expression, ...]


@frozen
class Call(Expression):
    """Of a step or a `def`."""

    name: str
    positional: tuple[Expression, ...] = ()
    named: tuple[tuple[str, Expression], ...] = ()


class Uses(NamedTuple):
    """The handles that an upstream op reads, and those that it consumes. They matter only to a script that errs."""

    op: str
    read: tuple[str, ...]
    consumed: tuple[str, ...]


@frozen
class Statement(Node):
    uses: tuple[Uses, ...] = field(default=(), eq=False, kw_only=True, repr=False)
    """Of the upstream ops that start with this statement. No other spelling has them."""
    comment: str = field(default="", eq=False, kw_only=True, repr=False)
    """The lines above it, without their `#`. An empty line stands for a blank one."""


Block = tuple[Statement, ...]


@frozen
class Run(Statement):
    """An expression, and the names that its value is bound to or unpacked into."""

    value: Expression
    names: tuple[str, ...] = ()


@frozen
class Param(Statement):
    name: str
    default: Expression
    choices: Expression | None = None


@frozen
class Require(Statement):
    """One that stands for a check of upstream's has a `reason` to show, and may be a definite failure."""

    condition: Expression
    reason: str = field(default="", eq=False, kw_only=True)
    is_definite: bool = field(default=False, eq=False, kw_only=True)


@frozen
class Return(Statement):
    value: Expression


@frozen
class Include(Statement):
    """Once it has been read, `body` is what the included file says, and `file` is where it was found."""

    path: str
    body: Block = field(default=(), eq=False, repr=False)
    file: str = field(default="", eq=False, repr=False)


@frozen
class For(Statement):
    name: str
    items: Expression
    body: Block


@frozen
class Repeat(Statement):
    count: Expression
    body: Block


@frozen
class Def(Statement):
    name: str
    parameters: tuple[tuple[str, Expression | None], ...]
    body: Block


@frozen
class FirstOf(Statement):
    branches: tuple[Block, ...]


@frozen
class Choose(Statement):
    branches: tuple[Block, ...]


@frozen
class Optional(Statement):
    body: Block


@frozen
class AnyOrder(Statement):
    """With `up_to`, a search may repeat its statements or leave them out, and take at most that many."""

    body: Block
    up_to: int | None = None


@frozen
class Schedule(Printable):
    """`spelling` is "text", "yaml" or "mlir". `str()` gives the text spelling."""

    body: Block
    spelling: str = field(default="text", eq=False)


def blocks_of(statement: Statement) -> Sequence[Block]:
    if isinstance(statement, FirstOf | Choose):
        return statement.branches
    return [statement.body] if isinstance(statement, Include | For | Repeat | Def | Optional | AnyOrder) else []


def with_blocks(statement: Statement, blocks: Sequence[Block]) -> Statement:
    """The statement with others in place of its `blocks_of`."""
    if isinstance(statement, FirstOf | Choose):
        return evolve(statement, branches=tuple(blocks))
    if isinstance(statement, Include | For | Repeat | Def | Optional | AnyOrder):
        return evolve(statement, body=blocks[0])
    return statement


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, those of included files too, in the order written."""
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def parts_of(node: Node) -> Sequence[Expression]:
    """The expressions directly in a statement or an expression."""
    match node:
        case ListOf(parts) | Operator(_, parts):
            return parts
        case Call(_, positional, named):
            return [*positional, *(value for _, value in named)]
        case Run(part) | Require(part) | Return(part) | For(_, part) | Repeat(part):
            return [part]
        case Param(_, default, choices):
            return [default, *([choices] if choices else [])]
        case Def(_, parameters):
            return [default for _, default in parameters if default]
    return []


def nodes_in(block: Block) -> list[Node]:
    """Every statement and expression, at any depth."""
    nodes: list[Node] = list(walk(block))
    for node in nodes:
        nodes += parts_of(node)
    return nodes


def names_bound(statement: Statement) -> Sequence[str]:
    if isinstance(statement, Run):
        return statement.names
    return [statement.name] if isinstance(statement, Param | For) else []


def check_names(block: Block) -> None:
    for statement in walk(block):
        if isinstance(statement, Def):
            distinct = [name for name, _ in statement.parameters]
            names = [statement.name, *distinct]
        else:
            names = list(names_bound(statement))
            distinct = [name for name in names if not name.startswith("_")]
        for name in names:
            if is_reserved(name):
                raise Error(f"`{name}` is a word of the language, not a name", statement.location, help="pick another")
        for name, count in Counter(distinct).items():
            if count > 1:
                raise Error(f"the name `{name}` is given twice", statement.location, help="pick another for one")


def sequence_length(value: Expression) -> int:
    if not isinstance(value, Literal) or type(value.value) is not int or value.value < 1:
        raise Error("`up_to` needs a whole number, 1 or more", value.location)
    return value.value


def too_deep(location: Location) -> Error:
    return Error(f"the schedule nests more than {MAX_NESTING} levels deep", location)


def check_nesting(block: Block) -> None:
    """Everything after the front ends may then recurse."""
    pending: list[tuple[Node, int]] = [(statement, 1) for statement in block]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise too_deep(node.location)
        inner = [statement for body in blocks_of(node) for statement in body] if isinstance(node, Statement) else []
        pending += [(part, depth + 1) for part in (*inner, *parts_of(node))]
