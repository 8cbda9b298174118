"""Getting and freeing buffers, copying them, and globals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from attrs import evolve

from payload_ir.analysis.bounds import upper_bound
from payload_ir.call_convention.arrays import scalar_of
from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.core import symbols
from payload_ir.core.attributes import (
    DenseElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TypeAttr,
    UnitAttr,
)
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import F64, I1, ShapedType, byte_size
from payload_ir.native.codegen.emitter import CALL, SCRATCH, Emitter, emits
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Place, Unsupported
from payload_ir.native.codegen.llvm.lanes import scalar_type
from payload_ir.native.codegen.llvm.loops import counted
from payload_ir.native.codegen.llvm.operands import FALSE, NULL, POINTER, TRUE, VOID, Operand, global_symbol, integer
from payload_ir.native.codegen.llvm.values import Buffer, dense_strides, layout_of
from payload_ir.native.codegen.storage import TOO_LARGE, aligned, last_user
from payload_ir.native.executable import ALIGNMENT, Data
from payload_ir.support.errors import Error

_MAX_ON_STACK = 512
_STACK_PER_FUNCTION = 16 << 10
_MAX_BOUNDED = 64 << 20  # a loose bound must not reserve much more than is ever used


def _laid_out(e: Emitter, type: ShapedType, sizes: Sequence[Linear]) -> tuple[Buffer, Linear]:
    """A buffer of this type that has no memory yet, and the elements that it spans."""
    scalar_type(scalar_of(type))  # refuses elements that have no size
    indices, layout = e.indices, layout_of(type)
    dense = dense_strides(indices, sizes)
    if all(given in (None, stride) for given, stride in zip(layout.strides, dense, strict=True)):
        buffer = Buffer(type.element, NULL, Linear(layout.offset or 0), sizes, dense, object())
        return buffer, indices.product(*sizes) + buffer.offset
    if any(stride is not None and stride < 0 for stride in (*layout.strides, layout.offset)):
        raise Unsupported("allocating a buffer with negative strides")
    span, strides = Linear(1), [Linear(stride or 0) for stride in layout.strides]
    for i in sorted(range(type.rank), key=lambda i: (layout.strides[i] is None, -i)):
        if layout.strides[i] is None:
            strides[i] = span
        span += indices.product(indices.maximum(sizes[i] - 1, Linear()), strides[i])
    return Buffer(type.element, NULL, Linear(layout.offset or 0), sizes, strides, object()), span + (layout.offset or 0)


def _check_sizes(e: Emitter, sizes: Sequence[Linear]) -> None:
    e.require(e.code.all_of(e.indices.at_most(0, size) for size in sizes), "a size is negative")
    e.indices.assume(*sizes)


def alignment_of(op: Operation) -> int:
    asked = op.find("alignment", IntegerAttr)
    return max(ALIGNMENT, 0 if asked is None else asked.value)


def _rounded_up(e: Emitter, pointer: Operand, alignment: int) -> Operand:
    """All memory has the usual alignment. A buffer that asks for more takes the difference as well, and starts late."""
    if alignment == ALIGNMENT:
        return pointer
    last = e.code.offset(pointer, alignment - ALIGNMENT)
    return e.code.pure(e.code.call(POINTER, "llvm.ptrmask.p0.i64", last, integer(-alignment)))


def on_heap(e: Emitter, type: ShapedType, sizes: Sequence[Linear], alignment: int = ALIGNMENT) -> Buffer:
    """A new buffer that lasts until it is freed, or the call ends."""
    buffer, count = _laid_out(e, type, sizes)
    size, doubles = byte_size(type.element), e.lanes(F64)
    if not count.terms and count.constant * size > MAX_RUN_BYTES:
        raise Error(f"this buffer takes {TOO_LARGE}", e.location)
    if count.terms:  # in floats, which cannot wrap
        estimate = doubles.constant(size)
        for length in sizes:
            estimate = doubles.op("fmul", estimate, e.indices.lanes.cast("sitofp", e.indices.register(length), doubles))
        e.require(doubles.compare("ole", estimate, MAX_RUN_BYTES), f"this buffer takes {TOO_LARGE}")
    e.unit.uses_heap = True
    taken = e.indices.register(count * size + alignment - ALIGNMENT)
    base = e.code.effect(instructions.call(POINTER, global_symbol("ts.allocate"), CALL, taken, integer(MAX_RUN_BYTES)))
    e.require(e.indices.lanes.compare("ne", base, NULL), f"out of memory, or the buffers in use take {TOO_LARGE}")
    return evolve(buffer, base=_rounded_up(e, base, alignment), heap=base)


def free(e: Emitter, buffer: Buffer) -> None:
    if buffer.heap != NULL:
        e.code.store(instructions.call(VOID, global_symbol("ts.free"), CALL, buffer.heap))


def _most_bytes(e: Emitter, type: ShapedType, sizes: Sequence[Linear], operands: Sequence[Value]) -> int | None:
    """A bound on a buffer's bytes, if it has a useful one."""
    bounds, dynamic = [], iter(operands)
    for static, size in zip(type.shape, sizes, strict=True):
        found = [static] if static is not None else [e.indices.highest(size), upper_bound(next(dynamic))]
        known = [bound for bound in found if bound is not None]
        if not known:
            return None
        bounds.append(Linear(max(0, min(known))))
    most = _laid_out(e, type, bounds)[1].constant * byte_size(type.element)
    return most if most <= (MAX_RUN_BYTES if type.is_static else _MAX_BOUNDED) else None


