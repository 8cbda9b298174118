"""The entry function, `@ts.main`: pointers to row-major arrays in, a status out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from attrs import evolve, frozen

import payload_ir.native.codegen.ops  # noqa: F401
from payload_ir.call_convention import Signature
from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.call_convention.parameters import Axis
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.types import MemRefType, ShapedType, Type, VectorType, byte_size
from payload_ir.interfaces.arguments import function_type
from payload_ir.interfaces.views import base_of
from payload_ir.native.codegen.emitter import CALL, SCRATCH, Emitter, unsupported
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.operands import NULL, POINTER, WORD, LlvmType, Operand, global_symbol
from payload_ir.native.codegen.llvm.values import Buffer, Emitted, dense_strides, fixed_shape, layout_of
from payload_ir.native.codegen.llvm.windows import Window
from payload_ir.native.codegen.ops.allocation import copy, is_variable, on_heap, require_same_sizes
from payload_ir.native.codegen.ops.control import write_region
from payload_ir.native.codegen.ops.functions import write_callee
from payload_ir.native.codegen.ops.loops import runs_on_pool
from payload_ir.native.codegen.ops.memref import rebased
from payload_ir.native.codegen.ops.outlines import outlined
from payload_ir.native.codegen.storage import TOO_LARGE, Arena
from payload_ir.native.codegen.unit import Unit
from payload_ir.native.executable import ALIGNMENT, Needs
from payload_ir.support import trampoline
from payload_ir.support.errors import Error


class Port(NamedTuple):
    """A parameter of `@ts.main`: the pointer of an argument or a result, or one of its dynamic sizes."""

    is_result: bool
    position: int
    dimension: int | None = None

    @property
    def type(self) -> LlvmType:
        return POINTER if self.dimension is None else WORD

    @property
    def name(self) -> str:
        size = "" if self.dimension is None else f"_size{self.dimension}"
        return f"{'result' if self.is_result else 'arg'}{self.position}{size}"


@frozen
class Program:
    """`@ts.main` takes the arena, the call's words, and then the ports."""

    unit: Unit
    ports: list[Port]
    arena_bytes: int

    @property
    def needs(self) -> Needs:
        unit, target = self.unit, self.unit.target
        stacks = unit.stack_bytes * (unit.threads if unit.is_parallel else 1)
        return Needs(
            cpu=target.cpu,
            architecture=target.architecture,
            features=sorted(target.features),
            data=unit.data,
            failures=unit.failures,
            arena_bytes=self.arena_bytes,
            workspace_bytes=ALIGNMENT + self.arena_bytes + stacks,
            uses_heap=unit.uses_heap,
            uses_pool=unit.is_parallel,
            imports=[external.imported for external in unit.externals.values()],
        )


def write_program(unit: Unit, function: Operation, signature: Signature, standalone: bool) -> Program:
    """`function` is on buffers.

    A `standalone` one trusts no caller to check sizes or copy arguments, and is given its results' sizes. Otherwise the
    port of a dynamic result points at words that receive its address and all its sizes, and the caller frees the heap.
    """
    writer = _EntryWriter(unit, function, signature, standalone)
    try:
        trampoline.run(writer.write())
    except Unsupported as error:
        raise unsupported(function, error) from None
    while unit.unwritten:
        trampoline.run(write_callee(unit, unit.unwritten.pop()))
    results = [
        type for type, result in zip(signature.type.results, signature.results, strict=True) if not result.is_dynamic
    ]
    given = sum(type.count * byte_size(type.element) for type in results if isinstance(type, ShapedType))
    if writer.arena.peak + given > MAX_RUN_BYTES:
        raise Error(f"the buffers of `@{signature.name}` take {TOO_LARGE}", function.location, help="use smaller sizes")
    return Program(unit, writer.ports, writer.arena.peak)


def _is_dense(e: Emitter, type: ShapedType, sizes: Sequence[Linear]) -> bool:
    strides = zip(layout_of(type).strides, dense_strides(e.indices, sizes), strict=True)
    return all(promised in (None, stride) for promised, stride in strides)


