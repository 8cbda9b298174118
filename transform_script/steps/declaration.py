"""A step is a typed function with a docstring. The front ends, `lint`, `steps` and the schema all read that.

    @step(example="unroll(loops[-1], 4)")
    def unroll(rewriter: Rewriter, target: Loop, factor: Positive) -> None:
        \"\"\"One line of summary.

        More, then a before and after, indented.
        \"\"\"

Parameters annotated `Rewriter`, `Steps`, `Target` or `Log` are supplied. The others are the schedule's arguments: each
is annotated with a kind below, or `KIND | None`. A step returns nothing, an op, a list of ops (one handle), a tuple of
those (several handles) or a plain value. It refuses by raising an `Error`, and all its edits are then undone.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeVar, overload

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import is_loop
from payload_ir.target import Target

F = TypeVar("F", bound=Callable[..., Any])


class Log(NamedTuple):
    """Where a step's messages for the user go."""

    write: Callable[[str], None]


class Steps(NamedTuple):
    """`run(name, ...)` calls another step, with ops and lists of ops where a schedule has handles."""

    run: Callable[..., Any]


class Kind(NamedTuple):
    """What an argument may be. `holds` tests a plain value or, for a handle, each of its ops."""

    description: str
    holds: Callable[[Any], bool]
    ops: str | None = None
    """For a handle: "one", "many", or "scope", which is many and by default the whole module."""
    is_text: bool = False
    """Whether YAML takes it as it is, and not as an expression."""


def _is_int(value: object, least: int = -(1 << 63)) -> bool:
    return type(value) is int and least <= value < 1 << 63


def _list_of(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(holds, value))


def _is_text(value: object) -> bool:
    return isinstance(value, str)


Op = Annotated[Operation, Kind("one op", lambda op: True, "one")]
Ops = Annotated[list[Operation], Kind("ops", lambda op: True, "many")]
Loop = Annotated[Operation, Kind("one loop", is_loop, "one")]
Loops = Annotated[list[Operation], Kind("loops", is_loop, "many")]
Scope = Annotated[list[Operation], Kind("ops (default: the whole module)", lambda op: True, "scope")]
Integer = Annotated[int, Kind("an integer", _is_int)]
Count = Annotated[int, Kind("an integer, 0 or more", lambda value: _is_int(value, 0))]
Positive = Annotated[int, Kind("a positive integer", lambda value: _is_int(value, 1))]
Integers = Annotated[list[int], Kind("a list of integers", _list_of(_is_int))]
Counts = Annotated[list[int], Kind("a list of integers, 0 or more", _list_of(lambda value: _is_int(value, 0)))]
Positives = Annotated[list[int], Kind("a list of positive integers", _list_of(lambda value: _is_int(value, 1)))]
Flag = Annotated[bool, Kind("true or false", lambda value: isinstance(value, bool))]
Name = Annotated[str, Kind("a name", _is_text, is_text=True)]
Names = Annotated[
    str | list[str], Kind("a name or a list of names", lambda v: _is_text(v) or _list_of(_is_text)(v), is_text=True)
]
Anything = Annotated[Any, Kind("any value", lambda value: True)]

_PLAIN_KINDS: dict[Any, Any] = {
    int: Integer,
    bool: Flag,
    str: Name,
    list[int]: Integers,
    Operation: Op,
    list[Operation]: Ops,
}
SUPPLIED = (Rewriter, Steps, Target, Log)
REQUIRED: Any = inspect.Parameter.empty


def one_of(*words: str) -> Kind:
    """For `Annotated[str, one_of("none", "read")]`."""
    return Kind(" or ".join(f'"{word}"' for word in words), lambda value: value in words, is_text=True)


class Parameter(NamedTuple):
    name: str
    kind: Kind
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED and self.kind.ops != "scope"


@frozen(eq=False)
class Step:
    name: str
    function: Callable[..., Any]
    example: str

    @cached_property
    def hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The schedule's arguments, in order."""
        declared = inspect.signature(self.function).parameters.values()
        return [Parameter(p.name, self._kind_of(p.name), p.default) for p in declared if p.name not in self.supplied]

    def _kind_of(self, parameter: str) -> Kind:
        hint = self.hints.get(parameter)
        if typing.get_origin(hint) is not Annotated and type(None) in typing.get_args(hint):
            hint = next(option for option in typing.get_args(hint) if option is not type(None))
        for kind in getattr(_PLAIN_KINDS.get(hint, hint), "__metadata__", ()):
            if isinstance(kind, Kind):
                return kind
        raise TypeError(f"`{parameter}` of the step `{self.name}` needs an annotation from `transform_script.plugin`")

    @cached_property
    def supplied(self) -> dict[str, type]:
        return {name: hint for name, hint in self.hints.items() if hint in SUPPLIED and name != "return"}

    @property
    def is_pure(self) -> bool:
        """Whether it only looks at the payload."""
        return {Rewriter, Steps}.isdisjoint(self.supplied.values())

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""


_STEPS: dict[str, Step] = {}
STEPS: Mapping[str, Step] = _STEPS


@overload
def step(function: F, /) -> F: ...
@overload
def step(*, name: str | None = None, example: str = "") -> Callable[[F], F]: ...
def step(function: F | None = None, /, *, name: str | None = None, example: str = "") -> F | Callable[[F], F]:
    """Declare a step. It has its function's name unless `name` is given. `example` is a use in the text syntax."""

    def declare(function: F) -> F:
        declared = Step(name or function.__name__, function, example)
        if _STEPS.setdefault(declared.name, declared) is not declared:
            raise ValueError(f"there is already a step called `{declared.name}`")
        return function

    return declare if function is None else declare(function)
