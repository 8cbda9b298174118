"""Steps that say where an op's operands and results lie, and in what order."""

from __future__ import annotations

from typing import Annotated

from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.layout import destinations
from payload_ir.rewrites.layout import hoist_pad as hoisting
from payload_ir.rewrites.layout import pack as packing
from payload_ir.rewrites.layout import transpose_operand as transposing
from payload_ir.rewrites.loops import hoist_broadcasts as broadcasts
from payload_ir.support.errors import Refusal
from transform_script.steps.declaration import Count, Counts, Flag, Loop, Name, Ops, Scope, one_of, step
from transform_script.steps.fragments import parse_attribute
from transform_script.steps.inspection import Values
from transform_script.steps.sizes import Sizes, sizes_for


@step(example="packs, unpacks = pack_product(matmul, sizes=[4, 8, 8])")
def pack_product(
    rewriter: Rewriter, target: Ops, sizes: Sizes, order: Counts | None = None, multiples: Counts | None = None
) -> tuple[list[Operation], list[Operation]]:
    """Like `pack`, with sizes for m, n and k of the product that an op holds, wherever those loops are.

    They become the op's last loops: the i-th goes to place `order[i]`. One of size 0 that has a number in `multiples`
    is one block, padded to a multiple of that.

        c[b, n, m] += x[b, k, m] * y[n, k]   ->   c[b, n, m, :, :] += x[b, k, m, :, :] * y[n, k, :, :]
    """
    options = order or [0, 1, 2], multiples or [0, 0, 0]
    done = [packing.pack_product(rewriter, op, sizes_for(op, target, sizes), *options) for op in target]
    return [op for each in done for op in each.packs], [op for each in done for op in each.unpacks]


@step(example="transpose_operand(matmul, operand=1)")
def transpose_operand(rewriter: Rewriter, target: Ops, operand: Count, order: Counts | None = None) -> None:
    """Have an op read a copy of an input with its dimensions in `order`, by default with the last two swapped.

    c[i, j] += a[i, k] * b[k, j]   ->   t = transpose(b); c[i, j] += a[i, k] * t[j, k]
    """
    for op in target:
        transposing.transpose_operand(rewriter, op, operand, order)


@step(example="nest = hoist_pad(pads[0], loops=1)")
def hoist_pad(
    rewriter: Rewriter,
    target: Ops,
    loops: Count = 1,
    above: Loop | None = None,
    order: Counts | None = None,
    replace: Flag = True,
) -> list[Operation]:
    """Pad the tiles of all trips before that many `loops`, or before the loop `above`. Returns the outermost new loops.

    The tiles are kept with their dimensions in `order`. Without `replace`, the new nest is built but nothing reads it.

        for i: for j: f(pad(b[:, j:+16]))   ->   for j: p[j / 16] = pad(b[:, j:+16])
                                                 for i: for j: f(p[j / 16])
    """
    made = []
    for op in target:
        around = [outer for outer in op.ancestors() if is_loop(outer)][:loops]
        if above is None and loops and not around:
            raise Refusal(f"`{op.name}` is in no loop", op.location, help="`tile` the op that it pads first")
        if above or around:
            made += hoisting.hoist_pad(rewriter, op, above or around[-1], order or (), replace).loops[:1]
    return made


@step(example="hoist_broadcasts()")
def hoist_broadcasts(rewriter: Rewriter, target: Scope) -> None:
    """Where a loop takes one part of a vector that it carries and broadcasts a new one, carry just that part.

    for i: v = broadcast(f(v[0]))   ->   s = v[0]; for i: s = f(s); v = broadcast(s)
    """
    for root in target:
        broadcasts.hoist_broadcasts(rewriter, root)


@step(example="to_destination_style(pads)")
def to_destination_style(rewriter: Rewriter, target: Ops) -> None:
    """Have an op that makes a new tensor, such as a pad or a list of elements, write into an empty one.

    t = from_elements(a, b)   ->   t = empty; t[0] = a; t[1] = b
    """
    for op in target:
        destinations.to_destination_style(rewriter, op)


@step(example='copies = copy_explicitly(match("tensor.insert_slice"))')
def copy_explicitly(rewriter: Rewriter, target: Ops) -> list[Operation]:
    """Spell the insertion of a slice as a `linalg.copy`, or such a copy of buffers as a `memref.copy`. Returns those.

    c[0:4] = t   ->   c[0:4] = copy(t, into=c[0:4])
    """
    return [destinations.copy_explicitly(rewriter, op) for op in target]


def _space(text: str | None) -> Attribute | None:
    return None if text is None else parse_attribute(text)


@step(example="made = allocate(matmul)")
def allocate(
    rewriter: Rewriter,
    target: Ops,
    memory_space: Name | None = None,
    copy_op: Annotated[str, one_of(*destinations.COPY_OPS)] = destinations.COPY_OPS[0],
) -> list[Operation]:
    """Have each op compute its tensors in allocations of their own, which `bufferize` keeps. Returns the new ops.

    `memory_space` is the text of that attribute. A pad becomes a fill and a copy.

        u = f(into=t)   ->   m = alloc_tensor; m = copy(t); u = f(into=m)
    """
    return [new for op in target for new in destinations.allocate(rewriter, op, _space(memory_space), copy_op)]


@step(example="copied = promote_tensor(operands(matmul, at=[1]))")
def promote_tensor(rewriter: Rewriter, tensors: Values, memory_space: Name | None = None) -> list[Value]:
    """Give all users of each tensor a copy in an allocation of its own, and return the copies.

    f(t); g(t)   ->   m = alloc_tensor; m = copy(t); f(m); g(m)
    """
    return [destinations.promote_tensor(rewriter, tensor, _space(memory_space)) for tensor in tensors]
