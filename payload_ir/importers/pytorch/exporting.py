"""Tracing a module or a function with `torch.export`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from payload_ir.importers.pytorch.decompositions import decompositions
from payload_ir.importers.pytorch.structures import opened
from payload_ir.support.errors import Error, Location


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._call = (function,)  # in a tuple, where `Module` does not look for layers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._call[0](*args, **kwargs)


def positional_names(model: Any, count: int) -> list[str]:
    """Of the parameters that can be given by position: at least `count`."""
    try:
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    except (TypeError, ValueError):  # as for PyTorch's built-in functions
        return [f"arg{position}" for position in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names + [f"arg{position}" for position in range(len(names), count)]


@contextmanager
def _tracing(here: Location) -> Iterator[None]:
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own code
            yield
    except Exception as failure:
        remedy = "check that `torch.export.export` accepts the model with these arguments"
        raise Error(f"PyTorch cannot export this model: {failure}", here, help=remedy) from failure


def export(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any, here: Location) -> Any:
    """The model and the examples are left as they were."""
    if not isinstance(model, torch.nn.Module):
        if dynamic_shapes:
            names = [*positional_names(model, len(args))[: len(args)], *kwargs]
            dynamic_shapes = _for_function(dynamic_shapes, names, len(args), here)
        model = _Function(model)
    with _tracing(here), model.register_forward_hook(lambda _module, _arguments, result: opened(result)):
        args, kwargs = pytree.tree_map(_apart, (tuple(args), dict(kwargs)))
        return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def _apart(example: Any) -> Any:
    """Tracing would take one tensor, given twice, for one argument."""
    if isinstance(example, np.ndarray):
        return torch.tensor(example)
    return example.detach().clone() if isinstance(example, torch.Tensor) else example


def _for_function(dynamic_shapes: Any, names: Sequence[str], positional: int, here: Location) -> dict[str, Any]:
    """From an item for each argument, by position or by name, to what `_Function.forward` has."""
    is_named = isinstance(dynamic_shapes, Mapping)
    if not (dynamic_shapes.keys() <= set(names) if is_named else len(dynamic_shapes) == len(names)):
        raise Error("`dynamic_shapes` does not match the arguments", here, help=f"give an item for {', '.join(names)}")
    items = [dynamic_shapes.get(name) for name in names] if is_named else list(dynamic_shapes)
    groups = {
        "args": tuple(items[:positional]),
        "kwargs": dict(zip(names[positional:], items[positional:], strict=True)),
    }
    return {name: group for name, group in groups.items() if group}


def decomposed(program: Any, here: Location) -> Any:
    """Without changes in place, and in the ops that have lowerings."""
    with _tracing(here):
        return program.run_decompositions(decompositions())
