"""The transform ops that test payload ops and read their parts."""

from __future__ import annotations

from payload_ir.core.attributes import StringAttr, SymbolRefAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.types import I32
from payload_ir.dialects import declare as d
from payload_ir.dialects.transform import syntax
from payload_ir.dialects.transform.declare import CALL, DICTIONARY, FAILURES, ON, op, with_bodies

INTERFACES = ("LinalgOp", "TilingInterface", "LoopLikeInterface")
PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge")
_SEMI = "`:` custom<Types>($target, $results)"
_CUSTOM = {"Types": syntax.SEMI_FUNCTION, "Positions": syntax.POSITIONS}
_STRINGS = d.array_of("a list of strings", lambda item: isinstance(item, StringAttr))
_SYMBOLS = d.array_of("a list of symbols", lambda item: isinstance(item, SymbolRefAttr))


def _positional(name: str, positions: str, flags: str = "", result: str = "results?") -> None:
    """An op that takes `[0, -1]`, `[except(0)]` or `[all]` after its target."""
    form = f"$target `[` custom<Positions>(${positions}, $is_inverted, $is_all) `]` attr-dict {_SEMI}"
    op(
        name,
        form,
        results=result,
        properties={positions: d.INTEGERS},
        flags=f"is_inverted is_all {flags}",
        custom=_CUSTOM,
    )


# fmt: off
op("structured.match", "(`ops` `{` $ops^ `}`)? (`interface` `{` $interface^ `}`)? (`attributes` $op_attrs^)? "
   "(`filter_result_type` `=` $filter_result_type^)? (`filter_operand_types` `=` $filter_operand_types^)? "
   f"`in` $target {CALL}", results="results",
   properties={"ops?": _STRINGS,
                "interface?": d.numbered_enum(INTERFACES, I32), "op_attrs?": DICTIONARY, "filter_result_type?": d.TYPE,
                "filter_operand_types?": d.array_of("a list of types", lambda item: isinstance(item, TypeAttr))})
op("collect_matching", f"$matcher `in` $target {CALL}", results="results*", properties={"matcher": d.SYMBOL})
op("foreach_match", "custom<Clauses>($restrict_root, $flatten_results) `in` $target (`,` $forwarded_inputs^)? "
   f"custom<Pairs>($matchers, $actions) {CALL}", "target forwarded_inputs*", "updated forwarded_outputs*",
   {"matchers": _SYMBOLS, "actions": _SYMBOLS}, flags="restrict_root flatten_results",
   custom={"Clauses": syntax.keywords(), "Pairs": syntax.SYMBOL_PAIRS})

_positional("get_operand", "raw_position_list", result="results")
_positional("get_result", "raw_position_list", result="results")
op("get_defining_op", results="result")
op("get_type", f"(`elemental` $elemental^)? $target {CALL}", results="type_param", flags="elemental")

op("match.operation_empty", ON)
op("match.operation_name", "$target $op_names attr-dict `:` type($target)", properties={"op_names": _STRINGS})
op("match.param.cmpi", "$predicate $param `,` $reference attr-dict `:` type($param)", "param reference",
   properties={"predicate": d.numbered_enum(PREDICATES, I32)}, types={"reference": "param"})

op("match.structured", f"(`failures` `(` $failure_propagation_mode^ `)`)? $target {_SEMI} attr-dict-with-keyword $body",
   results="results*", properties={"failure_propagation_mode?": FAILURES}, regions=["body"], custom=_CUSTOM,
   **with_bodies("transform.match.structured.yield"))
op("match.structured.yield", "$operands attr-dict (`:` type($operands)^)?", "operands*", traits={Trait.TERMINATOR})
op("match.structured.body", ON, properties={"reduction_position?": d.INTEGER, "contraction?": _STRINGS},
   flags="passthrough elementwise")
op("match.structured.classify_contraction_dims", results="batch m n k")
op("match.structured.classify_convolution_dims",
   results="batch output_image output_channel filter_loop input_channel depth strides dilations")
_positional("match.structured.dim", "raw_dim_list", "parallel reduction")
for _name in ("input", "init"):
    _positional(f"match.structured.{_name}", "raw_position_list", "permutation projected_permutation")
for _name in ("elemental_bitwidth", "num_inputs", "num_inits", "rank"):
    op(f"match.structured.{_name}", results="result")
op("match.structured.result", f"$target `[` $position `]` (`any` $any^)? (`single` $single^)? {CALL}", results="result",
   properties={"position": d.INTEGER}, flags="any single")
# fmt: on
