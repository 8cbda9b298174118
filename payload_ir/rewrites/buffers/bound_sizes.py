"""Giving a new array the largest size that it has in any trip, so that it can leave its loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from payload_ir.analysis.bounds import PayloadProver
from payload_ir.analysis.buffer_uses import uses_of_buffer
from payload_ir.builders.padding import build_pad, uniform_padding
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import cast, empty_like
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.buffers.allocations import allocate_like, private_uses
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index, emit, linear

_Bounder = Callable[[Index], Index]


def bound_sizes(rewriter: Rewriter, op: Operation, loops: int) -> Operation:
    """Returns the view that stands for the old result; or the op, if no size varies."""
    build = _larger_pad if op.name == "tensor.pad" else _larger_tensor if is_blank_tensor(op) else _larger_buffer
    if build is _larger_buffer:
        private_uses(op, "bound the sizes of")
    around = [outer for outer in op.ancestors() if is_loop(outer)]
    if len(around) < loops:
        raise Refusal(
            f"this `{op.name}` is in {len(around)} loops, not {loops}", op.location, help="give fewer `loops`"
        )
    sizes = [value for value in op.operands if value.type == INDEX]
    if not any(map(around[loops - 1].contains, sizes)):
        return op
    with rewriter.before(op):
        whole, view = build(rewriter, op, lambda size: emit(rewriter, _most(op, size, around[loops - 1])))
        rewriter.succeed(op, [whole.op] if whole.op else [])
        rewriter.replace(op, [cast(rewriter, view, op.result.type)])
    assert view.op is not None
    return view.op


def _larger_buffer(rewriter: Rewriter, op: Operation, most: _Bounder) -> tuple[Value, Value]:
    """The view has the old layout, so that no user's type changes."""
    sizes = sizes_of(rewriter, op.result)
    whole = allocate_like(rewriter, op, [*map(most, sizes)])
    for free in uses_of_buffer(op.result).frees:
        rewriter.set_operands(free, [whole])
    strides: list[Index] = [1]
    for size in reversed(sizes[1:]):
        strides.insert(0, emit(rewriter, linear(size) * linear(strides[0])))
    groups, attributes = Slice([0], sizes, strides).parts()
    return whole, rewriter.value("memref.reinterpret_cast", {"source": whole, **groups}, op.result.type, **attributes)


def _larger_tensor(rewriter: Rewriter, op: Operation, most: _Bounder) -> tuple[Value, Value]:
    sizes = sizes_of(rewriter, op.result)
    whole = empty_like(rewriter, op.result, [*map(most, sizes)])
    return whole, extract_slice(rewriter, whole, Slice.dense([0] * len(sizes), sizes))


def _larger_pad(rewriter: Rewriter, op: Operation, most: _Bounder) -> tuple[Value, Value]:
    pad = Pad(op)
    if (padding := uniform_padding(rewriter, pad)) is None:
        raise Refusal("this padding depends on the position, which more of it would shift", op.location)
    low = [*map(most, pad.low)]
    whole = build_pad(
        rewriter, pad.source, low, [*map(most, pad.high)], padding, nofold="nofold" in op.attributes
    ).result
    offsets = [emit(rewriter, linear(new) - linear(old)) for new, old in zip(low, pad.low, strict=True)]
    parts = zip(pad.low, sizes_of(rewriter, pad.source), pad.high, strict=True)
    sizes = [emit(rewriter, sum(map(linear, each), Linear())) for each in parts]
    return whole, extract_slice(rewriter, whole, Slice.dense(offsets, sizes))


def _most(op: Operation, size: Index, loop: Operation) -> Linear:
    def varies(atom: Hashable) -> bool:
        leaves = (leaf[0] if isinstance(leaf, tuple) else leaf for leaf in Linear.atom(atom).leaves())
        return isinstance(atom, tuple) or any(isinstance(leaf, Value) and loop.contains(leaf) for leaf in leaves)

    ceilings = [-floor for floor in PayloadProver().floors_without(-linear(size), varies)]
    if not ceilings:
        remedy = "compute it from the loops' counters, or limit it with an `affine.min`"
        raise Refusal("a size here has no bound that holds in all trips", op.location, help=remedy)
    numbers = [ceiling.constant for ceiling in ceilings if not ceiling.terms]
    return Linear(max(0, min(numbers))) if numbers else ceilings[0]
