"""Upstream's passes. Each is either a step, or only lowers and is left to the back end."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from payload_ir.core.attributes import ArrayAttr, Attribute, DictionaryAttr, IntegerAttr, StringAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.dialects.transform.syntax import PARAM_OPERAND
from payload_ir.support.errors import Error
from payload_ir.symbolic.indices import AFFINE_EXTREMES
from transform_script.language import tree as t
from transform_script.language.upstream.translator import Plain, Translator, Unsupported, string, translates

Options = Mapping[str, Plain]
Arguments = Mapping[str, Plain | None]
Conditions = Callable[[Translator, t.Variable, Options], Iterable[t.Expression]]

_ALL_TRIPS = 1 << 30
_DEEPEST_TILED = 8
_NUMERIC = ("-size", "-sizes", "-factor", "-factors", "-multiples", "mnk-order", "-nested")


class Pass(NamedTuple):
    step: str
    arguments: Mapping[str, Plain] = {}
    on: Mapping[str, Plain] | None = None
    """For a step that takes chosen ops, how `match` finds them. As in a pass, one that it refuses is left alone."""
    options: Callable[[Options], Sequence[Arguments]] = lambda given: [{}]
    """More arguments, from the pass's options. Several sets are tried in turn."""
    only_if: Conditions = lambda out, op, given: ()
    then: Pass | None = None


def _sets(*names: str) -> Pass:
    return Pass("apply_patterns", {"sets": names})


def _bufferizing(given: Options) -> list[Arguments]:
    layouts = {"identity-layout-map": "identity", "fully-dynamic-layout-map": "dynamic"}
    return [
        {
            "function_boundaries": bool(given.get("bufferize-function-boundaries")),
            "allow_unknown_ops": bool(given.get("allow-unknown-ops")) or None,
            "layout": layouts.get(str(given.get("function-boundary-type-conversion"))),
        }
    ]


def _tiling(given: Options) -> list[Arguments]:
    """As deep as the nest allows."""
    listed = given.get("tile-size") or given.get("tile-sizes") or 32
    sizes = list(listed) if isinstance(listed, list) else [listed]
    sizes += [4 if "tile-sizes" in given and "tile-size" not in given else sizes[0]] * _DEEPEST_TILED
    return [{"sizes": sizes[:depth]} for depth in range(_DEEPEST_TILED, 0, -1)]


def _unrolling(given: Options) -> list[Arguments]:
    factor = given.get("unroll-factor", 4)
    return [{"factor": _ALL_TRIPS if factor == -1 or given.get("unroll-full") else factor}]


def _vectorizing(given: Options) -> list[Arguments]:
    """Along one loop only."""
    lanes = _as_list(given.get("virtual-vector-size"))
    return [{"sizes": lanes and lanes[-1:]}]


def _as_list(option: Plain | None) -> list[Plain] | None:
    return None if option is None else option if isinstance(option, list) else [option]


def _blocking(given: Options) -> list[Arguments]:
    names = {"sizes": "block-factors", "order": "mnk-order", "multiples": "mnk-padded-multiples"}
    return [{ours: _as_list(given.get(name)) for ours, name in names.items()}] if "block-factors" in given else []


def _may_be_parallel(out: Translator, loop: t.Variable, given: Options) -> Iterator[t.Expression]:
    if not given.get("parallel-reductions"):
        yield out.operator("==", out.call("len", out.call("results", loop)), 0)
    if "max-nested" in given:
        around = out.call("parent", loop, ["affine.parallel", "scf.forall"], given["max-nested"], allow_empty=True)
        yield out.operator("==", out.call("len", around), 0)


