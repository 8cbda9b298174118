"""Upstream's sets of patterns. Each is either applied by a step, or only lowers and is left to the back end."""

from __future__ import annotations

from payload_ir.core.definition import DEFINITIONS
from payload_ir.core.ir import Operation
from payload_ir.syntax.unsupported import missing_op
from transform_script.language.upstream.translator import Translator, flag, translates

PREFIX = "transform.apply_patterns."
CANONICALIZING = ("canonicalization", "linalg.tiling_canonicalization", "scf.for_loop_canonicalization")
"""`canonicalize` has the rules of all these."""
APPLIED = {
    "linalg.decompose_pack_unpack": "decompose_packing",
    "linalg.decompose_pad": "decompose_pads",
    "linalg.erase_unnecessary_inputs": "needless_operands",
    "linalg.fold_add_into_dest": "add_into_products",
    "linalg.fold_pack_unpack_into_empty": "empty_tensors",
    "linalg.fold_unit_extent_dims_via_reshapes": "unit_dimensions_by_reshapes",
    "linalg.fold_unit_extent_dims_via_slices": "unit_dimensions",
    "linalg.pad_vectorization": "reads_of_pads",
    "memref.fold_memref_alias_ops": "slices accesses",
    "memref.resolve_ranked_shaped_type_result_dims": "sizes",
    "tensor.bubble_up_extract_slice": "slices_before_reshapes",
    "tensor.decompose_concat": "decompose_concats",
    "tensor.drop_redundant_insert_slice_rank_expansion": "slices",
    "tensor.fold_into_pack_and_unpack": "packing",
    "tensor.fold_tensor_empty": "empty_tensors",
    "tensor.fold_tensor_subset_ops": "slices accesses",
    "tensor.fold_tensor_subset_ops_into_vector_transfers": "accesses",
    "tensor.merge_consecutive_insert_extract_slice": "slices",
    "tensor.reassociative_reshape_folding": "reshapes",
    "tensor.rewrite_as_constant": "constants",
    "vector.cast_away_vector_leading_one_dim": "unit_vectors",
    "vector.drop_inner_most_unit_dims_from_xfer_ops": "unit_views",
    "vector.drop_unit_dims_with_shape_cast": "unit_vectors",
    "vector.elementwise_to_vector": "outer_products",
    "vector.fold_arith_extension": "widening_contractions",
    "vector.rank_reducing_subview_patterns": "unit_views",
    "vector.reduction_to_contract": "contractions",
    "vector.sink_mem_ops": "single_lanes",
    "vector.sink_ops": "lane_moves_last single_lanes",
    "vector.transfer_permutation_patterns": "transfer_order",
}
"""The sets of `apply_patterns` that stand for each."""
LOWERING = tuple(
    f"{dialect}.{name}"
    for dialect, names in {
        "memref": "alloc_to_alloca expand_ops expand_strided_metadata extract_address_computations",
        "vector": """interleave_to_shuffle lower_bitcast lower_broadcast lower_contraction lower_create_mask
            lower_gather lower_interleave lower_masked_transfers lower_masks lower_multi_reduction lower_outerproduct
            lower_scan lower_shape_cast lower_transfer lower_transpose materialize_masks rewrite_narrow_types
            split_transfer_full_partial transfer_to_scf unroll_from_elements unroll_to_elements""",
        "x86vector": """sink_vector_producer_ops vector_contract_bf16_to_fma vector_contract_to_fma
            vector_contract_to_packed_type_dot_product""",
        "arm_neon": "vector_contract_to_bfmmla vector_contract_to_i8mm",
    }.items()
    for name in names.split()
)


@translates("apply_patterns", becomes="`apply_patterns`, `canonicalize`")
def _patterns(out: Translator, op: Operation) -> None:
    """The sets are listed below."""
    target, patterns = op.operand("target"), [pattern for block in op.regions[0].blocks for pattern in block]
    canonicalizes, sets = not patterns, []
    for pattern in patterns:
        name = pattern.name.removeprefix(PREFIX)
        if name in LOWERING:
            out.left_to_back_end[name] = None
        elif name in APPLIED:
            sets += APPLIED[name].split()
        elif name in CANONICALIZING:
            canonicalizes = True
        else:
            out.missing.append(missing_op(pattern.name, pattern.location))
    if sets and canonicalizes:  # either may give the other more to do
        out.run("canonicalize", target)
    if sets:
        out.run("apply_patterns", list(dict.fromkeys(sets)), target=target)
    if canonicalizes:
        out.run("canonicalize", target)
    if flag(op, "apply_cse"):
        out.run("cse", target)
        out.run("canonicalize", target)


@translates("apply_conversion_patterns", becomes="nothing")
def _conversions(out: Translator, op: Operation) -> None:
    """Those to LLVM and to branches are left to the back end, and the payload keeps its ops."""
    for pattern in [*op.walk()][1:]:
        if pattern.name not in DEFINITIONS or not pattern.name.startswith(f"{op.name}."):
            out.missing.append(missing_op(pattern.name, pattern.location))
    out.left_to_back_end["apply_conversion_patterns"] = None
