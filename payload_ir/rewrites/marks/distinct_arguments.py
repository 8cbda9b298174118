"""Marks buffer arguments as sharing no memory. The engines then refuse arrays that overlap."""

from __future__ import annotations

from payload_ir.analysis.call_graph import CallGraph
from payload_ir.core.attributes import UNIT, ArrayAttr, Attribute, DictionaryAttr
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import name_of
from payload_ir.core.types import is_memref
from payload_ir.interfaces.arguments import NO_ALIAS
from payload_ir.interfaces.transfers import READ, WRITE, Transfer


def assume_distinct_arguments(rewriter: Rewriter, root: Operation) -> None:
    """For the functions that nothing in the module calls, if their loops transfer to or from several arguments."""
    module = [root, *root.ancestors()][-1]
    graph = CallGraph(module)
    passed = {str(op.attributes["value"])[1:] for op in module.walk() if op.name == "func.constant"}
    for function in (op for op in root.walk() if op.name == "func.func" and op.regions[0].blocks):
        arguments = function.body.arguments
        transfers = (op for op in function.walk() if op.name in (READ, WRITE) and op.parent is not function)
        used = {base for op in transfers if (base := Transfer(op).base) in arguments and is_memref(base.type)}
        if len(used) > 1 and not graph.calls_to[function] and name_of(function) not in passed:
            listed = function.find("arg_attrs", ArrayAttr)
            old = listed.items if listed else [DictionaryAttr(())] * len(arguments)
            new = (_marked(item) if is_memref(value.type) else item for item, value in zip(old, arguments, strict=True))
            rewriter.set_attribute(function, "arg_attrs", ArrayAttr(tuple(new)))


def _marked(attributes: Attribute) -> Attribute:
    assert isinstance(attributes, DictionaryAttr)
    return DictionaryAttr(tuple(sorted({**dict(attributes.entries), NO_ALIAS: UNIT}.items())))