_STRUCTURED = {"kind": "structured"}
_SERIAL: Options = {"name": ["affine.for", "scf.for"]}
_OUTERMOST = {**_SERIAL, "kind": "outermost_loop"}
PASSES = {
    "cse": Pass("cse"),
    "canonicalize": Pass("canonicalize"),
    "sccp": Pass("canonicalize"),
    "inline": Pass("inline"),
    "symbol-dce": Pass("dce", {"symbols": True}),
    "loop-invariant-code-motion": Pass("licm"),
    "loop-invariant-subset-hoisting": Pass("hoist_subsets"),
    "affine-loop-invariant-code-motion": Pass("licm"),
    "scf-for-loop-canonicalization": Pass("canonicalize"),
    "scf-for-loop-peeling": Pass(
        "peel", on={"name": "scf.for"}, options=lambda given: [{"front": bool(given.get("peel-front")) or None}]
    ),
    "scf-for-loop-range-folding": Pass("fold_loop_ranges"),
    "scf-forall-to-for": Pass("forall_to_for", on={"name": "scf.forall"}),
    "scf-forall-to-parallel": Pass("parallelize", {"op": "scf.parallel"}, {"name": "scf.forall"}),
    "scf-parallel-for-to-nested-fors": Pass("forall_to_for", on={"name": "scf.parallel"}),
    "scf-parallel-loop-fusion": Pass("fuse_loops", on={"name": "scf.parallel"}),
    "lower-affine": Pass("lower_affine"),
    "affine-loop-coalescing": Pass("coalesce", {"bands": True}, _SERIAL),
    "affine-loop-fusion": Pass("fuse_loops", on=_SERIAL),
    "affine-loop-tile": Pass("tile", on=_OUTERMOST, options=_tiling),
    "affine-loop-unroll": Pass("unroll", on={**_SERIAL, "kind": "innermost_loop"}, options=_unrolling),
    "affine-loop-unroll-jam": Pass(
        "unroll_and_jam", on=_OUTERMOST, options=lambda given: [{"factor": given.get("unroll-jam-factor", 4)}]
    ),
    "affine-parallelize": Pass("parallelize", on=_SERIAL, only_if=_may_be_parallel),
    "affine-super-vectorize": Pass("vectorize", on={**_SERIAL, "kind": "innermost_loop"}, options=_vectorizing),
    "affine-data-copy-generate": Pass("promote", on=_OUTERMOST),
    "affine-scalrep": Pass("cse", then=Pass("dce", {"stores": True})),
    "affine-simplify-min-max": Pass("simplify_extremes", on={"name": [*AFFINE_EXTREMES]}),
    "affine-simplify-structures": Pass("canonicalize"),
    "affine-fold-memref-alias-ops": _sets("slices", "accesses"),
    "convert-linalg-to-loops": Pass("to_loops", on=_STRUCTURED),
    "convert-linalg-to-parallel-loops": Pass(
        "to_loops",
        on=_STRUCTURED,
        then=Pass("parallelize", {"op": "scf.parallel"}, {"name": "scf.for"}, only_if=_may_be_parallel),
    ),
    "convert-linalg-to-affine-loops": Pass("to_loops", on=_STRUCTURED),
    "linalg-block-pack-matmul": Pass("pack_product", on={"kind": "contraction"}, options=_blocking),
    "linalg-fold-unit-extent-dims": _sets("unit_dimensions_by_reshapes"),
    "linalg-fuse-elementwise-ops": Pass("fuse_elementwise"),
    "linalg-generalize-named-ops": Pass("generalize", on=_STRUCTURED),
    "linalg-specialize-generic-ops": Pass("specialize", on={"name": "linalg.generic"}),
    "convert-elementwise-to-linalg": _sets("decompose_arithmetic"),
    "convert-tensor-to-linalg": _sets("decompose_pads"),
    "fold-memref-alias-ops": _sets("slices", "accesses"),
    "fold-tensor-subset-ops": _sets("slices", "accesses"),
    "resolve-ranked-shaped-type-result-dims": _sets("sizes"),
    "resolve-shaped-type-result-dims": _sets("sizes"),
    "eliminate-empty-tensors": Pass("eliminate_empty_tensors"),
    "one-shot-bufferize": Pass("bufferize", {"deallocate": False}, options=_bufferizing),
    "buffer-hoisting": Pass("hoist_buffers", {"branches": True}),
    "buffer-loop-hoisting": Pass("hoist_buffers"),
    "buffer-deallocation-pipeline": Pass("deallocate"),
    "ownership-based-buffer-deallocation": Pass("deallocate"),
}
LOWERING = (
    "arith-expand", "convert-arith-to-llvm", "convert-bufferization-to-memref", "convert-cf-to-llvm",
    "convert-func-to-llvm", "convert-index-to-llvm", "convert-math-to-libm", "convert-math-to-llvm",
    "convert-openmp-to-llvm", "convert-scf-to-cf", "convert-scf-to-openmp", "convert-to-llvm", "convert-ub-to-llvm",
    "convert-vector-to-llvm", "convert-vector-to-scf", "expand-strided-metadata", "finalize-memref-to-llvm",
    "llvm-request-c-wrappers", "lower-vector-mask", "lower-vector-multi-reduction", "math-expand-ops", "memref-expand",
    "reconcile-unrealized-casts", "buffer-deallocation-simplification", "bufferization-lower-deallocations",
    "empty-tensor-to-alloc-tensor", "expand-realloc", "promote-buffers-to-stack", "strip-debuginfo",
    "affine-expand-index-ops", "affine-expand-index-ops-as-affine", "optimize-allocation-liveness",
    "arith-emulate-unsupported-floats", "arith-unsigned-when-equivalent", "convert-math-to-funcs", "flatten-memref",
    "llvm-legalize-for-export", "lower-vector-to-from-elements-to-shuffle-tree", "math-extend-to-supported-types",
    "math-sincos-fusion", "math-uplift-to-fma", "mem2reg", "scf-for-to-while", "sroa", "test-lower-to-llvm",
)  # fmt: skip


