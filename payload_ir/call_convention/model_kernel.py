"""A kernel that is called as the model that it came from."""

from __future__ import annotations

import dataclasses
import sys
import threading
from collections import namedtuple
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

import numpy as np

from payload_ir.call_convention.models import Model, Tree, reading_model
from payload_ir.call_convention.prototype import Prototype
from payload_ir.call_convention.tensors import dtype_name, is_torch_tensor, to_array, to_torch
from payload_ir.support.errors import Error, Location


class _HasSignature(Protocol):
    signature: Prototype


Flat = TypeVar("Flat", bound=_HasSignature)


class Outputs(dict[Any, Any]):
    """Stands for a model's own class of named results, in a process that has not imported it."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class ModelKernel:
    """Torch tensors give torch tensors, and NumPy arrays give NumPy arrays. All else is asked of the flat kernel."""

    def __init__(self, flat: Any, data: Mapping[str, Any], location: Location) -> None:
        self.flat, self._location = flat, location
        with reading_model(location):
            self._model = Model.from_data(data)
            self._arguments = dict(zip(self._model.arguments.keys, self._model.arguments.items, strict=True))
            self.state = self._initial_state()
            """The buffers that the model changes, by name. They last from call to call."""
        self._lock = threading.Lock() if self.state else nullcontext()

    def __getattr__(self, name: str) -> Any:
        if name == "flat":  # `copy.copy` asks before it has filled in the copy
            raise AttributeError(name)
        return getattr(self.flat, name)

    def _initial_state(self) -> dict[str, Any]:
        held = [(state, self.flat.signature.parameters[state.position]) for state in self._model.state]
        return {state.name: state.array(parameter.dtype, parameter.shape) for state, parameter in held}

    def reset(self) -> None:
        """Give the state the values that it had at import."""
        with self._lock:
            self.state = self._initial_state()
            self.flat.reset()

    def __call__(self, /, *arguments: object, **keywords: Any) -> Any:
        out = None if "out" in self._arguments else keywords.pop("out", None)
        given: list[Any] = [None] * len(self.flat.signature.parameters)
        arrays = given.copy()
        for name, argument in self._by_name(arguments, keywords).items():
            self._flatten(self._arguments[name], argument, name, given, arrays)
        with self._lock:
            for state in self._model.state:
                given[state.position] = arrays[state.position] = self.state[state.name]
            self._check_updates(given, arrays)
            results = self.flat(*arrays, out=out)
            results = results if isinstance(results, tuple) else (results,)
            for result, position in self._model.updates:
                if is_torch_tensor(given[position]):
                    given[position].detach().copy_(to_torch(results[result], dtype_name(given[position])))
                else:
                    arrays[position][...] = results[result]
        return _rebuilt(self._model.result, results, out is None and any(map(is_torch_tensor, given)))

    def _by_name(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object]:
        positional = self._model.positional
        if len(arguments) > len(positional):
            raise self._bad_call(f"the model takes {len(positional)} arguments by position, but got {len(arguments)}")
        named = dict(zip(positional, arguments, strict=False))
        if twice := named.keys() & keywords.keys():
            raise self._bad_call(f"`{min(twice)}` is given twice")
        named |= keywords
        if unknown := named.keys() - self._arguments.keys():
            raise self._bad_call(f"the model was imported without `{min(unknown)}`")
        for name, tree in self._arguments.items():
            if name not in named and tree.kind != "constant":
                raise self._bad_call(f"`{name}` is missing")
        return named

    def _bad_call(self, problem: str) -> Error:
        return Error(problem, self._location, help=f"pass {', '.join(map(str, self._arguments)) or 'no arguments'}")

    def _flatten(self, tree: Tree, argument: Any, path: str, given: list[Any], arrays: list[Any]) -> None:
        if tree.kind == "constant":
            self._check_constant(tree.value, argument, path)
        elif tree.kind in ("tensor", "number"):
            given[tree.position] = argument
            arrays[tree.position] = self._array(tree, argument, path) if tree.kind == "tensor" else argument
        else:
            items = _items(tree, argument)
            if items is None:
                wanted = f"has {', '.join(map(str, tree.keys))}" if tree.keys else f"has {len(tree.items)} items"
                remedy = f"pass a {tree.kind} that {wanted}"
                raise Error(f"`{path}` is not like its example", self._location, help=remedy)
            for key, inner, item in zip(tree.keys or range(len(items)), tree.items, items, strict=True):
                self._flatten(inner, item, f"{path}[{key!r}]", given, arrays)

    def _check_constant(self, fixed: object, argument: object, path: str) -> None:
        if isinstance(argument, np.ndarray | np.generic) and not argument.ndim:
            argument = argument.item()
        is_plain = isinstance(argument, int | float | str | None)
        # By their spelling, which tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself.
        if not is_plain or repr(argument) != repr(fixed):
            got = repr(argument) if is_plain else f"a `{type(argument).__name__}`"
            remedy = "import the model again with the new value, or with a tensor in its place"
            raise Error(f"`{path}` was fixed as {fixed!r} at import, but got {got}", self._location, help=remedy)

    def _array(self, tree: Tree, argument: Any, path: str) -> Any:
        is_unsigned = tree.dtype.startswith("uint")
        is_typed = is_torch_tensor(argument) or (is_unsigned and hasattr(argument, "dtype"))
        if is_typed and dtype_name(argument) != tree.dtype:
            message = f"`{path}` was imported as {tree.dtype}, but got {dtype_name(argument)}"
            raise Error(message, self._location, help=f"convert it to {tree.dtype}")
        if not hasattr(argument, "__dlpack__"):
            return argument
        try:
            array = argument if isinstance(argument, np.ndarray) else to_array(argument)
            return array.view(tree.dtype[1:]) if is_unsigned else array  # a payload's integers have no sign
        except (BufferError, RuntimeError, ValueError) as failure:
            remedy = "pass a dense tensor that is in the processor's memory"
            raise Error(f"`{path}` cannot be read: {failure}", self._location, help=remedy) from None

    def _check_updates(self, given: Sequence[Any], arrays: Sequence[Any]) -> None:
        """The payload was traced with its arguments apart, and gives their new values only at its end."""
        for _, position in self._model.updates:
            array = arrays[position]
            if not isinstance(array, np.ndarray):
                continue
            if not array.flags.writeable and not is_torch_tensor(given[position]):
                raise Error(f"the model changes arg{position}, which is read-only", self._location, help="pass a copy")
            for other in set(range(len(arrays))) - {position}:
                if _overlap(given[position], given[other]) or np.may_share_memory(array, arrays[other]):
                    message = f"the model changes arg{position}, which overlaps arg{other}"
                    raise Error(message, self._location, help="pass a copy of one of them")


def as_model(flat: Flat) -> Flat | ModelKernel:
    """A kernel as users call it: as its model, if it came from one."""
    signature = flat.signature
    return flat if signature.model is None else ModelKernel(flat, signature.model, signature.location)


def _overlap(first: Any, second: Any) -> bool:
    """For bf16 tensors, whose arrays are copies."""
    if not all(is_torch_tensor(tensor) and dtype_name(tensor) == "bfloat16" for tensor in (first, second)):
        return False
    bits = sys.modules["torch"].int16
    return bool(np.may_share_memory(to_array(first.detach().view(bits)), to_array(second.detach().view(bits))))


def _items(tree: Tree, container: Any) -> list[Any] | None:
    """What a container holds, in the order of the tree's items; None if it is of another form."""
    if tree.kind in ("tuple", "list"):
        return list(container) if isinstance(container, tuple | list) and len(container) == len(tree.items) else None
    if tree.kind == "object":
        found = [getattr(container, str(key)) for key in tree.keys if hasattr(container, str(key))]
        return found if len(found) == len(tree.keys) else None
    fits = isinstance(container, Mapping) and container.keys() == set(tree.keys)
    return [container[key] for key in tree.keys] if fits else None


def _rebuilt(tree: Tree, results: Sequence[Any], as_torch: bool) -> Any:
    if tree.kind == "constant":
        return tree.value
    if tree.kind == "number":
        return results[tree.position].item()
    if tree.kind == "tensor":
        array = results[tree.position].view(tree.dtype) if tree.dtype.startswith("uint") else results[tree.position]
        return to_torch(array, tree.dtype) if as_torch else array
    items = [_rebuilt(item, results, as_torch) for item in tree.items]
    if tree.kind == "list":
        return items
    own = _class_named(*tree.python_class[:2]) if as_torch else None
    if tree.kind == "tuple":
        if own is not None and issubclass(own, tuple):
            return own._make(items) if hasattr(own, "_make") else own(items)
        return namedtuple("Outputs", map(str, tree.keys), rename=True)(*items) if tree.keys else tuple(items)
    named: dict[Any, Any] = dict(zip(tree.keys, items, strict=True))
    if own is not None and dataclasses.is_dataclass(own):
        return own(**named)
    return SimpleNamespace(**named) if tree.kind == "object" else Outputs(named) if tree.python_class else named


def _class_named(module: str = "", name: str = "") -> type | None:
    """A payload is data, so it imports nothing."""
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) else None
