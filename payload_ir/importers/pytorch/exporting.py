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


def _as_module(function: Callable[..., Any], names: Sequence[str]) -> Any:
    """Its `forward` has just these parameters, by which `torch.export` reads `dynamic_shapes`."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    module = torch.nn.Module()
    module.forward = forward
    return module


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
    with _tracing(here):
        if not isinstance(model, torch.nn.Module):
            model = _as_module(model, [*positional_names(model, len(args))[: len(args)], *kwargs])
        args, kwargs = pytree.tree_map(_apart, (tuple(args), dict(kwargs)))
        with model.register_forward_hook(lambda _module, _arguments, result: opened(result)):
            return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def _apart(example: Any) -> Any:
    """Tracing would take one tensor, given twice, for one argument."""
    if isinstance(example, np.ndarray):
        return torch.tensor(example)
    return example.detach().clone() if isinstance(example, torch.Tensor) else example


def decomposed(program: Any, here: Location) -> Any:
    """Without changes in place, and in the ops that have lowerings."""
    with _tracing(here):
        return program.run_decompositions(decompositions())
