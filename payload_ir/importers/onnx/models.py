"""An ONNX model as a payload."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from torch_mlir.extras import onnx_importer

from payload_ir.builders.sizes import size_of
from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.entry import find_entry
from payload_ir.call_convention.models import MODEL, Model, Tree
from payload_ir.core.attributes import Blob, DenseResourceAttr, StringAttr, TypeAttr
from payload_ir.core.ir import Operation
from payload_ir.core.plain_data import to_attribute
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FunctionType
from payload_ir.core.verify import verify
from payload_ir.importers.elements import Element
from payload_ir.importers.onnx.reading import graphs_of, layer_of, read_model
from payload_ir.importers.onnx.repairs import repaired
from payload_ir.importers.tm_tensor import expand_tm_tensor
from payload_ir.importers.torch_mlir_opt import LoweringFailure, lower, torch_context
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.support.errors import Error, Location

_NODE = re.compile(r"node#\d+")
_REMEDY = "if the model is from PyTorch, import it with `payload_ir.from_torch`"


class _Origins:
    """Gives each node a name that can be found in what torch-mlir prints, and leads back from it."""

    def __init__(self, graph: Any, here: Location) -> None:
        self._here, self._nodes = here, {}
        for number, node in enumerate(node for each in graphs_of(graph) for node in each.node):
            self._nodes[f"node#{number}"] = node.op_type, layer_of(node)
            node.name = f"node#{number}"

    def location(self, name: str) -> Location:
        return self._here._replace(layer=self._nodes.get(name, ("", ""))[1])

    def refusal(self, place: str, reason: object) -> Error:
        found = _NODE.search(place)
        op, layer = self._nodes.get(found[0] if found else "", ("", ""))
        what = (f"ONNX's `{op}`" if op else "this model") + (f" in the layer `{layer}`" if layer else "")
        return Error(f"cannot import {what}: {reason}", self._here, help=_REMEDY)


def import_onnx(path: str | os.PathLike[str]) -> Operation:
    here = Location.of_file(os.fspath(path))
    model, weights = read_model(Path(path), here)
    graph = model.graph
    inputs, origins = list(graph.input)[: len(graph.input) - len(weights)], _Origins(graph, here)
    description = _described(inputs, graph.output, here)
    rewriter = Rewriter()
    try:
        module = lower(_torch_dialect(repaired(model)), "torch-onnx-to-torch-backend-pipeline")
        expand_tm_tensor(rewriter, module)
        verify(module)
    except LoweringFailure as failure:
        raise origins.refusal(failure.place, failure) from None
    except Error as error:
        raise origins.refusal(error.location.layer, error.message) from None
    for op in module.walk():
        op.location = origins.location(op.location.layer)
    function = find_entry(module)
    _put_back(rewriter, function, weights)
    _require_named_sizes_to_agree(rewriter, function, inputs)
    rewriter.set_attribute(function, "sym_name", StringAttr("main"))
    rewriter.set_attribute(function, MODEL, to_attribute(description.to_data()))
    dce(rewriter, module)
    return module


def _torch_dialect(model: Any) -> str:
    model.graph.name = "main"
    try:
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(torch_context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    except Exception as failure:
        raise LoweringFailure(f"torch-mlir says: {failure}") from None
    return str(module.get_asm(enable_debug_info=True))


def _described(inputs: Sequence[Any], outputs: Sequence[Any], here: Location) -> Model:
    def leaf(position: int, value: Any) -> Tree:
        if not value.type.HasField("tensor_type") or not value.type.tensor_type.HasField("shape"):
            raise Error(f"cannot import this model: `{value.name}` is not a tensor of known rank", here)
        return Tree("tensor", position, onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name)

    arguments, results = (tuple(leaf(*item) for item in enumerate(values)) for values in (inputs, outputs))
    names = tuple(value.name for value in inputs)
    named = Tree("tuple", items=results, keys=tuple(value.name for value in outputs))
    return Model(Tree("dict", items=arguments, keys=names), names, results[0] if len(results) == 1 else named)


def _put_back(rewriter: Rewriter, function: Operation, weights: Mapping[str, Array]) -> None:
    """The function's last arguments become constants."""
    arguments = function.body.arguments[len(function.body.arguments) - len(weights) :]
    with rewriter.at_start(function.body):
        for argument, (name, array) in zip(arguments, weights.items(), strict=True):
            attribute = DenseResourceAttr(
                argument.shaped, Blob(name, array.reshape(-1).view("u1").data, array.itemsize)
            )
            rewriter.replace_uses(argument, rewriter.value("arith.constant", (), argument.type, value=attribute))
    rewriter.erase_values(arguments)
    types = (
        tuple(value.type for value in values) for values in (function.body.arguments, function.body.terminator.operands)
    )
    rewriter.set_attribute(function, "function_type", TypeAttr(FunctionType(*types)))


def _require_named_sizes_to_agree(rewriter: Rewriter, function: Operation, inputs: Sequence[Any]) -> None:
    first: dict[str, tuple[Element, str]] = {}
    with rewriter.at_start(function.body):
        for argument, value in zip(function.body.arguments, inputs, strict=True):
            for d, dimension in enumerate(value.type.tensor_type.shape.dim):
                if dimension.dim_param.isidentifier():
                    size = Element.of_index(rewriter, size_of(rewriter, argument, d))
                    name = f"dimension {d} of `{value.name}`"
                    wanted, other = first.setdefault(dimension.dim_param, (size, name))
                    if wanted is not size:
                        size.equals(wanted).require(f"{name} must equal {other}")
