"""The ONNX ops that torch-mlir lowers wrongly: each is written with others, or refused."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import onnx
from onnx import TensorProto

from payload_ir.importers.onnx.reading import graphs_of
from payload_ir.importers.torch_mlir_opt import LoweringFailure

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_FLOATS = (*_HALVES, TensorProto.FLOAT, TensorProto.DOUBLE)
_END = 2**63 - 1
_WRONG = "torch-mlir computes it wrongly"
_MANY_ROUNDINGS = """AveragePool GlobalAveragePool GlobalLpPool LpPool CumSum Softmax LogSoftmax LRN Gelu Mish Softplus
    LayerNormalization RMSNormalization GroupNormalization InstanceNormalization BatchNormalization ReduceSum ReduceMean
    ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare Sigmoid Resize"""
"""torch-mlir computes these in the type of their operands, where 16 bits are too few."""
_UNSIGNED = (TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32)
_BY_SIGN = "Abs Sign Div Mod Pow Clip Max Min ReduceMax ReduceMin ArgMax ArgMin TopK MaxPool"
"""It may take the operands of these as signed."""


class _Rewrite:
    """The nodes that take one node's place. They have its name, so they lead back to it."""

    def __init__(self, node: Any, types: dict[str, Any], constants: dict[str, Any]) -> None:
        self.node, self.nodes, self._types, self._constants = node, list[Any](), types, constants
        self.attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}

    def input(self, position: int) -> str:
        """Empty if it is left out."""
        return str(self.node.input[position]) if position < len(self.node.input) else ""

    def numbers(self, position: int) -> list[int]:
        """Those of an input. None are given unless it is a constant."""
        tensor = self._constants.get(self.input(position))
        return [] if tensor is None else list(map(int, onnx.numpy_helper.to_array(tensor).flat))

    def element(self, name: str) -> int:
        return int(self._types[name].elem_type) if name in self._types else TensorProto.UNDEFINED

    def shape(self, name: str) -> list[int]:
        """0 stands for a size that is not known."""
        return [size.dim_value for size in self._types[name].shape.dim] if name in self._types else []

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"{self.node.output[0]}#{len(self._types)}"
        self._types[output] = onnx.TypeProto.Tensor(elem_type=attributes.get("to"))
        self.nodes.append(onnx.helper.make_node(op_type, inputs, [output], self.node.name, **attributes))
        return output

    def constant(self, numbers: Any, element: int) -> str:
        shape, listed = ([len(numbers)], numbers) if isinstance(numbers, list) else ([], [numbers])
        return self.op("Constant", value=onnx.helper.make_tensor("", element, shape, listed))

    def sliced(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", x, *(self.constant([n], TensorProto.INT64) for n in (start, end, axis, step)))

    def result(self, name: str, position: int = 0) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [name], [self.node.output[position]], self.node.name))


def _widen(r: _Rewrite) -> None:
    narrow, name = r.element(r.input(0)), r.node.op_type
    if narrow in _HALVES and name in _MANY_ROUNDINGS.split():
        _computed_in(r, narrow, TensorProto.FLOAT)
    elif narrow == TensorProto.UINT64 and name in _BY_SIGN.split():
        raise LoweringFailure(f"{_WRONG} on uint64", r.node.name)
    elif narrow in _UNSIGNED and name in _BY_SIGN.split():
        _computed_in(r, narrow, TensorProto.FLOAT if name == "MaxPool" else TensorProto.INT64)


def _computed_in(r: _Rewrite, narrow: int, element: int) -> None:
    wide = onnx.NodeProto()
    wide.CopyFrom(r.node)
    wide.input[:] = [r.op("Cast", x, to=element) if r.element(x) == narrow else x for x in r.node.input]
    wide.output[:] = [name and f"{name}#wide" for name in r.node.output]
    r.nodes.append(wide)
    for position, name in enumerate(r.node.output):
        if name:
            r.result(r.op("Cast", wide.output[position], to=r.element(name)), position)


def _gelu(r: _Rewrite) -> None:
    """torch-mlir's sqrt(2 / pi) is wrong from its fourth digit."""
    if r.attributes.get("approximate") == b"tanh":
        x = r.input(0)
        cubic, scale, one, half = (r.constant(n, r.element(x)) for n in (0.044715, math.sqrt(2 / math.pi), 1, 0.5))
        inner = r.op("Add", x, r.op("Mul", r.op("Mul", r.op("Mul", x, x), x), cubic))
        r.result(r.op("Mul", r.op("Mul", x, half), r.op("Add", r.op("Tanh", r.op("Mul", inner, scale)), one)))


