"""Views of buffers, and access to their elements."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, IntegerAttr, integers_of
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import I64, MemRefType, VectorType, byte_size
from payload_ir.dialects.memref.verifiers import ATOMIC_KINDS
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.operands import BIT, INT, VOID, Operand, integer
from payload_ir.native.codegen.llvm.values import Buffer, Emitted, Vec, dense_strides, layout_of
from payload_ir.native.codegen.llvm.windows import Window
from payload_ir.native.codegen.ops.allocation import require_same_sizes
from payload_ir.native.codegen.ops.arith import BINARY
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import merge_mixed

OUT_OF_BOUNDS = "an index is out of bounds"


def within(e: Emitter, positions: Sequence[Linear], sizes: Sequence[Linear]) -> Operand:
    pairs = [pair for i, size in zip(positions, sizes, strict=True) for pair in ((Linear(), i), (i + 1, size))]
    return e.code.all_of(e.indices.at_most(a, b) for a, b in pairs)


# Views


@emits("memref.subview")
def _subview(e: Emitter, op: Operation) -> Buffer:
    source, part, indices = e.buffer(op.operand("source")), Slice.of(op), e.indices
    offsets, sizes, steps = map(e.index_list, (part.offsets, part.sizes, part.strides))
    lasts = [offset + indices.product(size - 1, step) for offset, size, step in zip(offsets, sizes, steps, strict=True)]
    e.require(e.code.all_of(indices.at_most(0, size) for size in sizes), "a size is negative")
    ends = [(Linear(), a) for a in offsets] + [(a + 1, n) for a, n in zip(lasts, source.sizes, strict=True)]
    if not (all(map(indices.proves, steps)) and all(indices.proves(b - a) for a, b in ends)):
        inside = e.code.all_of(within(e, corner, source.sizes) for corner in (offsets, lasts))
        e.require(e.code.any_of([inside, *(indices.at_most(size, 0) for size in sizes)]), "the slice is out of bounds")
    indices.assume(*sizes)
    kept = [i for i in range(len(sizes)) if i not in dropped_dims(op)] if op.result.shaped.rank < len(sizes) else None
    strides = [indices.product(stride, step) for stride, step in zip(source.strides, steps, strict=True)]
    if kept is not None:
        sizes, strides = [sizes[i] for i in kept], [strides[i] for i in kept]
    return evolve(source, offset=indices.settled(source.at(indices, offsets)), sizes=sizes, strides=strides)


@emits("memref.cast", "memref.memory_space_cast")
def _cast(e: Emitter, op: Operation) -> Buffer:
    source, type = e.buffer(op.operand("source")), op.result.type
    if not isinstance(type, MemRefType):
        return source
    if type.rank != len(source.sizes):
        raise Unsupported("a cast to another rank")

    def promised(known: Sequence[int | None], actual: Sequence[Linear]) -> list[Linear]:
        return [form if number is None else Linear(number) for number, form in zip(known, actual, strict=True)]

    layout = layout_of(type)
    sizes = promised(type.shape, source.sizes)
    require_same_sizes(e, source.sizes, sizes, f"the sizes are not those of {type}")
    strides = dense_strides(e.indices, sizes) if type.layout is None else promised(layout.strides, source.strides)
    actual = [new if size == 1 else old for old, new, size in zip(source.strides, strides, sizes, strict=True)]
    if type.layout is not None or getattr(op.operand("source").type, "layout", True) is not None:
        require_same_sizes(e, actual, strides, f"the strides are not those of {type}")
    return rebased(e, evolve(source, sizes=sizes, strides=strides), layout.offset)


def rebased(e: Emitter, buffer: Buffer, offset: int | None) -> Buffer:
    """The same elements, at the offset that a type promises."""
    if offset is None or buffer.offset == offset:
        return buffer
    return evolve(buffer, base=buffer.address(e.indices, buffer.offset - offset)[0], offset=Linear(offset))


@emits("memref.assume_alignment", "memref.distinct_objects")
def _same_buffers(e: Emitter, op: Operation) -> list[Buffer]:
    return [e.buffer(operand) for operand in op.operands][: len(op.results)]


def _groups(op: Operation) -> list[tuple[int, ...]]:
    return [integers_of(group) for group in op.attribute("reassociation", ArrayAttr).items]


@emits("memref.expand_shape")
def _expand(e: Emitter, op: Operation) -> Buffer:
    source, indices, groups = e.buffer(op.operand("src")), e.indices, _groups(op)
    sizes = e.index_list(merge_mixed(op.integers("static_output_shape"), op.group("output_shape")))
    e.require(e.code.all_of(indices.at_most(0, size) for size in sizes), "a size is negative")
    strides = [Linear(1)] * len(sizes)
    for group, stride in zip(groups, source.strides, strict=True):
        for i, inner in zip(group, dense_strides(indices, [sizes[i] for i in group]), strict=True):
            strides[i] = indices.product(stride, inner)
    products = [indices.product(*(sizes[i] for i in group)) for group in groups]
    require_same_sizes(e, source.sizes, products, "the new sizes do not multiply to the old ones")
    return evolve(source, sizes=sizes, strides=strides)


@emits("memref.collapse_shape")
def _collapse(e: Emitter, op: Operation) -> Buffer:
    source, indices, code = e.buffer(op.operand("src")), e.indices, e.code
    sizes, strides = [], []
    for group in _groups(op):
        *outer, last = [i for i in group if source.sizes[i] != 1] or group[-1:]
        size, stride = source.sizes[last], source.strides[last]
        for i in reversed(outer):
            length, step = source.sizes[i], source.strides[i]
            if op.operand("src").shaped.layout is not None and step != indices.product(stride, size):  # type: ignore[attr-defined]
                lanes = indices.lanes
                single = lanes.compare("eq", indices.register(size), 1)
                stride = indices.of(lanes.select(single, indices.register(step), indices.register(stride)))
                adjacent = lanes.compare("eq", indices.register(step), indices.register(indices.product(stride, size)))
                trivial = [indices.at_most(length, 1), *(indices.at_most(n, 0) for n in source.sizes)]
                e.require(code.any_of([adjacent, *trivial]), "the dimensions to collapse are not contiguous")
            size = indices.product(size, length)
        sizes.append(size)
        strides.append(stride)
    return evolve(source, sizes=sizes, strides=strides)


@emits("memref.transpose")
def _transpose(e: Emitter, op: Operation) -> Buffer:
    source = e.buffer(op.operand("in"))
    order = [position or 0 for position in op.attribute("permutation", AffineMapAttr).value.positions]
    return evolve(source, sizes=[source.sizes[i] for i in order], strides=[source.strides[i] for i in order])


@emits("memref.reinterpret_cast")
def _reinterpret(e: Emitter, op: Operation) -> Buffer:
    part = Slice.of(op)
    (offset,), sizes, strides = map(e.index_list, (part.offsets, part.sizes, part.strides))
    return evolve(e.buffer(op.operand("source")), offset=offset, sizes=sizes, strides=strides)


@emits("memref.reshape")
def _reshape(e: Emitter, op: Operation) -> Buffer:
    source, shape, indices = e.buffer(op.operand("source")), e.buffer(op.operand("shape")), e.indices
    if not isinstance(op.result.type, MemRefType):
        raise Unsupported("unranked buffers")
    sizes = []
    for i, static in enumerate(op.result.type.shape):
        (size,) = Window.whole(indices, shape, shape.at(indices, [Linear(i)]), 0).read().pieces
        given = indices.of(e.lanes(shape.element).resize(size, indices.lanes, True))
        sizes.append(given if static is None else Linear(static))
    e.require(e.code.all_of(indices.at_most(0, size) for size in sizes), "a size is negative")
    require_same_sizes(e, [indices.product(*source.sizes)], [indices.product(*sizes)], "the number of elements changes")
    return evolve(source, sizes=sizes, strides=dense_strides(indices, sizes))


@emits("memref.view")
def _view(e: Emitter, op: Operation) -> Buffer:
    source, type, indices = e.buffer(op.operand("source")), op.result.shaped, e.indices
    shift, dynamic = e.index(op.operand("byte_shift")), iter(op.group("sizes"))
    sizes = e.index_list(next(dynamic) if size is None else size for size in type.shape)
    end = shift + indices.product(*sizes) * byte_size(type.element)
    fits = [indices.at_most(end, source.sizes[0]), *(indices.at_most(0, form) for form in (shift, *sizes))]
    e.require(e.code.all_of(fits), "the view is out of bounds")
    base = source.address(indices, source.offset + shift)[0]
    return Buffer(type.element, base, Linear(), sizes, dense_strides(indices, sizes), source.root, source.heap)


@emits("vector.type_cast")
def _as_one_vector(e: Emitter, op: Operation) -> Buffer:
    source = rebased(e, e.buffer(op.operand("memref")), 0)
    return evolve(source, element=op.result.shaped.element, sizes=[], strides=[])


# Questions


@emits("memref.dim")
def _dim(e: Emitter, op: Operation) -> Linear | Operand:
    sizes, which, lanes = e.buffer(op.operand("source")).sizes, e.index(op.operand("index")), e.indices.lanes
    e.require(within(e, [which], [Linear(len(sizes))]), "there is no such dimension")
    if not which.terms and 0 <= which.constant < len(sizes):
        return sizes[which.constant]
    found = lanes.constant(0)
    for i, size in enumerate(sizes):
        found = lanes.select(lanes.compare("eq", e.indices.register(which), i), e.indices.register(size), found)
    return found


@emits("memref.rank")
def _rank(e: Emitter, op: Operation) -> Linear:
    return Linear(len(e.buffer(op.operand("memref")).sizes))


@emits("memref.extract_strided_metadata")
def _metadata(e: Emitter, op: Operation) -> list[Emitted]:
    source = e.buffer(op.operand("source"))
    return [evolve(source, offset=Linear(), sizes=[], strides=[]), source.offset, *source.sizes, *source.strides]


@emits("memref.extract_aligned_pointer_as_index")
def _address(e: Emitter, op: Operation) -> Operand:
    return e.indices.lanes.address(e.buffer(op.operand("source")).base)


# Elements


def _element(e: Emitter, memref: Value, position: Sequence[Value]) -> Window:
    buffer, at = e.buffer(memref), e.index_list(position)
    e.require(within(e, at, buffer.sizes), OUT_OF_BOUNDS)
    rank = buffer.element.rank if isinstance(buffer.element, VectorType) else 0
    scalars = buffer.of_scalars()
    return Window.whole(e.indices, scalars, scalars.at(e.indices, [*at, *[Linear()] * rank]), rank)


@emits("memref.load")
def _load(e: Emitter, op: Operation) -> Vec:
    return _element(e, op.operand("memref"), op.group("indices")).read()


@emits("memref.store")
def _store(e: Emitter, op: Operation) -> None:
    _element(e, op.operand("memref"), op.group("indices")).write(e.vector(op.operand("value")))


def prefetch(e: Emitter, pointer: Operand, writes: bool = False, locality: int = 3) -> None:
    flags = [integer(flag, INT) for flag in (writes, locality, 1)]
    e.code.statement(e.code.call(VOID, "llvm.prefetch.p0", pointer, *flags))


@emits("memref.prefetch")
def _prefetch(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operand("memref"))
    pointer, _ = buffer.address(e.indices, buffer.at(e.indices, e.index_list(op.group("indices"))))
    writes, locality = (op.attribute(name, IntegerAttr).value for name in ("isWrite", "localityHint"))
    prefetch(e, pointer, bool(writes), locality)


@emits("memref.atomic_rmw", "memref.generic_atomic_rmw")
def _atomic(e: Emitter, op: Operation) -> Task[Operand]:
    """Compare and swap, until no other thread came between."""
    window, code, lanes = _element(e, op.operand("memref"), op.group("indices")), e.code, e.lanes(op.result.type)
    stored = lanes.in_memory
    word, pointer = stored.integers, window.buffer.address(e.indices, window.offset)[0]
    if word.bits > I64.width:
        raise Unsupported("atomic operations on more than 64 bits")
    again = code.block([word.type])
    code.jump(again, [code.effect(instructions.atomic_load(word.type, pointer))])
    code.start(again)
    old = lanes.from_memory(stored.from_bits(again.arguments[0]))
    if op.regions:
        e.define(op.body.arguments, [old])
        (new,) = e.registers((yield e.body(op.body)))
    else:
        kind, value = ATOMIC_KINDS[op.attribute("kind", IntegerAttr).value], e.scalar(op.operand("value"))
        new = value if kind == "assign" else (BINARY.get(kind) or BINARY[f"{kind}i"])(lanes, old, value)
    swap = instructions.compare_and_swap(pointer, again.arguments[0], stored.to_bits(lanes.to_memory(new)))
    outcome = code.effect(swap)
    found, won = (code.pure(instructions.field(type, outcome, i)) for i, type in enumerate((word.type, BIT)))
    done, lost = code.branch(won)
    with code.scope(lost):
        code.jump(again, [found])
    code.start(done)
    return old
