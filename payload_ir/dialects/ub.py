"""A value that nothing may depend on."""

from payload_ir.core.attributes import DialectAttr
from payload_ir.core.definition import ANY, Trait, always
from payload_ir.dialects.declare import ATTRIBUTE, op

op(
    "ub.poison",
    "attr-dict (`<` $value^ `>`)? `:` type($result)",
    results={"result": ANY},
    properties={"value": ATTRIBUTE.defaulting(DialectAttr("ub.poison"))},
    traits={Trait.CONSTANT},
)
op("ub.unreachable", "attr-dict", traits={Trait.TERMINATOR}, may_trap=always)
