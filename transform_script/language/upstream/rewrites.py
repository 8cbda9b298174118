"""The transform ops that change the payload. Each becomes a step, whose handles then follow their ops."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import ArrayAttr, FloatAttr, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.translator import (
    Plain,
    Translator,
    flag,
    number,
    sizes,
    string,
    translates,
)

_LAYOUTS = (None, "identity", "dynamic")


def plain_step(name: str, step: str, consumes: str = "", **named: Plain) -> None:
    """For an op that only has a target, and gives that back if it gives anything."""

    @translates(name, becomes=f"`{step}`", consumes=consumes)
    def translation(out: Translator, op: Operation) -> None:
        out.run(step, op.operand("target"), **named)
        for result in op.results:
            out.follow(result, op.operand("target"))


plain_step("apply_cse", "cse")
plain_step("apply_dce", "dce")
plain_step("structured.generalize", "generalize", "target")
plain_step("structured.hoist_redundant_vector_transfers", "hoist_subsets", "target", distinct_arguments=True)
plain_step("structured.eliminate_empty_tensors", "eliminate_empty_tensors", into_outputs=True)
plain_step("bufferization.eliminate_empty_tensors", "eliminate_empty_tensors")
plain_step("loop.hoist_loop_invariant_subsets", "hoist_subsets")
plain_step("loop.promote_if_one_iteration", "promote_if_one_iteration", "target")


@translates("apply_licm", becomes="`licm`")
def _licm(out: Translator, op: Operation) -> None:
    """It also hoists out of the loops nested in the target, which need not be a loop."""
    out.run("licm", op.operand("target"))


def bind_loops(out: Translator, loops: Sequence[Value], call: t.Call) -> None:
    """A step gives the loops of one op after those of another; upstream has a handle for each depth."""
    is_dealt = len(loops) > 1 and any(loop.uses for loop in loops)
    out.bind(loops, out.call("deal", call, len(loops)) if is_dealt else call, ["loop"] * len(loops))


def _check_loop_count(op: Operation, given: Sequence[Value | int], loops: Sequence[Value]) -> None:
    if len(loops) != (count := sum(size != 0 for size in given)):
        raise Error(f"`{op.name}` makes {count} loops, but has results for {len(loops)}", op.location)


@translates("structured.tile_using_for", becomes="`tile`", consumes="target")
def _tile(out: Translator, op: Operation) -> None:
    """An order of loops that could change the results is refused."""
    given = sizes(op, "static_sizes", "dynamic_sizes")
    _check_loop_count(op, given, op.results[1:])
    order = op.integers("interchange") or None
    bind_loops(out, op.results[1:], out.call("tile", op.operand("target"), sizes=given, order=order))
    out.follow(op.results[0], op.operand("target"))


def _mapping(op: Operation) -> str | None:
    return str(op.attributes["mapping"]) if "mapping" in op.attributes else None


@translates("structured.tile_using_forall", becomes="`tile(parallel=true)`", consumes="target")
def _tile_in_parallel(out: Translator, op: Operation) -> None:
    """Tiling a reduction loop is refused; upstream warns, and gives a race."""
    counts = bool(op.group("packed_num_threads") or op.integers("static_num_threads"))
    name = "num_threads" if counts else "tile_sizes"
    given: Plain = next(iter(op.group(f"packed_{name}")), None) or sizes(op, f"static_{name}", name)
    call = out.call(
        "tile", op.operand("target"), sizes=given, parallel=True, counts=counts or None, mapping=_mapping(op)
    )
    out.bind(op.results[1:], call, ["forall"])
    out.follow(op.results[0], op.operand("target"))


@translates(
    "structured.tile_reduction_using_for",
    "structured.tile_reduction_using_forall",
    becomes="`tile_reduction`",
    consumes="target",
)
def _tile_reduction(out: Translator, op: Operation) -> None:
    """Only a combiner known to be associative is split. Given both, `num_threads` counts and `tile_sizes` does not."""
    parallel, given = op.name.endswith("forall"), op.integers("num_threads") or op.integers("tile_sizes")
    call = out.call(
        "tile_reduction",
        op.operand("target"),
        sizes=given,
        parallel=parallel or None,
        reductions=op.integers("reduction_dims") or None,
        counts=bool(op.integers("num_threads")) or None,
        mapping=_mapping(op),
    )
    *starts, partial, merge, loop = op.results
    fills, merges, loops = (
        t.Variable(out.fresh(name), location=op.location) for name in ("_fills", "_merges", "_loops")
    )
    out.add(t.Run(call, (fills.name, merges.name, loops.name)))
    if any(start.uses for start in starts):
        out.bind(starts, out.call("deal", fills, len(starts)) if len(starts) > 1 else fills, ["fill"] * len(starts))
    out.follow(partial, op.operand("target"))
    out.bind([merge], merges, ["merge"])
    depth = 1 if parallel else sum(map(bool, given))
    out.bind([loop], out.operator("[]", out.call("deal", loops, depth), 0) if depth > 1 else loops, ["loop"])


@translates("structured.fuse", becomes="`tile_and_fuse(innermost=true)`", consumes="target")
def _fuse(out: Translator, op: Operation) -> None:
    """A producer that is unsafe to fuse stays outside."""
    given, parallel = sizes(op, "static_tile_sizes", "tile_sizes"), flag(op, "use_forall")
    if not parallel:
        _check_loop_count(op, given, op.results[1:])
    order = [scalar_size(out, loop) for loop in sizes(op, "static_tile_interchange", "tile_interchange")] or None
    options = {"parallel": parallel or None, "innermost": True, "direct": not flag(op, "apply_cleanup") or None}
    call = out.call("tile_and_fuse", op.operand("target"), sizes=given, order=order, **options)
    bind_loops(out, op.results[1:], call)
    out.follow(op.results[0], op.operand("target"))


def scalar_size(out: Translator, size: Value | int) -> Plain:
    return size if isinstance(size, int) else out.operator("[]", size, 0)


@translates("structured.fuse_into_containing_op", becomes="`fuse_producer(innermost=true)`", consumes="target")
def _fuse_into(out: Translator, op: Operation) -> None:
    """It goes through any number of loops. Fusing through a loop's initial value is refused unless the tiles
    provably cover it once each.
    """
    out.run("fuse_producer", op.operand("target"), into=op.operand("containing_op"), innermost=True)
    for result, operand in zip(op.results, op.operands, strict=True):
        out.follow(result, operand)


@translates("structured.interchange", becomes="`interchange`", consumes="target")
def _interchange(out: Translator, op: Operation) -> None:
    """An order of loops that could change the results is refused."""
    if order := op.integers("iterator_interchange"):
        out.run("interchange", op.operand("target"), order=order)
    out.follow(op.result, op.operand("target"))


@translates("structured.split", becomes="`split`", consumes="target")
def _split(out: Translator, op: Operation) -> None:
    size: Plain = op.operand("dynamic_chunk_sizes") if len(op.operands) > 1 else number(op, "static_chunk_sizes") or 0
    given = size if flag(op, "multiway") and len(op.operands) > 1 else [size]
    out.bind(op.results, out.call("split", op.operand("target"), loop=number(op, "dimension"), sizes=given), ["parts"])


@translates("structured.pad", becomes="`pad`", consumes="target")
def _pad(out: Translator, op: Operation) -> None:
    """Padding that could change the results is refused. `transpose_paddings` is ignored."""
    loops = op.integers("padding_dimensions")
    multiples = sizes(op, "static_pad_to_multiple_of", "pad_to_multiple_of") or [1] * len(loops)
    if len(multiples) != len(loops) or not all(0 <= loop < 64 for loop in loops):
        raise Error("`transform.structured.pad` needs one multiple for each loop that it pads", op.location)
    of_loop = dict(zip(loops, multiples, strict=True))
    call = out.call(
        "pad",
        op.operand("target"),
        multiples=[scalar_size(out, of_loop.get(loop, 0)) for loop in range(max(loops, default=-1) + 1)],
        values=padding_values(op),
        nofold=[position for position, is_set in enumerate(op.integers("nofold_flags")) if is_set] or None,
        copy_back=string(op, "copy_back_op"),
        to_bounds=False if flag(op, "use_prescribed_tensor_shapes") else None,
    )
    out.bind(op.results[1:], call, ["pads", "copies"])
    out.follow(op.results[0], op.operand("target"))


def padding_values(op: Operation) -> list[Plain] | None:
    listed = op.find("padding_values", ArrayAttr)
    return [_padding(item) for item in listed.items] if listed and listed.items else None


def _padding(item: object) -> Plain:
    if isinstance(item, FloatAttr):
        return item.value if abs(item.value) < float("inf") else str(item.value)
    return item.value if isinstance(item, IntegerAttr) else "auto"


@translates("structured.pack", becomes="`pack`", consumes="target")
def _pack(out: Translator, op: Operation) -> None:
    """Its padding is neutral for the op's combiner, where upstream's is always zero."""
    out.run("pack", op.operand("target"), sizes=sizes(op, "static_packed_sizes", "packed_sizes"))
    out.follow(op.result, op.operand("target"))


@translates("structured.pack_transpose", becomes="`pack_transpose`", consumes="target compute")
def _pack_transpose(out: Translator, op: Operation) -> None:
    orders = {name: op.integers(f"{name}_perm") or None for name in ("outer", "inner")}
    out.bind(
        op.results[1:],
        out.call("pack_transpose", op.operand("target"), compute=op.operand("compute"), **orders),
        ["pack", "unpack"],
    )
    out.follow(op.results[0], op.operand("compute"))


@translates(
    "structured.lower_pack", "structured.lower_unpack", becomes="`lower_pack`, `lower_unpack`", consumes="target"
)
def _lower_packing(out: Translator, op: Operation) -> None:
    as_slice = flag(op, "lowerPadLikeWithInsertSlice", True) and flag(op, "lowerUnpadLikeWithExtractSlice", True)
    call = out.call(op.name.rpartition(".")[2], op.operand("target"), single_tile_as_slice=None if as_slice else False)
    out.bind(op.results, call, [group.name for group in op.definition.results])


@translates("structured.vectorize", becomes="`vectorize`", consumes="target")
def _vectorize(out: Translator, op: Operation) -> None:
    """An op larger than `vector_sizes`, or of dynamic size, gets loops. Lanes past an edge never reach the results."""
    given = [scalar_size(out, size) for size in sizes(op, "static_vector_sizes", "vector_sizes")]
    out.run("vectorize", op.operand("target"), sizes=given or None, whole=not given or None)


@translates("structured.vectorize_children_and_apply_patterns", becomes="`vectorize(whole=true)`", consumes="target")
def _vectorize_children(out: Translator, op: Operation) -> None:
    """An op of dynamic size is vectorized too, in loops."""
    if flag(op, "vectorize_padding"):
        out.run("decompose", out.call("select", out.call("walk", op.operand("target")), "tensor.pad"))
    out.run("vectorize", op.operand("target"), whole=True)
    out.follow(op.result, op.operand("target"))


@translates("structured.convert_conv2d_to_img2col", becomes="`img2col`", consumes="target")
def _img2col(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("img2col", op.operand("target")), ["columns", "result"])


@translates("structured.decompose_interface", becomes="`decompose`", consumes="target")
def _decompose(out: Translator, op: Operation) -> None:
    out.run("decompose", op.operand("target"))
    out.follow(op.result, op.operand("target"))


@translates("structured.convert_to_loops", becomes="`to_loops`", consumes="target")
def _to_loops(out: Translator, op: Operation) -> None:
    """It works on tensors too."""
    out.bind(op.results, out.call("to_loops", op.operand("target")), ["loops"])


@translates("loop.peel", becomes="`peel`", consumes="target")
def _peel(out: Translator, op: Operation) -> None:
    """With nothing to peel, the remainder is empty; that fails only with `fail_if_already_divisible`."""
    call = out.call("peel", op.operand("target"), front=flag(op, "peel_front") or None)
    if flag(op, "fail_if_already_divisible"):
        out.add(t.Run(call, (out.name(op.results[1], "remainder"),)))
        is_met = out.operator("==", out.call("len", op.results[1]), out.call("len", op.operand("target")))
        out.add(t.Require(is_met, reason="there is nothing to peel: the loop's step divides its range"))
    else:
        out.bind(op.results[1:], call, ["remainder"])
    out.follow(op.results[0], op.operand("target"))


@translates("loop.unroll", becomes="`unroll`", consumes="target")
def _unroll(out: Translator, op: Operation) -> None:
    out.run("unroll", op.operand("target"), factor=number(op, "factor"))


@translates("loop.forall_to_for", becomes="`forall_to_for`", consumes="target")
def _forall_to_for(out: Translator, op: Operation) -> None:
    """It works on tensors too."""
    bind_loops(out, op.results, out.call("forall_to_for", op.operand("target")))


@translates("bufferization.one_shot_bufferize", becomes="`bufferize(deallocate=false)`", consumes="target")
def _bufferize(out: Translator, op: Operation) -> None:
    """A loop may always yield a new buffer. Inferred layouts are row-major wherever all calls allow."""
    if not flag(op, "test_analysis_only"):
        out.run(
            "bufferize",
            op.operand("target"),
            deallocate=False,
            layout=_LAYOUTS[number(op, "function_boundary_type_conversion") or 0],
            function_boundaries=None if flag(op, "bufferize_function_boundaries") else False,
            allow_unknown_ops=flag(op, "allow_unknown_ops") or None,
            copy_op=string(op, "memcpy_op"),
        )
    out.follow(op.result, op.operand("target"))
