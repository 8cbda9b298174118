"""Turns a `linalg.generic` into the named op that does the same. The table of named ops says which that is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations

from payload_ir.analysis.loop_roles import contraction_roles, window_steps
from payload_ir.builders.structured import build_fill, copy_labels
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import (
    AffineMapAttr,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DialectAttr,
    IntegerAttr,
    dense,
)
from payload_ir.core.definition import DEFINITIONS, Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I64, ShapedType, TensorType
from payload_ir.dialects.linalg.bodies import has_formula_of
from payload_ir.dialects.linalg.named import MATMULS, NAMED_OPS, build_named
from payload_ir.interfaces.flags import add_fast_flags, fast_flags, hand_down_fast_flags, takes_fast_flags
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.tiling.interchange import interchange
from payload_ir.support.errors import Error, Refusal

_CASTS: tuple[dict[str, Attribute], ...] = ({}, {"cast": DialectAttr("linalg.type_fn", "cast_unsigned")})
_PROMISES = {"fastmath", "overflowFlags"}


def specialize(rewriter: Rewriter, op: Operation) -> Operation:
    """A named op is left as it is."""
    structured_view(op, "specialize")
    named = name_if_possible(rewriter, op) if op.name == "linalg.generic" else op
    if named is None:
        raise Refusal("no named op has the loops and the body of this `linalg.generic`", op.location)
    return named


def name_if_possible(rewriter: Rewriter, generic: Operation) -> Operation | None:
    view = Structured(generic)
    if len(view.inits) != 1 or not all(map(_is_plain, generic.body.without_terminator())):
        return None
    if not view.inputs:
        return _as_fill(rewriter, view)
    for name, inputs, attributes in _candidates(view):
        try:
            with rewriter.transaction():
                return _as_named(rewriter, view, name, inputs, attributes)
        except Error:
            continue
    return None


def _is_plain(op: Operation) -> bool:
    """Whether its name and types say all that it does, and the result needs it."""
    is_arithmetic = op.has(Trait.ELEMENTWISE) and _PROMISES.issuperset(op.attributes)
    return op.has(Trait.CONSTANT) or (is_arithmetic and all(result.uses for result in op.results))


def _as_fill(rewriter: Rewriter, view: Structured) -> Operation | None:
    (element,), op = view.yielded, view.op
    is_inside = op.contains(element)
    if not view.maps[0].is_permutation or (is_inside and not (element.op and element.op.has(Trait.CONSTANT))):
        return None
    with rewriter.before(op):
        fill = build_fill(
            rewriter, rewriter.clone(element.op).result if is_inside and element.op else element, *view.inits
        )
    copy_labels(rewriter, op, fill)
    rewriter.replace(op, fill)
    return fill


def _candidates(view: Structured) -> Iterator[tuple[str, Sequence[int], dict[str, Attribute]]]:
    """Each named op with this body, with the order in which it takes the inputs, and its attributes."""
    arguments = view.op.body.arguments
    for name, entry in NAMED_OPS.items():
        if entry.inputs != len(view.inputs) or name == "linalg.contract":  # it names any product, and so tells nothing
            continue
        own = {property.name for property in DEFINITIONS[name].properties}
        for inputs in permutations(range(len(view.inputs))):
            elements = [*(arguments[position] for position in inputs), arguments[-1]]
            for cast in _CASTS if "cast" in own else _CASTS[:1]:
                if has_formula_of(name, cast, view.yielded[0], elements) and (lists := _lists(view, own)) is not None:
                    yield name, inputs, cast | lists


def _lists(view: Structured, own: set[str]) -> dict[str, Attribute] | None:
    """The attribute of a transpose or a broadcast. None if the maps can have none."""
    if own.isdisjoint(("permutation", "dimensions")):
        return {}
    source, result = view.maps
    if not (
        isinstance(view.inputs[0].type, ShapedType) and source.is_projected_permutation() and result.is_permutation
    ):
        return None
    if "dimensions" in own:
        added = (at for at, loop in enumerate(result.positions) if loop not in source.positions)
        return {"dimensions": DenseArrayAttr(tuple(added))}
    order = tuple(map(source.positions.index, result.positions)) if source.is_permutation else None
    return None if order is None else {"permutation": DenseArrayAttr(order)}


def _as_named(
    rewriter: Rewriter, view: Structured, name: str, inputs: Sequence[int], attributes: dict[str, Attribute]
) -> Operation:
    """Raises an error unless that op has these loops, in some order that keeps the results."""
    op, maps = view.op, [*(view.maps[position] for position in inputs), view.maps[-1]]
    with rewriter.before(op):
        named = build_named(rewriter, name, [view.inputs[position] for position in inputs], view.inits[0], **attributes)
    is_matmul = name.removeprefix("linalg.") in MATMULS
    order = _product_order(view, inputs) if is_matmul else _matching_order(Structured(named), maps)
    if sorted(order) != list(range(view.rank)) or Structured(named).rank != view.rank:
        raise Refusal("the loops differ", op.location)
    maps = [map.compose(AffineMap.projection(view.rank, order).inverse()) for map in maps]
    if is_matmul:
        rewriter.set_attribute(named, "indexing_maps", ArrayAttr(tuple(AffineMapAttr(map) for map in maps)))
    elif NAMED_OPS[name].windows:
        _set_windows(rewriter, named, window_steps(view), order)
    result = Structured(named)
    same_maps = [map.forms for map in result.maps] == [map.forms for map in maps]
    if not same_maps or list(result.reductions) != [view.reductions[loop] for loop in order]:
        raise Refusal("the loops differ", op.location)
    assert named.definition.verify is not None
    named.definition.verify(named)
    interchange(rewriter, op, order)  # refuses an order that shows in the results
    _keep_fast_flags(rewriter, op, named)
    copy_labels(rewriter, op, named)
    rewriter.replace(op, named)
    return named


def _product_order(view: Structured, inputs: Sequence[int]) -> list[int]:
    """Batch, m, n and k, however the operands are transposed. A batch that is summed comes first too."""
    roles = contraction_roles(view)
    if roles is None or (len(roles.m), len(roles.n)) != (1, 1) or not roles.k:
        return []
    rows, columns = (roles.m, roles.n) if inputs[0] == 0 else (roles.n, roles.m)
    is_in_order = [*view.maps[-1].positions[-2:]] == [*rows, *columns]
    return [*roles.batch, *roles.k[:-1], *rows, *columns, roles.k[-1]] if is_in_order else []


def _matching_order(named: Structured, maps: Sequence[AffineMap]) -> list[int]:
    """For each loop of the named op, the loop that indexes the same dimensions."""
    found: dict[int, int] = {}
    for theirs, ours in zip(named.maps, maps, strict=True):
        pairs = zip(theirs.positions, ours.positions, strict=False)
        found |= {their: our for their, our in pairs if their is not None and our is not None}
    return [found.get(loop, -1) for loop in range(named.rank)]


def _set_windows(rewriter: Rewriter, named: Operation, steps: dict[int, int], order: Sequence[int]) -> None:
    view = Structured(named)
    for name, is_summed in (("strides", False), ("dilations", True)):
        loops = [loop for loop in window_steps(view) if view.reductions[loop] == is_summed]
        numbers = [IntegerAttr(max(steps.get(order[loop], 1), 1)) for loop in loops]
        rewriter.set_attribute(named, name, dense(TensorType((len(loops),), I64), numbers))


def _keep_fast_flags(rewriter: Rewriter, generic: Operation, named: Operation) -> None:
    """Those that all of the body has."""
    flags = [fast_flags(inner.attributes) for inner in generic.body if takes_fast_flags(inner)]
    if flags and (shared := frozenset.intersection(*flags)):
        add_fast_flags(rewriter, named, shared)
        hand_down_fast_flags(rewriter, named, named)
