"""What to write for each step.

An entry is a generator. It looks at the payload before the step runs, and `yield` gives it the step's result.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from typing import Any

from payload_ir.analysis.bounds import upper_bound
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import is_erased
from payload_ir.core.types import I32
from payload_ir.dialects.transform.rewrites import LAYOUTS
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from transform_script.exporting import tiling
from transform_script.exporting.mirror import CleanUp, Mirror
from transform_script.exporting.script import Script, stem_of

Arguments = Mapping[str, Any]
Writing = Generator[None, Any, None]
Export = Callable[[Mirror, Arguments], Writing]
EXPORTS: dict[str, Export] = {}
NO_COUNTERPART = "is left out for an op that upstream's payload has in another form"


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
_clean_up("hoist_buffers", _on_each("func.func", "bufferization.buffer_loop_hoisting"))


@exports("fuse_elementwise")
def _fuse_elementwise(mirror: Mirror, _: Arguments) -> Writing:
    yield
    mirror.differs("merges nothing: its ops are fused tile by tile, where the result is tiled")


_LOWERED_TO = {
    "linalg.pack": ("tensor.pad", "tensor.expand_shape", "linalg.transpose"),
    "linalg.unpack": ("tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"),
}


def _lower_packing(mirror: Mirror) -> bool:
    """Upstream cannot bufferize it, nor lower all of dynamic size. Returns whether there may be any."""
    if not any(op.name in (*_LOWERED_TO, "transform.structured.pack") for op in mirror.payload.walk()):
        return False
    script = mirror.script
    for name, parts in _LOWERED_TO.items():
        with script.attempting_each(script.match(name)) as each:
            script.add_typed(f"structured.lower_{stem_of(name)}", script.cast(each, name), parts)
    return True


@exports("bufferize")
def _bufferize(mirror: Mirror, given: Arguments) -> Writing:
    yield
    layout = {"identity": "IdentityLayoutMap", "dynamic": "FullyDynamicLayoutMap"}.get(given["layout"])
    may_keep_tensors = _lower_packing(mirror)
    op = mirror.script.add(
        "bufferization.one_shot_bufferize",
        [mirror.script.root],
        ["root"],
        function_boundary_type_conversion=layout and IntegerAttr(LAYOUTS.index(layout), I32),
        bufferize_function_boundaries=given["function_boundaries"],
        allow_unknown_ops=given["allow_unknown_ops"] or may_keep_tensors or None,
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
            mirror.differs(NO_COUNTERPART)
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
        mirror.differs(NO_COUNTERPART)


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
        mirror.differs(NO_COUNTERPART)
    for each in dict.fromkeys(each for op in ours if is_erased(op, mirror.ours) for each in stand_ins[op]):
        if each.original is not None and is_structured(each.original):
            tiling.vectorize(mirror, each, leaders.get(each), given["cpu"])
    # Upstream's peeling is wrong for a range that ends before it starts, which only the payload's own loops can have.
    peeling = [] if any(map(is_loop, mirror.of_original)) else [tiling.peel_all_loops]
    mirror.clean_up_last(*peeling, _canonicalize, tiling.vectorize_full_blocks, _canonicalize, _CSE, _LICM, _HOIST)
