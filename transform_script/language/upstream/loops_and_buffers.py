"""The transform ops on loop nests, affine arithmetic and buffers."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.rewrites import bind_loops, plain_step
from transform_script.language.upstream.translator import Plain, Translator, flag, number, translates

_READ_LATENCY = 10

plain_step("bufferization.buffer_loop_hoisting", "hoist_buffers")
plain_step("affine.simplify_min_max_affine_ops", "simplify_extremes", "target")


@translates("loop.coalesce", becomes="`coalesce(bands=true)`", consumes="target")
def _coalesce(out: Translator, op: Operation) -> None:
    """An empty range stays empty."""
    out.run("coalesce", op.operand("target"), bands=True)
    out.follow(op.result, op.operand("target"))


@translates("loop.fuse_sibling", becomes="`fuse_loops`", consumes="target source")
def _fuse_sibling(out: Translator, op: Operation) -> None:
    """Loops whose dependences forbid it are refused. Serial ranges may differ, and the bodies keep their order."""
    out.bind(op.results, out.call("fuse_loops", op.operand("target"), op.operand("source")), ["fused"])


@translates("loop.unroll_and_jam", becomes="`unroll_and_jam`", consumes="target")
def _unroll_and_jam(out: Translator, op: Operation) -> None:
    """An order that could change the results is refused."""
    out.run("unroll_and_jam", op.operand("target"), factor=number(op, "factor"))


@translates("loop.forall_to_parallel", becomes='`parallelize(op="scf.parallel")`', consumes="target")
def _forall_to_parallel(out: Translator, op: Operation) -> None:
    out.run("parallelize", op.operand("target"), op="scf.parallel")
    for result in op.results:
        out.follow(result, op.operand("target"))


@translates("loop.parallel_for_to_nested_fors", becomes="`forall_to_for`", consumes="target")
def _parallel_to_for(out: Translator, op: Operation) -> None:
    """It works on reductions too."""
    bind_loops(out, op.results, out.call("forall_to_for", op.operand("target")))


@translates("loop.pipeline", becomes="`pipeline`", consumes="target")
def _pipeline(out: Translator, op: Operation) -> None:
    """There are two stages: the loads that no store is in the way of, and the rest. As upstream has it, `read_latency`
    counts only in a loop with a `vector.transfer_read`.
    """
    latency, interval = number(op, "read_latency") or _READ_LATENCY, number(op, "iteration_interval") or 1
    loop = t.Variable(out.fresh("loop"))
    reads = out.call("len", out.call("select", out.call("walk", loop), "vector.transfer_read"))
    further = out.operator("*", max(0, latency // interval - 1), out.call("min", reads, 1))
    body = out.nested(lambda: out.run("pipeline", loop, distance=out.operator("+", 1, further)))
    out.add(t.For(loop.name, out.expression(op.operand("target")), body))
    out.follow(op.result, op.operand("target"))


@translates("affine.simplify_bounded_affine_ops", becomes="`simplify_extremes`", consumes="target")
def _simplify_bounded(out: Translator, op: Operation) -> None:
    """The bounds are checked at run time."""
    handles, lowers, uppers = op.group("bounded_values"), op.integers("lower_bounds"), op.integers("upper_bounds")
    if not len(handles) == len(lowers) == len(uppers):
        raise Error(f"`{op.name}` needs a lower and an upper bound for each handle", op.location)
    given = zip(handles, lowers, uppers, strict=True)
    ranges: list[Plain] = [[out.call("results", handle), lower, upper] for handle, lower, upper in given]
    out.run("simplify_extremes", op.operand("target"), ranges=ranges or None)


@translates("bufferization.empty_tensor_to_alloc_tensor", becomes="another name", consumes="target")
def _empty_to_allocation(out: Translator, op: Operation) -> None:
    """The op stays a `tensor.empty`, for which `bufferize` allocates."""
    out.follow(op.result, op.operand("target"))


@translates("memref.erase_dead_alloc_and_stores", becomes="`cse`, `dce(stores=true)`")
def _erase_dead_stores(out: Translator, op: Operation) -> None:
    """A store that may be out of bounds leaves its check."""
    out.run("cse", op.operand("target"))
    out.run("dce", op.operand("target"), stores=True)


@translates("memref.multibuffer", becomes="`multibuffer`", consumes="target")
def _multibuffer(out: Translator, op: Operation) -> None:
    """With `skip_analysis`, a buffer that a trip may read before it writes is copied on from trip to trip."""
    options = {"factor": number(op, "factor"), "carry": flag(op, "skip_analysis") or None}
    out.bind(op.results, out.call("multibuffer", op.operand("target"), **options), ["buffers"])


@translates("memref.make_loop_independent", "tensor.make_loop_independent", becomes="`bound_sizes`", consumes="target")
def _make_loop_independent(out: Translator, op: Operation) -> None:
    """The view of a buffer is a `memref.reinterpret_cast` of the old type, so that its users stay as they are."""
    out.bind(op.results, out.call("bound_sizes", op.operand("target"), loops=number(op, "num_loops")), ["views"])


@translates("memref.alloca_to_global", becomes="`make_global`", consumes="target")
def _alloca_to_global(out: Translator, op: Operation) -> None:
    """It is refused if parallel trips or recursive calls would then share an element."""
    out.bind(op.results[1:], out.call("make_global", op.operand("target")), ["globals"])
    out.follow(op.results[0], op.operand("target"))
