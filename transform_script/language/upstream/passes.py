"""Upstream's passes. Each is either a step, or only lowers and is left to the back end."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from transform_script.language.upstream.translator import Translator, Unsupported, string, translates

PASSES = {
    "cse": "cse",
    "canonicalize": "canonicalize",
    "scf-for-loop-range-folding": "fold_loop_ranges",
    "buffer-deallocation-pipeline": "deallocate",
}
LOWERING = (
    "arith-expand", "convert-arith-to-llvm", "convert-bufferization-to-memref", "convert-cf-to-llvm",
    "convert-func-to-llvm", "convert-index-to-llvm", "convert-math-to-libm", "convert-math-to-llvm",
    "convert-openmp-to-llvm", "convert-scf-to-cf", "convert-scf-to-openmp", "convert-to-llvm", "convert-ub-to-llvm",
    "convert-vector-to-llvm", "convert-vector-to-scf", "expand-strided-metadata", "finalize-memref-to-llvm",
    "llvm-request-c-wrappers", "lower-vector-mask", "lower-vector-multi-reduction", "math-expand-ops", "memref-expand",
    "reconcile-unrealized-casts",
)  # fmt: skip


@translates("apply_registered_pass", becomes="a step", consumes="target")
def _pass(out: Translator, op: Operation) -> None:
    """The passes are listed below. A pass's options are ignored."""
    name, target = string(op, "pass_name") or "", op.operand("target")
    if name in LOWERING:
        out.left_to_back_end[name] = None
    elif name in PASSES:
        out.run(PASSES[name], target)
    else:
        raise Unsupported(f"the pass `{name}`", op.location, "docs/coming-from-mlir.md lists the passes that are")
    out.follow(op.result, target)
