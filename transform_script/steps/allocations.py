"""Steps that move and resize allocations."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.buffers import bound_sizes as bounding
from payload_ir.rewrites.buffers import hoist as hoisting
from payload_ir.rewrites.buffers import make_global as globalizing
from payload_ir.rewrites.buffers import multibuffer as multiplying
from transform_script.steps.declaration import Flag, Ops, Positive, Scope, step


@step(example="hoist_buffers()")
def hoist_buffers(rewriter: Rewriter, target: Scope, branches: Flag = False) -> None:
    """Allocate the temporary buffers of serial loops once, before them; with `branches`, those of `if`s instead.

    A buffer stays if its sizes vary or it may outlive its trip. Compiling gives small temporaries fixed places anyway.

        for i: m = alloc(); f(m); dealloc(m)   ->   m = alloc()
                                                    for i: f(m)
                                                    dealloc(m)
    """
    for root in target:
        hoisting.hoist_buffers(rewriter, root, branches)


@step(example='views = bound_sizes(match("memref.alloca"), loops=1)')
def bound_sizes(rewriter: Rewriter, target: Ops, loops: Positive = 1) -> list[Operation]:
    """Allocate the most that a buffer needs in any trip of the `loops` around it, and return the views that are used.

    It takes a `tensor.empty` or a `tensor.pad` too. `hoist_buffers` or `licm` can then take the op out of the loops.

        for i: m = alloc(min(8, n - i))   ->   for i: all = alloc(8); m = all[0:min(8, n - i)]
    """
    return [bounding.bound_sizes(rewriter, op, loops) for op in target]


@step(example='multibuffer(match("memref.alloc"), 2)')
def multibuffer(rewriter: Rewriter, target: Ops, factor: Positive, carry: Flag = False) -> list[Operation]:
    """Give the trips of a loop `factor` copies of a buffer in turn, and return the larger allocations.

    Each trip must start by overwriting it, unless `carry` may copy it on from trip to trip. A buffer that is also used
    outside loops stays as it is.

        m = alloc(8)               ->   all = alloc(2, 8)
        for i: m = x[i]; f(m)           for i: all[i % 2] = x[i]; f(all[i % 2])
    """
    return [made for op in target if (made := multiplying.multibuffer(rewriter, op, factor, carry))]


@step(example='globals = make_global(match("memref.alloca"))')
def make_global(rewriter: Rewriter, target: Ops) -> list[Operation]:
    """Keep each temporary buffer in a global, and return those. Calls of the kernel then take turns.

    m = alloca(8)   ->   m = @m
    """
    return [globalizing.make_global(rewriter, op) for op in target]
