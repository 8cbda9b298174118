"""What to write for each step.

An entry is a generator. It looks at the payload before the step runs, and `yield` gives it the step's result.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from typing import Any

from payload_ir.analysis.bodies import contraction_body
from payload_ir.analysis.bounds import upper_bound
from payload_ir.analysis.combiners import combiner_of
from payload_ir.core.attributes import IntegerAttr, integer_array
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import is_erased
from payload_ir.core.types import I32
from payload_ir.dialects.transform.rewrites import LAYOUTS
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.symbolic.indices import linear
from transform_script.exporting import tiling
from transform_script.exporting.mirror import CleanUp, Mirror, Place, StandIn
from transform_script.exporting.script import Script, Setting, stem_of

Arguments = Mapping[str, Any]
Writing = Generator[None, Any, None]
Export = Callable[[Mirror, Arguments], Writing]
EXPORTS: dict[str, Export] = {}
_NO_COUNTERPART = "is left out for an op that upstream's payload has in another form"


def exports(*steps: str) -> Callable[[Export], Export]:
    def declare(export: Export) -> Export:
        EXPORTS.update(dict.fromkeys(steps, export))
        return export

    return declare


# Clean-ups


def _canonicalize(script: Script) -> None:
    script.apply_patterns(script.match("func.func"), ["canonicalization", "linalg.tiling_canonicalization"])


def _on_each(payload_op: str, name: str) -> CleanUp:
    return lambda script: script.add(name, [script.match(payload_op)])


_CSE, _LICM = _on_each("func.func", "apply_cse"), _on_each("scf.for", "apply_licm")
_HOIST = _on_each("scf.for", "loop.hoist_loop_invariant_subsets")


def _clean_up(step: str, clean_up: CleanUp) -> None:
    @exports(step)
    def export(mirror: Mirror, _: Arguments) -> Writing:
        yield
        mirror.clean_up_last(clean_up)


_clean_up("canonicalize", _canonicalize)
_clean_up("cse", _CSE)
_clean_up("dce", _on_each("func.func", "apply_dce"))
_clean_up("licm", _LICM)
_clean_up("hoist_subsets", _HOIST)


@exports("fuse_elementwise")
def _fuse_elementwise(mirror: Mirror, _: Arguments) -> Writing:
    yield
    mirror.differs("merges nothing: its ops are fused tile by tile, where the result is tiled")


@exports("bufferize")
def _bufferize(mirror: Mirror, given: Arguments) -> Writing:
    yield
    layout = {"identity": "IdentityLayoutMap", "dynamic": "FullyDynamicLayoutMap"}.get(given["layout"])
    op = mirror.script.add(
        "bufferization.one_shot_bufferize",
        [mirror.script.root],
        ["root"],
        function_boundary_type_conversion=layout and IntegerAttr(LAYOUTS.index(layout), I32),
        bufferize_function_boundaries=given["function_boundaries"],
        allow_unknown_ops=given["allow_unknown_ops"] or None,
        allow_return_allocs_from_loops=True,
    )
    mirror.replace_root(op)
    if given["deallocate"]:
        mirror.differs("frees nothing: run `--buffer-deallocation-pipeline` afterwards")


# Tiling, fusion and vectors


@exports("tile", "tile_and_fuse")
def _tile(mirror: Mirror, given: Arguments) -> Writing:
    targets, sizes = [tiling.leading_stand_in(mirror, op) for op in given["target"]], given["sizes"]
    loops = yield
    are_numbers = all(isinstance(size, int) for size in sizes)
    depth = 1 if given["parallel"] else sum(size != 0 for size in sizes)
    if not loops:
        return
    for number, target in enumerate(targets):
        own = loops[number * depth : (number + 1) * depth]
        if target is None or target in targets[:number] or not are_numbers or len(loops) != depth * len(targets):
            mirror.differs(_NO_COUNTERPART)
            continue
        tiling.tile(mirror, target, own, sizes, given["order"], given["parallel"], given.get("counts", False))
        tiling.fuse_as_we_did(mirror, own[0])


@exports("fuse_producer")
def _fuse_producer(mirror: Mirror, given: Arguments) -> Writing:
    loops = mirror.stand_ins(given["into"])
    outermost = [given["into"], *(op for op in given["into"].ancestors() if mirror.stand_ins(op))][-1]
    yield
    if any(loop in mirror.nest_of for loop in loops) and not is_erased(outermost, mirror.ours):
        tiling.fuse_as_we_did(mirror, outermost)
    else:
        mirror.differs(_NO_COUNTERPART)


def _tile_bounds(op: Operation) -> list[int | None]:
    view = Structured(op)
    return [upper_bound(extent_of(*view.extent_sources(loop)[0])) for loop in range(view.rank)]


@exports("vectorize")
def _vectorize(mirror: Mirror, given: Arguments) -> Writing:
    ours = [op for root in given["target"] for op in root.walk() if is_structured(op)]
    leaders = {leader: _tile_bounds(op) for op in ours if (leader := tiling.leading_stand_in(mirror, op))}
    stand_ins = {op: mirror.stand_ins(op) for op in ours}
    yield
    if not any(stand_ins.values()):
        mirror.differs(_NO_COUNTERPART)
    for each in dict.fromkeys(each for op in ours if is_erased(op, mirror.ours) for each in stand_ins[op]):
        if each.original is not None and is_structured(each.original):
            tiling.vectorize(mirror, each, leaders.get(each), given["cpu"])
    # Upstream's peeling is wrong for a range that ends before it starts, which only the payload's own loops can have.
    peeling = [] if any(map(is_loop, mirror.of_original)) else [tiling.peel_all_loops]
    mirror.clean_up_last(*peeling, _canonicalize, tiling.vectorize_full_blocks, _canonicalize, _CSE, _LICM, _HOIST)


# Steps that are one op upstream too


def _only_stand_in(mirror: Mirror, op: Operation) -> StandIn | None:
    found = mirror.stand_ins(op)
    return found[0] if len(found) == 1 else None


def _as_one_op(
    step: str,
    name: str,
    results: str = "",
    settings: Callable[[Arguments], Mapping[str, Setting]] = lambda given: {},
    is_safe: Callable[[Operation, Arguments], bool] = lambda op, given: True,
    keeps: bool = False,
    is_typed: bool = False,
) -> None:
    """With `keeps`, the first result stands for the target from then on. See `Script.cast` for `is_typed`."""

    @exports(step)
    def export(mirror: Mirror, given: Arguments) -> Writing:
        targets = [_only_stand_in(mirror, op) if is_safe(op, given) else None for op in given["target"]]
        yield
        for target in dict.fromkeys(targets):
            if target is None or target not in mirror.places:
                mirror.differs(_NO_COUNTERPART)
                continue
            place = mirror.places[target]
            handle = mirror.handle(target)
            handle = mirror.script.cast(handle, target.name) if is_typed else handle
            op = mirror.script.add(name, [handle], results.split(), **settings(given))
            mirror.find_again_after(op, mirror.inside(target))
            mirror.put(mirror.places, target, Place(op.results[0], place.nests, place.is_plain) if keeps else None)


def _is_sum_of_products(op: Operation, _: Arguments) -> bool:
    """Upstream pads with zeros, and starts partial results from them."""
    body = contraction_body(Structured(op)) if tiling.upstream_tiles_right(op) else None
    combiner = combiner_of(Structured(op), 0) if body else None
    return bool(body and combiner and combiner.kind == "add" and stem_of(body[0].name).startswith("mul") and op.results)


def _has_known_trips(op: Operation, _: Arguments) -> bool:
    """Upstream runs a trip of a range that is empty, and takes a counter to be a signed index."""
    if op.name != "scf.for" or not Loop(op).counts_in_index:
        return False
    trips = Loop(op).span.trips.as_constant
    return trips is not None and trips > 0


def _has_a_trip_to_peel(op: Operation, given: Arguments) -> bool:
    """Upstream fails if there is none."""
    if not _has_known_trips(op, given):
        return False
    span = Loop(op).span
    is_short = (linear(span.upper) - linear(span.lower)) % linear(span.step) != 0
    return span.trips != 1 and (given["front"] or is_short)


def _are_numbers(key: str) -> Callable[[Operation, Arguments], bool]:
    return lambda op, given: _is_sum_of_products(op, given) and all(isinstance(size, int) for size in given[key])


def _padded_loops(given: Arguments) -> dict[str, Setting]:
    multiples = {loop: size for loop, size in enumerate(given["multiples"]) if size}
    return {"padding_dimensions": integer_array(multiples), "static_pad_to_multiple_of": list(multiples.values())}


def _partial_sums(given: Arguments) -> dict[str, Setting]:
    return {"tile_sizes": integer_array(given["sizes"])}


def _splits_only_the_sum(op: Operation, given: Arguments) -> bool:
    if not _is_sum_of_products(op, given) or given["parallel"] or given["reductions"] or given["counts"]:
        return False
    return all(is_sum or not size for size, is_sum in zip(given["sizes"], Structured(op).reductions, strict=False))


def _split_options(given: Arguments) -> dict[str, Setting]:
    return {"split_factor": given["factor"], "insert_split_dimension": given["at"]}


def _splits_one_sum(op: Operation, given: Arguments) -> bool:
    if not _is_sum_of_products(op, given) or given["interleave"] or given["is_size"] or given["factor"] == 1:
        return False
    is_plain = all(map.is_projected_permutation() for map in Structured(op).maps)
    return is_plain and sum(Structured(op).reductions) == 1 and all(value.shaped.is_static for value in op.operands)


# fmt: off
_as_one_op("generalize", "structured.generalize", "generic", keeps=True)
_as_one_op("split_reduction", "structured.split_reduction", "empty start partial merge", _split_options,
           _splits_one_sum)
_as_one_op("unroll", "loop.unroll", "", lambda given: {"factor": given["factor"]}, _has_known_trips)
_as_one_op("peel", "loop.peel", "main rest", lambda given: {"peel_front": given["front"]},
           _has_a_trip_to_peel, keeps=True, is_typed=True)
_as_one_op("outline", "loop.outline", "function call", lambda given: {"func_name": given["name"].removeprefix("@")},
           lambda op, _: op.name in ("scf.for", "scf.forall"))
_as_one_op("pad", "structured.pad", "padded pads copies", _padded_loops, _are_numbers("multiples"))
_as_one_op("pack", "structured.pack", "packed", lambda given: {"static_packed_sizes": given["sizes"]},
           lambda op, given: _are_numbers("sizes")(op, given) and len(given["sizes"]) == Structured(op).rank)
_as_one_op("tile_reduction", "structured.tile_reduction_using_for", "start partial merge loop", _partial_sums,
           _splits_only_the_sum)
_as_one_op("decompose", "structured.decompose_interface", "result", is_safe=lambda op, _: op.name == "linalg.softmax")
# fmt: on
