"""The memref dialect: buffers, views of them, and access to their elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from payload_ir.core.attributes import FALSE, AffineMapAttr, Attribute, IntegerAttr
from payload_ir.core.definition import ANY, Constraint, Edge, Effect, EffectKind, Resource, Trait, always
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Allocation, Lifetime, Shows, Subset, View
from payload_ir.core.types import I8, I32, INDEX, FloatType, IntegerType, MemRefType, ShapedType, element_of, is_memref
from payload_ir.dialects import declare as d
from payload_ir.dialects import result_sizes
from payload_ir.dialects.declare import INDEX_TYPE, MEMREF, RANKED_MEMREF, op
from payload_ir.dialects.memref import syntax, verifiers, views
from payload_ir.interfaces.accesses import element_access
from payload_ir.interfaces.buffer_types import only_loosens
from payload_ir.interfaces.requirements import may_not_be_met
from payload_ir.interfaces.shapes import size_asked, trace_size
from payload_ir.interfaces.slices import Slice

READ, WRITE, ALLOCATE, FREE = EffectKind.READ, EffectKind.WRITE, EffectKind.ALLOCATE, EffectKind.FREE
_Folded = Sequence[Value | Attribute] | None


def _buffer(description: str, holds: Callable[[MemRefType], object]) -> Constraint:
    return Constraint(description, lambda type: isinstance(type, MemRefType) and bool(holds(type)))


_STRIDED = _buffer("a strided memref", strided_layout)
_ROW = _buffer("a memref of rank 1", lambda type: type.rank == 1)
_OF_NUMBERS = _buffer("a memref of integers or floats", lambda type: isinstance(type.element, IntegerType | FloatType))
_POWER_OF_TWO = Constraint(
    "a positive power of two",
    lambda item: isinstance(item, IntegerAttr) and item.value > 0 and item.value.bit_count() == 1,
)
_ALIGNMENT = {"alignment?": d.INTEGER._replace(constraint=_POWER_OF_TWO)}
_CONVERSION = "$source attr-dict `:` type($source) `to` type($dest)"


def on_operands(*kinds: EffectKind, allocates: bool = False) -> Callable[[Operation], list[Effect]]:
    """Effects of these kinds on each buffer operand."""

    def effects(op: Operation) -> list[Effect]:
        found = [Effect(kind, operand) for operand in op.operands if is_memref(operand.type) for kind in kinds]
        return [*found, Effect(ALLOCATE, op.result)] if allocates else found

    return effects


def _on_groups(**kinds: EffectKind) -> Callable[[Operation], list[Effect]]:
    return lambda op: [Effect(kind, op.operand(name)) for name, kind in kinds.items()]


# Allocation

for _name, _lifetime in (("alloc", Lifetime.HEAP), ("alloca", Lifetime.STACK)):
    op(
        f"memref.{_name}",
        "`(` $dynamicSizes `)` (`[` $symbolOperands^ `]`)? attr-dict `:` type($memref)",
        operands={"dynamicSizes*": INDEX_TYPE, "symbolOperands*": INDEX_TYPE},
        results={"memref": RANKED_MEMREF},
        properties=_ALIGNMENT,
        allocation=Allocation(_lifetime, "dynamicSizes", is_blank=True),
        effects=on_operands(allocates=True),
        may_trap=lambda op: bool(op.operands),
        verify=verifiers.verify_alloc,
    )
op(
    "memref.realloc",
    "$source (`(` $dynamicResultSize^ `)`)? attr-dict `:` type($source) `to` type($result)",
    operands={"source": _ROW, "dynamicResultSize?": INDEX_TYPE},
    results={"result": _ROW},
    properties=_ALIGNMENT,
    allocation=Allocation(Lifetime.HEAP, "dynamicResultSize"),
    effects=on_operands(READ, FREE, allocates=True),
    verify=verifiers.verify_realloc,
)
op("memref.dealloc", "$memref attr-dict `:` type($memref)", operands={"memref": MEMREF}, effects=on_operands(FREE))


def _scope_flow(op: Operation, prune: bool = True) -> list[Edge]:
    leaving = op.body.terminator
    returned = [Use(leaving, position) for position in range(len(leaving.operands))]
    return [Edge(None, op.regions[0], (), ()), Edge(op.regions[0], None, returned, op.results)]


op(
    "memref.alloca_scope",
    (syntax.read_alloca_scope, syntax.write_alloca_scope),
    results={"results*": ANY},
    regions=["bodyRegion"],
    finish=lambda op: d.terminate(op.regions[0], "memref.alloca_scope.return", op),
    traits={Trait.RECURSIVE_EFFECTS, Trait.SINGLE_BLOCK},
    flow=_scope_flow,
    verify=partial(verifiers.verify_ends_with, name="memref.alloca_scope.return"),
)
op(
    "memref.alloca_scope.return",
    "attr-dict ($values^ `:` type($values))?",
    operands={"values*": ANY},
    traits={Trait.TERMINATOR},
    verify=partial(verifiers.verify_parent, name="memref.alloca_scope"),
)

# Globals

op(
    "memref.global",
    "($sym_visibility^)? (`constant` $constant^)? $sym_name `:` custom<Value>($type, $initial_value) attr-dict",
    properties={
        "sym_name": d.SYMBOL_NAME,
        "sym_visibility?": d.STRING,
        "type": d.TYPE,
        "initial_value?": d.ATTRIBUTE,
        "constant?": d.FLAG,
        **_ALIGNMENT,
    },
    custom={"Value": syntax.GLOBAL_VALUE},
    traits={Trait.SYMBOL},
    verify=verifiers.verify_global,
)
op(
    "memref.get_global",
    "$name `:` type($result) attr-dict",
    results={"result": RANKED_MEMREF},
    properties={"name": d.SYMBOL},
    allocation=Allocation(Lifetime.GLOBAL),
    verify=verifiers.verify_get_global,
)

# Elements

_ELEMENT = {"memref": RANKED_MEMREF, "indices*": INDEX_TYPE}
_HINTS = {"nontemporal": d.BOOLEAN.defaulting(FALSE), **_ALIGNMENT}
op(
    "memref.load",
    "$memref `[` $indices `]` attr-dict `:` type($memref)",
    operands=_ELEMENT,
    results={"result": ANY},
    properties=_HINTS,
    types={"result": ("memref", element_of)},
    access=element_access("memref"),
    effects=_on_groups(memref=READ),
    may_trap=always,
    verify=verifiers.verify_indices,
)
op(
    "memref.store",
    "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)",
    operands={"value": ANY, **_ELEMENT},
    properties=_HINTS,
    types={"value": ("memref", element_of)},
    access=element_access("memref", stored="value"),
    effects=_on_groups(memref=WRITE),
    may_trap=always,
    verify=verifiers.verify_indices,
)
op(
    "memref.copy",
    "$source `,` $target attr-dict `:` type($source) `to` type($target)",
    operands={"source": MEMREF, "target": MEMREF},
    effects=_on_groups(source=READ, target=WRITE),
    may_trap=always,
    verify=verifiers.verify_copy,
)
op(
    "memref.atomic_rmw",
    "$kind $value `,` $memref `[` $indices `]` attr-dict "
    "`:` ` ` `(` type($value) `,` type($memref) `)` `->` type($result)",
    operands={"value": ANY, **_ELEMENT, "memref": _OF_NUMBERS},
    results={"result": ANY},
    properties={"kind": d.numbered_enum(verifiers.ATOMIC_KINDS)},
    types={"value": ("memref", element_of), "result": "value"},
    effects=on_operands(READ, WRITE),
    may_trap=always,
    verify=verifiers.verify_atomic_rmw,
)
op(
    "memref.generic_atomic_rmw",
    "$memref `[` $indices `]` `:` type($memref) $atomic_body attr-dict",
    operands={**_ELEMENT, "memref": _OF_NUMBERS},
    results={"result": ANY},
    regions=["atomic_body"],
    types={"result": ("memref", element_of)},
    traits={Trait.SINGLE_BLOCK},
    effects=on_operands(READ, WRITE),
    may_trap=always,
    verify=verifiers.verify_generic_atomic_rmw,
)
op(
    "memref.atomic_yield",
    "$result attr-dict `:` type($result)",
    operands={"result": ANY},
    traits={Trait.TERMINATOR},
    verify=partial(verifiers.verify_parent, name="memref.generic_atomic_rmw"),
)
op(
    "memref.prefetch",
    "$memref `[` $indices `]` `,` custom<Hints>($isWrite, $localityHint, $isDataCache) attr-dict `:` type($memref)",
    operands=_ELEMENT,
    properties={"isWrite": d.BOOLEAN, "localityHint": d.integer(I32), "isDataCache": d.BOOLEAN},
    custom={"Hints": syntax.PREFETCH_HINTS},
    effects=lambda op: [Effect(WRITE, op.operand("memref"), Resource.CACHE)],
    verify=verifiers.verify_prefetch,
)
op(
    "memref.dma_start",
    (syntax.read_dma_start, syntax.write_dma_start),
    operands={"operands*": ANY},
    effects=on_operands(READ, WRITE),
    may_trap=always,
    verify=verifiers.verify_dma_start,
)
op(
    "memref.dma_wait",
    "$tagMemRef `[` $tagIndices `]` `,` $numElements attr-dict `:` type($tagMemRef)",
    operands={"tagMemRef": RANKED_MEMREF, "tagIndices*": INDEX_TYPE, "numElements": INDEX_TYPE},
    effects=lambda op: None,  # the transfer that it waits for may write any buffer
    may_trap=always,
    verify=partial(verifiers.verify_indices, buffer="tagMemRef", indices="tagIndices"),
)

# Descriptors


def _fold_dim(op: Operation) -> _Folded:
    asked = size_asked(op.result)
    size = None if asked is None else trace_size(*asked)
    return [IntegerAttr(size, INDEX)] if isinstance(size, int) else [size] if isinstance(size, Value) else None


def _fold_rank(op: Operation) -> _Folded:
    type = op.operand("memref").type
    return [IntegerAttr(type.rank, INDEX)] if isinstance(type, ShapedType) else None


op(
    "memref.dim",
    "attr-dict $source `,` $index `:` type($source)",
    operands={"source": MEMREF, "index": INDEX_TYPE},
    results={"result": INDEX_TYPE},
    may_trap=lambda op: size_asked(op.result) is None,
    fold=_fold_dim,
    verify=verifiers.verify_dim,
    traits={Trait.SIZE_QUERY},
)
op(
    "memref.rank",
    "$memref attr-dict `:` type($memref)",
    operands={"memref": MEMREF},
    results={"result": INDEX_TYPE},
    fold=_fold_rank,
)
op(
    "memref.extract_aligned_pointer_as_index",
    "$source `:` type($source) `->` type($aligned_pointer) attr-dict",
    operands={"source": MEMREF},
    results={"aligned_pointer": INDEX_TYPE},
)
op(
    "memref.extract_strided_metadata",
    "$source `:` type($source) `->` type(results) attr-dict",
    operands={"source": _STRIDED},
    results={"base_buffer": RANKED_MEMREF, "offset": INDEX_TYPE, "sizes*": INDEX_TYPE, "strides*": INDEX_TYPE},
    view=View("source", Shows.ANYTHING),
    verify=views.verify_strided_metadata,
)

# Views

_SLICE = {"offsets*": INDEX_TYPE, "sizes*": INDEX_TYPE, "strides*": INDEX_TYPE}
_STATIC_SLICE = {"static_offsets": d.INTEGERS, "static_sizes": d.INTEGERS, "static_strides": d.INTEGERS}
_REASSOCIATION = {"reassociation": d.array_of("lists of dimensions", lambda _: True)}


def _fold_same_type(op: Operation) -> _Folded:
    return op.operands if len(op.operands) == 1 and op.operands[0].type == op.result.type else None


def _fold_subview(op: Operation) -> _Folded:
    type = op.operand("source").shaped
    if type != op.result.type or not type.is_static:
        return None
    return op.group("source") if Slice.of(op).same_as(Slice.dense([0] * type.rank, type.static_shape)) else None


def _fold_collapse(op: Operation) -> _Folded:
    expand = op.operand("src").defined_by("memref.expand_shape")
    if expand and expand.attributes["reassociation"] == op.attributes["reassociation"]:
        return expand.group("src") if expand.operand("src").type == op.result.type else None
    return _fold_same_type(op)


def _before_transposing(op: Operation, subscripts: Sequence[Linear]) -> Sequence[Linear]:
    return op.attribute("permutation", AffineMapAttr).value.inverse().apply(subscripts)


op(
    "memref.subview",
    "$source custom<Indices>($offsets, $static_offsets) ` ` custom<Indices>($sizes, $static_sizes) ` ` "
    "custom<Indices>($strides, $static_strides) attr-dict `:` type($source) `to` type($result)",
    operands={"source": RANKED_MEMREF, **_SLICE},
    results={"result": RANKED_MEMREF},
    properties=_STATIC_SLICE,
    may_trap=may_not_be_met,
    view=View("source", Shows.SLICE),
    subset=Subset("source"),
    fold=_fold_subview,
    verify=views.verify_subview,
)
op(
    "memref.reinterpret_cast",
    "$source `to` `offset` `:` custom<Indices>($offsets, $static_offsets) `,` "
    "`sizes` `:` custom<Indices>($sizes, $static_sizes) `,` `strides` `:` custom<Indices>($strides, $static_strides) "
    "attr-dict `:` type($source) `to` type($result)",
    operands={"source": MEMREF, **_SLICE},
    results={"result": _STRIDED},
    properties=_STATIC_SLICE,
    view=View("source", Shows.ANYTHING),
    verify=views.verify_reinterpret_cast,
)
op(
    "memref.cast",
    _CONVERSION,
    operands={"source": MEMREF},
    results={"dest": MEMREF},
    may_trap=lambda op: not only_loosens(op.operand("source").type, op.result.type),
    fold=_fold_same_type,
    view=View("source", Shows.SAME),
    verify=views.verify_cast,
)
op(
    "memref.memory_space_cast",
    _CONVERSION,
    operands={"source": MEMREF},
    results={"dest": MEMREF},
    fold=_fold_same_type,
    view=View("source", Shows.SAME),
    verify=views.verify_memory_space_cast,
)
op(
    "memref.expand_shape",
    "$src ` ` $reassociation `output_shape` ` ` custom<Indices>($output_shape, $static_output_shape) attr-dict "
    "`:` type($src) `into` type($result)",
    operands={"src": _STRIDED, "output_shape*": INDEX_TYPE},
    results={"result": _STRIDED},
    properties={**_REASSOCIATION, "static_output_shape": d.INTEGERS},
    may_trap=lambda op: not op.result.shaped.is_static,
    fold=_fold_same_type,
    view=View("src", Shows.RESHAPED),
    verify=views.verify_expand_shape,
    result_size=result_sizes.expanded,
)
op(
    "memref.collapse_shape",
    "$src ` ` $reassociation attr-dict `:` type($src) `into` type($result)",
    operands={"src": _STRIDED},
    results={"result": _STRIDED},
    properties=_REASSOCIATION,
    fold=_fold_collapse,
    view=View("src", Shows.RESHAPED),
    verify=views.verify_collapse_shape,
    result_size=result_sizes.collapsed,
)
op(
    "memref.reshape",
    "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)",
    operands={
        "source": MEMREF,
        "shape": _buffer("a row of integers", lambda t: t.rank == 1 and d.is_signless(t.element)),
    },
    results={"result": MEMREF},
    effects=_on_groups(shape=READ),
    may_trap=always,
    view=View("source", Shows.RESHAPED),
    verify=views.verify_reshape,
)
op(
    "memref.transpose",
    "$in custom<Map>($permutation) attr-dict `:` type($in) `to` type($result)",
    operands={"in": _STRIDED},
    results={"result": _STRIDED},
    properties={"permutation": d.AFFINE_MAP},
    custom={"Map": syntax.PERMUTATION},
    view=View("in", Shows.REARRANGED, _before_transposing),
    verify=views.verify_transpose,
)
op(
    "memref.view",
    "$source `[` $byte_shift `]` `[` $sizes `]` attr-dict `:` type($source) `to` type($result)",
    operands={
        "source": _buffer("a row of `i8`", lambda type: type.rank == 1 and type.element == I8),
        "byte_shift": INDEX_TYPE,
        "sizes*": INDEX_TYPE,
    },
    results={"result": RANKED_MEMREF},
    may_trap=always,
    view=View("source", Shows.ANYTHING),
    verify=views.verify_view,
)
op(
    "memref.assume_alignment",
    "$memref `,` $alignment attr-dict `:` type($memref)",
    operands={"memref": RANKED_MEMREF},
    results={"result": RANKED_MEMREF},
    properties={"alignment": d.integer(I32)._replace(constraint=_POWER_OF_TWO)},
    types={"result": "memref"},
    view=View("memref", Shows.SAME),
    may_trap=always,
)
op(
    "memref.distinct_objects",
    (syntax.read_distinct_objects, syntax.write_distinct_objects),
    operands={"operands*": RANKED_MEMREF},
    results={"results*": RANKED_MEMREF},
    may_trap=always,
    view=View("operands", Shows.SAME),
    verify=views.verify_distinct_objects,
)
