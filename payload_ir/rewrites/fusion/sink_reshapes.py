"""Running an op on the collapsed shape that its producer made, so that no reshape stands between the two.

y = f(expand(x))   ->   y = expand(f(x))
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_fill, build_generic, clone_body, copy_labels
from payload_ir.core.affine import AffineExpr, AffineMap, Dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, TensorType
from payload_ir.interfaces.reshapes import Groups, collapsed_shape, reassociation_of
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.fusion.motion import erase_unused


def sink_reshapes(rewriter: Rewriter, op: Operation) -> Operation:
    """Returns the op that stands for `op` afterwards."""
    if op.name != "linalg.generic" or not op.results or (structured := Structured(op)).index_ops():
        return op
    for value, map in zip(structured.inputs, structured.input_maps, strict=True):
        expand = value.defined_by("tensor.expand_shape")
        producer = expand.operand("src").op if expand else None
        if expand is None or producer is None or not is_structured(producer) or not map.is_identity:
            continue
        loops = reassociation_of(expand)
        if loops and all(len({structured.reductions[loop] for loop in group}) == 1 for group in loops):
            plans = [_collapse_plan(structured, position, loops) for position in range(len(op.operands))]
            if None not in plans:
                return _collapse(rewriter, structured, loops, [plan for plan in plans if plan])
    return op


def _collapse_plan(structured: Structured, position: int, loops: Groups) -> tuple[Groups, AffineMap] | None:
    """How one operand's dimensions merge when the loops do, and its new map. None if they cannot."""
    type, map, extents = structured.op.operands[position].type, structured.maps[position], structured.static_extents
    if not isinstance(type, ShapedType):
        return [], AffineMap(len(loops), 0, ())
    if not isinstance(type, TensorType) or type.encoding or not map.is_projected_permutation(allow_zeros=True):
        return None
    group_of = {loop: number for number, group in enumerate(loops) for loop in group}
    groups: list[list[int]] = []
    results: list[AffineExpr] = []
    runs = itertools.groupby(range(type.rank), lambda d: -1 - d if (p := map.positions[d]) is None else group_of[p])
    for number, run in runs:
        dimensions = list(run)
        walked = [map.positions[d] for d in dimensions if type.shape[d] != 1]
        if (
            number >= 0
            and walked == [loop for loop in loops[number] if extents[loop] != 1]
            and Dim(number) not in results
        ):
            results.append(Dim(number))
        elif walked or (number < 0 and type.shape[dimensions[0]] != 1):
            return None
        else:
            results.append(0)
        groups.append(dimensions)
    return groups, AffineMap(len(loops), 0, tuple(results))


def _collapsed(rewriter: Rewriter, value: Value, groups: Groups) -> Value:
    if all(len(group) == 1 for group in groups):
        return value
    expand = value.defined_by("tensor.expand_shape")
    if expand is not None and reassociation_of(expand) == [tuple(group) for group in groups]:
        if expand.operand("src").shaped.shape == collapsed_shape(value.shaped.shape, groups):
            return expand.operand("src")
    elif fill := value.defined_by("linalg.fill"):
        return build_fill(
            rewriter, fill.operand("inputs"), _collapsed(rewriter, fill.operand("outputs"), groups)
        ).result
    return collapse_shape(rewriter, value, groups)


def _collapse(
    rewriter: Rewriter, structured: Structured, loops: Groups, plans: Sequence[tuple[Groups, AffineMap]]
) -> Operation:
    op, count = structured.op, len(structured.inputs)
    indexing = Indexing(tuple(map for _, map in plans), tuple(structured.reductions[group[0]] for group in loops))
    with rewriter.before(op):
        operands = [_collapsed(rewriter, value, groups) for value, (groups, _) in zip(op.operands, plans, strict=True)]
        new = build_generic(
            rewriter, operands[:count], operands[count:], indexing, lambda elements: clone_body(rewriter, op, elements)
        )
        results = [
            result if result.type == init.type else expand_shape(rewriter, result, groups, sizes_of(rewriter, init))
            for result, init, (groups, _) in zip(new.results, structured.inits, plans[count:], strict=True)
        ]
    copy_labels(rewriter, op, new)
    rewriter.succeed(op, [new])
    passed = [value.op for value in op.operands if value.defined_by("tensor.expand_shape")]
    rewriter.replace(op, results)
    for flat, result, (groups, _) in zip(new.results, results, plans[count:], strict=True):
        for user in list(result.users) if result is not flat else ():
            if _collapses_to(user, flat, groups):
                rewriter.replace(user, [flat])
                passed.append(result.op)
    erase_unused(rewriter, passed)
    return new


def _collapses_to(op: Operation, flat: Value, groups: Groups) -> bool:
    is_collapse = op.name == "tensor.collapse_shape" and op.result.type == flat.type
    return is_collapse and reassociation_of(op) == [tuple(group) for group in groups]
