"""Compute a producer tile by tile, inside the loop that reads it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from attrs import frozen

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.footprints import contains, covered_by, is_fixed_before
from payload_ir.analysis.kinds import Kind, kind_of
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.tensors import cast
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.boxes import Box, box_within, shows_subarray, whole_box
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.reshapes import is_regrouping
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.fusion.carried import Outlet, Revisited, loops_from, trip_regions
from payload_ir.rewrites.fusion.fuse_on_buffers import fuse_on_buffers
from payload_ir.rewrites.fusion.motion import erase_unused, hoist
from payload_ir.rewrites.fusion.placement import Level, Site, merge_sites, site_of
from payload_ir.rewrites.fusion.reads import Search, starting_value
from payload_ir.rewrites.fusion.sliding import slide, sliding_domain
from payload_ir.rewrites.tiling import Tile, Tiler, tiler_of
from payload_ir.support.errors import Note, Refusal

_MOST_TILES = 9  # of one producer that nobody asked for by name: copies would multiply along a chain


@frozen
class Target:
    """The nest to fuse into, outermost loop first."""

    nest: Sequence[Operation]
    level: Level
    only_if_tiled: bool = False
    """Leave outside what is the same on every trip of the nest."""
    slides: bool = False
    """Keep what one trip of the innermost loop shares with the next."""

    def __attrs_post_init__(self) -> None:
        if self.slides and self.nest and not is_serial_loop(self.nest[-1]):
            raise Refusal(
                f"the trips of `{self.nest[-1].name}` do not run in order, so one cannot keep rows for the next",
                self.nest[-1].location,
                help="tile into parallel strips first, and slide along a loop inside a strip",
            )

    @property
    def top(self) -> Operation:
        return self.nest[0]


def fuse_producers(
    rewriter: Rewriter, producers: Sequence[Operation], into: Operation, at_slices: bool = False, slides: bool = False
) -> list[Operation]:
    """Fuse each of these, consumers first. Returns the tiles.

    Each trip of `into` computes all that it reads. With `at_slices`, tiles go where the slices are, however deep.
    With `slides`, it computes only what the trip before did not.
    """
    target = Target([into], Level.SLICE if at_slices else Level.TOP, slides=slides)
    carried = len(into.results)
    tiles = []
    for producer in sorted(producers, key=position_of, reverse=True):
        if producer.block is not None:  # it is gone if it was only a destination of the ones before
            tiles += fuse(rewriter, producer, target)
    if slides and len(into.results) == carried:
        raise Refusal(
            "no trip of this loop reads a part of these tensors again that the trip before has read",
            into.location,
            help="a window slides if it moves forward along one dimension, by a constant step less than its size",
        )
    return [tile for tile in tiles if tile.block is not None]


def position_of(op: Operation) -> tuple[int, int]:
    """Among ops that all come before one loop, a key that puts producers before their consumers."""
    return len(list(op.ancestors())), op.order


def fuse(rewriter: Rewriter, producer: Operation, target: Target) -> list[Operation]:
    """Fuse one producer, and the reshapes between it and the nest. Its handles go to the tiles."""
    name = f"`{producer.name}`"
    if not target.top.regions or not target.top.regions[0].blocks or target.top.has(Trait.ISOLATED):
        raise Refusal(f"`{target.top.name}` is not a loop", target.top.location, help="`tile` returns loops")
    if producer is target.top or target.top.contains(producer) or producer.contains(target.top):
        raise Refusal(f"{name} is not outside this loop", producer.location, help="fuse it into a loop further in")
    tiler = tiler_of(producer)
    if not producer.results:
        if tiler is None or not producer.destinations:
            raise Refusal(f"{name} has no result to fuse", producer.location, help="give a linalg op")
        if target.slides:
            raise Refusal(
                f"{name} writes a buffer, which cannot slide", producer.location, help="fuse before `bufferize`"
            )
        return [fuse_on_buffers(rewriter, tiler, target.top)]
    if not is_pure(producer):
        raise Refusal(f"{name} has effects, so it must run once, and where it is", producer.location)
    if tiler is None or not all(isinstance(result.type, TensorType) for result in producer.results):
        return [_clone_into(rewriter, producer, target)]
    for reshape in _reshapes_of(producer, target.top):
        if reshape.block is not None and (between := tiler_of(reshape)):
            with suppress(Refusal), rewriter.transaction():
                _fuse_tiles(rewriter, between, target)
    if producer.block is None:  # the reshapes were only destinations
        return []
    return _fuse_tiles(rewriter, tiler, target)


def _reshapes_of(producer: Operation, top: Operation) -> list[Operation]:
    """The reshapes outside the nest of the producer's results, and of those, last first."""
    views = [producer]
    for op in views:
        users = (user for result in op.results for user in result.users if not top.contains(user))
        views.extend(user for user in users if is_regrouping(user) or shows_subarray(user))
    return [op for op in reversed(views[1:]) if is_regrouping(op)]


