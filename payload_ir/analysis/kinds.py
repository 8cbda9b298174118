"""What kind of work a structured op is, from its indexing maps and its body alone."""

from __future__ import annotations

import enum

from payload_ir.analysis.combiners import KINDS, accumulation_of
from payload_ir.interfaces.structured import Structured


class Kind(enum.Enum):
    """Each structured op is of just one."""

    CONTRACTION = "contraction"
    CONVOLUTION = "convolution"
    POOLING = "pooling"
    REDUCTION = "reduction"
    ELEMENTWISE = "elementwise"
    COPY = "copy"
    FILL = "fill"


def varying_inputs(structured: Structured) -> list[int]:
    """The positions of the inputs that it reads more than one element of."""
    return [i for i, map in enumerate(structured.input_maps) if structured.reads(i) and map.used_dims]


def kind_of(structured: Structured) -> Kind:
    read = varying_inputs(structured)
    if not any(structured.reductions):
        return Kind.ELEMENTWISE if structured.op.body.without_terminator() else Kind.COPY if read else Kind.FILL
    maps = [structured.maps[i] for i in read]
    slides = any(None in map.positions and len(form.terms) > 1 for map in maps for form in map.forms)
    total = accumulation_of(structured, 0) if len(read) == 2 and len(structured.inits) == 1 else None
    if total is not None and total.operand.op is not None and KINDS.get(total.operand.op.name) == "mul":
        return Kind.CONVOLUTION if slides else Kind.CONTRACTION
    return Kind.POOLING if slides else Kind.REDUCTION