def _clip(r: _Rewrite) -> None:
    """torch-mlir's loses NaN."""
    x = r.input(0)
    for position, name, passes in ((1, "min", "Less"), (2, "max", "Greater")):
        if (
            bound := r.constant(r.attributes[name], r.element(r.input(0)))
            if name in r.attributes
            else r.input(position)
        ):
            x = r.op("Where", r.op(passes, x, bound), bound, x)
    r.result(x)


def _extremum(r: _Rewrite) -> None:
    """torch-mlir's loses NaN."""
    best, *others = r.node.input
    if r.element(best) in _FLOATS:
        for x in others:
            wins = r.op("Greater" if r.node.op_type == "Max" else "Less", x, best)
            best = r.op("Where", r.op("Or", wins, r.op("IsNaN", x)), x, best)
        r.result(best)


def _log_sum_exp(r: _Rewrite) -> None:
    """torch-mlir's overflows. Here the maximum is taken off first, unless it is infinite."""
    x, *axes = r.node.input
    if (element := r.element(x)) not in _FLOATS:
        raise LoweringFailure(f"{_WRONG} on integers", r.node.name)

    def shift(**changes: int) -> str:
        greatest = r.op("ReduceMax", *r.node.input, **r.attributes | changes)
        return r.op("Where", r.op("IsNaN", r.op("Sub", greatest, greatest)), r.constant(0, element), greatest)

    powers = r.op("Exp", r.op("Sub", x, shift(keepdims=1)))
    r.result(r.op("Add", r.op("ReduceLogSum", powers, *axes, **r.attributes), shift()))


def _sign(r: _Rewrite) -> None:
    """torch-mlir's loses NaN."""
    if r.element(x := r.input(0)) in _FLOATS:
        r.result(r.op("Where", r.op("IsNaN", x), x, r.op("Sign", x)))


def _dequantize(r: _Rewrite) -> None:
    """torch-mlir's ignores the axis."""
    x, scale, zero = map(r.input, range(3))
    if r.attributes.get("block_size"):
        raise LoweringFailure("it has a scale for each block", r.node.name)

    def along_axis(name: str) -> str:
        rank = len(r.shape(x))
        later = rank - 1 - r.attributes.get("axis", 1) % rank if rank and r.shape(name) else 0
        wide = r.op("Cast", name, to=TensorProto.FLOAT)
        return r.op("Reshape", wide, r.constant([-1] + [1] * later, TensorProto.INT64)) if later else wide

    centred = r.op("Cast", x, to=TensorProto.FLOAT)
    centred = r.op("Sub", centred, along_axis(zero)) if zero else centred
    r.result(r.op("Cast", r.op("Mul", centred, along_axis(scale)), to=r.element(r.node.output[0])))


def _depth_to_space(r: _Rewrite) -> None:
    """torch-mlir's puts elements in the wrong places."""
    x, block = r.input(0), r.attributes["blocksize"]
    _, channels, height, width = r.shape(x) or [0] * 4
    if not channels * height * width:
        raise LoweringFailure(f"{_WRONG}, and its sizes are not known", r.node.name)
    channels //= block * block
    is_by_column = r.attributes.get("mode") == b"CRD"
    split = [-1, channels, block, block] if is_by_column else [-1, block, block, channels]
    x = r.op("Reshape", x, r.constant([*split, height, width], TensorProto.INT64))
    x = r.op("Transpose", x, perm=[0, 1, 4, 2, 5, 3] if is_by_column else [0, 3, 4, 1, 5, 2])
    r.result(r.op("Reshape", x, r.constant([-1, channels, height * block, width * block], TensorProto.INT64)))


def _negate(r: _Rewrite) -> None:
    """torch-mlir's takes integers through floats."""
    if (element := r.element(r.input(0))) not in _FLOATS:
        r.result(r.op("Sub", r.constant(0, element), r.input(0)))


def _reciprocal(r: _Rewrite) -> None:
    """torch-mlir's fails on zero."""
    r.result(r.op("Div", r.constant(1, r.element(r.input(0))), r.input(0)))


