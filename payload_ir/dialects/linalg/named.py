"""The table of named ops: each one's loops, indexing maps and body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from attrs import frozen

from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, Attribute, DenseArrayAttr, DialectAttr
from payload_ir.core.definition import DEFINITIONS, Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.dialects.linalg.scalars import ARITIES, UNARY, apply_function, convert, element_in_body
from payload_ir.interfaces.flags import hand_down_fast_flags

Attributes = Mapping[str, Attribute]
Body = Callable[[Rewriter, Sequence[Value], Attributes], Value]
"""Builds the element to yield, from an element of each operand."""


@frozen
class NamedOp:
    inputs: int | None  # None if the op's `kind` says
    indexing: Callable[[Operation], Indexing]
    body: Body
    windows: int = 0  # how many strides and dilations it has


# An op is written "loops: operand operand operand", a letter per loop. Loops that the last operand lacks are
# reductions. A capital is a sliding window: `W` is w * stride + z * dilation.
_WINDOWS = {"D": "dx", "H": "hy", "W": "wz"}

MATMULS = {
    "matmul": "mnk: mk kn mn",
    "batch_matmul": "bmnk: bmk bkn bmn",
    "batch_reduce_matmul": "bmnk: bmk bkn mn",
}
"""Their `indexing_maps` attribute may override these maps."""

_PRODUCTS = {
    "dot": "k: k k ",
    "matvec": "mk: mk k m",
    "vecmat": "nk: k kn n",
    "batch_matvec": "bmk: bmk bk bm",
    "batch_vecmat": "bnk: bk bkn bn",
    "mmt4d": "mnkpqr: mkpr nkqr mnpq",
    "batch_mmt4d": "bmnkpqr: bmkpr bnkqr bmnpq",
}
_UNSTRIDED_CONVOLUTIONS = {"conv_1d": "wz: W z w", "conv_2d": "hwyz: HW yz hw", "conv_3d": "dhwxyz: DHW xyz dhw"}
_CONVOLUTIONS = {
    "conv_1d_nwc_wcf": "nwfzc: nWc zcf nwf",
    "conv_1d_ncw_fcw": "nfwcz: ncW fcz nfw",
    "conv_2d_nhwc_hwcf": "nhwfyzc: nHWc yzcf nhwf",
    "conv_2d_nhwc_fhwc": "nhwfyzc: nHWc fyzc nhwf",
    "conv_2d_nchw_fchw": "nfhwcyz: ncHW fcyz nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcyz: ngcHW fgcyz ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcyz: ngcHW gfcyz ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgfyzc: nHWgc gfyzc nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwfxyzc: nDHWc xyzcf ndhwf",
    "conv_3d_ncdhw_fcdhw": "nfdhwcxyz: ncDHW fcxyz nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwcz: nWc zc nwc",
    "depthwise_conv_1d_ncw_cw": "nwcz: ncW cz ncw",
    "depthwise_conv_1d_nwc_wcm": "nwcmz: nWc zcm nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwcyz: nHWc yzc nhwc",
    "depthwise_conv_2d_nchw_chw": "nhwcyz: ncHW cyz nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmyz: nHWc yzcm nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwxyzc: nDHWc xyzc ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwxyzc: ncDHW cxyz ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmxyzc: nDHWc xyzcm ndhwcm",
}
_QUANTIZED_CONVOLUTIONS = (
    "conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwgc_gfhwc",
    "conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm",
)  # fmt: skip
_POOLINGS = {
    "nwc": ("nwcz: nWc z nwc", "sum max min max_unsigned min_unsigned"),
    "ncw": ("ncwz: ncW z ncw", "sum max"),
    "nhwc": ("nhwcyz: nHWc yz nhwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwyz: ncHW yz nchw", "sum max"),
    "ndhwc": ("ndhwcxyz: nDHWc xyz ndhwc", "sum max min"),
}
_ELEMENTWISE = (*UNARY, "add", "sub", "mul", "div", "div_unsigned", "max", "min", "powf", "select")
_FUNCTIONS = {"sum": "add", "max": "max_signed", "min": "min_signed"}  # where an op's name is not its function's


@cache
def spelled_indexing(spelling: str, strides: tuple[int, ...] = (), dilations: tuple[int, ...] = ()) -> Indexing:
    loops, operands = spelling.split(": ")
    letters = {letter: dim(position) for position, letter in enumerate(loops)}
    for number, window in enumerate(filter(str.isupper, operands)):
        position, offset = (letters[letter] for letter in _WINDOWS[window])
        letters[window] = position * (strides[number] if strides else 1) + offset * (
            dilations[number] if dilations else 1
        )
    words = operands.split(" ")
    maps = tuple(AffineMap.of(len(loops), [letters[letter] for letter in word]) for word in words)
    return Indexing(maps, tuple(loop not in words[-1] for loop in loops))


def given_maps(op: Operation) -> tuple[AffineMap, ...]:
    """The op's `indexing_maps`; empty if it has none."""
    found = op.attributes.get("indexing_maps")
    items = found.items if isinstance(found, ArrayAttr) else ()
    return tuple(item.value for item in items if isinstance(item, AffineMapAttr))