@emits("memref.alloc", "memref.alloca")
def _allocate(e: Emitter, op: Operation) -> Buffer:
    type, dynamic = op.result.shaped, iter(op.operands)
    sizes = e.index_list(next(dynamic) if size is None else size for size in type.shape)
    _check_sizes(e, sizes)
    if op in e.placed:
        return e.placed[op](sizes)
    last, alignment = last_user(op), alignment_of(op)
    most = _most_bytes(e, type, sizes, op.operands)
    if last is None:
        return on_heap(e, type, sizes, alignment)
    if most is not None:
        most += alignment - ALIGNMENT
    if most is not None and most <= _MAX_ON_STACK and e.stack_bytes < _STACK_PER_FUNCTION:
        e.stack_bytes += aligned(most)
        base = e.code.slot(aligned(most), ALIGNMENT)
    elif most is not None and e.arena is not None:
        start = e.arena.take(most)
        e.afterwards[last].append(partial(_give_back, e, start))
        base = e.code.offset(SCRATCH, start)
    else:
        buffer = on_heap(e, type, sizes, alignment)
        e.afterwards[last].append(partial(free, e, buffer))
        return evolve(buffer, heap=NULL)
    return evolve(_laid_out(e, type, sizes)[0], base=_rounded_up(e, base, alignment))


def _give_back(e: Emitter, start: int) -> None:
    assert e.arena is not None
    e.code.release_loads()  # the next buffer there has another root, so its stores would not wait for them
    e.arena.give_back(start)


@emits("memref.dealloc")
def _deallocate(e: Emitter, op: Operation) -> None:
    free(e, e.buffer(op.operand("memref")))


@emits("memref.realloc")
def _reallocate(e: Emitter, op: Operation) -> Buffer:
    old, type = e.buffer(op.operand("source")), op.result.shaped
    sizes = e.index_list(op.group("dynamicResultSize") or type.static_shape)
    _check_sizes(e, sizes)
    new, kept = on_heap(e, type, sizes, alignment_of(op)), [e.indices.minimum(*sizes, *old.sizes)]
    copy(e, evolve(old, sizes=kept), evolve(new, sizes=kept))
    free(e, old)
    return new


@emits("bufferization.clone")
def _clone(e: Emitter, op: Operation) -> Buffer:
    source = e.buffer(op.operand("input"))
    if not isinstance(op.result.type, ShapedType):
        raise Unsupported("unranked buffers")
    new = on_heap(e, op.result.type, source.sizes)
    copy(e, source, new)
    return new


@emits("bufferization.dealloc")
def _deallocate_unless_retained(e: Emitter, op: Operation) -> list[Operand]:
    code = e.code
    buffers, retained = ([e.buffer(value) for value in op.group(name)] for name in ("memrefs", "retained"))
    owned = e.registers(op.group("conditions"))

    def same(a: Buffer, b: Buffer) -> Operand:
        return e.indices.lanes.compare("eq", a.base, b.base)

    def owner_among(buffer: Buffer, count: int) -> Operand:
        return code.any_of(code.all_of([owned[i], same(buffer, buffers[i])]) for i in range(count))

    for i, buffer in enumerate(buffers):
        spared = code.any_of([owner_among(buffer, i), *(same(buffer, other) for other in retained)])
        code.either(
            code.all_of([owned[i], e.lanes(I1).op("xor", spared, TRUE)]), partial(free, e, buffer), lambda: None
        )
    return [owner_among(buffer, len(buffers)) for buffer in retained]


