"""A value that nothing may depend on."""

from payload_ir.core.attributes import DialectAttr
from payload_ir.core.definition import ANY, Trait, always
from payload_ir.dialects.declare import Kind, instance, op

op(
    "ub.poison",
    "attr-dict (`<` $value^ `>`)? `:` type($result)",
    results={"result": ANY},
    properties={"value": Kind(instance("a kind of poison", DialectAttr), default=DialectAttr("ub.poison"))},
    traits={Trait.CONSTANT},
)
op("ub.unreachable", "attr-dict", traits={Trait.TERMINATOR}, may_trap=always)
