"""`affine.for`, `affine.parallel` and `affine.if`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from payload_ir.core.attributes import AffineMapAttr, DenseElementsAttr, IntegerAttr, IntegerSetAttr, integer_array
from payload_ir.core.definition import ANY, Edge, Trait
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.looping import Looping
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, FloatType
from payload_ir.core.verify import check_edges
from payload_ir.dialects import declare as d
from payload_ir.dialects.affine import syntax
from payload_ir.dialects.affine.operands import APPLIED_MAPS, Applied, results_of, spelled, verify_operands
from payload_ir.dialects.affine.syntax import SIDES
from payload_ir.dialects.declare import AFFINE_MAP, INDEX_TYPE, op, require
from payload_ir.dialects.memref.verifiers import ATOMIC_KINDS
from payload_ir.dialects.scf import checks, flow
from payload_ir.interfaces.guards import constraints_of
from payload_ir.interfaces.loops import Bound, loop_edges
from payload_ir.symbolic.indices import linear, without_extremes

if TYPE_CHECKING:
    from payload_ir.core.looping import Bounds

_YIELD = "affine.yield"
_TRAITS = {Trait.RECURSIVE_EFFECTS, Trait.SINGLE_BLOCK}
_GROUPS = d.Kind(d.instance("a tensor of counts", DenseElementsAttr))


def _choices(rewriter: Rewriter, bound: Bound, extreme: str) -> list[Linear]:
    """A minimum within a lower bound, or the reverse, takes an op of its own."""
    return [without_extremes(rewriter, choice) for choice in linear(bound).choices(extreme)]


def _step(span: Bounds) -> int:
    _, _, step = span
    assert isinstance(step, int), "an affine loop has a constant step"
    return step


def _may_divide_badly(op: Operation) -> bool:
    maps = APPLIED_MAPS.find(op)
    return maps is not None and any(
        map.symbols and not all(form.is_linear for form in map.forms) for map, _ in maps(op)
    )


@APPLIED_MAPS.of("affine.for")
def _for_maps(op: Operation) -> list[Applied]:
    return [
        (op.attribute(f"{side}BoundMap", AffineMapAttr).value, op.group(f"{side}BoundOperands")) for side, _ in SIDES
    ]


def _for_range(op: Operation) -> list[Bounds]:
    lower, upper = map(results_of, _for_maps(op))
    return [(Linear.extreme("max", lower), Linear.extreme("min", upper), op.attribute("step", IntegerAttr).value)]


def _set_for_range(rewriter: Rewriter, op: Operation, spans: Sequence[Bounds]) -> None:
    (span,) = spans
    for (side, extreme), bound in zip(SIDES, span, strict=False):
        map, operands = spelled(_choices(rewriter, bound, extreme))
        rewriter.set_attribute(op, f"{side}BoundMap", map)
        rewriter.set_operands(op, {f"{side}BoundOperands": operands})
    rewriter.set_attribute(op, "step", IntegerAttr(_step(span), INDEX))


def _verify_for(op: Operation) -> None:
    require(op, all(map.results for map, _ in _for_maps(op)), "needs a result in the map of each bound")
    require(op, 0 < op.attribute("step", IntegerAttr).value < 1 << 63, "needs a positive step")
    checks.verify_serial_loop(op, INDEX, op.group("inits"), _YIELD)
    check_edges(op, loop_edges(op, prune=False))
    verify_operands(op)


op(
    "affine.for",
    (syntax.read_for, syntax.write_for),
    operands={"lowerBoundOperands*": INDEX_TYPE, "upperBoundOperands*": INDEX_TYPE, "inits*": ANY},
    results={"results*": ANY},
    properties={"lowerBoundMap": AFFINE_MAP, "upperBoundMap": AFFINE_MAP, "step": d.integer(INDEX)},
    regions=["region"],
    traits=_TRAITS,
    finish=checks.ending(_YIELD),
    loop=Looping(_for_range, _set_for_range, "inits"),
    flow=loop_edges,
    may_trap=_may_divide_badly,
    verify=_verify_for,
)


@APPLIED_MAPS.of("affine.parallel")
def _parallel_maps(op: Operation) -> list[Applied]:
    return [
        (op.attribute(f"{side}BoundsMap", AffineMapAttr).value, syntax.parallel_operands(op, side)) for side, _ in SIDES
    ]


def _parallel_ranges(op: Operation) -> list[Bounds]:
    columns = []
    for (side, extreme), applied in zip(SIDES, _parallel_maps(op), strict=True):
        results = iter(results_of(applied))
        columns.append([Linear.extreme(extreme, islice(results, size)) for size in op.integers(f"{side}BoundsGroups")])
    lowers, uppers = columns
    return list(zip(lowers, uppers, op.integers("steps"), strict=True))


def _set_parallel_ranges(rewriter: Rewriter, op: Operation, spans: Sequence[Bounds]) -> None:
    operands = []
    for part, (side, extreme) in enumerate(SIDES):
        groups = [_choices(rewriter, span[part], extreme) for span in spans]
        map, values = spelled([form for group in groups for form in group])
        rewriter.set_attribute(op, f"{side}BoundsMap", map)
        rewriter.set_attribute(op, f"{side}BoundsGroups", syntax.group_sizes([len(group) for group in groups]))
        operands += values
    rewriter.set_operands(op, operands)
    rewriter.set_attribute(op, "steps", integer_array(_step(span) for span in spans))


def reductions_of(op: Operation) -> list[str]:
    """The op that combines the terms of each result of an `affine.parallel`."""
    kinds = (ATOMIC_KINDS[number] for number in op.integers("reductions"))
    return [f"arith.{kind}i" if kind.endswith(("s", "u")) else f"arith.{kind}" for kind in kinds]


def _verify_parallel(op: Operation) -> None:
    steps, kinds = op.integers("steps"), op.integers("reductions")
    for (side, _), (map, _) in zip(SIDES, _parallel_maps(op), strict=True):
        groups = op.attribute(f"{side}BoundsGroups", DenseElementsAttr)
        sizes = op.integers(f"{side}BoundsGroups") if groups.type.shape == (len(steps),) else (0,)
        require(op, all(size > 0 for size in sizes) and sum(sizes) == len(map.results), "miscounts its bounds")
    require(op, all(0 < step < 1 << 63 for step in steps), "needs positive steps")
    checks.ends_with(op, op.regions[0], _YIELD, [INDEX] * len(steps))
    types = checks.types_of(op.results)
    require(
        op,
        len(kinds) == len(types) and all(0 <= kind < len(ATOMIC_KINDS) for kind in kinds),
        "needs one reduction for each result",
    )
    require(op, types == checks.types_of(op.body.terminator.operands), "must yield a term for each result")
    for kind, type in zip((ATOMIC_KINDS[number] for number in kinds), types, strict=True):
        fits = isinstance(type, FloatType) if kind.endswith("f") else d.is_signless(type)
        require(op, fits and kind != "assign", f"cannot reduce `{type}` by `{kind}`")
    verify_operands(op)


op(
    "affine.parallel",
    (syntax.read_parallel, syntax.write_parallel),
    operands={"mapOperands*": INDEX_TYPE},
    results={"results*": ANY},
    properties={
        "reductions": d.INTEGER_LIST,
        "lowerBoundsMap": AFFINE_MAP,
        "lowerBoundsGroups": _GROUPS,
        "upperBoundsMap": AFFINE_MAP,
        "upperBoundsGroups": _GROUPS,
        "steps": d.INTEGER_LIST,
    },
    regions=["region"],
    traits=_TRAITS,
    finish=checks.ending(_YIELD),
    loop=Looping(_parallel_ranges, _set_parallel_ranges, is_parallel=True),
    flow=loop_edges,
    may_trap=_may_divide_badly,
    verify=_verify_parallel,
)


@APPLIED_MAPS.of("affine.if")
def _if_maps(op: Operation) -> list[Applied]:
    return [(op.attribute("condition", IntegerSetAttr).constraints, op.operands)]


def _if_edges(op: Operation, prune: bool = True) -> list[Edge]:
    verdicts = {constraint.verdict for constraint in constraints_of(op) or ()} if prune else {None}
    then, otherwise = op.regions
    return flow.through(op, [otherwise] if False in verdicts else op.regions if None in verdicts else [then], _YIELD)


def _verify_if(op: Operation) -> None:
    checks.verify_branches(op, _YIELD)
    check_edges(op, _if_edges(op, prune=False))
    verify_operands(op)


op(
    "affine.if",
    (syntax.read_if, syntax.write_if),
    operands={"operands*": INDEX_TYPE},
    results={"results*": ANY},
    properties={"condition": d.Kind(d.instance("an integer set", IntegerSetAttr))},
    regions=["thenRegion", "elseRegion"],
    traits=_TRAITS,
    finish=checks.ending(_YIELD),
    flow=_if_edges,
    may_trap=_may_divide_badly,
    verify=_verify_if,
)
op(
    _YIELD,
    "attr-dict ($operands^ `:` type($operands))?",
    operands={"operands*": ANY},
    traits={Trait.TERMINATOR},
    verify=checks.inside("affine.for", "affine.parallel", "affine.if"),
)
