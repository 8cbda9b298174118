"""An ONNX file as a checked graph, with its weights set apart."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from payload_ir.call_convention.arrays import Array
from payload_ir.support.errors import Error, Location

_MOST_FOLDED_ELEMENTS = 128
"""A tensor this small may be a shape or an axis, whose value the lowering needs. A larger one is a weight."""
_FAILURES = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, TypeError, KeyError)


def read_model(path: Path, here: Location) -> tuple[Any, dict[str, Array]]:
    """The model, in which each weight has become one more input, and those inputs' values."""
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
        weights = _take_weights(model.graph, str(path.parent))
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        return onnx.shape_inference.infer_shapes(model, check_type=True, data_prop=True), weights
    except OSError as failure:
        raise Error(f"cannot read this file: {failure.strerror or failure}", here) from None
    except (DecodeError, *_FAILURES) as failure:
        remedy = "export it again, and keep any file of weights beside it"
        raise Error(f"this is not a valid ONNX model: {str(failure).strip()}", here, help=remedy) from None


def _take_weights(graph: Any, folder: str) -> dict[str, Array]:
    for node in [node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value"]:
        graph.initializer.add().CopyFrom(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
        graph.node.remove(node)
    held = {tensor.name for tensor in graph.initializer}
    for position in reversed(range(len(graph.input))):
        if graph.input[position].name in held:
            del graph.input[position]
    weights = {}
    for position in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[position]
        if np.prod(tensor.dims) > _MOST_FOLDED_ELEMENTS:
            graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            weights[tensor.name] = _array(tensor, folder)
            del graph.initializer[position]
    return weights


def _array(tensor: Any, folder: str) -> Array:
    """From a copy, since a message keeps all that was ever read into it for as long as its model lives."""
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    return np.ascontiguousarray(onnx.numpy_helper.to_array(copy, folder))


def graphs_of(graph: Any) -> list[Any]:
    """It, then the graphs of its branches and loops."""
    graphs = [graph]
    for each in graphs:
        graphs += [attribute.g for node in each.node for attribute in node.attribute if attribute.HasField("g")]
    return graphs


def layer_of(node: Any) -> str:
    """As PyTorch's exporters note it, or else the node's own name."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            try:
                return str(["", *ast.literal_eval(entry.value)][-2])
            except (ValueError, SyntaxError, TypeError, IndexError):
                break
    return ".".join(node.name.split("/")[1:-1]) if node.name.startswith("/") else str(node.name)
