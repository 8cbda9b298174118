"""The transform ops on loop nests, affine arithmetic, buffers and functions."""

from __future__ import annotations

from payload_ir.core.definition import Trait
from payload_ir.core.types import I32
from payload_ir.dialects import declare as d
from payload_ir.dialects.transform.declare import CALL, ON, op

_POSITIONS = d.dense_array(I32)

# fmt: off
op("loop.outline", results="function call", properties={"func_name": d.STRING})
op("loop.coalesce", results="transformed")
op("loop.fuse_sibling", f"$target `into` $source {CALL}", "target source", "fused_loop")
op("loop.unroll_and_jam", ON, properties={"factor": d.INTEGER})
op("loop.pipeline", results="transformed", properties={"iteration_interval?": d.INTEGER, "read_latency?": d.INTEGER})
op("loop.forall_to_parallel", results="transformed*")
op("loop.parallel_for_to_nested_fors", results="transformed*")

op("affine.simplify_min_max_affine_ops", ON)
op("affine.simplify_bounded_affine_ops", "$target `with` `[` ($bounded_values^ `:` type($bounded_values))? `]` "
   "`within` $lower_bounds `and` $upper_bounds attr-dict `:` type($target)", "target bounded_values*",
   properties={"lower_bounds": d.INTEGERS, "upper_bounds": d.INTEGERS})

op("bufferization.buffer_loop_hoisting", ON)
op("bufferization.empty_tensor_to_alloc_tensor", results="transformed")
op("memref.erase_dead_alloc_and_stores")
op("memref.multibuffer", results="transformed", properties={"factor": d.INTEGER}, flags="skip_analysis")
for _dialect in ("memref", "tensor"):
    op(f"{_dialect}.make_loop_independent", results="transformed", properties={"num_loops": d.INTEGER})
op("memref.alloca_to_global", results="getGlobal global")

op("func.cast_and_call", "($function_name^)? ($function^)? (`(` $inputs^ `)`)? (`->` $outputs^)? "
   f"(`after` $insert_after^):(`before`)? $insertion_point ($conversions^)? {CALL}",
   "insertion_point inputs? outputs? function?", "result", {"function_name?": d.SYMBOL}, flags="insert_after",
   regions=["conversions"], traits={Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR})
op("type_conversion.tensor.cast_shape_dynamic_dims", "(`ignore_dynamic_info` $ignore_dynamic_info^)? attr-dict", "",
   flags="ignore_dynamic_info")
op("func.replace_func_signature", "$function_name `args_interchange` `=` $args_interchange "
   f"`results_interchange` `=` $results_interchange `at` $module {CALL}", "module",
   "transformed_module transformed_function",
   {"function_name": d.SYMBOL, "args_interchange": _POSITIONS, "results_interchange": _POSITIONS},
   flags="adjust_func_calls")
op("func.deduplicate_func_args", f"$function_name `at` $module {CALL}", "module",
   "transformed_module transformed_function", {"function_name": d.SYMBOL})
# fmt: on