def _pad(r: _Rewrite) -> None:
    """torch-mlir's fails on negative amounts, which cut."""
    if r.attributes.get("mode") == b"wrap":
        raise LoweringFailure("torch-mlir never finishes its mode `wrap`", r.node.name)
    x, amounts = r.input(0), r.numbers(1)
    axes = r.numbers(3) if r.input(3) else range(len(amounts) // 2)
    if min(amounts, default=0) >= 0 or 2 * len(axes) != len(amounts):
        return
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
        x = r.sliced(x, axis, max(-before, 0), after if after < 0 else _END)
    if max(amounts) > 0:
        added = r.constant([max(amount, 0) for amount in amounts], TensorProto.INT64)
        x = r.op("Pad", x, added, *r.node.input[2:], **r.attributes)
    r.result(x)


def _slice(r: _Rewrite) -> None:
    """torch-mlir's fails where a reversed slice starts past the end. That one is cut forwards, and then reversed."""
    x, starts = r.input(0), r.numbers(1)
    columns = r.numbers(3) if r.input(3) else range(len(starts)), starts, r.numbers(2), r.numbers(4)
    if len(set(map(len, columns))) > 1:
        return
    cuts, sizes = list(zip(*columns, strict=True)), r.shape(x)
    past = [axis for axis, start, _, step in cuts if step < 0 and start >= (sizes[axis] if sizes else 0)]
    if not past:
        return
    for axis, start, end, step in cuts:
        if axis in past:
            x = r.sliced(x, axis, _END if end == -1 else min(end + 1, _END), min(start + 1, _END))
            start, end = -1, -_END
        x = r.sliced(x, axis, start, end, step)
    r.result(x)


def _refused(reason: str, applies: Callable[[_Rewrite], object] = lambda _: True) -> Callable[[_Rewrite], None]:
    def refuse(r: _Rewrite) -> None:
        if applies(r):
            raise LoweringFailure(reason, r.node.name)

    return refuse


_RANDOM = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
_UNTRUSTED = "Det DynamicQuantizeLinear GridSample HammingWindow LpNormalization NonMaxSuppression QLinearMatMul STFT"
_REPAIRS: dict[str, Callable[[_Rewrite], None]] = {
    "Gelu": _gelu,
    "Clip": _clip,
    "DepthToSpace": _depth_to_space,
    "Neg": _negate,
    "Reciprocal": _reciprocal,
    "Mod": _refused(f"{_WRONG} on floats", lambda r: r.element(r.input(0)) in _FLOATS),
    "DequantizeLinear": _dequantize,
    **dict.fromkeys(_RANDOM.split(), _refused("it draws random numbers")),
    **dict.fromkeys(_UNTRUSTED.split(), _refused(_WRONG)),
    "ReduceLogSumExp": _log_sum_exp,
    "Max": _extremum,
    "Min": _extremum,
    "Sign": _sign,
    "Pad": _pad,
    "Slice": _slice,
    "ScatterElements": _refused(f"{_WRONG} with means", lambda r: r.attributes.get("reduction") == b"mean"),
    "SpaceToDepth": _refused(f"{_WRONG} in the mode `CRD`", lambda r: r.attributes.get("mode") == b"CRD"),
    **dict.fromkeys(
        ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"),
        _refused(f"{_WRONG} with weights", lambda r: r.input(2)),
    ),
    "LSTM": _refused(f"{_WRONG} with peepholes", lambda r: r.input(7)),
    "AveragePool": _refused(
        f"{_WRONG} with both `ceil_mode` and `count_include_pad`",
        lambda r: r.attributes.get("ceil_mode") and r.attributes.get("count_include_pad"),
    ),
}


def repaired(model: Any) -> Any:
    """`model` has had its types inferred, and so has the result."""
    for rule in (_widen, lambda r: _REPAIRS.get(r.node.op_type, lambda _: None)(r)):
        graphs = graphs_of(model.graph)
        types = {value.name: value.type.tensor_type for g in graphs for value in (*g.input, *g.value_info, *g.output)}
        constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        for tensor in constants.values():
            types[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
        for graph in reversed(graphs):
            rewrites = [_Rewrite(node, types, constants) for node in graph.node]
            for rewrite in rewrites:
                rule(rewrite)
            nodes = [node for rewrite in rewrites for node in rewrite.nodes or [rewrite.node]]
            count = len(graph.node)
            graph.node.extend(nodes)
            del graph.node[:count]
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return model
