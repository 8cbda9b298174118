"""What makes each tensor op valid, beyond the kinds of its operands."""

from __future__ import annotations

from payload_ir.core.attributes import UNIT, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import INDEX, FloatType, IntegerType, ShapedType, Type, element_of
from payload_ir.dialects.shape_checks import (
    invalid,
    is_rank_reduction,
    shape_text,
    shapes_agree,
    types_agree,
    verify_mixed,
    verify_reassociation,
    verify_slice,
)
from payload_ir.interfaces.padding import GENERATING_OPS, Pad, padded_shape
from payload_ir.interfaces.shapes import given_sizes
from payload_ir.interfaces.slices import Slice, part_of, whole_of
from payload_ir.symbolic.indices import static_shape


def _same_elements(op: Operation, a: Type, b: Type) -> None:
    if element_of(a) != element_of(b):
        raise invalid(op, f"needs one element type, but has {a} and {b}")


def cast(op: Operation) -> None:
    source, result = op.operand("source").type, op.result.type
    if element_of(source) != element_of(result) or not types_agree(source, result):
        raise invalid(op, f"cannot turn {source} into {result}")


def bitcast(op: Operation) -> None:
    source, result = op.operand("source").type, op.result.type
    widths = [e.width for e in map(element_of, (source, result)) if isinstance(e, IntegerType | FloatType)]
    if len(widths) != 2 or widths[0] != widths[1] or not types_agree(source, result):
        raise invalid(op, f"cannot turn {source} into {result}")


def dim(op: Operation) -> None:
    type = op.operand("source").type
    if isinstance(type, ShapedType) and type.rank == 0:
        raise invalid(op, f"needs a tensor with a dimension, but has {type}")


def dynamic_sizes(op: Operation) -> None:
    type, count = op.result.shaped, len(given_sizes(op))
    if count != type.shape.count(None):
        raise invalid(op, f"needs a size for each `?` of {type}, but has {count}")


def element_access(op: Operation) -> None:
    count, tensor = len(op.group("indices")), op.operand("dest" if op.destinations else "tensor").shaped
    if count != tensor.rank:
        raise invalid(op, f"needs {tensor.rank} indices for {tensor}, but has {count}")


def from_elements(op: Operation) -> None:
    type = op.result.shaped
    if not type.is_static or type.count != len(op.operands):
        raise invalid(op, f"cannot make {type} of {len(op.operands)} elements")


def slice_(op: Operation) -> None:
    whole, small = whole_of(op).shaped, part_of(op).shaped
    verify_slice(op, whole)
    _same_elements(op, whole, small)
    sizes = static_shape(Slice.of(op).sizes)
    if not is_rank_reduction(sizes, small.shape):
        raise invalid(op, f"has the sizes {shape_text(sizes)}, which are not those of {small}")


def parallel_insert_slice(op: Operation) -> None:
    if op.parent is None or op.parent.name != "scf.forall.in_parallel":
        raise invalid(op, "must be directly inside `scf.forall.in_parallel`")
    slice_(op)


def collapse_shape(op: Operation) -> None:
    verify_reassociation(op, op.operand("src").type, op.result.type)


def reshape(op: Operation) -> None:
    source, shape, result = op.operand("source").type, op.operand("shape").shaped, op.result.type
    _same_elements(op, source, result)
    if shape.rank != 1 or not (shape.element == INDEX or isinstance(shape.element, IntegerType)):
        raise invalid(op, f"needs a list of integers as its shape, but has {shape}")
    if isinstance(result, ShapedType):
        if shape.shape != (result.rank,):
            raise invalid(op, f"needs a shape of {result.rank} sizes for {result}, but has {shape}")
        if isinstance(source, ShapedType) and source.is_static and result.is_static and source.count != result.count:
            raise invalid(op, f"cannot change the number of elements, from {source} to {result}")


def concat(op: Operation) -> None:
    result, axis = op.result.shaped, op.attribute("dim", IntegerAttr).value
    inputs = [operand.shaped for operand in op.operands]
    if not inputs or any(type.rank != result.rank or type.element != result.element for type in inputs):
        raise invalid(op, f"needs inputs with the rank and element type of {result}")
    if not 0 <= axis < result.rank:
        raise invalid(op, f"joins along dimension {axis}, which {result} does not have")
    for dimension, size in enumerate(result.shape):
        known = [found for type in inputs if (found := type.shape[dimension]) is not None]
        if dimension == axis:
            known = [sum(known)] if len(known) == len(inputs) else []
        if len({*known, size} - {None}) > 1:
            raise invalid(op, f"has inputs that do not make up dimension {dimension} of {result}")


def _element_body(op: Operation) -> None:
    type = op.result.shaped
    if len(op.regions[0].blocks) != 1 or [argument.type for argument in op.body.arguments] != [INDEX] * type.rank:
        raise invalid(op, f"needs a body of one block, with {type.rank} `index` arguments")
    last = op.body.last
    if last is None or last.name != "tensor.yield" or [value.type for value in last.operands] != [type.element]:
        raise invalid(op, f"needs a body that ends with `tensor.yield` of one {type.element}")


def generate(op: Operation) -> None:
    dynamic_sizes(op)
    _element_body(op)


def pad(op: Operation) -> None:
    source, result = op.operand("source").shaped, op.result.shaped
    verify_mixed(op, "static_low", "low", source.rank)
    verify_mixed(op, "static_high", "high", source.rank)
    _same_elements(op, source, result)
    wanted = padded_shape(source.shape, Pad(op).low, Pad(op).high)
    if len(wanted) != result.rank or any(w not in (None, size) for w, size in zip(wanted, result.shape, strict=True)):
        raise invalid(op, f"gives the shape {shape_text(wanted)}, which is not that of {result}")
    _element_body(op)


def yield_(op: Operation) -> None:
    if op.parent is None or op.parent.name not in GENERATING_OPS:
        raise invalid(op, "must be directly inside `tensor.generate` or `tensor.pad`")


def _gathered(op: Operation, attribute: str, whole: ShapedType, gathered: ShapedType) -> None:
    indices, dims = op.operand("indices").shaped, op.integers(attribute)
    if not dims or list(dims) != sorted(set(dims)) or not 0 <= dims[0] <= dims[-1] < whole.rank:
        raise invalid(op, f"needs increasing dimensions of {whole} in `{attribute}`")
    if not (indices.element == INDEX or isinstance(indices.element, IntegerType)) or indices.shape[-1:] != (len(dims),):
        raise invalid(op, f"needs integer indices whose last dimension has size {len(dims)}, but has {indices}")
    _same_elements(op, whole, gathered)
    full = (*indices.shape[:-1], *(1 if d in dims else size for d, size in enumerate(whole.shape)))
    reduced = (*indices.shape[:-1], *(size for d, size in enumerate(whole.shape) if d not in dims))
    if gathered.shape not in (full, reduced):
        raise invalid(op, f"needs the shape {shape_text(full)} or {shape_text(reduced)}, but has {gathered}")


def gather(op: Operation) -> None:
    _gathered(op, "gather_dims", op.operand("source").shaped, op.result.shaped)


def scatter(op: Operation) -> None:
    if op.attributes.get("unique") != UNIT:
        raise invalid(op, "needs `unique`")
    _gathered(op, "scatter_dims", op.operand("dest").shaped, op.operand("source").shaped)
    if not shapes_agree(op.result.shaped.shape, op.operand("dest").shaped.shape):
        raise invalid(op, f"must give its destination's type, {op.operand('dest').type}")