def _fixed(spelling: str, op: Operation) -> Indexing:
    return spelled_indexing(spelling)


def _strided(spelling: str, op: Operation) -> Indexing:
    return spelled_indexing(spelling, op.integers("strides"), op.integers("dilations"))


def _overridable(spelling: str, op: Operation) -> Indexing:
    default = spelled_indexing(spelling)
    return Indexing(given_maps(op) or default.maps, default.reductions)


def _contract(op: Operation) -> Indexing:
    maps = given_maps(op)
    return Indexing(maps, tuple(loop not in maps[-1].used_dims for loop in range(maps[-1].dims)))


@cache
def _identities(rank: int, operands: int) -> Indexing:
    return Indexing((AffineMap.identity(rank),) * operands, (False,) * rank)


def pointwise(op: Operation) -> Indexing:
    return _identities(op.operands[-1].shaped.rank, len(op.operands))


def _fill(op: Operation) -> Indexing:
    maps, reductions = pointwise(op)
    return Indexing((AffineMap.projection(len(reductions), ()), maps[-1]), reductions)


def _elementwise(op: Operation) -> Indexing:
    maps, reductions = pointwise(op)
    return Indexing(given_maps(op) or maps, reductions)


def _transpose(op: Operation) -> Indexing:
    order = op.integers("permutation")
    rank = len(order)
    return Indexing((AffineMap.projection(rank, order).inverse(), AffineMap.identity(rank)), (False,) * rank)


def _broadcast(op: Operation) -> Indexing:
    rank, added = op.operand("init").shaped.rank, op.integers("dimensions")
    kept = AffineMap.projection(rank, (loop for loop in range(rank) if loop not in added))
    return Indexing((kept, AffineMap.identity(rank)), (False,) * rank)


def _is_unsigned(attributes: Attributes) -> bool:
    return attributes.get("cast") == DialectAttr("linalg.type_fn", "cast_unsigned")


