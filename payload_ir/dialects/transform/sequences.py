"""The transform ops that order other ops, find handles, or show them."""

from __future__ import annotations

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.dialects import declare as d
from payload_ir.dialects.func import FUNCTION_PROPERTIES, read_function, verify_function, write_function
from payload_ir.dialects.transform import syntax
from payload_ir.dialects.transform.declare import CALL, FAILURES, ON, op, with_bodies


def _verify_sequence(sequence: Operation) -> None:
    if sequence.regions[0].blocks:
        verify_function(sequence)


_BODY = with_bodies("transform.yield")

# fmt: off
op("named_sequence", (read_function, write_function), "", "", FUNCTION_PROPERTIES, regions=["body"],
   traits={Trait.ISOLATED, Trait.SYMBOL, Trait.SINGLE_BLOCK}, verify=_verify_sequence)
op("yield", "$operands attr-dict (`:` type($operands)^)?", "operands*", traits={Trait.TERMINATOR})
op("include", f"$target `failures` `(` $failure_propagation_mode `)` `(` $operands `)` {CALL}",
   "operands*", "results*", {"target": d.SYMBOL, "failure_propagation_mode": FAILURES})
op("sequence", "custom<Bindings>($root, $extra_bindings) (`->` type($results)^)? `failures` `(` "
   "$failure_propagation_mode `)` attr-dict-with-keyword $body", "root? extra_bindings*", "results*",
   {"failure_propagation_mode": FAILURES}, regions=["body"], custom={"Bindings": syntax.BINDINGS}, **_BODY)
op("foreach", "$targets (`with_zip_shortest` $with_zip_shortest^)? `:` type($targets) (`->` type($results)^)? $body "
   "attr-dict", "targets*", "results*", flags="with_zip_shortest", regions=["body"], **_BODY)
op("alternatives", "($scope^ `:` type($scope))? (`->` type($results)^)? attr-dict-with-keyword "
   "custom<Regions>($alternatives)", "scope?", "results*", regions=["alternatives*"],
   custom={"Regions": syntax.REGIONS}, **_BODY)
op("split_handle", results="results*", properties={"overflow_result?": d.INTEGER},
   booleans="pass_through_empty_handle fail_on_payload_too_small")
op("merge_handles", "(`deduplicate` $deduplicate^)? $handles attr-dict `:` type($result)", "handles*", "result",
   flags="deduplicate", types={"handles": "result"})
op("get_parent_op", results="parent", properties={"op_name?": d.STRING, "nth_parent?": d.INTEGER},
   flags="isolated_from_above allow_empty_results deduplicate")
op("get_producer_of_operand", f"$target `[` $operand_number `]` {CALL}", results="producer",
   properties={"operand_number": d.INTEGER})
op("get_consumers_of_result", f"$target `[` $result_number `]` {CALL}", results="consumers",
   properties={"result_number": d.INTEGER})
op("cast", "$target attr-dict `:` type($target) `to` type($output)", results="output")
op("select", f"$op_name `in` $target {CALL}", results="result", properties={"op_name": d.STRING})
op("annotate", "$target $name attr-dict (`=` $param^)? `:` type($target) (`,` type($param)^)?", "target param?",
   properties={"name": d.STRING})
op("print", "$target attr-dict (`:` type($target)^)?", "target?", properties={"name?": d.STRING})
op("num_associations", results="num")
op("param.constant", "$value attr-dict `->` type($param)", "", "param", {"value": d.ATTRIBUTE})
op("debug.emit_remark_at", "$target `,` $message attr-dict `:` type($target)", properties={"message": d.STRING})
op("debug.emit_param_as_remark", "$param (`,` $message^)? (`at` $anchor^)? attr-dict `:` type($param) "
   "(`,` type($anchor)^)?", "param anchor?", properties={"message?": d.STRING})

op("replicate", "`num` `(` $pattern `)` $handles attr-dict `:` type($pattern) `,` custom<Twice>($handles, $replicated)",
   "pattern handles*", "replicated*", custom={"Twice": syntax.SHARED_TYPES})
op("verify", ON)
# fmt: on
