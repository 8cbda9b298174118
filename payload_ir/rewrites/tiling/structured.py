"""Tiles of structured ops."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from itertools import combinations

from attrs import frozen

from payload_ir.analysis import dependences
from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.bounds import is_nonnegative, known_multiple
from payload_ir.analysis.footprints import densified
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType, ShapedType
from payload_ir.interfaces.boxes import ONE, ZERO, Box, Span, extent_of, whole_box
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import set_indexing
from payload_ir.rewrites.tiling.tileable import TILERS, Given, Tile, Tiler, clone_onto
from payload_ir.symbolic.indices import as_value

_SPLIT_HELP = "give that loop size 0, or split the reduction with `tile_reduction`"


@TILERS.of(lambda record: record.indexing is not None)
class StructuredTiler(Tiler):
    def __init__(self, op: Operation) -> None:
        super().__init__(op)
        self.view = Structured(op)

    @cached_property
    def _whole(self) -> Box:
        return tuple(Span(ZERO, self._extent(loop)) for loop in range(self.view.rank))

    def _extent(self, loop: int) -> Linear:
        # A destination's size comes before an input's: it is the one that tiles must be shown to cover.
        extents = [extent_of(*source) for source in self.view.extent_sources(loop)]
        return next((extent for extent in extents if not extent.terms), extents[-1])

    def domain(self) -> Box:
        return self._whole

    def result_box(self, result: int, domain: Box) -> Box:
        part = self._operand_part(len(self.view.inputs) + result, domain)
        if part is None:
            raise self.refuse(
                f"writes result {result} through `{self.view.init_maps[result]}`, which differs from tile to tile",
                "choose sizes that divide the extents and are multiples of the map's divisors",
            )
        return part[0]

    def domain_for(self, result: int, box: Box) -> Box:
        domain, carrying = list(self._whole), dependences.carrying_loops(self.view)
        full = whole_box(self.view.inits[result])
        for loop, dimension in dependences.plain_loops(self.view.init_maps[result]).items():
            span = box[dimension]
            if loop not in carrying and span != full[dimension]:
                domain[loop] = span if self._can_stride(loop) and span.size != 1 else densified(span, domain[loop])
        return tuple(domain)

    def _can_stride(self, loop: int) -> bool:
        return all(loop in dependences.plain_loops(map) for map in self.view.maps if loop in map.used_dims)

    def domain_reading(self, builder: BoxBuilder, operand: int, box: Box) -> Box | None:
        domain, carrying = list(self._whole), dependences.carrying_loops(self.view)
        loops = {dimension: loop for loop, dimension in dependences.plain_loops(self.view.maps[operand]).items()}
        for dimension, (span, full) in enumerate(zip(box, whole_box(self.op.operands[operand]), strict=True)):
            if span != full:
                loop = loops.get(dimension)
                if loop is None or loop in carrying or (span.stride != 1 and not self._can_stride(loop)):
                    return None
                domain[loop] = span
        return tuple(domain)

    def overwrites(self, result: int) -> bool:
        map = self.view.init_maps[result]
        return (
            not self.view.reads(len(self.view.inputs) + result)
            and _reaches_all(self.view.inits[result], map)
            and all(size for loop, size in enumerate(self.view.static_extents) if loop not in map.positions)
        )

    def check_loops(self, tiled: Sequence[int], unit: Collection[int], parallel: bool) -> None:
        if effect := dependences.ordered_effect(self.op):
            raise self.refuse(f"runs `{effect.name}` in its body, and tiling would reorder its effects")
        self.check_buffers()
        if parallel and (shared := [loop for loop in tiled if loop in dependences.carrying_loops(self.view)]):
            raise self.refuse(
                f"updates the same elements all along loop {shared[0]}, so its tiles cannot run in parallel",
                _SPLIT_HELP,
            )
        if (result := dependences.reordered_result(self.view, tiled, unit)) is not None:
            loops = dependences.revisiting_loops(self.view, result)
            raise self.refuse(
                f"updates result {result} along loops {loops} in a way that depends on their order",
                f"of those, tile only loop {loops[0]}",
            )

    def check_whole_buffers(self) -> None:
        """Refuse unless the buffers that it updates can be written back whole, from copies."""
        if self.op.results:
            return
        for number, (init, map) in enumerate(zip(self.view.inits, self.view.init_maps, strict=True)):
            if not _reaches_all(init, map):
                raise self.refuse(
                    f"may leave parts of buffer {number} in `outs` alone, which other code may be using",
                    "give it a subview of just what it updates",
                )
        aliasing = Aliasing()
        if any(aliasing.are_identical(*pair) for pair in combinations(self.view.inits, 2)):
            raise self.refuse("has one buffer twice in `outs`")

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        view = self.view
        operands: dict[int, Value] = {}
        maps, gathered = list(view.maps), []
        for position, operand in enumerate(self.op.operands):
            if not isinstance(operand.type, ShapedType) or (position < len(view.inputs) and not operand.type.rank):
                continue
            result = position - len(view.inputs)
            part = self._operand_part(position, domain)
            if result >= 0:
                operands[position] = self.destination_tile(builder, result, self.result_box(result, domain), given)
            elif part is None:
                gathered.append(position)
            elif position in given:
                operands[position] = given[position]
            else:
                operands[position] = builder.extract(operand, _without_negative_sizes(builder, part[0], maps[position]))
            if part is not None:
                maps[position] = part[1]
        types = [operands[len(view.inputs) + result.position].type for result in self.op.results]
        tile = clone_onto(builder.rewriter, self.op, operands, types)
        if gathered or tuple(maps) != view.maps:
            self._reindex(builder.rewriter, tile, maps, gathered)
        _shift_indices(builder, tile, domain)
        return Tile(tile, tile.results)

    def _operand_part(self, position: int, domain: Box) -> tuple[Box, AffineMap] | None:
        """The box of an operand that a domain uses, and the map into that box. None if no one map serves."""
        map = self.view.maps[position]
        spans, results = [], []
        for form, loop, full in zip(map.forms, map.positions, whole_box(self.op.operands[position]), strict=True):
            part: tuple[Span, Linear] | None
            if all(domain[used.position] == self._whole[used.position] for used in _dims(form)):
                part = (full if loop is None or domain[loop].size.terms else domain[loop]), form
            elif loop is not None:
                part = domain[loop], form
            else:
                part = _dimension_part(form, domain, full)
                if part is None and position >= len(self.view.inputs):  # an input is gathered instead
                    part = _backward_part(form, domain)
            if part is None:
                return None
            spans.append(part[0])
            results.append(part[1])
        return tuple(spans), map if tuple(results) == map.forms else AffineMap.of(map.dims, results)

    def _reindex(self, rewriter: Rewriter, tile: Operation, maps: Sequence[AffineMap], gathered: Sequence[int]) -> None:
        """Give the tile new maps. The `gathered` inputs have none: its body fetches their elements itself."""
        kept = [position for position in range(len(maps)) if position not in gathered]
        sized = {loop for position in kept for loop in maps[position].positions}
        if tile.name != "linalg.generic" or not sized.issuperset(range(self.view.rank)):
            raise self.refuse(
                "has an indexing map that differs from tile to tile",
                "choose sizes that divide the extents and are multiples of the map's divisors",
            )
        for position in gathered:
            operand = tile.operands[position]
            with rewriter.at_start(tile.body):
                counters = [
                    Linear.atom(rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop)))
                    if loop in maps[position].used_dims
                    else ZERO
                    for loop in range(self.view.rank)
                ]
                indices = [as_value(rewriter, index) for index in maps[position].apply(counters)]
                name = "memref.load" if isinstance(operand.type, MemRefType) else "tensor.extract"
                element = rewriter.value(name, [operand, *indices], operand.shaped.element)
            rewriter.replace_uses(tile.body.arguments[position], element)
        rewriter.erase_values([tile.body.arguments[position] for position in gathered])
        rewriter.set_operands(tile, {"inputs": [tile.operands[at] for at in kept if at < len(self.view.inputs)]})
        set_indexing(rewriter, tile, Indexing(tuple(maps[position] for position in kept), self.view.reductions))


def _reaches_all(operand: Value, map: AffineMap) -> bool:
    fixed = (size for size, loop in zip(operand.shaped.shape, map.positions, strict=True) if loop is None)
    return map.is_projected_permutation(allow_zeros=True) and all(size == 1 for size in fixed)


def _dims(form: Linear) -> list[Dim]:
    return [leaf for leaf in form.leaves() if isinstance(leaf, Dim)]


@frozen
class _Quotient:
    """`dividend / divisor`, known to be exact. As an atom, it lets `floordiv` and `mod` simplify."""

    dividend: Linear
    divisor: int


def _dimension_part(form: Linear, domain: Box, full: Span | None) -> tuple[Span, Linear] | None:
    """Split `form(offset + i)` into a span that moves with the tile and an index, of `i` alone, into that span."""

    def shifted(leaf: Hashable) -> Linear:
        assert isinstance(leaf, Dim)
        offset = domain[leaf.position].offset
        if offset.terms and not form.is_linear and (multiple := known_multiple(offset)):
            offset = Linear.atom(_Quotient(offset, multiple)) * multiple
        return offset + Linear.atom(leaf)

    def restored(leaf: Hashable) -> Linear:
        return leaf.dividend // leaf.divisor if isinstance(leaf, _Quotient) else Linear.atom(leaf)

    def at_last(leaf: Hashable) -> Linear:
        assert isinstance(leaf, Dim)
        return domain[leaf.position].size - 1

    moved = form.substitute(shifted)
    local = Linear(0, {atom: weight for atom, weight in moved.terms.items() if _dims(Linear.atom(atom))})
    if len(_dims(local)) != len(list(local.leaves())):
        return None
    start = (moved - local).substitute(restored)
    if local.is_linear:
        falling = Linear(0, {atom: weight for atom, weight in local.terms.items() if weight < 0})
        least, most = falling.substitute(at_last), (local - falling).substitute(at_last)
    elif _rises(local):
        least, most = local.substitute(lambda _: 0), local.substitute(at_last)
    else:
        return None if start.terms or full is None else (full, moved)
    return None if least.terms else (Span(start + least, most - least + 1), local - least)


def _backward_part(form: Linear, domain: Box) -> tuple[Span, Linear] | None:
    """Like `_dimension_part`, with a span that runs backwards.

    A falling index into a forward span would count from the tile's size, and a map can hold only a fixed one.
    """
    mirrored = _dimension_part(-form, domain, None)
    return mirrored and (Span(-mirrored[0].offset, mirrored[0].size, -ONE), mirrored[1])


def _rises(form: Linear) -> bool:
    """Whether the form never falls as a dimension grows."""
    return all(
        weight > 0
        and (
            not isinstance(atom, Nonlinear)
            or (atom.kind in ("floordiv", "ceildiv") and (atom.right.as_constant or 0) > 0 and _rises(atom.left))
        )
        for atom, weight in form.terms.items()
    )


def _without_negative_sizes(builder: BoxBuilder, box: Box, map: AffineMap) -> Box:
    """The window of an empty tile works out to less than nothing."""
    return tuple(
        span if loop is not None or is_nonnegative(span.size) else Span(span.offset, builder.maximum(span.size, ZERO))
        for span, loop in zip(box, map.positions, strict=True)
    )


def _shift_indices(builder: BoxBuilder, tile: Operation, domain: Box) -> None:
    """Make each `linalg.index` of the tile give the position in the whole."""
    rewriter = builder.rewriter
    for index in Structured(tile).index_ops():
        span, uses = domain[loop_of(index)], set(index.result.uses)
        if span.offset != 0 or span.stride != 1:
            with rewriter.after(index):
                form = span.offset + span.stride * Linear.atom(index.result)
                position = as_value(rewriter, BoxBuilder(rewriter).index(form))
            rewriter.replace_uses(index.result, position, uses.__contains__)
