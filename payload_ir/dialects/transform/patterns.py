"""The transform ops that apply passes and sets of patterns, and the ops that name those sets."""

from __future__ import annotations

from payload_ir.core.attributes import DictionaryAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation
from payload_ir.core.types import I32
from payload_ir.dialects import declare as d
from payload_ir.dialects.transform import syntax
from payload_ir.dialects.transform.declare import CALL, DICTIONARY, TO, op
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer

_SETS = {
    "linalg": """decompose_pack_unpack decompose_pad erase_unnecessary_inputs fold_add_into_dest
        fold_pack_unpack_into_empty fold_unit_extent_dims_via_reshapes fold_unit_extent_dims_via_slices
        pad_vectorization tiling_canonicalization""",
    "memref": """expand_ops expand_strided_metadata extract_address_computations fold_memref_alias_ops
        resolve_ranked_shaped_type_result_dims""",
    "scf": "for_loop_canonicalization",
    "tensor": """bubble_up_extract_slice decompose_concat drop_redundant_insert_slice_rank_expansion
        fold_into_pack_and_unpack fold_tensor_empty fold_tensor_subset_ops fold_tensor_subset_ops_into_vector_transfers
        merge_consecutive_insert_extract_slice reassociative_reshape_folding""",
    "vector": """cast_away_vector_leading_one_dim drop_inner_most_unit_dims_from_xfer_ops
        drop_unit_dims_with_shape_cast elementwise_to_vector fold_arith_extension interleave_to_shuffle lower_bitcast
        lower_broadcast lower_create_mask lower_gather lower_interleave lower_masked_transfers lower_masks
        lower_outerproduct lower_scan lower_shape_cast materialize_masks rank_reducing_subview_patterns
        reduction_to_contract rewrite_narrow_types sink_mem_ops sink_ops transfer_permutation_patterns
        unroll_from_elements unroll_to_elements""",
    "x86vector": """sink_vector_producer_ops vector_contract_bf16_to_fma vector_contract_to_fma
        vector_contract_to_packed_type_dot_product""",
    "arm_neon": "vector_contract_to_bfmmla vector_contract_to_i8mm",
}
"""The sets whose text has no clauses."""


def _cases(words: str) -> d.Kind:
    return d.numbered_enum(words.split(), I32)


def _set(name: str, **clauses: d.Kind) -> None:
    """Each clause is `NAME = VALUE`. All are optional, and they come in any order."""
    form = f"custom<Clauses>({', '.join(f'${clause}' for clause in clauses)}) attr-dict"
    properties = {f"{clause}?": kind for clause, kind in clauses.items()}
    op(f"apply_patterns.{name}", form, "", properties=properties, custom={"Clauses": syntax.keywords(**clauses)})


def _give_block(holder: Operation) -> None:
    if not holder.regions[0].blocks:
        holder.regions[0].append(Block())


def _read_converter(parser: Parser, state: State, name: str) -> None:
    state.regions[name] = []
    if parser.peek_word() == "with":
        parser.expect("with", "type_converter")
        state.regions[name].append(parser.region((), state))


def _write_converter(printer: Printer, op: Operation, _: str) -> None:
    for region in op.regions[1:]:
        printer.token("with type_converter")
        printer.region(region)


# fmt: off
for _name in ("apply_cse", "apply_dce", "apply_licm"):
    op(_name, TO)
op("apply_patterns", "`to` $target $patterns attr-dict `:` type($target)", flags="apply_cse", regions=["patterns"],
   traits={Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR}, finish=_give_block)
op("apply_registered_pass", f"$pass_name custom<Options>($options, $dynamic_options) `to` $target {CALL}",
   "target dynamic_options*", "result", {"pass_name": d.STRING, "options": DICTIONARY.defaulting(DictionaryAttr(()))},
   custom={"Options": syntax.PASS_OPTIONS})

op("apply_patterns.canonicalization", "attr-dict", "")
for _dialect, _names in _SETS.items():
    for _name in _names.split():
        op(f"apply_patterns.{_dialect}.{_name}", "attr-dict", "")
op("apply_patterns.memref.alloc_to_alloca", "(`size_limit` `(` $size_limit^ `)`)? attr-dict", "",
   properties={"size_limit?": d.INTEGER})
op("apply_patterns.tensor.rewrite_as_constant", "(`aggressive` $aggressive^)? attr-dict", "", flags="aggressive")
_set("vector.lower_contraction", lowering_strategy=_cases("dot llvmintr outerproduct parallelarith"))
_set("vector.lower_multi_reduction", lowering_strategy=_cases("innerparallel innerreduction"))
_set("vector.lower_transfer", max_transfer_rank=d.INTEGER)
_set("vector.lower_transpose", lowering_strategy=_cases("eltwise llvmintr shuffle_1d shuffle_16x16"),
     avx2_lowering_strategy=d.BOOLEAN)
_set("vector.split_transfer_full_partial",
     split_transfer_strategy=_cases("none vector-transfer linalg-copy force-in-bounds"))
_set("vector.transfer_to_scf", max_transfer_rank=d.INTEGER, full_unroll=d.BOOLEAN)

op("apply_conversion_patterns", "`to` $target $patterns custom<Converter>($converter) attr-dict `:` type($target)",
   regions=["patterns", "converter*"], traits={Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR}, finish=_give_block,
   custom={"Converter": Directive(_read_converter, _write_converter)})
op("apply_conversion_patterns.dialect_to_llvm", "$dialect_name attr-dict", "", properties={"dialect_name": d.STRING})
for _name in ("func.func_to_llvm", "memref.memref_to_llvm_type_converter", "scf.scf_to_control_flow",
              "scf.structural_conversions", "vector.vector_to_llvm"):
    op(f"apply_conversion_patterns.{_name}", "attr-dict", "")
# fmt: on
