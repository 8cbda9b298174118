"""The transform ops that give one structured or tensor op another form, or another place in memory."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.dialects.linalg.winograd import SCHEMES
from transform_script.language import tree as t
from transform_script.language.upstream.rewrites import padding_values, plain_step, scalar_size
from transform_script.language.upstream.translator import Plain, Translator, flag, number, sizes, string, translates

plain_step("structured.specialize", "specialize", "target")
plain_step("structured.scalarize", "scalarize", "target")
plain_step("structured.decompose", "drop_unit_window", "target")
plain_step("structured.flatten_elementwise", "flatten", "target")
plain_step("structured.rewrite_in_destination_passing_style", "to_destination_style", "target")
plain_step("structured.decompose_winograd_op", "decompose", "target", in_loops=True)
plain_step("structured.transpose_conv2d", "transpose_operand", "target", operand=1, order=[1, 2, 3, 0])


@translates("structured.hoist_redundant_vector_broadcasts", becomes="`hoist_broadcasts`", consumes="target")
def _hoist_broadcasts(out: Translator, op: Operation) -> None:
    """A loop that may have no trip is put under a test for that, where upstream gives another result."""
    out.run("hoist_broadcasts", op.operand("target"))
    out.follow(op.result, op.operand("target"))


@translates("structured.transpose_matmul", becomes="`transpose_operand`", consumes="target")
def _transpose_matmul(out: Translator, op: Operation) -> None:
    out.run("transpose_operand", op.operand("target"), operand=number(op, "inputToTranspose") or 0)
    out.follow(op.result, op.operand("target"))


@translates(
    "structured.insert_slice_to_copy",
    "structured.linalg_copy_to_memref",
    becomes="`copy_explicitly`",
    consumes="target",
)
def _copy(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("copy_explicitly", op.operand("target")), ["copies"])


@translates("structured.split_reduction", becomes="`split_reduction`", consumes="target")
def _split_reduction(out: Translator, op: Operation) -> None:
    """`linalg.index` keeps its values. Operands are reshaped, also with `use_scaling_algorithm`."""
    empty, fill, partial, merge = op.results
    call = out.call(
        "split_reduction",
        op.operand("target"),
        factor=number(op, "split_factor") or 0,
        at=number(op, "insert_split_dimension") or None,
        interleave=flag(op, "inner_parallel") or None,
        is_size=flag(op, "use_scaling_algorithm") or None,
    )
    out.add(t.Run(call, (out.name(fill, "_fills"), out.name(merge, "_merges"))))
    if empty.uses:
        out.bind([empty], out.call("defining_op", out.call("operands", fill, "outputs")), ["empty"])
    out.follow(partial, op.operand("target"))


@translates("structured.pack_greedily", becomes="`pack_product`, in a `first_of`", consumes="target")
def _pack_greedily(out: Translator, op: Operation) -> None:
    each = t.Variable(out.fresh("op"))
    options: dict[str, Plain | None] = {
        "sizes": sizes(op, "static_matmul_packed_sizes", "matmul_packed_sizes"),
        "order": op.integers("matmul_inner_dims_order"),
        "multiples": op.integers("matmul_padded_sizes_next_multiple_of") or None,
    }
    attempt = out.attempt(out.nested(lambda: out.run("pack_product", each, **options)))
    out.add(t.For(each.name, out.expression(op.operand("target")), (attempt,)))
    out.bind(op.results, out.call("select", op.operand("target"), kind="structured"), ["packed"])


@translates("structured.pad_tiling_interface", becomes='`pad(copy_back="none")`', consumes="target")
def _pad_loops(out: Translator, op: Operation) -> None:
    """A loop that is longer than its size grows to a multiple of it. Padding that could change results is refused."""
    call = out.call(
        "pad",
        op.operand("target"),
        multiples=[scalar_size(out, size) for size in sizes(op, "static_padding_sizes", "padding_sizes")],
        values=padding_values(op),
        copy_back="none",
        to_bounds=False if flag(op, "pad_to_multiple_of") else None,
    )
    out.add(t.Run(call, (out.name(op.results[1], "_pads"), out.fresh("_copies"))))
    out.follow(op.results[0], op.operand("target"))


@translates("structured.hoist_pad", becomes="`hoist_pad`", consumes="target")
def _hoist_pad(out: Translator, op: Operation) -> None:
    """A pad of a tensor that the loops carry is refused."""
    out.run("hoist_pad", op.operand("target"), loops=number(op, "num_loops"), order=op.integers("transpose") or None)
    out.follow(op.result, op.operand("target"))


@translates("structured.hoist_pad.build_packing_loop_nest", becomes="`hoist_pad(replace=false)`")
def _packing_nest(out: Translator, op: Operation) -> None:
    """A pad of a tensor that the loops carry is refused."""
    order = op.integers("transpose") or None
    call = out.call("hoist_pad", op.operand("target"), above=op.operand("loop"), order=order, replace=False)
    out.bind(op.results, call, ["nest"])


@translates("structured.promote", becomes="`promote(only_slices=true)`", consumes="target")
def _promote(out: Translator, op: Operation) -> None:
    """An output that is written in part is copied in first. Full tiles get neutral padding, along the loops that index
    no other operand. Memory spaces, alignment and `use_alloca` are left to the back end.
    """
    listed = op.find("use_full_tile_buffers", ArrayAttr)
    full = [isinstance(item, IntegerAttr) and bool(item.value) for item in listed.items] if listed else []
    out.run(
        "promote",
        op.operand("target"),
        operands=op.integers("operands_to_promote") or None,
        padded=[at for at, is_full in enumerate(full) if is_full]
        if full
        else flag(op, "use_full_tiles_by_default") or None,
        only_slices=True,
        copy_op=None if "mapping" in op.attributes else "linalg.copy",
    )
    out.follow(op.result, op.operand("target"))


def _memory_space(op: Operation) -> str | None:
    return str(op.attributes["memory_space"]) if "memory_space" in op.attributes else None


@translates("structured.promote_tensor", becomes="`promote_tensor`")
def _promote_tensor(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("promote_tensor", op.operand("tensor"), memory_space=_memory_space(op)), ["copies"])


@translates("structured.bufferize_to_allocation", becomes="`allocate`")
def _allocate(out: Translator, op: Operation) -> None:
    """The allocation is a `bufferization.alloc_tensor` until `bufferize`, which frees it only after its last use."""
    buffer, made = op.results
    copy_op = "linalg.copy" if string(op, "memcpy_op") == "linalg.copy" else None
    call = out.call("allocate", op.operand("target"), memory_space=_memory_space(op), copy_op=copy_op)
    out.add(t.Run(call, (out.name(made, "_made"),)))
    if buffer.uses:
        out.bind([buffer], out.call("results", out.call("select", made, "bufferization.alloc_tensor")), ["room"])


@translates("structured.multitile_sizes", becomes="`even_sizes`")
def _multitile_sizes(out: Translator, op: Operation) -> None:
    """Sizes that are known are numbers, whatever the handles' type."""
    given = {"loop": number(op, "dimension"), "most": number(op, "target_size"), "multiple": number(op, "divisor")}
    out.bind(op.results, out.call("even_sizes", op.operand("target"), **given), ["small", "large", "point"])


@translates("structured.continuous_tile_sizes", becomes="`falling_sizes`")
def _continuous_tile_sizes(out: Translator, op: Operation) -> None:
    """Sizes that are known are numbers, whatever the handles' type."""
    given = {"loop": number(op, "dimension"), "most": number(op, "target_size")}
    out.bind(op.results, out.call("falling_sizes", op.operand("target"), **given), ["sizes", "parts"])


@translates("structured.winograd_conv2d", becomes="`fast_math`, `winograd(as_products=false)`", consumes="target")
def _winograd(out: Translator, op: Operation) -> None:
    """It asks to trade accuracy, so it sets the mark. It takes any layout, and the window's size from the filter."""
    out.run("fast_math", op.operand("target"))
    out.run("winograd", op.operand("target"), tile=[*SCHEMES.values()][number(op, "fmr") or 0].tile, as_products=False)
    out.follow(op.result, op.operand("target"))
