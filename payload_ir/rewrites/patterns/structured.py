"""Sparing a structured op an operand, or the op after it."""

from __future__ import annotations

from payload_ir.analysis.bodies import contraction_body
from payload_ir.analysis.combiners import combiner_of
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.cleanup.canonicalize.structured import drop_a_needless_input, drop_an_unused_result
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.symbolic.constants import splat_of

OPERANDS = pattern_set("needless_operands", "A `linalg.generic` loses the inputs that repeat another operand.")
ADDITIONS = pattern_set(
    "add_into_products", "A product that starts from zero starts from what is added to it, as one more term of its sum."
)
OPERANDS.on("linalg.generic")(drop_a_needless_input)
OPERANDS.on("linalg.generic")(drop_an_unused_result)


@OPERANDS.on("linalg.generic")
def read_an_input_as_the_output_that_it_is(rewriter: Rewriter, op: Operation) -> None:
    view = Structured(op)
    pairs, arguments = list(zip(op.operands, view.maps, strict=True)), op.body.arguments
    for position, (init, map) in enumerate(pairs[len(view.inputs) :], len(view.inputs)):
        if is_tensor(init.type) and map.is_permutation and (first := pairs.index((init, map))) < len(view.inputs):
            rewriter.replace_uses(arguments[first], arguments[position])


def _is_all_zero(tensor: Value) -> bool:
    fill = tensor.defined_by("linalg.fill")
    element = splat_of(fill.operand("inputs") if fill else tensor)
    return element is not None and element.value == 0


@ADDITIONS.on("linalg.add")
def start_a_product_from_what_is_added(rewriter: Rewriter, op: Operation) -> Replacement:
    terms = op.group("inputs")
    for product, other in (terms, terms[::-1]):
        maker = product.op
        if maker is None or not is_structured(maker) or len(product.uses) > 1 or product.type != other.type:
            continue
        view = Structured(maker)
        combiner = combiner_of(view, 0) if contraction_body(view) else None
        if combiner and combiner.kind == "add" and _is_all_zero(*view.inits) and dominates(other, maker):
            drop_promises(rewriter, combiner.op)
            rewriter.set_operand(maker, len(view.inputs), other)
            return product
    return None
