"""Steps that cut ops into tiles, bring their neighbours into the loops, and pack their operands."""

from __future__ import annotations

from functools import partial
from typing import Any

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.fusion import fuse_consumer as consumer_fusion
from payload_ir.rewrites.fusion import fuse_producer as producer_fusion
from payload_ir.rewrites.fusion import tile_and_fuse as greedy_fusion
from payload_ir.rewrites.layout import group_terms as grouping
from payload_ir.rewrites.layout import pack_operand as packing
from payload_ir.rewrites.nests.tile import tile as tile_nest
from payload_ir.rewrites.tiling import tile as tiling
from payload_ir.target import Target
from transform_script.steps.declaration import Count, Counts, Flag, Loop, Name, Ops, step
from transform_script.steps.loops import apart
from transform_script.steps.sizes import Sizes, mapping_of, sizes_for


@step(example="rows, columns = tile(matmul, sizes=[6, 16])")
def tile(
    rewriter: Rewriter,
    target: Ops,
    sizes: Sizes,
    order: Counts | None = None,
    parallel: Flag = False,
    *,
    counts: Flag = False,
    mapping: Name | None = None,
) -> list[Operation]:
    """Cut each op into loops over tiles, and return the loops, outermost first. The handle then holds the tile.

    There is a size for each of the op's loops; 0 or none leaves that one whole, and a size need not divide. `order`
    lists the op's loops from the outermost. With `parallel`, there is one `scf.forall` for them all, and
    `mapping` is the text of its attribute of that name. With `counts`, each size says how many tiles there are.

    Given a loop, it cuts the [perfect nest](loop-nests.md) that starts there, and a size counts trips. The nest's
    handles then hold the loops inside a tile.

        c = a @ b   ->   for i in 0..M step 6:
                           for j in 0..N step 16:
                             c[i:+6, j:+16] = a[i:+6, :] @ b[:, j:+16]
    """
    options: dict[str, Any] = {"count_tiles": counts, "mapping": mapping_of(mapping)}
    loops = []
    for op in apart(target, "tile"):
        arguments = rewriter, op, sizes_for(op, target, sizes), order, parallel
        loops += tile_nest(*arguments, **options) if is_loop(op) else tiling.tile(*arguments, **options).loops
    return loops


@step(example="blocks = tile_and_fuse(divide, sizes=[4], parallel=true)")
def tile_and_fuse(
    rewriter: Rewriter,
    target: Ops,
    sizes: Sizes,
    order: Counts | None = None,
    parallel: Flag = False,
    only: Ops | None = None,
    skip: Ops | None = None,
    innermost: Flag = False,
    direct: Flag = False,
    slide: Flag = False,
) -> list[Operation]:
    """Like `tile`, and then fuse every producer that legally can be, as far out as its tile stays the same.

    A producer whose tile is the same on every trip stays outside. `only` and `skip` limit the producers. With
    `innermost`, every tile goes where it is read, and must be just what is read. With `direct`, it does not look
    through slices and reshapes. `slide` is as for `fuse_producer`, along the innermost loop.

        e = exp(x)      ->   for i in 0..M step 4:
        s = sum(e)             e = exp(x[i:+4, :]); s = sum(e)
        y = e / s              y[i:+4, :] = e / s
    """
    allowed, skipped = None if only is None else set(only), set(skip or ())

    def wanted(op: Operation) -> bool:
        return (allowed is None or op in allowed) and op not in skipped

    fuse = partial(
        greedy_fusion.tile_and_fuse, rewriter, wanted=wanted, at_slices=innermost, direct=direct, slides=slide
    )
    return [loop for op in target for loop in fuse(op, sizes_for(op, target, sizes), order, parallel).loops]


@step(example="fuse_producer(fill, into=loops[-1])")
def fuse_producer(rewriter: Rewriter, target: Ops, into: Loop, innermost: Flag = False, slide: Flag = False) -> None:
    """Compute, in each trip of a loop, just what that trip reads of each op. The handle then holds the tiles.

    It reaches through slices, reshapes and the values that loops carry, at any depth. With `innermost`, each tile
    goes where it is read, even if that is in a loop further in. On buffers, the trips must use disjoint tiles that
    make up all that the op writes, unless that is a temporary which only this loop reads. With `slide`, the
    rows that the next trip reads again are kept for it, so each is computed once.

        t = exp(x)                            ->   for i in 0..M step 4:
        for i in 0..M step 4: f(t[i:+4])             f(exp(x[i:+4]))
    """
    producer_fusion.fuse_producers(rewriter, target, into, innermost, slide)


@step(example="fuse_consumer(relu, into=loops[-1])")
def fuse_consumer(rewriter: Rewriter, target: Ops, into: Loop) -> None:
    """Run each op that reads a loop's result inside that loop, on every finished tile. The handle then holds the tile.

    for i in 0..M step 4: t[i:+4] = f(i)   ->   for i in 0..M step 4:
    y = exp(t)                                    y[i:+4] = exp(f(i))
    """
    for op in sorted(target, key=producer_fusion.position_of):
        consumer_fusion.fuse_consumer(rewriter, op, into)


@step(example="group_terms(matmul)")
def group_terms(rewriter: Rewriter, cpu: Target, target: Ops) -> None:
    """Lay out a product of int8, int16, bf16 or f16 for the processor's [dot-product instruction](narrow-products.md).

    Do this before tiling. The loops keep their numbers, and a new last one runs over the 2 or 4 terms that the
    instruction sums at once. The factors become operands 0 and 1, converted by ops that `pack_operand` absorbs. Zero
    points move into the op that starts the sums. Without such an instruction, floats are widened beforehand, and
    integers are left as they are.

        c[i, j] += a[i, k] * b[k, j]   ->   p[k, j, t] = b[4 * k + t, j]
                                            c[i, j] += a[i, 4 * k + t] * p[k, j, t]
    """
    for op in target:
        grouping.group_terms(rewriter, op, cpu)


@step(example="copy = pack_operand(matmul, operand=1, at=blocks)")
def pack_operand(
    rewriter: Rewriter,
    cpu: Target,
    target: Ops,
    operand: Count = 1,
    at: Loop | None = None,
    order: Counts | None = None,
) -> list[Operation]:
    """Copy the tiles of an input into one contiguous block, once per trip of `at`, and return the ops that copy.

    Without `at`, it is copied once before the whole nest, in parallel. The tile's dimensions go in `order`, or else
    reductions first; the terms that `group_terms` has grouped go last, and `order` need not count them. A transpose,
    pad, broadcast, cast or scaling that produces the operand becomes part of the copy.

        for i: for j: f(b[:, j:+16])   ->   for j: p[j / 16] = b[:, j:+16]
                                            for i: for j: f(p[j / 16])
    """
    return [copy for op in target for copy in packing.pack_operand(rewriter, op, cpu, operand, at, order)]
