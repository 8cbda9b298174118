"""The text of upstream's transform ops, so that a payload with a script in it can be read and printed.

Nothing here gives them a meaning: `transform_script.language.upstream` turns them into a schedule.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from payload_ir.core.attributes import DYNAMIC, ArrayAttr, DictionaryAttr, StringAttr, TypeAttr
from payload_ir.core.definition import Constraint, Trait
from payload_ir.core.ir import Block, Operation
from payload_ir.core.types import I1, I32, DialectType
from payload_ir.dialects import declare as d
from payload_ir.dialects.func import FUNCTION_PROPERTIES, read_function, verify_function, write_function
from payload_ir.dialects.transform import syntax
from payload_ir.syntax.parser import Parser
from payload_ir.syntax.write_builtin import attribute_text

_HANDLE = Constraint(
    "a transform type", lambda type: isinstance(type, DialectType) and type.name.startswith("transform.")
)
_LIST = d.array_of("a list", lambda item: True)
_DICTIONARY = d.spelled(d.instance("a dictionary", DictionaryAttr), Parser.attribute, attribute_text, "{")
_FAILURES = d.Kind(*d.numbered_enum(("", "propagate", "suppress"), I32)[:2])
INTERFACES = ("LinalgOp", "TilingInterface", "LoopLikeInterface")
LAYOUTS = ("InferLayoutMap", "IdentityLayoutMap", "FullyDynamicLayoutMap")
_CALL = "attr-dict `:` functional-type(operands, results)"
_TO = "`to` $target attr-dict `:` type($target)"
_ON = "$target attr-dict `:` type($target)"
_REDUCTION = "$target (`reduction_dims` `=` $reduction_dims^)? `by`"


def _op(
    name: str,
    form: Any = f"$target {_CALL}",
    operands: str = "target",
    results: str = "",
    properties: Mapping[str, d.Kind] | None = None,
    flags: str = "",
    booleans: str = "",
    **record: Any,
) -> None:
    kinds = {f"{n}?": kind for names, kind in ((flags, d.FLAG), (booleans, d.BOOLEAN)) for n in names.split()}
    record.setdefault("verify", _verify_sizes)
    d.op(
        f"transform.{name}",
        form,
        operands=dict.fromkeys(operands.split(), _HANDLE),
        results=dict.fromkeys(results.split(), _HANDLE),
        properties={**(properties or {}), **kinds},
        effects=lambda op: None,
        **record,
    )


def _verify_sizes(op: Operation) -> None:
    """Each operand of a group fills one gap in the group's list of constant sizes, if it has such a list."""
    for group in op.definition.operands:
        static = f"static_{group.name.removeprefix('dynamic_')}"
        if group.arity == "*" and any(each.name == static for each in op.definition.properties):
            gaps = op.integers(static).count(DYNAMIC)
            d.require(op, gaps == len(op.group(group.name)), f"has the wrong number of `{group.name}`")


def _end_with_yield(op: Operation) -> None:
    for region in op.regions:
        d.terminate(region, "transform.yield", op)


def _give_block(op: Operation) -> None:
    if not op.regions[0].blocks:
        op.regions[0].append(Block())


def _verify_sequence(op: Operation) -> None:
    if op.regions[0].blocks:
        verify_function(op)


def _verify_bodies(op: Operation) -> None:
    d.require(op, op.regions, "needs at least one region")
    d.require(op, all(region.blocks for region in op.regions), "needs a block in each region")


_BODY: dict[str, Any] = {"finish": _end_with_yield, "verify": _verify_bodies, "traits": {Trait.SINGLE_BLOCK}}

# fmt: off
_op("named_sequence", (read_function, write_function), "", "", FUNCTION_PROPERTIES, regions=["body"],
    traits={Trait.ISOLATED, Trait.SYMBOL, Trait.SINGLE_BLOCK}, verify=_verify_sequence)
_op("yield", "$operands attr-dict (`:` type($operands)^)?", "operands*", traits={Trait.TERMINATOR})
_op("include", f"$target `failures` `(` $failure_propagation_mode `)` `(` $operands `)` {_CALL}",
    "operands*", "results*", {"target": d.SYMBOL, "failure_propagation_mode": _FAILURES})
_op("sequence", "custom<Bindings>($root, $extra_bindings) (`->` type($results)^)? `failures` `(` "
    "$failure_propagation_mode `)` attr-dict-with-keyword $body", "root? extra_bindings*", "results*",
    {"failure_propagation_mode": _FAILURES}, regions=["body"], custom={"Bindings": syntax.BINDINGS}, **_BODY)
_op("foreach", "$targets (`with_zip_shortest` $with_zip_shortest^)? `:` type($targets) (`->` type($results)^)? $body "
    "attr-dict", "targets*", "results*", flags="with_zip_shortest", regions=["body"], **_BODY)
_op("alternatives", "($scope^ `:` type($scope))? (`->` type($results)^)? attr-dict-with-keyword "
    "custom<Regions>($alternatives)", "scope?", "results*", regions=["alternatives*"],
    custom={"Regions": syntax.REGIONS}, **_BODY)
