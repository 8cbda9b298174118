"""Elementwise ops that make narrow data wide, such as a cast or a dequantization. Storing their results is costly."""

from __future__ import annotations

from payload_ir.core.ir import Value
from payload_ir.core.types import I1, byte_size, element_of, is_tensor
from payload_ir.interfaces.structured import Structured, is_structured

_MOST_OPS = 6  # two casts, and a zero point and a scale with a cast each


def widening_of(value: Value) -> Structured | None:
    """The op that gives this tensor, if it does little, and all the inputs that it streams through are narrower."""
    op = value.op
    if op is None or not is_structured(op) or len(op.results) != 1 or not is_tensor(value.type):
        return None
    view, body = Structured(op), op.body.without_terminator()
    is_simple = (
        view.init_maps[0].is_permutation
        and not view.reads(len(view.inputs))
        and all(map.is_projected_permutation(allow_zeros=True) for map in view.input_maps)
        and len(body) <= _MOST_OPS
        and all(inner.name.startswith("arith.") for inner in body)
    )
    inputs = zip(view.inputs, view.input_maps, strict=True)
    streams = [each for each, map in inputs if len(map.used_dims) == view.rank]
    if not is_simple or not streams or not all(is_tensor(each.type) for each in streams):
        return None
    elements, wide = [element_of(each.type) for each in streams], byte_size(element_of(value.type))
    return view if all(element != I1 and byte_size(element) < wide for element in elements) else None
