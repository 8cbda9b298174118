"""The transform ops that make functions and calls."""

from __future__ import annotations

from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error
from payload_ir.syntax.unsupported import missing_op
from transform_script.language.upstream.translator import Plain, Translator, flag, string, translates

_TENSOR_CASTS = "transform.type_conversion.tensor.cast_shape_dynamic_dims"


@translates("loop.outline", becomes="`outline`", consumes="target")
def _outline(out: Translator, op: Operation) -> None:
    """The function is private, and takes the values that the op updates last."""
    out.bind(op.results, out.call("outline", op.operand("target"), string(op, "func_name") or ""), ["function", "call"])


@translates("func.cast_and_call", becomes="`insert_call`")
def _cast_and_call(out: Translator, op: Operation) -> None:
    """That the function computes what it replaces is your promise. Tensors are cast with or without
    `type_conversion.tensor.cast_shape_dynamic_dims`, and the sizes that a cast promises are checked at run time.
    """
    conversions = [inner for block in op.regions[0].blocks for inner in block]
    out.missing += [missing_op(inner.name, inner.location) for inner in conversions if inner.name != _TENSOR_CASTS]
    symbol = op.find("function_name", SymbolRefAttr)
    if (symbol is None) == (not op.group("function")):
        raise Error(f"`{op.name}` needs either the name of a function or a handle to one", op.location)
    function: Plain = out.call("match_function", symbol.name) if symbol else op.operand("function")
    values = {name: next(iter(op.group(name)), None) for name in ("inputs", "outputs")}
    after = flag(op, "insert_after") or None
    out.bind(
        op.results, out.call("insert_call", function, op.operand("insertion_point"), **values, after=after), ["call"]
    )


@translates(
    "func.replace_func_signature", "func.deduplicate_func_args", becomes="`change_signature`", consumes="module"
)
def _change_signature(out: Translator, op: Operation) -> None:
    """The function must be private and have a body. Its calls are always adjusted, and may be several."""
    name = op.attribute("function_name", SymbolRefAttr).name
    function = out.temporary("function", out.call("match_function", name, within=op.operand("module")))
    if "args_interchange" in op.attributes:
        orders = {"arguments": op.integers("args_interchange"), "results": op.integers("results_interchange")}
        out.run("change_signature", function, **orders)
    else:
        out.run("change_signature", function, merge=True)
    out.follow(op.results[0], op.operand("module"))
    out.bind(op.results[1:], function, ["function"])
