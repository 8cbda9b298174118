from __future__ import annotations

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Indexing
from payload_ir.rewrites.canonicalize.rules import rule
from payload_ir.views.constants import integer_of
from payload_ir.views.indices import as_map, as_value, linear
from payload_ir.views.loops import Loop
from payload_ir.views.reshapes import reassociation_of
from payload_ir.views.shapes import trace_size
from payload_ir.views.structured import Structured, indexing_attributes


@rule("affine.apply", "affine.min", "affine.max")
def simplify(rw, op):
    old = op.attribute("map", AffineMapAttr).value
    forms = list(dict.fromkeys(old.apply([linear(v) for v in op.operands])))
    sign = 1 if op.name == "affine.min" else -1
    for form in reversed(list(forms)):
        if any(other is not form and is_nonnegative((form - other) * sign) for other in forms):
            forms.remove(form)
    if len(forms) == 1 and (op.name != "affine.apply" or not forms[0].terms or forms[0].as_atom in op.operands):
        return as_value(rw, forms[0])
    map, operands = as_map(forms)
    if len(forms) != len(old.results) or set(operands) != set(op.operands):
        rw.set_attribute(op, "map", AffineMapAttr(map))
        rw.set_operands(op, operands)


@rule("tensor.dim", "memref.dim")
def dim(rw, op):
    d = integer_of(op.operands[1])
    if d is not None and 0 <= d < getattr(op.operands[0].type, "rank", 0):
        found = trace_size(op.operands[0], d)
        return None if isinstance(found, tuple) else as_value(rw, found)


@rule("scf.for")
def few_trips(rw, op):
    trips = Loop(op).ranges[0].trips.as_constant
    if trips is not None and trips <= 1 and "unsignedCmp" not in op.attributes:
        return Loop(op).inits if trips < 1 else rw.inline_block(op.body, [op.operands[0], *Loop(op).inits])


@rule("tensor.collapse_shape")
def undo(rw, op):
    e = op.operands[0].defined_by("tensor.expand_shape")
    if e and reassociation_of(e) == reassociation_of(op):
        return e.operands[0]


@rule("linalg.generic")
def unused(rw, op):
    s = Structured(op)
    for r in op.results if len(op.results) > 1 else ():
        p, i = len(s.inputs) + r.position, r.position
        live, todo = set(), [y for j, y in enumerate(s.yielded) if j != i]
        while todo:
            if (v := todo.pop()) not in live:
                live.add(v)
                todo += v.op.operands if v.op and v.op.block is op.body else ()
        if not r.uses and op.body.arguments[p] not in live and all(o.results for o in op.body.without_terminator()):
            rw.set_operands(op.body.terminator, [y for j, y in enumerate(s.yielded) if j != i])
            for o in reversed(op.body.without_terminator()):
                if not any(x.uses for x in o.results):
                    rw.erase(o)
            rw.erase_values([op.body.arguments[p]])
            rw.erase_values([r])
            rw.set_operands(op, {"outputs": s.inits[:i] + s.inits[i + 1 :]})
            rw.set_attribute(
                op,
                "indexing_maps",
                indexing_attributes(Indexing(s.maps[:p] + s.maps[p + 1 :], s.reductions))["indexing_maps"],
            )
            return None
