"""Upstream's sets of patterns. Each is either applied by a step, or only lowers and is left to the back end."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.syntax.unsupported import missing_op
from transform_script.language.upstream.translator import Translator, flag, translates

PREFIX = "transform.apply_patterns."
CANONICALIZING = ("canonicalization", "linalg.tiling_canonicalization", "scf.for_loop_canonicalization")
"""`canonicalize` has the rules of all these."""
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


@translates("apply_patterns", becomes="`canonicalize`")
def _patterns(out: Translator, op: Operation) -> None:
    """The sets are listed below."""
    target, patterns = op.operand("target"), [pattern for block in op.regions[0].blocks for pattern in block]
    canonicalizes = not patterns
    for pattern in patterns:
        name = pattern.name.removeprefix(PREFIX)
        if name in LOWERING:
            out.left_to_back_end[name] = None
        elif name in CANONICALIZING:
            canonicalizes = True
        else:
            out.missing.append(missing_op(pattern.name, pattern.location))
    if canonicalizes:
        out.run("canonicalize", target)
    if flag(op, "apply_cse"):
        out.run("cse", target)
        out.run("canonicalize", target)
