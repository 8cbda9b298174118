"""The steps that are one op upstream too, and the targets on which that op is known to be right."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise

from attrs import evolve

from payload_ir.analysis.bodies import contraction_body
from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.loop_roles import window_steps
from payload_ir.core.attributes import IntegerAttr, integer_array
from payload_ir.core.ir import Operation
from payload_ir.core.types import I32
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.symbolic.indices import linear
from transform_script.exporting.mirror import Mirror, Place, StandIn
from transform_script.exporting.script import Setting, stem_of
from transform_script.exporting.steps import NO_COUNTERPART, Arguments, Writing, exports
from transform_script.exporting.tiling import leading_stand_in, upstream_tiles_right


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
    needs_twin: bool = False,
) -> None:
    """With `keeps`, the first result stands for the target from then on. See `Script.cast` for `is_typed`.

    With `needs_twin`, the op is right only because of what we proved of our target, so upstream's must be just like it.
    """

    @exports(step)
    def export(mirror: Mirror, given: Arguments) -> Writing:
        safe = [op for op in given["target"] if is_safe(op, given) and (not needs_twin or mirror.has_twin(op))]
        targets = [_only_stand_in(mirror, op) if op in safe else None for op in given["target"]]
        yield
        for target in dict.fromkeys(targets):
            if target is None or target not in mirror.places:
                mirror.differs(NO_COUNTERPART)
                continue
            place = mirror.places[target]
            handle = mirror.handle(target)
            handle = mirror.script.cast(handle, target.name) if is_typed else handle
            op = mirror.script.add(name, [handle], results.split(), **settings(given))
            mirror.find_again_after(op, mirror.inside(target))
            mirror.put(mirror.places, target, Place(op.results[0], place.nests, place.is_plain) if keeps else None)


def _is_sum_of_products(op: Operation, _: Arguments) -> bool:
    """Upstream pads with zeros, and starts partial results from them."""
    body = contraction_body(Structured(op)) if upstream_tiles_right(op) else None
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


def _is_plain_nest(op: Operation, given: Arguments) -> bool:
    """Loops of known trips that carry nothing, each with only the next in it."""
    loops = [inner for inner in op.walk() if is_loop(inner)]
    is_perfect = all(list(outer.body.without_terminator()) == [inner] for outer, inner in pairwise(loops))
    return len(loops) > 1 and is_perfect and all(_has_known_trips(each, given) and not each.results for each in loops)


def _jams_evenly(op: Operation, given: Arguments) -> bool:
    if not _is_plain_nest(op, given) or given["factor"] == 1:
        return False
    has_fixed_ranges = not any(op.contains(v) for inner in op.walk() if is_loop(inner) for v in inner.operands)
    return has_fixed_ranges and Loop(op).span.lower == 0 and Loop(op).span.trips % given["factor"] == 0


def _is_on_buffers(op: Operation, _: Arguments) -> bool:
    return is_structured(op) and not op.results and Structured(op).rank > 0 and upstream_tiles_right(op)


def _cuts_once(op: Operation, given: Arguments) -> bool:
    extent = Structured(op).static_extents[given["loop"]] if _has_loop(op, given["loop"]) else None
    return extent is not None and [isinstance(size, int) and 0 < size < extent for size in given["sizes"]] == [True]


def _has_loop(op: Operation, loop: int) -> bool:
    return upstream_tiles_right(op) and loop < Structured(op).rank


def _cut(given: Arguments) -> dict[str, Setting]:
    return {"dimension": given["loop"], "static_chunk_sizes": given["sizes"][0]}


def _is_plain_product(op: Operation, given: Arguments) -> bool:
    """Upstream takes no notice of other maps or of a cast."""
    if op.name != "linalg.matmul" or not op.results or given["order"] is not None:
        return False
    has_one_type = len({operand.shaped.element for operand in op.operands}) == 1
    return has_one_type and [map.positions for map in Structured(op).maps] == [(0, 2), (2, 1), (0, 1)]


def _is_plain_convolution(op: Operation, _: Arguments) -> bool:
    if op.name not in ("linalg.conv_2d_nhwc_hwcf", "linalg.conv_2d_nhwc_fhwc", "linalg.conv_2d_nchw_fchw"):
        return False
    view = Structured(op)
    has_no_gaps = all(step == 1 for loop, step in window_steps(view).items() if view.reductions[loop])
    return has_no_gaps and all(operand.shaped.is_static for operand in op.operands)


@exports("interchange")
def _interchange(mirror: Mirror, given: Arguments) -> Writing:
    targets = [leading_stand_in(mirror, op) if mirror.has_twin(op) else None for op in given["target"]]
    yield
    for target in dict.fromkeys(targets):
        if target is None or target.original is None:
            mirror.differs(NO_COUNTERPART)
            continue
        loops = mirror.reordered(target, range(Structured(target.original).rank))
        order = [*given["order"], *(loop for loop in range(len(loops)) if loop not in given["order"])]
        generic = mirror.script.add("structured.generalize", [mirror.handle(target)], ["generic"]).result
        turned = mirror.script.add("structured.interchange", [generic], ["generic"], iterator_interchange=order).result
        mirror.put(mirror.places, target, evolve(mirror.places[target], handle=turned))
        mirror.put(mirror.loop_order, target, [loops[loop] for loop in order])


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
_as_one_op("split", "structured.split", "parts", _cut, _cuts_once, needs_twin=True)
_as_one_op("transpose_operand", "structured.transpose_matmul", "matmul",
           lambda given: {"inputToTranspose": IntegerAttr(given["operand"], I32)}, _is_plain_product,
           needs_twin=True)
_as_one_op("img2col", "structured.convert_conv2d_to_img2col", "columns result", is_safe=_is_plain_convolution,
           needs_twin=True)
_as_one_op("to_loops", "structured.convert_to_loops", "loops", is_safe=_is_on_buffers)
_as_one_op("unroll_and_jam", "loop.unroll_and_jam", "", lambda given: {"factor": given["factor"]}, _jams_evenly,
           needs_twin=True)
_as_one_op("coalesce", "loop.coalesce", "loop", is_safe=lambda op, given: _is_plain_nest(op, given)
           and given["depth"] is None, needs_twin=True)
# fmt: on
