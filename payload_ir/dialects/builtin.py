"""The module, and the ops that belong to no dialect of their own."""

from __future__ import annotations

from payload_ir.core.definition import ANY, Trait
from payload_ir.core.ir import Block, Operation
from payload_ir.core.types import IntegerType
from payload_ir.dialects.declare import STRING, SYMBOL_NAME, op, require


def _give_block(module: Operation) -> None:
    if not module.regions[0].blocks:
        module.regions[0].append(Block())


def _verify_module(module: Operation) -> None:
    require(module, module.regions[0].blocks and not module.body.arguments, "needs one block, with no arguments")
    for name in module.attributes.keys() - {"sym_name", "sym_visibility"}:
        require(module, "." in name, f"needs a dialect's prefix on its attribute `{name}`, as in `my.{name}`")


op(
    "builtin.module",
    "($sym_name^)? attr-dict-with-keyword $bodyRegion",
    properties={"sym_name?": SYMBOL_NAME, "sym_visibility?": STRING},
    regions=["bodyRegion"],
    traits={Trait.ISOLATED, Trait.SYMBOL, Trait.SYMBOL_TABLE, Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR},
    effects=lambda op: None,
    finish=_give_block,
    verify=_verify_module,
)
op(
    "builtin.unrealized_conversion_cast",
    "($inputs^ `:` type($inputs))? `to` type($outputs) attr-dict",
    operands={"inputs*": ANY},
    results={"outputs*": ANY},
    verify=lambda op: require(op, op.results, "needs at least one result"),
    fold=lambda op: op.operands if [v.type for v in op.operands] == [v.type for v in op.results] else None,
)


def changes_only_sign(cast: Operation) -> bool:
    """Whether an unrealized cast is from one integer to another of its width, whose bits it keeps."""
    match [value.type for value in cast.operands], [value.type for value in cast.results]:
        case [IntegerType() as source], [IntegerType() as result]:
            return source.width == result.width
    return False
