"""A payload from a PyTorch model, by way of torch-mlir."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from payload_ir.support.errors import Error, Location


def export_text(model: Callable[..., Any], example_args: tuple[Any, ...], dynamic_shapes: Any = None) -> str:
    """The model as linalg on tensors, with its weights embedded. The model is left as it was."""
    here = Location.of_file(f"<{getattr(model, '__name__', type(model).__name__)}>")
    try:
        import torch
        from torch_mlir import fx
    except ImportError as missing:
        raise Error(f"cannot export a model: {missing}", here, help="install the extra `[torch]`") from None

    module = model
    if not isinstance(model, torch.nn.Module):
        module = type("Function", (torch.nn.Module,), {"forward": lambda _, *arguments: model(*arguments)})()
        dynamic_shapes = dynamic_shapes and (tuple(dynamic_shapes),)  # to `forward`, they are all one argument
    # torch-mlir looks buffers up in the state dict, which leaves out those that are not persistent.
    hidden = [(layer, layer._non_persistent_buffers_set) for layer in module.modules()]  # type: ignore[attr-defined]
    try:
        for layer, _ in hidden:
            layer._non_persistent_buffers_set = set()
        exported = fx.export_and_import(
            module, *example_args, output_type="linalg-on-tensors", dynamic_shapes=dynamic_shapes
        )
    except Exception as failure:
        remedy = "check that `torch.export.export` accepts the model with these arguments"
        raise Error(f"torch-mlir cannot export this model: {failure}", here, help=remedy) from failure
    finally:
        for layer, names in hidden:
            layer._non_persistent_buffers_set = names
    return str(exported)