_op("split_handle", results="results*", properties={"overflow_result?": d.INTEGER},
    booleans="pass_through_empty_handle fail_on_payload_too_small")
_op("merge_handles", "(`deduplicate` $deduplicate^)? $handles attr-dict `:` type($result)", "handles*", "result",
    flags="deduplicate", types={"handles": "result"})
_op("get_parent_op", results="parent", properties={"op_name?": d.STRING, "nth_parent?": d.INTEGER},
    flags="isolated_from_above allow_empty_results deduplicate")
_op("get_producer_of_operand", f"$target `[` $operand_number `]` {_CALL}", results="producer",
    properties={"operand_number": d.INTEGER})
_op("get_consumers_of_result", f"$target `[` $result_number `]` {_CALL}", results="consumers",
    properties={"result_number": d.INTEGER})
_op("cast", "$target attr-dict `:` type($target) `to` type($output)", results="output")
_op("select", f"$op_name `in` $target {_CALL}", results="result", properties={"op_name": d.STRING})
_op("annotate", "$target $name attr-dict (`=` $param^)? `:` type($target) (`,` type($param)^)?", "target param?",
    properties={"name": d.STRING})
_op("print", "$target attr-dict (`:` type($target)^)?", "target?", properties={"name?": d.STRING})
_op("num_associations", results="num")
_op("param.constant", "$value attr-dict `->` type($param)", "", "param", {"value": d.ATTRIBUTE})
_op("debug.emit_remark_at", "$target `,` $message attr-dict `:` type($target)", properties={"message": d.STRING})
_op("debug.emit_param_as_remark", "$param (`,` $message^)? (`at` $anchor^)? attr-dict `:` type($param) "
    "(`,` type($anchor)^)?", "param anchor?", properties={"message?": d.STRING})

for _name in ("apply_cse", "apply_dce", "apply_licm"):
    _op(_name, _TO)
_op("apply_patterns", "`to` $target $patterns attr-dict `:` type($target)", flags="apply_cse", regions=["patterns"],
    traits={Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR}, finish=_give_block)
for _name in ("canonicalization", "linalg.tiling_canonicalization"):
    _op(f"apply_patterns.{_name}", "attr-dict", "")
_op("apply_registered_pass", f"$pass_name custom<Options>($options, $dynamic_options) `to` $target {_CALL}",
    "target dynamic_options*", "result", {"pass_name": d.STRING, "options": _DICTIONARY.defaulting(DictionaryAttr(()))},
    custom={"Options": syntax.PASS_OPTIONS})

_op("structured.match", "(`ops` `{` $ops^ `}`)? (`interface` `{` $interface^ `}`)? (`attributes` $op_attrs^)? "
    "(`filter_result_type` `=` $filter_result_type^)? (`filter_operand_types` `=` $filter_operand_types^)? "
    f"`in` $target {_CALL}", results="results",
    properties={"ops?": d.array_of("a list of strings", lambda item: isinstance(item, StringAttr)),
                "interface?": d.numbered_enum(INTERFACES, I32), "op_attrs?": _DICTIONARY, "filter_result_type?": d.TYPE,
                "filter_operand_types?": d.array_of("a list of types", lambda item: isinstance(item, TypeAttr))})
_op("structured.tile_using_for", "$target `tile_sizes` custom<Sizes>($dynamic_sizes, $static_sizes, $scalable_sizes) "
    f"(`interchange` `=` $interchange^)? {_CALL}", "target dynamic_sizes*", "tiled_linalg_op loops*",
    {"static_sizes?": d.INTEGERS, "interchange?": d.INTEGERS, "scalable_sizes?": d.dense_array(I1)},
    custom={"Sizes": syntax.SCALABLE_SIZES})
_op("structured.tile_using_forall", "$target custom<Lists>($static_num_threads, $static_tile_sizes) "
    f"(`(` `mapping` `=` $mapping^ `)`)? {_CALL}",
    "target num_threads* tile_sizes* packed_num_threads? packed_tile_sizes?", "tiled_op forall_op",
    {"static_num_threads?": d.INTEGERS, "static_tile_sizes?": d.INTEGERS, "mapping?": _LIST},
    custom={"Lists": syntax.clauses(num_threads=("num_threads", "static_num_threads", "packed_num_threads"),
                                   tile_sizes=("tile_sizes", "static_tile_sizes", "packed_tile_sizes"))})
_op("structured.tile_reduction_using_for", f"{_REDUCTION} `tile_sizes` `=` $tile_sizes {_CALL}",
    results="fill_op* split_op combining_op for_op",
    properties={"reduction_dims": d.INTEGER_LIST.defaulting(ArrayAttr(())),
                "tile_sizes": d.INTEGER_LIST.defaulting(ArrayAttr(()))})
