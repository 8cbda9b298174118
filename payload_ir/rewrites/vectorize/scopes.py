"""Vectorizing many ops, and then joining their vectors up."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.bufferize.bufferizable import is_insertion
from payload_ir.rewrites.cleanup.canonicalize.transfers import FORWARDING
from payload_ir.rewrites.driver import apply_patterns
from payload_ir.rewrites.layout.borders import fill_borders
from payload_ir.rewrites.layout.destinations import copy_explicitly
from payload_ir.rewrites.loops.hoist_subsets import hoist_from
from payload_ir.rewrites.vectorize import vectorize
from payload_ir.support.errors import Refusal
from payload_ir.target import Target


def vectorize_all(
    rewriter: Rewriter,
    roots: Sequence[Operation],
    target: Target,
    sizes: Sequence[int] | None = None,
    along: int | None = None,
    whole: bool = False,
) -> None:
    """An op that is named must be vectorized. One that is merely inside a root is left if it cannot be.

    A loop with no such op in it has its own trips put in lanes.
    """
    nests: dict[Operation, None] = {}
    loops: dict[Operation, None] = {}

    def one(op: Operation) -> None:
        around = [outer for outer in op.ancestors() if is_loop(outer)]
        for part in [op] if is_structured(op) else fill_borders(rewriter, op, target) or decompose(rewriter, op):
            vectorize(rewriter, part, target, _whole_sizes(part) if whole else sizes, along)
        nests.update(dict.fromkeys(around[-1:]))
        loops.update(dict.fromkeys(around))

    for root in dict.fromkeys([_as_copy(rewriter, root) for root in roots]):
        if is_structured(root) or can_decompose(root):
            one(root)
            continue
        if not root.regions:
            raise Refusal(
                f"`{root.name}` cannot be vectorized", root.location, help="name a linalg op, or a loop around one"
            )
        inside = [op for op in root.walk_post_order() if is_structured(op) or (can_decompose(op) and not whole)]
        if is_loop(root) and not inside and not whole:
            _vectorize_loop(rewriter, root, roots, target, sizes, along)
        refusals = []
        for op in inside:
            try:
                with rewriter.transaction():
                    one(op)
            except Refusal as refusal:
                refusals.append(refusal)
        if is_loop(root) and refusals and len(refusals) == len(inside):
            raise refusals[0]
        if root.has(Trait.ISOLATED):
            nests = {nest: None for nest in (*nests, root) if not root.contains(nest)}
    if not whole:
        for loop in sorted(loops, key=lambda loop: -len(list(loop.ancestors()))):
            if is_serial_loop(loop):
                hoist_from(rewriter, Loop(loop))
    for nest in nests:
        apply_patterns(rewriter, nest, FORWARDING)


def _as_copy(rewriter: Rewriter, op: Operation) -> Operation:
    """For the insertion of a slice, the copy that it stands for. Any other op is itself."""
    return copy_explicitly(rewriter, op) if op.definition.subset is not None and is_insertion(op) else op


def _vectorize_loop(
    rewriter: Rewriter,
    loop: Operation,
    roots: Sequence[Operation],
    target: Target,
    sizes: Sequence[int] | None,
    along: int | None,
) -> None:
    from payload_ir.rewrites.vectorize.trips import vectorize_trips  # it loads isl

    if along or (sizes is not None and len(sizes) != 1):
        remedy = "give one size, its number of lanes; `unroll_and_jam` the loops around it first for a larger block"
        raise Refusal("a loop runs along the lanes alone", loop.location, help=remedy)
    if any(map(loop.contains, roots)):
        raise Refusal("this loop holds another of those to vectorize", loop.location, help="pick one of the two")
    vectorize_trips(rewriter, Loop(loop), target, sizes[0] if sizes else None)


def _whole_sizes(op: Operation) -> list[int]:
    structured = Structured(op)
    sizes = [max(1, extent) for extent in structured.static_extents if extent is not None]
    sliding = {
        len([p for p in map.positions if p is None])
        for map in structured.maps
        if not map.is_projected_permutation(True)
    }
    if len(sizes) != structured.rank or not sliding <= {1} or (sliding and op.name == "linalg.generic"):
        raise Refusal(
            f"`{op.name}` cannot be one vector: it has dynamic sizes or windows", op.location, help="drop `whole`"
        )
    return sizes