def _clone_into(rewriter: Rewriter, producer: Operation, target: Target) -> Operation:
    """For an op that has no tiles: compute all of it on each trip."""
    body = target.top.body
    uses = [use for result in producer.results for use in result.uses if use.op.ancestor_in(body)]
    if not uses:
        raise _not_read(producer)
    if target.level is Level.TOP and any(shown_by(use.op) is Shows.SLICE for use in uses):
        raise Refusal(
            f"`{producer.name}` cannot be computed tile by tile", producer.location, help="`decompose` it first"
        )
    with rewriter.before(min(filter(None, (use.op.ancestor_in(body) for use in uses)), key=lambda op: op.order)):
        copy = rewriter.clone(producer)
    for use in uses:
        rewriter.set_operand(use.op, use.position, copy.results[use.value.position])
    rewriter.succeed(producer, [copy])
    erase_unused(rewriter, [producer])
    return copy


def _fuse_tiles(rewriter: Rewriter, tiler: Tiler, target: Target) -> list[Operation]:
    producer, whole = tiler.op, tiler.domain()
    search = Search(rewriter, tiler, target.nest, spare=target.level is not Level.SLICE)
    sites = [site_of(rewriter, tiler, read, target.top, target.level) for read in search.reads]
    if target.only_if_tiled:
        sites = _worth_fusing(sites, whole, target)
    window = sliding_domain(tiler, sites, Loop(target.nest[-1])) if target.slides else None
    sliding = slide(rewriter, tiler, sites, Loop(target.nest[-1])) if target.slides else None
    sites = sliding or merge_sites(sites, whole)
    computed = [(site.anchor.parent, site.domain) for site in sites]
    computed += [(target.nest[-1], window)] if sliding and window else []
    if not sites and (search.reads or not search.freed_destinations):
        raise _obstacle(producer, search, target) if search.obstacles else _not_read(producer)
    if target.only_if_tiled and len(sites) > _MOST_TILES:
        raise Refusal(f"`{producer.name}` would be computed {len(sites)} times on each trip", producer.location)
    tiles = [_compute(rewriter, tiler, site) for site in sites]
    if tiles:
        rewriter.succeed(producer, [tile.op for tile in tiles])
    erase_unused(rewriter, [*search.stale, *(read.view.value.op for site in sliding or () for read in site.reads)])
    if len(sites) == 1 and producer.block is not None and _may_yield(producer, sites[0], target):
        _yield_from_nest(rewriter, tiler, sites[0], tiles[0])
    if producer.block is not None and not any(result.uses for result in producer.results):
        # It was kept because it can fail. If its tiles cover it, they fail where it would.
        regions = (_covered(producer, loop, domain) for loop, domain in computed)
        if any(region is not None and all(map(contains, region, whole, whole)) for region in regions):
            sources = [operand.op for operand in producer.operands]
            rewriter.erase(producer)
            erase_unused(rewriter, sources)
    return [tile.op for tile in tiles]


def _covered(producer: Operation, innermost: Operation | None, domain: Box) -> Box | None:
    """What the loops from the producer's block down to this one compute of it, if each trip computes `domain`."""
    loops = loops_from(producer.block, innermost)
    region = domain if loops else None
    for loop in reversed(loops):
        region = region and covered_by(loop, region)
    return region


def _worth_fusing(sites: Sequence[Site], whole: Box, target: Target) -> list[Site]:
    """Those that differ from trip to trip. With them go those of a sliding window's first trip, which run once."""
    moving = [site for site in sites if not is_fixed_before(site.domain, target.top)]
    if not moving or any(site.domain == whole for site in sites):
        return []
    on_first_trip = (site for site in sites if target.slides and site.anchor.parent not in target.nest)
    return [*moving, *(site for site in on_first_trip if site not in moving)]


