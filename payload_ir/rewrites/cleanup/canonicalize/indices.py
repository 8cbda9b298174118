"""Rules for affine arithmetic, and for the sizes of tensors and buffers."""

from __future__ import annotations

import itertools

from payload_ir.analysis.bounds import choices_of, is_nonnegative
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.requirements import ELEMENT_REQUIREMENTS
from payload_ir.interfaces.shapes import trace_size
from payload_ir.rewrites.assertions import replace_by_checks
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Replacement
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import MAP_OPS, as_map, as_value

_MAX_LEAVES = 32  # composing maps can double their size each time


def _spelled_out(form: Linear, name: str) -> list[Linear]:
    """The choices of a minimum within a minimum, or of a maximum within a maximum."""
    inner = atom.defined_by(name) if isinstance(atom := form.as_atom, Value) and name != "affine.apply" else None
    return choices_of(inner) if inner else [form]


def _has_too_many_divisions(op: Operation) -> bool:
    """Judged from the maps that feed it, since nested divisions are slow to compose only to be thrown away."""
    feeding, leaves = [op], 0
    for each in itertools.islice(feeding, _MAX_LEAVES):
        atoms = (atom for form in each.attribute("map", AffineMapAttr).value.forms for atom in form.terms)
        leaves += sum(1 for atom in atoms if isinstance(atom, Nonlinear) for _ in Linear.atom(atom).leaves())
        feeding += filter(None, (operand.defined_by("affine.apply") for operand in each.operands))
    return leaves > 2 * _MAX_LEAVES


@rule(*MAP_OPS)
def compose_and_simplify(rewriter: Rewriter, op: Operation) -> Replacement:
    if _has_too_many_divisions(op):
        return None
    forms = list(dict.fromkeys(form for choice in choices_of(op) for form in _spelled_out(choice, op.name)))
    if len(list(itertools.islice((leaf for form in forms for leaf in form.leaves()), _MAX_LEAVES))) == _MAX_LEAVES:
        return None
    sign = 1 if op.name == "affine.min" else -1
    for form in forms[::-1]:
        if any(other is not form and is_nonnegative((form - other) * sign) for other in forms):
            forms.remove(form)
    if len(forms) == 1 and (op.name != "affine.apply" or not forms[0].terms or isinstance(forms[0].as_atom, Value)):
        return as_value(rewriter, forms[0])
    map, operands = as_map(forms)
    if len(forms) != len(op.attribute("map", AffineMapAttr).value.results) or set(operands) != set(op.operands):
        rewriter.set_attribute(op, "map", AffineMapAttr(map))
        rewriter.set_operands(op, operands)
    return None


@rule(lambda op: op.has(Trait.SIZE_QUERY))
def ask_where_the_size_comes_from(rewriter: Rewriter, op: Operation) -> Replacement:
    source, dimension = op.operands[0], integer_of(op.operands[1])
    if dimension is None or not isinstance(source.type, ShapedType) or not 0 <= dimension < source.type.rank:
        return None
    found = trace_size(source, dimension)
    if not isinstance(found, tuple):
        return as_value(rewriter, found)
    if found[0] is not source:
        rewriter.set_operands(op, [found[0], constant(rewriter, found[1], op.result.type)])
    return None


@rule(lambda op: ELEMENT_REQUIREMENTS.find(op) is not None)
def keep_only_the_checks(rewriter: Rewriter, op: Operation) -> None:
    replace_by_checks(rewriter, op)
