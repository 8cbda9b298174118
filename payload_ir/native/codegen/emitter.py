"""The walk over one function's ops. `ops/` has a handler for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import GeneratorType
from typing import Any, NamedTuple, TypeVar

from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import I32, INDEX, Type, VectorType
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.indices import Indices
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import INT, POINTER, TRUE, VOID, LlvmType, Operand, Symbol, integer
from payload_ir.native.codegen.llvm.shuffles import recut
from payload_ir.native.codegen.llvm.values import Buffer, Emitted, Vec, from_registers, register_types, to_registers
from payload_ir.native.codegen.storage import Arena
from payload_ir.native.codegen.unit import Unit
from payload_ir.native.executable import Failure
from payload_ir.support.errors import UNKNOWN, Error, Location
from payload_ir.support.trampoline import Task
from payload_ir.target import Meaning

Handler = Callable[["Emitter", Operation], Any]
"""Gives the op's one result, a list of its results, None, or a Task for one of those."""
H = TypeVar("H", bound=Handler)
HANDLERS: dict[str, Handler] = {}

CALL, SCRATCH, FIRST_FAILURE = Symbol(POINTER, "%call"), Symbol(POINTER, "%scratch"), Symbol(INT, "%first")


def emits(*names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


class WrittenNest(NamedTuple):
    """The function of an op that has been outlined, for equal ops to share."""

    function: Symbol
    scratch_bytes: int
    failures: Sequence[Failure]
    locations: Sequence[Location]
    """Of the op and of those inside it."""


class Emitter:
    """Every function returns a status. Its parameters include `%call`, and `%scratch` if it has an arena."""

    def __init__(self, unit: Unit, arena: Arena | None, outlined: bool = False) -> None:
        self.unit, self.arena = unit, arena
        self.code = unit.code()
        self.indices = Indices(self.code)
        self.values: dict[Value, Emitted] = {}
        self.location: Location = UNKNOWN
        self.first_failure = len(unit.failures) if outlined else None
        """An outlined function counts its failures from `%first`, so that equal nests have equal text."""
        self.is_task = False
        self.streams = False
        self.stack_bytes = 0
        self.mask: Vec | None = None
        """Of the `vector.mask` around the op."""
        self.conditions: dict[Operand, tuple[list[Linear], list[Linear]]] = {}
        """The facts that hold if a register is true, and if it is false."""
        self.chained: set[Value] = set()
        """Vectors that depend on what the innermost loop carries."""
        self.placed: dict[Operation, Callable[[Sequence[Linear]], Buffer]] = {}
        """Allocations whose memory the caller gives, by their sizes."""
        self.nests: dict[Hashable, WrittenNest] = {}
        self.afterwards: dict[Operation, list[Callable[[], object]]] = defaultdict(list)

    # Values

    def define(self, values: Iterable[Value], emitted: Iterable[Emitted]) -> None:
        for value, item in zip(values, emitted, strict=True):
            if isinstance(item, Vec) and not isinstance(value.type, VectorType):
                (item,) = item.pieces
            self.values[value] = self.indices.of(item) if isinstance(item, Operand) and value.type == INDEX else item

    def index(self, index: Value | int) -> Linear:
        found = Linear(index) if isinstance(index, int) else self.values[index]
        assert isinstance(found, Linear), found
        return found

    def index_list(self, indices: Iterable[Value | int]) -> list[Linear]:
        return [self.index(index) for index in indices]

    def scalar(self, value: Value) -> Operand:
        (register,) = self.registers([value])
        return register

    def vector(self, value: Value) -> Vec:
        """A scalar is a vector without dimensions."""
        found = self.values[value]
        return found if isinstance(found, Vec) else Vec(self.lanes(value.type), (), [self.scalar(value)])

    def buffer(self, value: Value) -> Buffer:
        found = self.values[value]
        assert isinstance(found, Buffer), found
        return found

    def lanes(self, element: Type) -> Lanes:
        return Lanes(self.code, element)

    def types(self, values: Iterable[Value]) -> list[LlvmType]:
        return register_types(self.code, [value.type for value in values])

    def registers(self, values: Iterable[Value]) -> list[Operand]:
        """Of the types that `types` gives."""
        found: list[Operand] = []
        for value in values:
            item = self.values[value]
            found += to_registers(self.indices, recut(item) if isinstance(item, Vec) else item, value.type)
        return found

    def unpack(self, values: Iterable[Value], registers: Iterable[Operand]) -> list[Emitted]:
        stream = iter(registers)
        return [from_registers(self.indices, value.type, stream) for value in values]

    def receive(self, values: Sequence[Value], registers: Iterable[Operand]) -> None:
        self.define(values, self.unpack(values, registers))

    # Failures

    def status(self, number: int) -> Operand:
        if self.first_failure is None:
            return integer(number, INT)
        return self.lanes(I32).op("add", FIRST_FAILURE, number - self.first_failure)

    def require(self, condition: Operand, message: str) -> None:
        """Fail the call, at the current op, unless the condition holds."""
        if condition != TRUE:
            self.unit.failures.append(Failure(message, self.location))
            self.code.return_unless(condition, self.status(len(self.unit.failures)))
            self.learn(condition, True)

    def learn(self, condition: Operand, outcome: bool) -> None:
        self.indices.assume(*self.conditions.get(condition, ((), ()))[not outcome])

    def checked_call(self, function: Symbol, *arguments: Operand) -> None:
        status = self.code.effect(instructions.call(INT, function, *arguments))
        self.code.return_unless(self.lanes(I32).compare("eq", status, 0), status)

    def succeed(self) -> None:
        if self.streams and (fence := self.code.target.intrinsic(Meaning.STORE_FENCE)):
            self.code.store(self.code.call_intrinsic(VOID, fence))
        self.code.terminate(instructions.leave(integer(0, INT)))

    # Ops

    def body(self, block: Block, inner: Callable[[Operation], Any] | None = None) -> Task[Sequence[Value]]:
        """Write a block's ops, each with `inner` if that is given. Returns the terminator's operands."""
        for op in block.without_terminator():
            self.location = op.location
            try:
                done = self.handle(op) if inner is None else inner(op)
                if isinstance(done, GeneratorType):
                    done = yield done
            except Unsupported as error:
                raise unsupported(op, error) from None
            if op.results:
                self.define(op.results, done if isinstance(done, list) else [done])
                if self.chained and not self.chained.isdisjoint(op.operands):
                    self._keep_in_order(op)
            for action in self.afterwards.pop(op, ()):
                action()
        self.location = block.terminator.location
        return block.terminator.operands

    def handle(self, op: Operation) -> Any:
        if op.name not in HANDLERS:
            raise unsupported(op)
        return HANDLERS[op.name](self, op)

    def _keep_in_order(self, op: Operation) -> None:
        """Each step of a loop's sums updates them all before the next begins; any other order would spill."""
        for result in op.results:
            if isinstance(vector := self.values[result], Vec):
                self.chained.add(result)
                self.code.release(vector.pieces)


def unsupported(op: Operation, cause: Unsupported | None = None) -> Error:
    reason = f": it does not support {cause}" if cause else ""
    return Error(f"the native engine cannot run `{op.name}`{reason}", op.location)