def require_same_sizes(e: Emitter, a: Sequence[Linear], b: Sequence[Linear], message: str) -> None:
    pairs = [pair for x, y in zip(a, b, strict=True) for pair in ((x, y), (y, x))]
    e.require(e.code.all_of(e.indices.at_most(x, y) for x, y in pairs), message)


@emits("memref.copy")
def _copy(e: Emitter, op: Operation) -> None:
    source, target = map(e.buffer, op.operands)
    if len(source.sizes) != len(target.sizes):
        return e.require(FALSE, "the source and the target of the copy differ in rank")
    require_same_sizes(e, source.sizes, target.sizes, "the source and the target of the copy differ in size")
    copy(e, source, target)


def copy(e: Emitter, source: Buffer, target: Buffer) -> None:
    """Loops around a copy of the longest run of bytes that is contiguous in both."""
    indices = e.indices
    sizes = [b if a.terms else a for a, b in zip(source.sizes, target.sizes, strict=True)]
    dims = [dim for dim in zip(sizes, source.strides, target.strides, strict=True) if dim[0] != 1]
    run = Linear(1)
    while dims and dims[-1][1] == run and dims[-1][2] == run:
        run = indices.product(run, dims.pop()[0])
    with ExitStack() as nest:
        start, end = source.offset, target.offset
        for size, source_stride, target_stride in dims:
            counter = nest.enter_context(counted(indices, Linear(), size, Linear(1))).counter
            start, end = start + indices.product(counter, source_stride), end + indices.product(counter, target_stride)
        name = "memmove" if Place(source.root).may_overlap(Place(target.root)) else "memcpy"
        pointers = target.address(indices, end)[0], source.address(indices, start)[0]
        length = indices.register(run * byte_size(source.element))
        e.code.store(e.code.call(VOID, f"llvm.{name}.p0.p0.i64", *pointers, length, FALSE))


def _data_of(declaration: Operation, symbol: str, alignment: int) -> Data:
    type = declaration.attribute("type", TypeAttr).value
    assert isinstance(type, ShapedType)
    scalar_type(scalar_of(type))
    value, size = declaration.attributes.get("initial_value"), type.count * byte_size(type.element)
    name = declaration.attribute("sym_name", StringAttr).value
    contents: bytes | memoryview | None
    if size + alignment > MAX_RUN_BYTES:
        raise Error(f"`@{name}` takes {TOO_LARGE}", declaration.location)
    if isinstance(value, UnitAttr) or (isinstance(value, DenseElementsAttr) and value.is_splat and not any(value.data)):
        contents = None
    elif isinstance(value, DenseElementsAttr):
        contents = value.data * type.count if value.is_splat else value.data
    elif isinstance(value, DenseResourceAttr) and (data := value.blob.data) is not None and len(data) == size:
        contents = data
    else:
        raise Error(f"the contents of `@{name}` are not in the payload", declaration.location)
    is_lent = isinstance(value, DenseResourceAttr) and value.blob.check_unchanged is not None
    return Data(symbol, size, contents, alignment, is_variable(declaration), is_lent)


def is_variable(op: Operation) -> bool:
    return op.name == "memref.global" and "constant" not in op.attributes


@emits("memref.get_global")
def _get_global(e: Emitter, op: Operation) -> Buffer:
    declaration, known = symbols.lookup(op, op.attribute("name", SymbolRefAttr).name), e.unit.globals
    assert declaration is not None
    if declaration not in known:
        alignment = byte_size(scalar_of(op.result.type)) if e.unit.runs_once else alignment_of(declaration)
        known[declaration] = _data_of(declaration, f"ts.data{len(known)}", alignment)
    type = op.result.shaped
    sizes = e.index_list(type.static_shape)
    base = global_symbol(known[declaration].symbol)
    return Buffer(type.element, base, Linear(), sizes, dense_strides(e.indices, sizes), declaration)
