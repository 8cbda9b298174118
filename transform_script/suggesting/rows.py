"""Which of the ops that lead to a result can be computed with it, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import frozen

from payload_ir.analysis.kinds import Kind
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.core.types import TensorType
from payload_ir.interfaces.reshapes import is_regrouping
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.layout.group_terms.plan import plan_grouping
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.nodes import call
from transform_script.suggesting.work import Work, size_in_bytes

_FILL = "linalg.fill"
PAD = "tensor.pad"

Rows = tuple[int, ...]
"""The loops of an op, or the dimensions of a value, that a group's tiles divide."""


@frozen
class RowGroup:
    """Ops that each need only the same few rows of the one before. `members` are in program order."""

    members: Mapping[Work, Rows]
    has_halo: bool = False

    @property
    def sink(self) -> Work:
        return next(reversed(list(self.members)))


def fills_of(works: Iterable[Work]) -> list[t.Expression]:
    """A handle for the fills that they start from, if any. Each group computes its own tiles of those."""
    has_fills = any(value.defined_by(_FILL) for work in works for value in work.op.operands)
    return [call("match", _FILL)] if has_fills else []


def outer_loops(work: Work) -> Rows:
    """The parallel loops that can be cut while the vectors keep a loop of their own."""
    if work.product:
        return tuple(sorted((*work.product.batch, *work.product.rows)))
    wide = [loop for loop, extent in enumerate(work.extents) if extent > 1]
    written = set.intersection(*(set(map.positions) for map in work.structured.init_maps))
    return tuple(loop for loop in wide[:-1] or wide if loop in written and loop in work.parallel_loops)


def row_group(sink: Work, free: Mapping[Operation, Work], target: Target, windows: bool = False) -> RowGroup:
    """With `windows`, it goes on through pads, and through poolings and convolutions of single planes."""
    members = {sink: tuple(sink.wide_results[:-1]) if sink.slides else outer_loops(sink)}
    wanted: dict[Use, Rows | None] = {}
    pending: dict[Operation, None] = {}
    has_halo = False

    def request(work: Work) -> None:
        for position, (value, map) in enumerate(zip(work.op.operands, work.structured.maps, strict=True)):
            walked = {loop: at for at, loop in reversed(list(enumerate(map.positions)))}
            if work.slides:
                walked |= _sliding_dimensions(map)
            found = [walked[loop] for loop in members[work] if loop in walked]
            wanted[Use(work.op, position)] = tuple(found) if len(found) == len(members[work]) else None
            while value.op and _is_followed(value.op, windows):
                value = value.op.operands[0]
            if value.op and value.op in free and value.op.block is sink.op.block:
                pending[value.op] = None

    if members[sink] and _may_join(sink, target, windows):
        request(sink)
    while pending:
        op = max(pending, key=lambda op: op.order)  # its users have all had their turn
        del pending[op]
        work = free[op]
        asks = [
            (None if dims is None else tuple(map.positions[d] for d in dims), shifted)
            for result, map in zip(op.results, work.structured.init_maps, strict=True)
            for dims, shifted in _requests(result, wanted, windows)
        ]
        (loops, *others), halo = dict.fromkeys(loops for loops, _ in asks), any(shifted for _, shifted in asks)
        rows = tuple(loop for loop in loops or () if loop is not None and loop in work.parallel_loops)
        is_whole_rows = not work.product or rows == outer_loops(work)
        if others or len(rows) != len(members[sink]) or not is_whole_rows or not _may_join(work, target, windows):
            continue
        if work.is_plain_reduction and not set(rows) <= set(outer_loops(work)):
            continue  # it sums down columns, which it would have to walk one by one
        if halo and work.kind not in (Kind.ELEMENTWISE, Kind.COPY) and not work.slides:
            continue
        members[work], has_halo = rows, has_halo or halo
        request(work)
    return RowGroup(dict(reversed(members.items())), has_halo)


def _sliding_dimensions(map: AffineMap) -> dict[int | None, int]:
    """For each loop in a subscript such as `2 * i + j`, that subscript's dimension."""
    sums = [(at, form) for at, form in enumerate(map.forms) if len(form.terms) > 1]
    return {atom.position: at for at, form in sums for atom in form.terms if isinstance(atom, Dim)}


def is_planar_window(work: Work) -> bool:
    """Whether a window slides over its last two dimensions, and no product is there to be tiled."""
    return work.product is None and set(work.wide_results[-2:]) <= _sliding_dimensions(work.structured.maps[0]).keys()


def _may_join(work: Work, target: Target, windows: bool) -> bool:
    """A product joins only if the operand that each block of rows reads whole stays in cache.

    One that a dot-product instruction can compute gains more from a recipe of its own.
    """
    if work.slides:
        return windows and is_planar_window(work)
    if work.product is None:
        return True
    if (grouping := plan_grouping(work.structured, target)) and grouping.instruction:
        return False
    panel = size_in_bytes(work.op.operands[work.product.panel].type)
    for loop in work.product.batch:
        panel //= work.extents[loop]
    return panel <= target.l2_bytes // 2


def _requests(value: Value, wanted: Mapping[Use, Rows | None], pads: bool) -> Iterator[tuple[Rows | None, bool]]:
    """For each reader of a value, the dimensions that it cuts (None if it is no member), and whether with a shift."""
    pending: list[tuple[Value, tuple[Operation, ...]]] = [(value, ())]
    while pending:
        seen, views = pending.pop()
        for use in seen.uses:
            if _is_followed(use.op, pads) and use.position == 0:
                pending.append((use.op.result, (use.op, *views)))
            elif not use.op.has(Trait.SIZE_QUERY):
                dims = wanted.get(use)
                for view in views:
                    dims = None if dims is None else _before_view(view, dims)
                yield dims, any(shown_by(view) is Shows.SLICE for view in views)


def _is_followed(op: Operation, pads: bool) -> bool:
    """Whether it is a view that fusion reaches through, or a pad if those are wanted."""
    if op.name == PAD:
        return pads
    is_simple = is_regrouping(op) or shown_by(op) in (Shows.SAME, Shows.SLICE)
    return is_simple and all(isinstance(value.type, TensorType) for value in (op.operands[0], *op.results))


def _before_view(view: Operation, dims: Sequence[int]) -> Rows | None:
    source, result = view.operands[0].shaped, view.result.shaped
    if is_regrouping(view):  # only those that add or drop dimensions of size 1 keep the rows apart
        before, after = ([d for d, size in enumerate(type.shape) if size != 1] for type in (source, result))
        kept = dict(zip(after, before, strict=False))
        return tuple(kept[d] for d in dims) if len(before) == len(after) and set(dims) <= set(after) else None
    is_dense = shown_by(view) is not Shows.SLICE or all(stride == 1 for stride in Slice.of(view).strides)
    return tuple(dims) if source.rank == result.rank and is_dense else None
