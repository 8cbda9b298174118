"""Upstream's passes. Each is either a step, or only lowers and is left to the back end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from payload_ir.core.attributes import Attribute, DictionaryAttr, IntegerAttr, StringAttr
from payload_ir.core.ir import Operation, Value
from transform_script.language import tree as t
from transform_script.language.upstream.translator import Plain, Translator, Unsupported, string, translates


class Pass(NamedTuple):
    step: str
    arguments: Mapping[str, Plain] = {}
    on: Mapping[str, Plain] | None = None
    """For a step that takes chosen ops, how `select` finds them. As in a pass, one that it refuses is left alone."""


def _sets(*names: str) -> Pass:
    return Pass("apply_patterns", {"sets": names})


_STRUCTURED = {"kind": "structured"}
BUFFERIZE = "one-shot-bufferize"
PASSES = {
    "cse": Pass("cse"),
    "canonicalize": Pass("canonicalize"),
    "sccp": Pass("canonicalize"),
    "inline": Pass("inline"),
    "loop-invariant-code-motion": Pass("licm"),
    "loop-invariant-subset-hoisting": Pass("hoist_subsets"),
    "affine-loop-invariant-code-motion": Pass("licm"),
    "scf-for-loop-canonicalization": Pass("canonicalize"),
    "scf-for-loop-peeling": Pass("peel", on={"name": "scf.for"}),
    "scf-for-loop-range-folding": Pass("fold_loop_ranges"),
    "scf-forall-to-for": Pass("forall_to_for", on={"name": "scf.forall"}),
    "convert-linalg-to-loops": Pass("to_loops", on=_STRUCTURED),
    "linalg-fold-unit-extent-dims": _sets("unit_dimensions_by_reshapes"),
    "linalg-fuse-elementwise-ops": Pass("fuse_elementwise"),
    "linalg-generalize-named-ops": Pass("generalize", on=_STRUCTURED),
    "fold-memref-alias-ops": _sets("slices", "accesses"),
    "fold-tensor-subset-ops": _sets("slices", "accesses"),
    "resolve-ranked-shaped-type-result-dims": _sets("sizes"),
    "resolve-shaped-type-result-dims": _sets("sizes"),
    "eliminate-empty-tensors": Pass("eliminate_empty_tensors"),
    BUFFERIZE: Pass("bufferize", {"deallocate": False}),
    "buffer-deallocation-pipeline": Pass("deallocate"),
    "ownership-based-buffer-deallocation": Pass("deallocate"),
}
_LAYOUTS = {"identity-layout-map": "identity", "fully-dynamic-layout-map": "dynamic"}
LOWERING = (
    "arith-expand", "convert-arith-to-llvm", "convert-bufferization-to-memref", "convert-cf-to-llvm",
    "convert-func-to-llvm", "convert-index-to-llvm", "convert-math-to-libm", "convert-math-to-llvm",
    "convert-openmp-to-llvm", "convert-scf-to-cf", "convert-scf-to-openmp", "convert-to-llvm", "convert-ub-to-llvm",
    "convert-vector-to-llvm", "convert-vector-to-scf", "expand-strided-metadata", "finalize-memref-to-llvm",
    "llvm-request-c-wrappers", "lower-vector-mask", "lower-vector-multi-reduction", "math-expand-ops", "memref-expand",
    "reconcile-unrealized-casts", "buffer-deallocation-simplification", "bufferization-lower-deallocations",
    "empty-tensor-to-alloc-tensor", "expand-realloc", "promote-buffers-to-stack", "strip-debuginfo",
)  # fmt: skip


def _bufferize_options(given: Mapping[str, Attribute]) -> dict[str, Plain | None]:
    def text(name: str) -> str:
        value = given.get(name)
        return (
            value.value if isinstance(value, StringAttr) else str(isinstance(value, IntegerAttr) and bool(value.value))
        )

    return {
        "function_boundaries": text("bufferize-function-boundaries").lower() == "true",
        "allow_unknown_ops": text("allow-unknown-ops").lower() == "true" or None,
        "layout": _LAYOUTS.get(text("function-boundary-type-conversion")),
    }


def _run(out: Translator, chosen: Pass, target: Value, options: Mapping[str, Plain | None]) -> None:
    if chosen.on is None:
        out.run(chosen.step, **chosen.arguments, target=target, **options)
        return
    each = t.Variable(out.fresh("op"))
    attempt = out.attempt(out.nested(lambda: out.run(chosen.step, each, **chosen.arguments, **options)))
    out.add(t.For(each.name, out.call("select", out.call("walk", target), **chosen.on), (attempt,)))


@translates("apply_registered_pass", becomes="a step", consumes="target")
def _pass(out: Translator, op: Operation) -> None:
    """The passes are listed below. Options that only choose among equivalent results are ignored."""
    name, target = string(op, "pass_name") or "", op.operand("target")
    if name in LOWERING:
        out.left_to_back_end[name] = None
    elif name in PASSES:
        given = dict(op.attribute("options", DictionaryAttr).entries)
        _run(out, PASSES[name], target, _bufferize_options(given) if name == BUFFERIZE else {})
    else:
        raise Unsupported(f"the pass `{name}`", op.location, "docs/coming-from-mlir.md lists the passes that are")
    out.follow(op.result, target)
