"""The transform ops that tile, fuse, pack, vectorize and bufferize, and those on loops."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr
from payload_ir.core.types import I1, I32
from payload_ir.dialects import declare as d
from payload_ir.dialects.transform import syntax
from payload_ir.dialects.transform.declare import CALL, LIST, ON, op

LAYOUTS = ("InferLayoutMap", "IdentityLayoutMap", "FullyDynamicLayoutMap")
_REDUCTION = "$target (`reduction_dims` `=` $reduction_dims^)? `by`"

# fmt: off
op("structured.tile_using_for", "$target `tile_sizes` custom<Sizes>($dynamic_sizes, $static_sizes, $scalable_sizes) "
   f"(`interchange` `=` $interchange^)? {CALL}", "target dynamic_sizes*", "tiled_linalg_op loops*",
   {"static_sizes?": d.INTEGERS, "interchange?": d.INTEGERS, "scalable_sizes?": d.dense_array(I1)},
   custom={"Sizes": syntax.SCALABLE_SIZES})
op("structured.tile_using_forall", "$target custom<Lists>($static_num_threads, $static_tile_sizes) "
   f"(`(` `mapping` `=` $mapping^ `)`)? {CALL}",
   "target num_threads* tile_sizes* packed_num_threads? packed_tile_sizes?", "tiled_op forall_op",
   {"static_num_threads?": d.INTEGERS, "static_tile_sizes?": d.INTEGERS, "mapping?": LIST},
   custom={"Lists": syntax.clauses(num_threads=("num_threads", "static_num_threads", "packed_num_threads"),
                                   tile_sizes=("tile_sizes", "static_tile_sizes", "packed_tile_sizes"))})
op("structured.tile_reduction_using_for", f"{_REDUCTION} `tile_sizes` `=` $tile_sizes {CALL}",
   results="fill_op* split_op combining_op for_op",
   properties={"reduction_dims": d.INTEGER_LIST.defaulting(ArrayAttr(())),
                "tile_sizes": d.INTEGER_LIST.defaulting(ArrayAttr(()))})
op("structured.tile_reduction_using_forall", f"{_REDUCTION} (`num_threads` `=` $num_threads^)? "
   f"(`tile_sizes` `=` $tile_sizes^)? (`mapping` `=` $mapping^)? {CALL}",
   results="fill_op* split_op combining_op forall_op",
   properties={"reduction_dims": d.INTEGER_LIST.defaulting(ArrayAttr(())), "num_threads?": d.INTEGERS,
                "tile_sizes?": d.INTEGERS, "mapping?": LIST})
op("structured.fuse", f"$target custom<Lists>($static_tile_sizes, $static_tile_interchange) {CALL}",
   "target tile_sizes* tile_interchange*", "transformed loops*",
   {"static_tile_sizes?": d.INTEGERS, "static_tile_interchange?": d.INTEGERS}, flags="apply_cleanup use_forall",
   custom={"Lists": syntax.clauses(tile_sizes=("tile_sizes", "static_tile_sizes"),
                                   interchange=("tile_interchange", "static_tile_interchange"))})
op("structured.fuse_into_containing_op", f"$target `into` $containing_op {CALL}", "target containing_op",
   "fused_op new_containing_op")
for _name, _form in (("generalize", ""), ("interchange", "(`iterator_interchange` `=` $iterator_interchange^)?")):
    op(f"structured.{_name}", f"$target {_form} {CALL}", results="transformed",
        properties={"iterator_interchange?": d.INTEGERS} if _form else None)
op("structured.split", "$target `after` custom<Chunk>($dynamic_chunk_sizes, $static_chunk_sizes) attr-dict `:` "
   "type($target) (`,` type($dynamic_chunk_sizes)^)?", "target dynamic_chunk_sizes?", "split_list",
   {"dimension": d.INTEGER, "static_chunk_sizes": d.INTEGER}, flags="multiway", types={"split_list": "target"},
   custom={"Chunk": syntax.CHUNK})
op("structured.pad", "$target custom<Lists>($static_pad_to_multiple_of) "
   f"(`use_prescribed_tensor_shapes` $use_prescribed_tensor_shapes^)? {CALL}", "target pad_to_multiple_of*",
   "padded pad copy",
   {"static_pad_to_multiple_of?": d.INTEGERS, "padding_values?": LIST, "padding_dimensions?": d.INTEGER_LIST,
     "nofold_flags?": d.INTEGER_LIST, "copy_back_op?": d.STRING}, flags="use_prescribed_tensor_shapes",
   custom={"Lists": syntax.clauses(pad_to_multiple_of=("pad_to_multiple_of", "static_pad_to_multiple_of"))})
op("structured.pack", f"$target `packed_sizes` `=` custom<Indices>($packed_sizes, $static_packed_sizes) {CALL}",
   "target packed_sizes*", "packed_op", {"static_packed_sizes?": d.INTEGERS})
op("structured.pack_transpose", "$target `with_compute_op` `(` $compute `)` (`outer_perm` `=` $outer_perm^)? "
   f"(`inner_perm` `=` $inner_perm^)? {CALL}", "target compute", "packed_op pack_op un_pack_op",
   {"outer_perm?": d.INTEGERS, "inner_perm?": d.INTEGERS})
op("structured.lower_pack", results="pad expand_shape transpose", booleans="lowerPadLikeWithInsertSlice")
op("structured.lower_unpack", results="empty transpose collapse_shape extract_slice",
   booleans="lowerUnpadLikeWithExtractSlice")
op("structured.vectorize", "$target custom<Lists>($static_vector_sizes, $scalable_sizes) attr-dict `:` type($target) "
   "(`,` type($vector_sizes)^)?", "target vector_sizes*",
   properties={"static_vector_sizes?": d.INTEGERS, "scalable_sizes?": d.dense_array(I1)},
   custom={"Lists": syntax.clauses(vector_sizes=("vector_sizes", "static_vector_sizes", "scalable_sizes"))})
for _name in ("vectorize_children_and_apply_patterns", "hoist_redundant_vector_transfers", "decompose_interface",
              "convert_to_loops"):
    op(f"structured.{_name}", results="transformed")
op("structured.convert_conv2d_to_img2col", results="img2col_tensor transformed")

for _name in ("structured.eliminate_empty_tensors", "bufferization.eliminate_empty_tensors",
              "loop.hoist_loop_invariant_subsets", "loop.promote_if_one_iteration"):
    op(_name, ON)
op("loop.peel", results="peeled_loop remainder_loop", booleans="peel_front fail_if_already_divisible")
op("loop.unroll", ON, properties={"factor": d.INTEGER})
op("loop.forall_to_for", results="transformed*")
op("bufferization.one_shot_bufferize", f"(`layout` `{{` $function_boundary_type_conversion^ `}}`)? $target {CALL}",
   results="transformed",
   properties={"function_boundary_type_conversion?": d.numbered_enum(LAYOUTS, I32), "memcpy_op?": d.STRING},
   booleans="allow_unknown_ops bufferize_function_boundaries test_analysis_only")
# fmt: on
