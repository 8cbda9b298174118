"""An op that has no lowering here goes to torch-mlir, on its own. What comes back is tried against PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from payload_ir import evaluate
from payload_ir.call_convention.entry import find_entry
from payload_ir.core.ir import Operation, Value
from payload_ir.importers.pytorch.dtypes import Unsupported, element_type
from payload_ir.importers.pytorch.tensors import Builder, shape_of
from payload_ir.importers.torch_mlir_opt import LoweringFailure, lower, torch_context
from payload_ir.support.errors import Error

_TRUSTED_DTYPES = (torch.float32, torch.float64, torch.int32, torch.int64, torch.bool)
_PASSES = ("func.func(torch-match-quantized-custom-ops)", "torchdynamo-export-to-torch-backend-pipeline")
_REMEDY = "write it with other ops, or use `torch.compile`, which leaves it to PyTorch"


def delegate(b: Builder, inputs: dict[Any, Any]) -> Any:
    """The results of `b.node`, given the value of each node that it reads."""
    node = b.node
    traced = node.meta["val"]
    results = list(traced) if isinstance(traced, tuple | list) else [traced]
    for tensor in (*results, *(source.meta["val"] for source in inputs)):
        if not isinstance(tensor, torch.Tensor):
            raise Unsupported("it has no lowering", _REMEDY)
        element_type(tensor.dtype)
        if tensor.dtype not in _TRUSTED_DTYPES or not all(isinstance(size, int) for size in shape_of(tensor.shape)):
            raise Unsupported("it has no lowering for these dtypes or for dynamic sizes", _REMEDY)
    graph = _alone(node, inputs, results)
    try:
        module = lower(_torch_dialect(graph), *_PASSES)
        _try_out(module, graph, [source.meta["val"] for source in inputs])
    except (LoweringFailure, Error) as failure:
        reason = failure.message if isinstance(failure, Error) else failure
        raise Unsupported(f"it has no lowering ({reason})", _REMEDY) from None
    values = _inlined(b, find_entry(module), [tensor.value for tensor in inputs.values()])
    tensors = [b.tensor(value, result.shape, result.dtype) for value, result in zip(values, results, strict=True)]
    return tensors if isinstance(traced, tuple | list) else tensors[0]


def _alone(node: Any, inputs: dict[Any, Any], results: list[Any]) -> Any:
    graph, copies = torch.fx.Graph(), {}
    for source in inputs:
        copies[source] = graph.placeholder(source.name)
        copies[source].meta["val"] = source.meta["val"]
    outputs = [graph.node_copy(node, copies.__getitem__)]
    if isinstance(node.meta["val"], tuple | list):
        outputs = [torch.fx.Proxy(outputs[0])[position].node for position in range(len(results))]
        for output, result in zip(outputs, results, strict=True):
            output.meta["val"] = result
    graph.output(tuple(outputs))
    return graph


def _torch_dialect(graph: Any) -> str:
    from torch_mlir.extras.fx_importer import FxImporter

    importer = FxImporter(context=torch_context())
    try:
        importer.import_stateless_graph(graph)
    except Exception as failure:
        raise LoweringFailure(f"torch-mlir says: {failure}") from None
    return str(importer.module)


def _try_out(module: Operation, graph: Any, traced: list[Any]) -> None:
    random = torch.Generator().manual_seed(0)
    samples = [
        torch.rand(t.shape, dtype=t.dtype, generator=random)
        if t.is_floating_point()
        else torch.randint(0, 2, t.shape, dtype=t.dtype, generator=random)
        for t in traced
    ]
    try:
        wanted = torch.fx.GraphModule({}, graph)(*samples)
    except (RuntimeError, IndexError):
        raise LoweringFailure("torch-mlir's result could not be checked") from None
    function = evaluate.prepare(module)
    for got, result in zip(function.signature.observe(function, [s.numpy() for s in samples]), wanted, strict=True):
        if got.shape != result.shape or not np.allclose(got, result.numpy(), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise LoweringFailure("torch-mlir's result differs from PyTorch's")


def _inlined(b: Builder, function: Operation, arguments: list[Value]) -> list[Value]:
    values = dict(zip(function.body.arguments, arguments, strict=True))
    for op in function.body.without_terminator():
        for inner in b.rewriter.clone(op, values).walk():
            inner.location = b.rewriter.location
    return [values[value] for value in function.body.terminator.operands]
