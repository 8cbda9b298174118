"""The linalg dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, DialectAttr
from payload_ir.core.definition import ANY, Effect, EffectKind, Indexing, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I32, MemRefType
from payload_ir.dialects.declare import (
    ATTRIBUTE,
    INDEX_TYPE,
    INTEGER,
    INTEGERS,
    RANKED_TENSOR,
    SHAPED,
    STRING,
    Kind,
    array_of,
    enum,
    numbered_enum,
    op,
)
from payload_ir.dialects.linalg import packing, syntax, verifiers, winograd
from payload_ir.dialects.linalg.named import MATMULS, NAMED_OPS, add_body, given_maps, pointwise, spelled_indexing
from payload_ir.dialects.linalg.scalars import ARITIES
from payload_ir.interfaces.requirements import may_not_be_met

_PARALLEL, _REDUCTION = (DialectAttr("linalg.iterator_type", kind) for kind in ("parallel", "reduction"))
_ITERATORS = array_of('a list of "parallel" and "reduction"', lambda item: item in (_PARALLEL, _REDUCTION))
_MAPS = array_of("a list of affine maps", lambda item: isinstance(item, AffineMapAttr))
_CAST = {"cast?": enum("linalg.type_fn", ["cast_signed", "cast_unsigned"])}


def _buffer_effects(op: Operation, is_read: Callable[[int], object]) -> list[Effect]:
    reads = [Effect(EffectKind.READ, operand) for position, operand in enumerate(op.operands) if is_read(position)]
    effects = [*reads, *(Effect(EffectKind.WRITE, init) for init in op.destinations)]
    return [effect for effect in effects if effect.buffer and isinstance(effect.buffer.type, MemRefType)]


def _structured_effects(op: Operation) -> Sequence[Effect]:
    return () if op.results else _buffer_effects(op, lambda position: op.body.arguments[position].uses)


def _generic_indexing(op: Operation) -> Indexing:
    return Indexing(
        given_maps(op), tuple(kind == _REDUCTION for kind in op.attribute("iterator_types", ArrayAttr).items)
    )


def _reduce_indexing(op: Operation) -> Indexing:
    rank, count, reduced = op.group("inputs")[0].shaped.rank, len(op.destinations), op.integers("dimensions")
    kept = AffineMap.projection(rank, (loop for loop in range(rank) if loop not in reduced))
    return Indexing((AffineMap.identity(rank),) * count + (kept,) * count, tuple(d in reduced for d in range(rank)))


def _fold_unmoved(op: Operation) -> Sequence[Value] | None:
    """A transpose or a broadcast that leaves each element where it is."""
    is_unmoved = NAMED_OPS[op.name].indexing(op).maps[0].is_identity
    return op.group("input") if is_unmoved and op.results and op.result.type == op.operand("input").type else None


def _add_parsed_body(op: Operation) -> None:
    verifiers.verify_operand_count(op)
    add_body(Rewriter(), op)


def _structured(
    name: str, form: syntax.Form, operands: dict[str, Any], results: str, region: str, **record: Any
) -> None:
    op(
        name,
        form,
        operands=operands,
        results={f"{results}*": RANKED_TENSOR},
        regions=[region],
        traits={Trait.SINGLE_BLOCK, Trait.RECURSIVE_EFFECTS},
        effects=_structured_effects,
        may_trap=may_not_be_met,
        destinations=[*operands][-1].rstrip("*"),
        **record,
    )


def _named_properties(name: str) -> dict[str, Kind]:
    if name in MATMULS:
        default = ArrayAttr(tuple(map(AffineMapAttr, spelled_indexing(MATMULS[name]).maps)))
        return {"indexing_maps": _MAPS.defaulting(default), **_CAST}
    if name == "contract":
        return {"indexing_maps": _MAPS, **_CAST}
    if name == "elementwise":
        return {"kind": enum("linalg.elementwise_kind", [*ARITIES]), "indexing_maps?": _MAPS}
    windows = {"strides?": ATTRIBUTE, "dilations?": ATTRIBUTE} if NAMED_OPS[f"linalg.{name}"].windows else {}
    return {f"{syntax.CACHED_MAPS}?": ATTRIBUTE, **windows, **(_CAST if name == "copy" else {})}


_OPERANDS = {"inputs*": ANY, "outputs*": SHAPED}
_LISTS = {"linalg.transpose": "permutation", "linalg.broadcast": "dimensions"}
_LAYOUT = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos "
    "`inner_tiles` `=` custom<Indices>($inner_tiles, $static_inner_tiles) "
    "`into` $dest attr-dict `:` type($source) `->` type($dest)"
)
_RELAYOUT: dict[str, Any] = {
    "results": {"result": RANKED_TENSOR},
    "properties": {"outer_dims_perm?": INTEGERS, "inner_dims_pos": INTEGERS, "static_inner_tiles": INTEGERS},
    "types": {"result": "dest"},
    "destinations": "dest",
    "may_trap": may_not_be_met,
}

# fmt: off
for _name, _entry in NAMED_OPS.items():
    _common: dict[str, Any] = {"indexing": _entry.indexing, "verify": verifiers.named, "finish": _add_parsed_body}
    if _name in _LISTS:
        _structured(_name, syntax.implied_results_form(_LISTS[_name]), {"input": SHAPED, "init": SHAPED}, "result",
                    "region", properties={_LISTS[_name]: INTEGERS}, fold=_fold_unmoved, **_common)
    else:
        _properties = _named_properties(_name.removeprefix("linalg."))
        _leading = [key.rstrip("?") for key in _properties if key.startswith(("kind", "indexing_maps"))]
        _structured(_name, syntax.named_form(*_leading), _OPERANDS, "result_tensors", "region", properties=_properties,
                    **_common)

_structured("linalg.generic", syntax.GENERIC, _OPERANDS, "result_tensors", "region",
            properties={"indexing_maps": _MAPS, "iterator_types": _ITERATORS, "doc?": STRING, "library_call?": STRING},
            indexing=_generic_indexing, verify=verifiers.generic)
_structured("linalg.map", syntax.implied_results_form(has_body=True), {"inputs*": SHAPED, "init": SHAPED}, "result",
            "mapper", indexing=pointwise, verify=verifiers.map_)
_structured("linalg.reduce", syntax.implied_results_form("dimensions", has_body=True),
            {"inputs*": SHAPED, "inits*": SHAPED}, "result", "combiner", properties={"dimensions": INTEGERS},
            segmented=False, indexing=_reduce_indexing, verify=verifiers.reduce)

op("linalg.yield", "attr-dict ($values^ `:` type($values))?", operands={"values*": ANY}, traits={Trait.TERMINATOR},
   verify=verifiers.in_body)
op("linalg.index", "$dim attr-dict `:` type($result)", results={"result": INDEX_TYPE}, properties={"dim": INTEGER},
   verify=verifiers.in_body)
op("linalg.softmax",
   "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)` "
   "`outs` `(` $output `:` type($output) `)` (`->` type($result)^)?",
   operands={"input": SHAPED, "output": SHAPED}, results={"result*": RANKED_TENSOR}, properties={"dimension": INTEGER},
   destinations="output", effects=lambda op: _buffer_effects(op, lambda position: position == 0),
   may_trap=may_not_be_met, verify=verifiers.softmax)
for _name in (winograd.FILTER, winograd.INPUT, winograd.OUTPUT):
    op(_name, "attr-dict `fmr` `(` $fmr `)` `ins` `(` $source `:` type($source) `)` "
       "`outs` `(` $output `:` type($output) `)` `->` type($result)",
       operands={"source": RANKED_TENSOR, "output": RANKED_TENSOR}, results={"result": RANKED_TENSOR},
       properties={"fmr": numbered_enum([*winograd.SCHEMES], I32)}, destinations="output",
       may_trap=winograd.may_trap, verify=winograd.verify)
op("linalg.pack", f"$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)? {_LAYOUT}",
   operands={"source": RANKED_TENSOR, "dest": RANKED_TENSOR, "padding_value?": ANY, "inner_tiles*": INDEX_TYPE},
   verify=packing.verify_pack, fold=packing.fold_pack, **_RELAYOUT)
op("linalg.unpack", f"$source {_LAYOUT}",
   operands={"source": RANKED_TENSOR, "dest": RANKED_TENSOR, "inner_tiles*": INDEX_TYPE},
   verify=packing.verify_layout, fold=packing.fold_unpack, **_RELAYOUT)
# fmt: on
