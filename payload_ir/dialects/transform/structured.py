"""The transform ops that give one structured or tensor op another form, or another place in memory."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.types import I32, DialectType
from payload_ir.dialects import declare as d
from payload_ir.dialects.linalg.winograd import SCHEMES
from payload_ir.dialects.transform import syntax
from payload_ir.dialects.transform.declare import CALL, LIST, ON, op
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer


def _read_size_types(parser: Parser, state: State, target: str, *sizes: str) -> None:
    type = parser.function_type()
    state.types.update({target: list(type.inputs), **{size: list(type.results) for size in sizes}})


def _write_size_types(printer: Printer, op: Operation, *_: str) -> None:
    printer.token(f"({op.operand('target').type}) -> {op.results[0].type}")


def _read_buffer_and_ops(_: Parser, state: State) -> None:
    state.types["allocated_buffer"] = [DialectType("transform.any_value", None)]
    state.types["new_ops"] = [DialectType("transform.any_op", None)]


_BUFFER_AND_OPS = Directive(_read_buffer_and_ops, lambda printer, op: None)
_SIZE_TYPES = {"Types": Directive(_read_size_types, _write_size_types)}
"""A function type with one result, which is the type of all the sizes."""
_TRANSPOSE = f"(`,` `transpose` `by` $transpose^)? {CALL}"

# fmt: off
for _name in ("specialize", "scalarize", "decompose", "flatten_elementwise", "rewrite_in_destination_passing_style",
              "insert_slice_to_copy", "linalg_copy_to_memref", "transpose_conv2d", "hoist_redundant_vector_broadcasts"):
    op(f"structured.{_name}", results="transformed")
op("structured.winograd_conv2d", results="transformed", properties={"fmr": d.numbered_enum([*SCHEMES], I32)})
op("structured.decompose_winograd_op", results="transformed")
op("structured.transpose_matmul", f"$target (`<` $inputToTranspose^ `>`)? {CALL}", results="transformed",
   properties={"inputToTranspose?": d.numbered_enum(("lhs", "rhs"), I32)})
op("structured.split_reduction", results="init_or_alloc_op fill_op split_linalg_op combining_linalg_op",
   properties={"split_factor?": d.INTEGER, "insert_split_dimension?": d.INTEGER},
   flags="inner_parallel use_scaling_algorithm use_alloc")
op("structured.pack_greedily",
   "$target `matmul_packed_sizes` `=` custom<Indices>($matmul_packed_sizes, $static_matmul_packed_sizes) "
   "(`matmul_padded_sizes_next_multiple_of` `=` $matmul_padded_sizes_next_multiple_of^)? "
   f"`matmul_inner_dims_order` `=` $matmul_inner_dims_order {CALL}", "target matmul_packed_sizes*", "packed_op",
   {"static_matmul_packed_sizes": d.INTEGERS, "matmul_padded_sizes_next_multiple_of?": d.INTEGERS,
    "matmul_inner_dims_order": d.INTEGERS})
op("structured.pad_tiling_interface",
   f"$target `to` custom<Lists>($static_padding_sizes) (`pad_to_multiple_of` $pad_to_multiple_of^)? {CALL}",
   "target padding_sizes*", "padded pad", {"padding_values?": LIST, "static_padding_sizes?": d.INTEGERS},
   flags="pad_to_multiple_of",
   custom={"Lists": syntax.clauses(padding_sizes=("padding_sizes", "static_padding_sizes"))})
op("structured.hoist_pad", f"$target `by` $num_loops `loops` {_TRANSPOSE}", results="transformed",
   properties={"num_loops": d.INTEGER, "transpose?": d.INTEGERS})
op("structured.hoist_pad.build_packing_loop_nest", f"$target `above` $loop {_TRANSPOSE}", "target loop",
   "packing_loop", {"transpose?": d.INTEGERS})
op("structured.promote", results="transformed", flags="use_full_tiles_by_default",
   properties={"operands_to_promote?": d.INTEGER_LIST, "use_full_tile_buffers?": LIST, "mapping?": LIST})
op("structured.promote_tensor", "(`to` $memory_space^)? $tensor attr-dict `:` type($tensor)", "tensor", "promoted",
   {"memory_space?": d.ATTRIBUTE}, types={"promoted": "tensor"})
op("structured.bufferize_to_allocation", f"{ON} custom<Results>()", results="allocated_buffer new_ops",
   properties={"memory_space?": d.ATTRIBUTE, "memcpy_op?": d.STRING}, custom={"Results": _BUFFER_AND_OPS})
op("structured.multitile_sizes", "$target attr-dict `:` custom<Types>($target, $low_size, $high_size, $split_point)",
   results="low_size high_size split_point", custom=_SIZE_TYPES,
   properties={"dimension": d.INTEGER, "target_size": d.INTEGER, "divisor?": d.INTEGER})
op("structured.continuous_tile_sizes", "$target attr-dict `:` custom<Types>($target, $tile_sizes, $chunk_sizes)",
   results="tile_sizes chunk_sizes", custom=_SIZE_TYPES, properties={"dimension": d.INTEGER, "target_size": d.INTEGER})
# fmt: on