def _options(out: Translator, op: Operation) -> Options:
    """A number, a flag or a list may also come as its text, or from a param."""
    params = {PARAM_OPERAND.format(at): param for at, param in enumerate(op.group("dynamic_options"))}

    def from_text(text: str) -> Plain:
        if "," in text:
            return [from_text(item) for item in text.split(",")]
        flags = {"true": True, "false": False}
        return int(text) if re.fullmatch(r" *-?[0-9]{1,18} *", text) else flags.get(text.lower(), text)

    def plain(item: Attribute) -> Plain:
        if isinstance(item, ArrayAttr):
            return [plain(inner) for inner in item.items]
        if str(item) in params:
            return out.operator("[]", params[str(item)], 0)
        return (
            item.value
            if isinstance(item, IntegerAttr)
            else from_text(item.value if isinstance(item, StringAttr) else "true")
        )

    given = {name: plain(item) for name, item in op.attribute("options", DictionaryAttr).entries}
    for name, value in given.items():
        if name.endswith(_NUMERIC) and any(isinstance(v, str) for v in (value if isinstance(value, list) else [value])):
            raise Error(f"the option `{name}` takes numbers, not `{value}`", op.location)
    return given


def _run(out: Translator, chosen: Pass, target: Value, given: Options) -> None:
    if chosen.on is None:
        out.run(chosen.step, **chosen.arguments, target=target, **chosen.options(given)[0])
        return
    each = t.Variable(out.fresh("op"))

    def attempt(arguments: Arguments) -> None:
        for condition in chosen.only_if(out, each, given):
            out.require(condition, "the pass's options leave this op out")
        out.run(chosen.step, each, **chosen.arguments, **arguments)

    attempts = [out.nested(partial(attempt, arguments)) for arguments in chosen.options(given)]
    found = out.call("match", **chosen.on, within=target, allow_empty=True)
    out.add(t.For(each.name, found, (t.FirstOf((*attempts, ()), location=out.location),)))


@translates("apply_registered_pass", becomes="a step", consumes="target")
def _pass(out: Translator, op: Operation) -> None:
    """The passes are listed below. Options that only choose among equivalent results are ignored."""
    name, target = string(op, "pass_name") or "", op.operand("target")
    if name in LOWERING:
        out.left_to_back_end[name] = None
    elif name in PASSES:
        for chosen in filter(None, (PASSES[name], PASSES[name].then)):
            _run(out, chosen, target, _options(out, op))
    else:
        raise Unsupported(f"the pass `{name}`", op.location, "docs/coming-from-mlir.md lists the passes that are")
    out.follow(op.result, target)
