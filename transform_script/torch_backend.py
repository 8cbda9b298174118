"""The backend of `torch.compile(model, backend="transform_script")`.

Weights are arguments of its kernels, so they follow every change, and one kernel serves any weights.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from attrs import fields_dict, frozen
from torch._dynamo.backends.common import aot_autograd

import payload_ir
import transform_script
from payload_ir.call_convention.model_kernel import as_model
from payload_ir.core.ir import Operation
from payload_ir.importers.pytorch.decompositions import decompositions
from payload_ir.importers.pytorch.graph import traced_value
from payload_ir.importers.pytorch.programs import import_graph
from payload_ir.native.runtime.cache import cached_compile, cached_kernel, module_key, package_key
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.support.errors import Error, Location
from transform_script.language.tree import Schedule

_HERE = Location.of_file("<torch.compile>")


@frozen
class _Options:
    schedule: Any = None
    """A schedule, or its file. By default, `suggest` writes one for each graph."""
    fallback: bool = True
    threads: int | None = None


def backend(graph: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: Any = None) -> Any:
    if unknown := (options or {}).keys() - fields_dict(_Options).keys():
        raise Error(f"there is no option `{min(unknown)}`", _HERE, help=f"use {', '.join(fields_dict(_Options))}")
    settings = _Options(**options or {})
    schedule = settings.schedule
    if schedule is not None and not isinstance(schedule, Schedule):
        schedule = None if schedule == "auto" else transform_script.load(schedule)
    compiler = partial(_compile, schedule, settings.threads or torch.get_num_threads())
    try:
        return aot_autograd(fw_compiler=_refuse_training, inference_compiler=compiler, decompositions=decompositions())(
            graph, examples
        )
    except Error as refusal:
        if not settings.fallback:
            raise
        _say_once(refusal.message + (f" ({refusal.help})" if refusal.help else ""))
        return graph.forward


@cache
def _say_once(reason: str) -> None:
    warnings.warn(f"transform_script leaves a graph to PyTorch: {reason}", stacklevel=1)


def _refuse_training(graph: Any, examples: Sequence[Any]) -> None:
    raise Error("it needs gradients", _HERE, help="for inference, call the model under `torch.no_grad()`")


def _compile(schedule: Schedule | None, threads: int, graph: Any, examples: Sequence[Any]) -> Callable[..., Any]:
    for node in graph.graph.nodes:
        if isinstance(traced := traced_value(node), torch.Tensor) and traced.device.type != "cpu":
            raise Error(f"it has a tensor on the device `{traced.device}`", _HERE)
    module = import_graph(graph, _HERE)
    kernel = as_model(_kernel_of(module, schedule, threads))
    orders = [_stored_order(traced_value(node)) for node in graph.graph.output_node().args[0]]

    def run(arguments: list[Any]) -> list[Any]:
        return [_stored_in(order, result) for order, result in zip(orders, kernel(*arguments), strict=True)]

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _kernel_of(module: Operation, schedule: Schedule | None, threads: int) -> Kernel:
    if schedule is not None:  # it may use steps from plugins, so only what it makes can be a key
        return cached_compile(transform_script.apply(module, schedule), threads)

    def build() -> Kernel:
        return payload_ir.compile(transform_script.apply(module, transform_script.suggest(module)), threads).flat

    return cached_kernel([package_key("transform_script"), f"suggested, {threads} threads", *module_key(module)], build)


def _stored_order(traced: Any) -> tuple[int, ...] | None:
    """A tensor's dimensions, outermost in memory first. Code that follows may take views that depend on it."""
    if not isinstance(traced, torch.Tensor):
        return None
    hints = [int(stride.node.hint or 0) if isinstance(stride, torch.SymInt) else stride for stride in traced.stride()]
    return tuple(sorted(range(traced.ndim), key=lambda d: -hints[d]))


def _stored_in(order: tuple[int, ...] | None, result: Any) -> Any:
    if order is None:
        return result
    result = torch.as_tensor(result)
    if result.permute(order).is_contiguous():
        return result
    return torch.empty_permuted(result.shape, order, dtype=result.dtype).copy_(result)