class _EntryWriter:
    def __init__(self, unit: Unit, function: Operation, signature: Signature, standalone: bool) -> None:
        self.function, self.signature, self.standalone = function, signature, standalone
        self.arena = Arena()
        self.e = Emitter(unit, self.arena)
        self.e.location = function.location
        self.ports: list[Port] = []
        self._registers: list[Operand] = []
        self._copied_back: list[tuple[Buffer, Buffer]] = []
        self._results: list[Buffer] = []
        self._in_place: set[int] = set()

    def _port(self, port: Port) -> Operand:
        self.ports.append(port)
        self._registers.append(self.e.code.register(port.type))
        return self._registers[-1]

    def _array(self, port: Port, type: Type, root: object) -> Buffer:
        """The caller's array. That of a scalar or a vector has no dimensions."""
        e, base = self.e, self._port(port)
        if not isinstance(type, ShapedType) or isinstance(type, VectorType):
            e.lanes(type.element if isinstance(type, VectorType) else type)
            return Buffer(type, base, Linear(), [], [], root)
        if port.is_result and not self.standalone and not type.is_static:
            return Buffer(type.element, base, Linear(), [], [], root)
        sizes = [
            e.indices.of(self._port(port._replace(dimension=i))) if size is None else Linear(size)
            for i, size in enumerate(type.shape)
        ]
        if self.standalone:
            e.require(e.code.all_of(e.indices.at_most(0, size) for size in sizes), f"a size of {port.name} is negative")
        e.indices.assume_sizes(sizes)
        return Buffer(type.element, base, Linear(), sizes, dense_strides(e.indices, sizes), root)

    def _result(self, position: int, type: Type) -> Buffer:
        """A very large vector has become a buffer."""
        array = self._array(Port(True, position), type, position)
        lowered = function_type(self.function)
        return array.of_scalars() if isinstance(type, VectorType) and lowered.results[position] != type else array

    def _window(self, array: Buffer) -> Window:
        return Window.whole(self.e.indices, array.of_scalars(), Linear(), len(fixed_shape(array.element)))

    def _argument(self, position: int, array: Buffer, type: Type) -> Emitted:
        if not isinstance(type, MemRefType):
            return self._window(array).read()
        is_copied = self.standalone and self.signature.parameters[position].is_copied
        if _is_dense(self.e, type, array.sizes) and not is_copied:
            return rebased(self.e, array, layout_of(type).offset)
        own = evolve(on_heap(self.e, type, array.sizes), heap=NULL)
        copy(self.e, array, own)
        if position in self.signature.sharing.written:
            self._copied_back.append((own, array))
        return own

    def write(self) -> trampoline.Task[None]:
        e, body, signature = self.e, self.function.body, self.signature
        roots = ["entangled" if value.position in signature.sharing.entangled else value for value in body.arguments]
        arrays = [self._array(Port(False, i), value.type, roots[i]) for i, value in enumerate(body.arguments)]
        self._results = [self._result(i, type) for i, type in enumerate(signature.type.results)]
        if self.standalone:
            self._require_apart(arrays)
        for (argument, dimension), other, _, location in signature.agreements if self.standalone else ():
            wanted = arrays[other.argument].sizes[other.dimension] if isinstance(other, Axis) else Linear(other)
            e.location, size = location, arrays[argument].sizes[dimension]
            require_same_sizes(e, [size], [wanted], f"dimension {dimension} of arg{argument} disagrees with another")
        e.location = self.function.location
        e.define(body.arguments, [self._argument(i, arrays[i], value.type) for i, value in enumerate(body.arguments)])
        assert self.function.parent is not None
        e.unit.has_variables = any(map(is_variable, self.function.parent.body))
        if len(self.function.regions[0].blocks) == 1:
            self._place_results(body.terminator.operands)
        yield write_region(e, self.function.regions[0], self._leave, self._top_level)
        e.unit.define([SCRATCH, CALL, *self._registers], e.code, global_symbol("ts.main"))

    def _require_apart(self, arguments: Sequence[Buffer]) -> None:
        code, indices, sharing = self.e.code, self.e.indices, self.signature.sharing
        apart = (pair for pair in (*sharing.apart, *sharing.unchanging) if pair not in sharing.may_be_same)
        pairs = [(arguments[first], arguments[second]) for first, second in apart]
        arrays = [
            array for array, given in zip(arguments, self.signature.parameters, strict=True) if not given.is_scalar
        ]
        pairs += [(result, other) for i, result in enumerate(self._results) for other in (*arrays, *self._results[:i])]

        def is_clear_of(a: Buffer, b: Buffer) -> Operand:
            """Whether `b` is empty, or starts outside `a`."""
            start, other = (indices.lanes.address(array.base) for array in (a, b))
            size, other_size = (indices.register(indices.product(*x.sizes) * byte_size(x.element)) for x in (a, b))
            outside = indices.lanes.compare("uge", indices.lanes.op("sub", other, start), size)
            return code.any_of([outside, indices.lanes.compare("eq", other_size, 0)])

        def are_same_or_apart(a: Buffer, b: Buffer) -> Operand:
            words = ([indices.lanes.address(x.base), *map(indices.register, x.sizes)] for x in (a, b))
            same = code.all_of(indices.lanes.compare("eq", *pair) for pair in zip(*words, strict=True))
            return code.any_of([same, code.all_of([is_clear_of(a, b), is_clear_of(b, a)])])

        conditions = [is_clear_of(*order) for pair in pairs for order in (pair, pair[::-1])]
        conditions += (are_same_or_apart(arguments[a], arguments[b]) for a, b in sharing.may_be_same)
        if conditions:
            self.e.require(code.all_of(conditions), "two arrays overlap that must be apart")

    def _top_level(self, op: Operation) -> Any:
        is_nest = (op.regions or op.name == "memref.copy") and not op.results
        return outlined(self.e, op) if is_nest and not runs_on_pool(self.e, op) else self.e.handle(op)

    def _place_results(self, returned: Sequence[Value]) -> None:
        """Compute a result in the caller's array if all of a fresh buffer is returned."""
        for position, value in enumerate(returned):
            result, array = self.signature.results[position], self._results[position]
            value = base_of(value, Shows.SAME, Shows.RESHAPED)
            allocation = value.defined_by("memref.alloc")
            if allocation is None or allocation in self.e.placed or getattr(value.type, "layout", None) is not None:
                continue
            if "alignment" in allocation.attributes and self._reads_addresses:
                continue  # the caller's array may have any alignment
            if self.standalone or not result.is_dynamic:
                self.e.placed[allocation] = partial(self._placed, position, array)
                self._in_place.add(position)

    @cached_property
    def _reads_addresses(self) -> bool:
        assert self.function.parent is not None
        return any(op.name == "memref.extract_aligned_pointer_as_index" for op in self.function.parent.walk())

    def _placed(self, position: int, array: Buffer, sizes: Sequence[Linear]) -> Buffer:
        indices = self.e.indices
        counts = [indices.product(*array.sizes)], [indices.product(*sizes)]
        require_same_sizes(self.e, *counts, f"result{position} has other sizes than those given")
        return evolve(array, sizes=sizes, strides=dense_strides(indices, sizes))

    def _leave(self, terminator: Operation) -> None:
        e = self.e
        if not terminator.has(Trait.RETURN):
            raise unsupported(terminator)
        for position, (value, array) in enumerate(zip(terminator.operands, self._results, strict=True)):
            found = e.values[value]
            if not isinstance(found, Buffer):
                self._window(array).write(e.vector(value))
            elif self.signature.results[position].is_dynamic and not self.standalone:
                self._describe(found, array.base)
            else:
                require_same_sizes(e, found.sizes, array.sizes, f"result{position} has other sizes than those given")
                if position not in self._in_place:
                    copy(e, found, array)
        for own, array in self._copied_back:
            copy(e, own, array)
        e.succeed()

    def _describe(self, buffer: Buffer, words: Operand) -> None:
        e = self.e
        if list(buffer.strides) != dense_strides(e.indices, buffer.sizes):
            dense = on_heap(e, MemRefType((None,) * len(buffer.sizes), buffer.element), buffer.sizes)
            copy(e, buffer, dense)
            buffer = dense
        fields = [buffer.address(e.indices, buffer.offset)[0], *map(e.indices.register, buffer.of_scalars().sizes)]
        for i, field in enumerate(fields):
            e.code.store(instructions.store(field, e.code.offset(words, 8 * i), 8))
