"""The body of one LLVM function.

Pure instructions and loads are held back until something needs them, so each lands next to its first use. A wide
vector is then computed one register at a time, not one op at a time, and does not spill.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from attrs import Factory, define

from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.instructions import Instruction
from payload_ir.native.codegen.llvm.operands import (
    FALSE,
    TRUE,
    VOID,
    Constant,
    LlvmType,
    Operand,
    Register,
    global_symbol,
    integer,
)
from payload_ir.native.codegen.llvm.pressure import thrifty_order
from payload_ir.target import Intrinsic, Target

_MAX_HELD_LOADS = 256  # each store is compared with every one of them
LIKELY = (1 << 20, 1)

Declarations = dict[str, tuple[LlvmType, Sequence[LlvmType]]]
"""The result and the parameters of each external function."""


class Unsupported(Exception):
    """What the engine cannot do. The emitter adds the op and its location."""


class Place(NamedTuple):
    """The bytes from `start` to `end` past a pointer, in the allocation `root`; None is any."""

    root: Hashable | None = None
    pointer: Operand | None = None
    start: int = 0
    end: int = 0

    def may_overlap(self, other: Place) -> bool:
        if self.pointer is not None and self.pointer == other.pointer:
            return self.start < other.end and other.start < self.end
        return self.root is None or other.root is None or self.root == other.root


ANYWHERE = Place()


@define(eq=False)
class BasicBlock:
    """Its `arguments` take their values from the blocks that jump to it."""

    label: str
    arguments: Sequence[Register] = ()
    incoming: list[tuple[BasicBlock, Sequence[Operand]]] = Factory(list)
    lines: list[tuple[Register | None, Instruction]] = Factory(list)

    def __str__(self) -> str:
        text = [f"{self.label}:"]
        for i, argument in enumerate(self.arguments):
            edges = ", ".join(f"[{values[i].name}, %{source.label}]" for source, values in self.incoming)
            text.append(f"  {argument.name} = phi {argument.type.name} {edges}")
        text += [f"  {each}" if result is None else f"  {result.name} = {each}" for result, each in self.lines]
        return "\n".join(text)


class Code:
    def __init__(self, target: Target, declarations: Declarations) -> None:
        self.target = target
        self.depth = self.deepest = 0
        self.has_vectors = False
        self._declarations = declarations
        self._blocks = [BasicBlock("entry")]
        self._slots: list[tuple[Register | None, Instruction]] = []
        self._count = self._slot_bytes = 0
        self._held: dict[Register, Instruction] = {}
        self._held_loads: dict[Register, Place] = {}
        self._abreast: dict[Operand, Sequence[Operand]] = {}
        self._known: dict[Instruction, Register] = {}
        self._loaded: dict[Instruction, Register] = {}
        self._on_leave: list[Callable[[], object]] = []

    def __len__(self) -> int:
        return sum(len(block.lines) + 1 for block in self._blocks)

    def __str__(self) -> str:
        entry, *others = self._blocks
        return "\n".join(map(str, [BasicBlock(entry.label, lines=[*self._slots, *entry.lines]), *others]))

    @property
    def frame_bytes(self) -> int:
        """A bound on the function's stack frame: its slots, and every value spilled, each up to four registers wide."""
        return self._slot_bytes + self._count * 4 * self.target.vector_bytes

    def fence_every(self, count: int) -> None:
        """Keep LLVM from comparing each access of a long block with all the others. The fences cost no instruction."""
        for block in self._blocks:
            lines, block.lines = block.lines, []
            for start in range(0, len(lines), count):
                block.lines += [(None, instructions.COMPILER_FENCE)] * bool(start) + lines[start : start + count]

    def register(self, type: LlvmType) -> Register:
        self._count += 1
        self.has_vectors |= type.lanes > 1
        return Register(type, self._count)

    def block(self, types: Sequence[LlvmType] = ()) -> BasicBlock:
        """A new block, which gets its place when it is started."""
        self._count += 1
        return BasicBlock(f"b{self._count}", [self.register(type) for type in types])

    # Instructions

    def pure(self, instruction: Instruction) -> Register:
        """The result of an instruction that touches no memory. One that is already in scope is reused."""
        result = self._known.get(instruction)
        if result is None:
            result = self._known[instruction] = self.register(instruction.type)
            self._held[result] = instruction
            self.on_leave(lambda: self._known.pop(instruction))
        return result

    def load(self, instruction: Instruction, place: Place = ANYWHERE) -> Register:
        result = self._loaded.get(instruction)
        if result is None:
            result = self._loaded[instruction] = self.register(instruction.type)
            self._held[result], self._held_loads[result] = instruction, place
        return result

    def store(self, instruction: Instruction, place: Place = ANYWHERE) -> None:
        """An instruction that has no result and may write to `place`."""
        self._before_write(instruction, place)
        self._blocks[-1].lines.append((None, instruction))

    def effect(self, instruction: Instruction) -> Register:
        """The result of an instruction that may write anywhere."""
        self._before_write(instruction, ANYWHERE)
        result = self.register(instruction.type)
        self._blocks[-1].lines.append((result, instruction))
        return result

    def statement(self, instruction: Instruction) -> None:
        """An instruction that has no result and writes nothing."""
        self.release(instruction.operands)
        self._blocks[-1].lines.append((None, instruction))

    def call(self, type: LlvmType, name: str, *arguments: Operand, alignment: int = 0, tail: str = "") -> Instruction:
        """A call to an external function or an intrinsic, which this declares."""
        self._declarations[name] = type, [argument.type for argument in arguments]
        return instructions.call(type, global_symbol(name), *arguments, alignment=alignment, tail=tail)

    def call_intrinsic(self, type: LlvmType, intrinsic: Intrinsic, *operands: Operand) -> Instruction:
        """A call to one from the target's table."""
        immediates = [Constant(LlvmType(kind), value) for kind, value in intrinsic.immediates]
        return self.call(type, intrinsic.name, *operands, *immediates)

    def offset(self, pointer: Operand, steps: Operand | int, size: int = 1) -> Register:
        """The pointer `steps` times `size` bytes further on."""
        return self.pure(instructions.offset(pointer, integer(steps) if isinstance(steps, int) else steps, size))

    def slot(self, size: int, alignment: int = 8) -> Register:
        """Bytes on the stack."""
        allocation = instructions.allocate(size, alignment)
        pointer = self.register(allocation.type)
        self._slot_bytes += size + alignment
        # This marker keeps LLVM 22's SROA from merging stores into one vector, which it gets wrong, fatally,
        # if they are not in the order of their addresses.
        self._slots += [(pointer, allocation), (None, self.call(VOID, "llvm.lifetime.start.p0", pointer))]
        return pointer

    # The order of instructions

    def _held_among(self, operands: Iterable[Operand]) -> list[Register]:
        return [operand for operand in operands if isinstance(operand, Register) and operand in self._held]

    def _write(self, result: Register) -> None:
        self._blocks[-1].lines.append((result, self._held.pop(result)))
        self._held_loads.pop(result, None)

    def release(self, operands: Iterable[Operand]) -> None:
        """Write out these registers now, each after what it needs."""
        stack = self._held_among(operands)[::-1]
        while stack:
            result = stack[-1]
            if result not in self._held:
                stack.pop()
            elif result in self._abreast:
                self._release_abreast(self._abreast[result])
            elif needed := self._held_among(self._held[result].operands):
                stack += reversed(needed)
            else:
                self._write(stack.pop())

    def keep_abreast(self, results: Sequence[Operand]) -> None:
        """Compute these in step once the first is needed: a processor overlaps few long chains by itself."""
        self._abreast.update(dict.fromkeys(results, results))

    def _held_behind(self, results: Sequence[Operand]) -> dict[Register, list[Register]]:
        """All that must be written for these, oldest first, with what each needs."""
        needs: dict[Register, list[Register]] = {}
        pending = self._held_among(results)
        while pending:
            if (result := pending.pop()) not in needs:
                needs[result] = self._held_among(self._held[result].operands)
                pending += needs[result]
        return {result: needs[result] for result in sorted(needs, key=lambda result: result.age)}

    def release_if_crowded(self, results: Sequence[Operand]) -> None:
        """Before these vectors are stored: compute them together, if one at a time they would spill what they share."""
        needs = {
            result: [operand for operand in dict.fromkeys(operands) if operand.type.lanes > 1]
            for result, operands in self._held_behind(results).items()
            if result.type.lanes > 1
        }
        if self._abreast.keys().isdisjoint(needs):
            wanted = [result for result in self._held_among(results) if result in needs]
            self.release(thrifty_order(needs, wanted, self.target.vector_registers) or ())

    def _release_abreast(self, results: Sequence[Operand]) -> None:
        needs = self._held_behind(results)
        height = dict.fromkeys(needs, 0)  # the longest way to a result
        for result in reversed(needs):
            for operand in needs[result]:
                height[operand] = max(height[operand], height[result] + 1)
        for result in sorted(needs, key=lambda result: -height[result]):
            self._write(result)

    def release_loads(self) -> None:
        self.release(self._held_loads)
        self._loaded.clear()

    def _before_write(self, instruction: Instruction, place: Place) -> None:
        self.release(instruction.operands)
        crowded = len(self._held_loads) > _MAX_HELD_LOADS
        self.release([result for result, read in self._held_loads.items() if crowded or place.may_overlap(read)])
        self._loaded.clear()

    # Control flow

    def terminate(self, instruction: Instruction) -> None:
        self.release([*instruction.operands, *self._held])
        self._blocks[-1].lines.append((None, instruction))

    def branch(self, condition: Operand, weights: Sequence[int] = ()) -> tuple[BasicBlock, BasicBlock]:
        """End the block. Returns those for true and false."""
        yes, no = self.block(), self.block()
        self.terminate(instructions.branch(condition, yes.label, no.label, weights))
        return yes, no

    def switch(self, value: Operand, cases: Sequence[int], weights: Sequence[int] = ()) -> list[BasicBlock]:
        """End the block. Returns the default's, and then each case's."""
        blocks = [self.block() for _ in range(len(cases) + 1)]
        self.terminate(instructions.switch(value, cases, [block.label for block in blocks], weights))
        return blocks

    def return_unless(self, condition: Operand, status: Operand) -> None:
        """Return early. What is held back stays so, since only the other path goes on."""
        onward, failed = self.block(), self.block()
        self.release([status])
        self.statement(instructions.branch(condition, onward.label, failed.label, LIKELY))
        failed.lines.append((None, instructions.leave(status)))
        self._blocks += [failed, onward]

    def jump(self, block: BasicBlock, values: Sequence[Operand] = ()) -> None:
        self.release(values)
        block.incoming.append((self._blocks[-1], values))
        self.terminate(instructions.jump(block.label))

    def start(self, block: BasicBlock) -> None:
        self._blocks.append(block)
        self._loaded.clear()

    @contextmanager
    def scope(self, block: BasicBlock) -> Iterator[None]:
        """Start a block that does not dominate what follows the `with`."""
        outer, self._on_leave = self._on_leave, []
        self.start(block)
        self.depth += 1
        self.deepest = max(self.deepest, self.depth)
        yield
        self.depth -= 1
        for undo in reversed(self._on_leave):
            undo()
        self._on_leave = outer

    def on_leave(self, undo: Callable[[], object]) -> None:
        self._on_leave.append(undo)

    def either(self, condition: Operand, yes: Callable[[], object], no: Callable[[], object]) -> None:
        """`if` and `else`, for code without results."""
        after = self.block()
        for block, write in zip(self.branch(condition), (yes, no), strict=True):
            with self.scope(block):
                write()
                self.jump(after)
        self.start(after)

    def all_of(self, conditions: Iterable[Operand]) -> Operand:
        return self._fold_conditions("and", TRUE, FALSE, conditions)

    def any_of(self, conditions: Iterable[Operand]) -> Operand:
        return self._fold_conditions("or", FALSE, TRUE, conditions)

    def _fold_conditions(
        self, opcode: str, neutral: Operand, decisive: Operand, conditions: Iterable[Operand]
    ) -> Operand:
        total = neutral
        for condition in conditions:
            if condition == decisive:
                return decisive
            if condition != neutral:
                total = condition if total == neutral else self.pure(instructions.binary(opcode, total, condition))
        return total