def _not_read(producer: Operation) -> Refusal:
    return Refusal(
        f"this loop does not read the result of `{producer.name}`",
        producer.location,
        help="first fuse the ops between them, from the last to the first, or give them all in one handle",
    )


def _obstacle(producer: Operation, search: Search, target: Target) -> Refusal:
    loop, cause = search.obstacles[0]
    name = f"`{producer.name}`"
    if not isinstance(cause, Revisited):
        note = Note(cause.location, cause.message)
        return Refusal(
            f"{name} is the initial value of a loop that does not tile it", producer.location, [note], cause.help
        )
    levels = 1 + [target.top, *target.top.ancestors()].index(loop)
    if loop.parent is None or not is_loop(loop.parent) or loop.parent.contains(producer):
        help = "tile the loops that visit each tile once outside the reduction, and fuse it into the innermost of them"
    else:
        help = f"fuse it into the loop {levels} further out, the innermost that visits each tile once"
    message = f"{name} starts a value that a loop updates on every trip, so inside that loop it would wipe it"
    return Refusal(message, producer.location, help=help)


def _compute(rewriter: Rewriter, tiler: Tiler, site: Site) -> Tile:
    """Build one tile, in the place of a carried tensor if it stands for one, and give it to the site's reads."""
    hoist(rewriter, site.domain, site.anchor)
    given: dict[int, Value] = {}
    for read in site.reads:
        subarray, slot = read.view.subarray, read.view.slot
        position = tiler.destination_position(subarray.root.position)
        if (
            slot is not None
            and position is not None
            and position not in given
            and slot.root.block is site.anchor.block
            and not subarray.dropped
            and subarray.box == tiler.result_box(subarray.root.position, site.domain)
            and is_fixed_before(slot.box, site.anchor)
        ):
            hoist(rewriter, slot.box, site.anchor)
            with rewriter.before(site.anchor):
                given[position] = BoxBuilder(rewriter).extract(slot.root, slot.box)
    with rewriter.before(site.anchor):
        rewriter.location = tiler.op.location
        tile = tiler.build(BoxBuilder(rewriter), site.domain, given)
    for read in site.reads:
        subarray = read.view.subarray
        inside = box_within(subarray.box, tiler.result_box(subarray.root.position, site.domain))
        with rewriter.before(read.place):
            part = BoxBuilder(rewriter).extract(tile.values[subarray.root.position], inside, subarray.dropped)
            part = cast(rewriter, part, read.view.value.type)
        for use in read.uses:
            rewriter.set_operand(use.op, use.position, part)
    return tile


def _may_yield(producer: Operation, site: Site, target: Target) -> bool:
    """Upstream's `fuse` yields no producer, and its `fuse_into_containing_op` only the results that the loop reads."""
    if target.level is not Level.SLICE:
        # Later users of a fill can make their own tiles of it for nothing, but would have to load one that is yielded.
        return not is_structured(producer) or kind_of(Structured(producer)) is not Kind.FILL
    read = {read.view.subarray.root for read in site.reads}
    return not target.only_if_tiled and all(result in read for result in producer.results if result.uses)


def _yield_from_nest(rewriter: Rewriter, tiler: Tiler, site: Site, tile: Tile) -> None:
    """If the producer is otherwise used only after the nest, and its tiles cover it, have the nest yield it."""
    producer = tiler.op
    loops = loops_from(producer.block, tile.op.parent)
    live = [result for result in producer.results if result.uses]
    if not loops or not all(_is_used_after(result, loops[0].op) for result in live):
        return
    plans = []
    for result in live:
        try:
            box = tiler.result_box(result.position, site.domain)
        except Refusal:
            return
        regions = trip_regions(loops, box)
        if not regions or regions[0] != whole_box(result) or tiler.domain_for(result.position, box) != site.domain:
            return
        plans.append((result, regions))
    for result, regions in plans:
        with rewriter.before(loops[0].op):
            init = starting_value(tiler, result.position) or BoxBuilder(rewriter).empty(result, regions[0])
            init = cast(rewriter, init, result.type)
        outlet = Outlet(rewriter, loops, regions[1:], init)
        outlet.host(tile.values[result.position])
        rewriter.replace_uses(result, outlet.store(tile.values[result.position]))
    erase_unused(rewriter, [producer])


def _is_used_after(value: Value, op: Operation) -> bool:
    users = (user.ancestor_in(value.block) for user in value.users)
    return all(user is not None and op.is_before(user) for user in users)