def _multiply_add(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    *factors, total = elements
    factors = [convert(rewriter, factor, total.type, _is_unsigned(attributes)) for factor in factors]
    return apply_function(rewriter, "add", [total, apply_function(rewriter, "mul", factors)])


def _signed_multiply_add(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    return _multiply_add(rewriter, elements, {})


def _quantized_multiply_add(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    left, right, left_zero, right_zero, total = elements
    factors = [
        apply_function(rewriter, "sub", [convert(rewriter, each, total.type) for each in pair])
        for pair in ((left, left_zero), (right, right_zero))
    ]
    return _multiply_add(rewriter, [*factors, total], {})


def _with_zero_points(spelling: str) -> str:
    """Two scalars come before the result."""
    return "   ".join(spelling.rsplit(" ", 1))


def _pool(function: str, rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    element, _, total = elements
    return apply_function(rewriter, function, [total, convert(rewriter, element, total.type, "unsigned" in function)])


def _function(function: str, rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    return apply_function(rewriter, function, elements[:-1])


def function_of(attributes: Attributes) -> str:
    """The function that a `linalg.elementwise` applies."""
    kind = attributes.get("kind")
    return (kind.body or "").strip() if isinstance(kind, DialectAttr) else ""


def _function_by_kind(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    return apply_function(rewriter, function_of(attributes), elements[:-1])


def _copy(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    return convert(rewriter, elements[0], elements[1].type, _is_unsigned(attributes))


def _first(rewriter: Rewriter, elements: Sequence[Value], attributes: Attributes) -> Value:
    return elements[0]


def _table() -> dict[str, NamedOp]:
    table = {
        "fill": NamedOp(1, _fill, _first),
        "copy": NamedOp(1, pointwise, _copy),
        "transpose": NamedOp(1, _transpose, _first),
        "broadcast": NamedOp(1, _broadcast, _first),
        "contract": NamedOp(2, _contract, _multiply_add),
        "elementwise": NamedOp(None, _elementwise, _function_by_kind),
    }
    for name in _ELEMENTWISE:
        function = _FUNCTIONS.get(name, name)
        table[name] = NamedOp(ARITIES[function], pointwise, partial(_function, function))
    for name, spelling in MATMULS.items():
        table[name] = NamedOp(2, partial(_overridable, spelling), _multiply_add)
    for name, spelling in (_PRODUCTS | _UNSTRIDED_CONVOLUTIONS).items():
        table[name] = NamedOp(2, partial(_fixed, spelling), _signed_multiply_add)
    for name, spelling in _CONVOLUTIONS.items():
        table[name] = NamedOp(2, partial(_strided, spelling), _signed_multiply_add, sum(map(str.isupper, spelling)))
    for name in ("matmul", "batch_matmul"):
        table[f"quantized_{name}"] = NamedOp(
            4, partial(_fixed, _with_zero_points(MATMULS[name])), _quantized_multiply_add
        )
    for name in _QUANTIZED_CONVOLUTIONS:
        indexing = partial(_strided, _with_zero_points(_CONVOLUTIONS[name]))
        table[f"{name}_q"] = NamedOp(4, indexing, _quantized_multiply_add, table[name].windows)
    for layout, (spelling, kinds) in _POOLINGS.items():
        for kind in kinds.split():
            body = partial(_pool, _FUNCTIONS.get(kind, kind))
            table[f"pooling_{layout}_{kind}"] = NamedOp(2, partial(_strided, spelling), body, len(layout) - 2)
    return {f"linalg.{name}": entry for name, entry in table.items()}


NAMED_OPS: Mapping[str, NamedOp] = _table()


def add_body(rewriter: Rewriter, op: Operation) -> None:
    block = rewriter.add_block(op.regions[0], [element_in_body(operand.type) for operand in op.operands])
    with rewriter.at_end(block):
        rewriter.create("linalg.yield", [NAMED_OPS[op.name].body(rewriter, block.arguments, op.attributes)])
    hand_down_fast_flags(rewriter, op, op)


def build_named(
    rewriter: Rewriter, name: str, inputs: Sequence[Value], init: Value, **attributes: Attribute
) -> Operation:
    """Any op of the table with its body: `build_named(rewriter, "linalg.matmul", [a, b], c)`."""
    ins, outs = (group.name for group in DEFINITIONS[name].operands)
    types = [init.type] if isinstance(init.type, TensorType) else []
    op = rewriter.create(name, {ins: inputs, outs: [init]}, types, attributes, regions=1)
    add_body(rewriter, op)
    return op


def build_transpose(rewriter: Rewriter, source: Value, init: Value, permutation: Sequence[int]) -> Operation:
    """Dimension `i` of the result is dimension `permutation[i]` of `source`."""
    return build_named(rewriter, "linalg.transpose", [source], init, permutation=DenseArrayAttr(tuple(permutation)))
