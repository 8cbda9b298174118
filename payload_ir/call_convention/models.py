"""How an imported model is called: what its arguments and results look like, and what it keeps between calls.

The entry function takes and gives flat lists. Its attribute `payload.model` relates them to the model's own call, as
plain data. Saved kernels hold the same data, so later releases must go on reading it.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, get_args

import numpy as np
from attrs import asdict, field, frozen, validators

from payload_ir.call_convention.arrays import Array
from payload_ir.support.errors import Error, Location

MODEL = "payload.model"

Kind = Literal["tensor", "number", "constant", "tuple", "list", "dict", "object"]


@frozen
class Tree:
    """An argument or a result. Its tensors and numbers have a position in the function's flat list."""

    kind: Kind = field(validator=validators.in_(get_args(Kind)))
    position: int = 0
    dtype: str = ""
    value: bool | int | float | str | None = None
    """Of a constant."""
    items: tuple[Tree, ...] = ()
    keys: tuple[str | int, ...] = ()
    """Of a dict, or the fields of an object or a named tuple."""
    python_class: tuple[str, ...] = ()
    """The module and the name of a container's class, unless it is a built-in one."""

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> Tree:
        lists = {name: tuple(data.get(name, ())) for name in ("keys", "python_class")}
        return Tree(**{**data, **lists, "items": tuple(map(Tree.from_data, data.get("items", ())))})

    def unsigned(self) -> dict[int, np.dtype[Any]]:
        """The dtypes of its unsigned tensors, by position. The function has the signed type of their width."""
        trees = [self]
        for tree in trees:
            trees += tree.items
        return {tree.position: np.dtype(tree.dtype) for tree in trees if tree.dtype.startswith("uint")}


@frozen
class State:
    """A buffer that the model changes. It is the function's argument at `position`."""

    name: str
    position: int
    initial: str
    """Its NumPy array's bytes, compressed, in base 64. Most states start as zeros."""

    @staticmethod
    def of(name: str, position: int, array: Array) -> State:
        return State(name, position, base64.b64encode(zlib.compress(array.tobytes())).decode())

    def array(self, dtype: np.dtype[Any], shape: Any) -> Array:
        return np.frombuffer(zlib.decompress(base64.b64decode(self.initial)), dtype).reshape(shape).copy()


@frozen
class Model:
    arguments: Tree
    """A dict, by parameter name."""
    positional: tuple[str, ...]
    """The names of the parameters that can be given by position."""
    result: Tree
    updates: tuple[tuple[int, int], ...] = ()
    """Pairs of a result and the argument, or state, whose new value it is."""
    state: tuple[State, ...] = ()

    def to_data(self) -> dict[str, Any]:
        return asdict(self, filter=lambda attribute, value: value != attribute.default)

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> Model:
        return Model(
            Tree.from_data(data["arguments"]),
            tuple(data["positional"]),
            Tree.from_data(data["result"]),
            tuple((int(result), int(argument)) for result, argument in data.get("updates", ())),
            tuple(State(**state) for state in data.get("state", ())),
        )


@contextmanager
def reading_model(location: Location) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, zlib.error):
        raise Error(f"the attribute `{MODEL}` is damaged", location, help="import the model again") from None


def unsigned_dtypes(
    data: Mapping[str, Any] | None, location: Location
) -> tuple[dict[int, np.dtype[Any]], dict[int, np.dtype[Any]]]:
    """Among the function's arguments, and among its results. There are none if it came from no model."""
    if data is None:
        return {}, {}
    with reading_model(location):
        model = Model.from_data(data)
        arguments = model.arguments.unsigned()
        changed = {result: arguments[argument] for result, argument in model.updates if argument in arguments}
        return arguments, model.result.unsigned() | changed
