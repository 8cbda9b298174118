"""Which ops to compute together, one tile at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.interfaces.slices import Slice
from payload_ir.target import Target
from transform_script.suggesting.classify import Kind, Work, classify, size_in_bytes

_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
_VIEWS = (*_RESHAPES, "tensor.extract_slice", "tensor.cast")

Rows = tuple[int, ...]
"""The loops of an op, or the dimensions of a value, that a group's tiles divide."""


@frozen
class ProductGroup:
    """A contraction, convolution or window, and the elementwise op that finishes each of its tiles, if any."""

    anchor: Work
    epilogue: Work | None

    @property
    def start(self) -> Operation | None:
        """The fill or broadcast that gives the sums their first value."""
        init = self.anchor.structured.inits[0]
        work = classify(init.op) if init.op else None
        is_cheap = work is not None and (work.kind is Kind.FILL or (work.kind is Kind.MOVEMENT and len(init.uses) == 1))
        return init.op if is_cheap else None


@frozen
class RowGroup:
    """Ops that each need only the same few rows of the one before. `members` are in program order."""

    members: Mapping[Work, Rows]
    has_halo: bool = False

    @property
    def sink(self) -> Work:
        return next(reversed(list(self.members)))


def form_groups(block: Block, target: Target) -> list[ProductGroup | RowGroup]:
    """Every structured op with work to do is in one group, but the fills: each group that needs one computes it again.

    Groups follow results, so an op on buffers is alone in its own.
    """
    free = {op: work for op in block if (work := classify(op)) and work.kind is not Kind.FILL and work.iterations}
    groups: list[ProductGroup | RowGroup] = []
    while free:
        sink = free[next(reversed(free))]
        rows = _row_group(sink, free, target)
        chained = len(rows.members) > 1 and (rows.has_halo or any(w.kind is Kind.REDUCTION for w in rows.members))
        product = None if chained else _product_group(sink, free)
        alone = rows if chained else RowGroup({sink: rows.members[sink]})
        groups.append(product or alone)
        claimed = [product.anchor.op, product.start] if product else [work.op for work in alone.members]
        for op in filter(None, [sink.op, *claimed]):
            free.pop(op, None)
    return groups[::-1]


def _product_group(sink: Work, free: Mapping[Operation, Work]) -> ProductGroup | None:
    anchors = (Kind.CONTRACTION, Kind.CONVOLUTION, Kind.WINDOW)
    if sink.kind in anchors:
        return ProductGroup(sink, None)
    structured = sink.structured
    if any(structured.reductions) or not all(map.is_permutation for map in structured.init_maps):
        return None
    for value, map in reversed(list(zip(structured.inputs, structured.input_maps, strict=True))):
        work = free.get(value.op) if value.op else None
        is_private = all(use.op is sink.op and structured.maps[use.position] == map for use in value.uses)
        if work and work.kind in anchors and is_private and map.is_permutation and len(work.op.results) == 1:
            return ProductGroup(work, sink)
    return None


def _outer_loops(work: Work) -> Rows:
    """The parallel loops that can be cut while the vectors keep a loop of their own."""
    if work.product:
        return tuple(sorted((*work.product.batch, *work.product.rows)))
    wide = [loop for loop, extent in enumerate(work.extents) if extent > 1]
    written = set.intersection(*(set(map.positions) for map in work.structured.init_maps))
    return tuple(loop for loop in wide[:-1] or wide if loop in written and loop in work.parallel_loops)


def _row_group(sink: Work, free: Mapping[Operation, Work], target: Target) -> RowGroup:
    members = {sink: _outer_loops(sink)}
    wanted: dict[Use, Rows | None] = {}
    pending: dict[Operation, None] = {}
    has_halo = False

    def request(work: Work) -> None:
        for position, (value, map) in enumerate(zip(work.op.operands, work.structured.maps, strict=True)):
            found = [map.positions.index(loop) for loop in members[work] if loop in map.positions]
            wanted[Use(work.op, position)] = tuple(found) if len(found) == len(members[work]) else None
            while view := value.defined_by(*_VIEWS):
                value = view.operands[0]
            if value.op and value.op in free and value.op.block is sink.op.block:
                pending[value.op] = None

    if members[sink] and _may_join(sink, target):
        request(sink)
    while pending:
        op = max(pending, key=lambda op: op.order)  # its users have all had their turn
        del pending[op]
        work = free[op]
        asks = [
            (None if dims is None else tuple(map.positions[d] for d in dims), shifted)
            for result, map in zip(op.results, work.structured.init_maps, strict=True)
            for dims, shifted in _requests(result, wanted)
        ]
        (loops, *others), halo = dict.fromkeys(loops for loops, _ in asks), any(shifted for _, shifted in asks)
        rows = tuple(loop for loop in loops or () if loop is not None and loop in work.parallel_loops)
        is_whole_rows = not work.product or rows == _outer_loops(work)
        if others or len(rows) != len(members[sink]) or not is_whole_rows or not _may_join(work, target):
            continue
        if halo and work.kind not in (Kind.ELEMENTWISE, Kind.MOVEMENT):
            continue
        members[work], has_halo = rows, has_halo or halo
        request(work)
    return RowGroup(dict(reversed(members.items())), has_halo)


def _may_join(work: Work, target: Target) -> bool:
    """A product joins only if the operand that each block of rows reads whole stays in cache."""
    if work.kind in (Kind.CONVOLUTION, Kind.WINDOW):
        return False
    if work.product is None:
        return True
    panel = size_in_bytes(work.op.operands[work.product.panel].type)
    for loop in work.product.batch:
        panel //= work.extents[loop]
    return panel <= target.l2_bytes // 2


def _requests(value: Value, wanted: Mapping[Use, Rows | None]) -> Iterator[tuple[Rows | None, bool]]:
    """For each reader of a value, the dimensions that it cuts (None if it is no member), and whether with a shift."""
    pending: list[tuple[Value, tuple[Operation, ...]]] = [(value, ())]
    while pending:
        seen, views = pending.pop()
        for use in seen.uses:
            if use.op.name in _VIEWS and use.position == 0:
                pending.append((use.op.result, (use.op, *views)))
            elif use.op.name != "tensor.dim":
                dims = wanted.get(use)
                for view in views:
                    dims = None if dims is None else _before_view(view, dims)
                yield dims, any(view.name == "tensor.extract_slice" for view in views)


def _before_view(view: Operation, dims: Sequence[int]) -> Rows | None:
    source, result = view.operands[0].shaped, view.result.shaped
    if view.name in _RESHAPES:  # only those that add or drop dimensions of size 1 keep the rows apart
        before, after = ([d for d, size in enumerate(type.shape) if size != 1] for type in (source, result))
        kept = dict(zip(after, before, strict=False))
        return tuple(kept[d] for d in dims) if len(before) == len(after) and set(dims) <= set(after) else None
    is_dense = view.name == "tensor.cast" or all(stride == 1 for stride in Slice.of(view).strides)
    return tuple(dims) if source.rank == result.rank and is_dense else None
