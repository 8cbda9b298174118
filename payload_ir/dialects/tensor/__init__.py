"""The tensor dialect."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr
from payload_ir.core.definition import ANY, Trait, always
from payload_ir.core.memory import Allocation, Lifetime, Shows, Subset, View
from payload_ir.core.types import element_of
from payload_ir.dialects import result_sizes
from payload_ir.dialects.declare import FLAG, INDEX_TYPE, INTEGER, INTEGERS, RANKED_TENSOR, TENSOR, array_of, op
from payload_ir.dialects.shape_checks import verify_expansion
from payload_ir.dialects.tensor import folds, verifiers
from payload_ir.interfaces.accesses import element_access
from payload_ir.interfaces.requirements import may_not_be_met
from payload_ir.interfaces.shapes import size_asked

_RESULT = {"result": RANKED_TENSOR}
_CAST = "$source attr-dict `:` type($source) `to` type($dest)"
_SIGNATURE = "attr-dict `:` functional-type(operands, results)"
_BODY = {Trait.SINGLE_BLOCK, Trait.RECURSIVE_EFFECTS}
_GROUPS = array_of("a list of groups", lambda item: isinstance(item, ArrayAttr))

_PARTS = ("offsets", "sizes", "strides")
_SLICE = " ` ` ".join(f"custom<Indices>(${part}, $static_{part})" for part in _PARTS)
_SLICE_OPERANDS = {f"{part}*": INDEX_TYPE for part in _PARTS}
_SLICE_PROPERTIES = {f"static_{part}": INTEGERS for part in _PARTS}
_INSERTION = f"$source `into` $dest {_SLICE} attr-dict `:` type($source) `into` type($dest)"

# fmt: off
op("tensor.cast", _CAST, operands={"source": TENSOR}, results={"dest": TENSOR}, view=View("source", Shows.SAME),
   verify=verifiers.cast, fold=folds.same_type_source, may_trap=may_not_be_met)
op("tensor.bitcast", _CAST, operands={"source": TENSOR}, results={"dest": TENSOR},
   verify=verifiers.bitcast, fold=folds.same_type_source, may_trap=may_not_be_met)
op("tensor.dim", "attr-dict $source `,` $index `:` type($source)",
   operands={"source": TENSOR, "index": INDEX_TYPE}, results={"result": INDEX_TYPE},
   traits={Trait.SIZE_QUERY}, verify=verifiers.dim, fold=folds.dim, may_trap=lambda op: size_asked(op.result) is None)
op("tensor.rank", "$tensor attr-dict `:` type($tensor)", operands={"tensor": TENSOR}, results={"result": INDEX_TYPE},
   fold=folds.rank)

op("tensor.empty", "`(` $dynamicSizes `)` attr-dict `:` type($result)",
   operands={"dynamicSizes*": INDEX_TYPE}, results=_RESULT,
   allocation=Allocation(Lifetime.VALUE, "dynamicSizes", is_blank=True),
   verify=verifiers.dynamic_sizes, may_trap=may_not_be_met)
op("tensor.splat", "$input (`[` $dynamicSizes^ `]`)? attr-dict `:` type($aggregate)",
   operands={"input": ANY, "dynamicSizes*": INDEX_TYPE}, results={"aggregate": RANKED_TENSOR},
   types={"input": ("aggregate", element_of)}, allocation=Allocation(Lifetime.VALUE, "dynamicSizes"),
   verify=verifiers.dynamic_sizes, fold=folds.from_elements, may_trap=may_not_be_met)
op("tensor.from_elements", "$elements attr-dict `:` type($result)",
   operands={"elements*": ANY}, results=_RESULT, types={"elements": ("result", element_of)},
   verify=verifiers.from_elements, fold=folds.from_elements)
op("tensor.generate", "$dynamicExtents $body attr-dict `:` type($result)",
   operands={"dynamicExtents*": INDEX_TYPE}, results=_RESULT, regions=["body"], traits=_BODY,
   allocation=Allocation(Lifetime.VALUE, "dynamicExtents"), verify=verifiers.generate, may_trap=may_not_be_met)
op("tensor.pad",
   "$source (`nofold` $nofold^)? `low` custom<Indices>($low, $static_low) `high` custom<Indices>($high, $static_high) "
   "$region attr-dict `:` type($source) `to` type($result)",
   operands={"source": RANKED_TENSOR, "low*": INDEX_TYPE, "high*": INDEX_TYPE}, results=_RESULT,
   properties={"static_low": INTEGERS, "static_high": INTEGERS, "nofold?": FLAG}, regions=["region"], traits=_BODY,
   result_size=result_sizes.padded, verify=verifiers.pad, fold=folds.pad, may_trap=may_not_be_met)
op("tensor.yield", "$value attr-dict `:` type($value)", operands={"value": ANY}, traits={Trait.TERMINATOR},
   verify=verifiers.yield_)
op("tensor.concat", f"`dim` `(` $dim `)` $inputs {_SIGNATURE}",
   operands={"inputs*": RANKED_TENSOR}, results=_RESULT, properties={"dim": INTEGER},
   result_size=result_sizes.concatenated,
   verify=verifiers.concat, fold=folds.same_type_source, may_trap=may_not_be_met)

op("tensor.extract", "$tensor `[` $indices `]` attr-dict `:` type($tensor)",
   operands={"tensor": RANKED_TENSOR, "indices*": INDEX_TYPE}, results={"result": ANY},
   types={"result": ("tensor", element_of)}, access=element_access("tensor"),
   verify=verifiers.element_access, fold=folds.extract, may_trap=may_not_be_met)
op("tensor.insert", "$scalar `into` $dest `[` $indices `]` attr-dict `:` type($dest)",
   operands={"scalar": ANY, "dest": RANKED_TENSOR, "indices*": INDEX_TYPE}, results=_RESULT,
   types={"scalar": ("dest", element_of), "result": "dest"}, destinations="dest",
   access=element_access("dest", stored="scalar"),
   verify=verifiers.element_access, fold=folds.insert, may_trap=may_not_be_met)
op("tensor.gather", f"$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)? {_SIGNATURE}",
   operands={"source": RANKED_TENSOR, "indices": RANKED_TENSOR}, results=_RESULT,
   properties={"gather_dims": INTEGERS, "unique?": FLAG}, result_size=result_sizes.gathered,
   verify=verifiers.gather, fold=folds.gather, may_trap=always)
op("tensor.scatter",
   f"$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` (`unique` $unique^)? {_SIGNATURE}",
   operands={"source": RANKED_TENSOR, "dest": RANKED_TENSOR, "indices": RANKED_TENSOR}, results=_RESULT,
   properties={"scatter_dims": INTEGERS, "unique?": FLAG}, verify=verifiers.scatter, may_trap=always)

op("tensor.extract_slice", f"$source {_SLICE} attr-dict `:` type($source) `to` type($result)",
   operands={"source": RANKED_TENSOR, **_SLICE_OPERANDS}, results=_RESULT, properties=_SLICE_PROPERTIES,
   view=View("source", Shows.SLICE), subset=Subset("source"),
   verify=verifiers.slice_, fold=folds.extract_slice, may_trap=may_not_be_met)
op("tensor.insert_slice", _INSERTION,
   operands={"source": RANKED_TENSOR, "dest": RANKED_TENSOR, **_SLICE_OPERANDS}, results=_RESULT,
   properties=_SLICE_PROPERTIES, types={"result": "dest"}, destinations="dest", subset=Subset("dest", "source"),
   verify=verifiers.slice_, fold=folds.insert_slice, may_trap=may_not_be_met)
op("tensor.parallel_insert_slice", _INSERTION,
   operands={"source": RANKED_TENSOR, "dest": RANKED_TENSOR, **_SLICE_OPERANDS}, properties=_SLICE_PROPERTIES,
   subset=Subset("dest", "source"), verify=verifiers.parallel_insert_slice, may_trap=always)

op("tensor.collapse_shape", "$src ` ` $reassociation attr-dict `:` type($src) `into` type($result)",
   operands={"src": RANKED_TENSOR}, results=_RESULT, properties={"reassociation": _GROUPS},
   view=View("src", Shows.RESHAPED), result_size=result_sizes.collapsed,
   verify=verifiers.collapse_shape, fold=folds.reshaped)
op("tensor.expand_shape",
   "$src ` ` $reassociation `output_shape` ` ` custom<Indices>($output_shape, $static_output_shape) "
   "attr-dict `:` type($src) `into` type($result)",
   operands={"src": RANKED_TENSOR, "output_shape*": INDEX_TYPE}, results=_RESULT,
   properties={"reassociation": _GROUPS, "static_output_shape": INTEGERS},
   view=View("src", Shows.RESHAPED), result_size=result_sizes.expanded,
   verify=verify_expansion, fold=folds.reshaped, may_trap=may_not_be_met)
op("tensor.reshape", f"$source `(` $shape `)` {_SIGNATURE}",
   operands={"source": TENSOR, "shape": RANKED_TENSOR}, results={"result": TENSOR},
   view=View("source", Shows.RESHAPED), verify=verifiers.reshape, fold=folds.reshape, may_trap=always)
# fmt: on