_op("structured.tile_reduction_using_forall", f"{_REDUCTION} (`num_threads` `=` $num_threads^)? "
    f"(`tile_sizes` `=` $tile_sizes^)? (`mapping` `=` $mapping^)? {_CALL}",
    results="fill_op* split_op combining_op forall_op",
    properties={"reduction_dims": d.INTEGER_LIST.defaulting(ArrayAttr(())), "num_threads?": d.INTEGERS,
                "tile_sizes?": d.INTEGERS, "mapping?": _LIST})
_op("structured.fuse", f"$target custom<Lists>($static_tile_sizes, $static_tile_interchange) {_CALL}",
    "target tile_sizes* tile_interchange*", "transformed loops*",
    {"static_tile_sizes?": d.INTEGERS, "static_tile_interchange?": d.INTEGERS}, flags="apply_cleanup use_forall",
    custom={"Lists": syntax.clauses(tile_sizes=("tile_sizes", "static_tile_sizes"),
                                   interchange=("tile_interchange", "static_tile_interchange"))})
_op("structured.fuse_into_containing_op", f"$target `into` $containing_op {_CALL}", "target containing_op",
    "fused_op new_containing_op")
for _name, _form in (("generalize", ""), ("interchange", "(`iterator_interchange` `=` $iterator_interchange^)?")):
    _op(f"structured.{_name}", f"$target {_form} {_CALL}", results="transformed",
        properties={"iterator_interchange?": d.INTEGERS} if _form else None)
_op("structured.split", "$target `after` custom<Chunk>($dynamic_chunk_sizes, $static_chunk_sizes) attr-dict `:` "
    "type($target) (`,` type($dynamic_chunk_sizes)^)?", "target dynamic_chunk_sizes?", "split_list",
    {"dimension": d.INTEGER, "static_chunk_sizes": d.INTEGER}, flags="multiway", types={"split_list": "target"},
    custom={"Chunk": syntax.CHUNK})
_op("structured.pad", "$target custom<Lists>($static_pad_to_multiple_of) "
    f"(`use_prescribed_tensor_shapes` $use_prescribed_tensor_shapes^)? {_CALL}", "target pad_to_multiple_of*",
    "padded pad copy",
    {"static_pad_to_multiple_of?": d.INTEGERS, "padding_values?": _LIST, "padding_dimensions?": d.INTEGER_LIST,
     "nofold_flags?": d.INTEGER_LIST, "copy_back_op?": d.STRING}, flags="use_prescribed_tensor_shapes",
    custom={"Lists": syntax.clauses(pad_to_multiple_of=("pad_to_multiple_of", "static_pad_to_multiple_of"))})
_op("structured.pack", f"$target `packed_sizes` `=` custom<Indices>($packed_sizes, $static_packed_sizes) {_CALL}",
    "target packed_sizes*", "packed_op", {"static_packed_sizes?": d.INTEGERS})
_op("structured.pack_transpose", "$target `with_compute_op` `(` $compute `)` (`outer_perm` `=` $outer_perm^)? "
    f"(`inner_perm` `=` $inner_perm^)? {_CALL}", "target compute", "packed_op pack_op un_pack_op",
    {"outer_perm?": d.INTEGERS, "inner_perm?": d.INTEGERS})
_op("structured.lower_pack", results="pad expand_shape transpose", booleans="lowerPadLikeWithInsertSlice")
_op("structured.lower_unpack", results="empty transpose collapse_shape extract_slice",
    booleans="lowerUnpadLikeWithExtractSlice")
_op("structured.vectorize", "$target custom<Lists>($static_vector_sizes, $scalable_sizes) attr-dict `:` type($target) "
    "(`,` type($vector_sizes)^)?", "target vector_sizes*",
    properties={"static_vector_sizes?": d.INTEGERS, "scalable_sizes?": d.dense_array(I1)},
    custom={"Lists": syntax.clauses(vector_sizes=("vector_sizes", "static_vector_sizes", "scalable_sizes"))})
for _name in ("vectorize_children_and_apply_patterns", "hoist_redundant_vector_transfers", "decompose_interface",
              "convert_to_loops"):
    _op(f"structured.{_name}", results="transformed")
_op("structured.convert_conv2d_to_img2col", results="img2col_tensor transformed")

for _name in ("structured.eliminate_empty_tensors", "bufferization.eliminate_empty_tensors",
              "loop.hoist_loop_invariant_subsets", "loop.promote_if_one_iteration"):
    _op(_name, _ON)
_op("loop.peel", results="peeled_loop remainder_loop", booleans="peel_front fail_if_already_divisible")
_op("loop.unroll", _ON, properties={"factor": d.INTEGER})
_op("loop.forall_to_for", results="transformed*")
_op("bufferization.one_shot_bufferize", f"(`layout` `{{` $function_boundary_type_conversion^ `}}`)? $target {_CALL}",
    results="transformed",
    properties={"function_boundary_type_conversion?": d.numbered_enum(LAYOUTS, I32), "memcpy_op?": d.STRING},
    booleans="allow_unknown_ops bufferize_function_boundaries test_analysis_only")
# fmt: on
