"""The text of one LLVM function.

Pure instructions and loads are held back until something needs them, so each lands next to its first use. A wide
vector is then computed one register at a time, not one op at a time, and does not spill.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from attrs import Factory, define

from payload_ir.target import Target

_REGISTER = re.compile(r"%v\d+")
_MAX_HELD_LOADS = 256  # each store is compared with every one of them
LIKELY = (1 << 20, 1)


class Unsupported(Exception):
    """What the engine cannot do. The emitter adds the op and its location."""


class Place(NamedTuple):
    """The bytes from `start` to `end` past a pointer, in the allocation `root`; None is any."""

    root: Hashable | None = None
    pointer: str | None = None
    start: int = 0
    end: int = 0

    def may_overlap(self, other: Place) -> bool:
        if self.pointer is not None and self.pointer == other.pointer:
            return self.start < other.end and other.start < self.end
        return self.root is None or other.root is None or self.root == other.root


ANYWHERE = Place()


@define(eq=False)
class Join:
    """A block that takes values from those that jump to it."""

    label: str
    types: Sequence[str]
    names: Sequence[str]
    incoming: list[tuple[str, Sequence[str]]] = Factory(list)

    def __str__(self) -> str:
        lines = [f"{self.label}:"]
        for i, (type, name) in enumerate(zip(self.types, self.names, strict=True)):
            edges = ", ".join(f"[{values[i]}, %{source}]" for source, values in self.incoming)
            lines.append(f"  {name} = phi {type} {edges}")
        return "\n".join(lines)


class Code:
    def __init__(self, target: Target, declarations: dict[str, str]) -> None:
        self.target = target
        self.splats: dict[str, str] = {}
        """The scalar in every lane of a register."""
        self.depth = self.deepest = 0
        self._declarations = declarations
        self._slots: list[str] = []
        self._lines: list[str | Join] = []
        self._label = "entry"
        self._count = self._slot_bytes = 0
        self._held: dict[str, str] = {}
        self._held_loads: dict[str, Place] = {}
        self._abreast: dict[str, Sequence[str]] = {}
        self._known: dict[str, str] = {}
        self._loaded: dict[str, str] = {}
        self._on_leave: list[Callable[[], object]] = []

    def __len__(self) -> int:
        return len(self._lines)

    def __str__(self) -> str:
        return "\n".join(["entry:", *self._slots, *map(str, self._lines)])

    @property
    def frame_bytes(self) -> int:
        """A bound on the function's stack frame: its slots, and every value spilled, each up to four registers wide."""
        return self._slot_bytes + self._count * 4 * self.target.vector_bytes

    def name(self) -> str:
        """A new register. Later ones have higher numbers."""
        self._count += 1
        return f"%v{self._count}"

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    # Instructions

    def pure(self, instruction: str) -> str:
        """The result of an instruction that touches no memory. One that is already in scope is reused."""
        name = self._known.get(instruction)
        if name is None:
            name = self._known[instruction] = self.name()
            self._held[name] = instruction
            self.on_leave(lambda: self._known.pop(instruction))
        return name

    def load(self, instruction: str, place: Place = ANYWHERE) -> str:
        name = self._loaded.get(instruction)
        if name is None:
            name = self._loaded[instruction] = self.name()
            self._held[name], self._held_loads[name] = instruction, place
        return name

    def store(self, instruction: str, place: Place = ANYWHERE) -> None:
        """An instruction that has no result and may write to `place`."""
        self._before_write(instruction, place)
        self._lines.append(f"  {instruction}")

    def effect(self, instruction: str) -> str:
        """The result of an instruction that may write anywhere."""
        self._before_write(instruction, ANYWHERE)
        name = self.name()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def statement(self, instruction: str) -> None:
        """An instruction that has no result and writes nothing."""
        self.release(_REGISTER.findall(instruction))
        self._lines.append(f"  {instruction}")

    def call(self, result: str, function: str, *arguments: tuple[str, str]) -> str:
        """The text of a call to an external function or an intrinsic, which this declares."""
        self._declarations[function] = f"declare {result} @{function}({', '.join(t for t, _ in arguments)}) nounwind"
        return f"call {result} @{function}({typed(arguments)})"

    def slot(self, size: int, alignment: int = 8) -> str:
        """Bytes on the stack."""
        self._slot_bytes += size + alignment
        name = self.name()
        self._slots.append(f"  {name} = alloca [{size} x i8], align {alignment}")
        # This marker keeps LLVM 22's SROA from merging stores into one vector, which it gets wrong, fatally,
        # if they are not in the order of their addresses.
        self._slots.append(f"  {self.call('void', 'llvm.lifetime.start.p0', ('ptr', name))}")
        return name

    def release(self, names: Iterable[str]) -> None:
        """Write out these registers now, each after what it needs."""
        held, stack = self._held, list(names)[::-1]
        while stack:
            name = stack[-1]
            if name not in held:
                stack.pop()
            elif name in self._abreast:
                self._release_abreast(self._abreast[name])
            elif needed := [operand for operand in _REGISTER.findall(held[name]) if operand in held]:
                stack += reversed(needed)
            else:
                self._lines.append(f"  {stack.pop()} = {held.pop(name)}")
                self._held_loads.pop(name, None)

    def keep_abreast(self, names: Sequence[str]) -> None:
        """Compute these in step once the first is needed: a processor overlaps few long chains by itself."""
        self._abreast.update(dict.fromkeys(names, names))

    def _release_abreast(self, names: Sequence[str]) -> None:
        needs: dict[str, list[str]] = {}
        pending = [name for name in names if name in self._held]
        while pending:
            if (name := pending.pop()) not in needs:
                needs[name] = [operand for operand in _REGISTER.findall(self._held[name]) if operand in self._held]
                pending += needs[name]
        height = dict.fromkeys(needs, 0)  # the longest way to a result
        in_order = sorted(needs, key=lambda name: int(name[2:]))
        for name in reversed(in_order):
            for operand in needs[name]:
                height[operand] = max(height[operand], height[name] + 1)
        for name in sorted(in_order, key=lambda name: -height[name]):
            self._lines.append(f"  {name} = {self._held.pop(name)}")
            self._held_loads.pop(name, None)

    def release_loads(self) -> None:
        self.release(self._held_loads)
        self._loaded.clear()

    def _before_write(self, instruction: str, place: Place) -> None:
        self.release(_REGISTER.findall(instruction))
        crowded = len(self._held_loads) > _MAX_HELD_LOADS
        self.release([name for name, read in self._held_loads.items() if crowded or place.may_overlap(read)])
        self._loaded.clear()

    # Control flow

    def terminate(self, instruction: str) -> None:
        self.release([*_REGISTER.findall(instruction), *self._held])
        self._lines.append(f"  {instruction}")

    def branch(self, condition: str, weights: Sequence[int] = ()) -> tuple[str, str]:
        """End the block. Returns the labels for true and false."""
        yes, no = self.label(), self.label()
        self.terminate(f"br i1 {condition}, label %{yes}, label %{no}{_profile(weights)}")
        return yes, no

    def switch(self, type: str, value: str, cases: Sequence[int], weights: Sequence[int] = ()) -> list[str]:
        """End the block. Returns the default's label, and then each case's."""
        labels = [self.label() for _ in range(len(cases) + 1)]
        table = " ".join(f"{type} {case}, label %{label}" for case, label in zip(cases, labels[1:], strict=True))
        self.terminate(f"switch {type} {value}, label %{labels[0]} [{table}]{_profile(weights)}")
        return labels

    def return_unless(self, condition: str, status: str) -> None:
        """Return early. What is held back stays so, since only the other path goes on."""
        onward, failed = self.label(), self.label()
        self.release([status])
        self.statement(f"br i1 {condition}, label %{onward}, label %{failed}{_profile(LIKELY)}")
        self._lines += [f"{failed}:", f"  ret i32 {status}", f"{onward}:"]
        self._label = onward

    def join(self, types: Sequence[str] = ()) -> Join:
        return Join(self.label(), types, [self.name() for _ in types])

    def jump(self, join: Join, values: Sequence[str] = ()) -> None:
        self.release(values)
        join.incoming.append((self._label, values))
        self.terminate(f"br label %{join.label}")

    def start(self, block: Join | str) -> None:
        self._label = block if isinstance(block, str) else block.label
        self._lines.append(f"{block}:" if isinstance(block, str) else block)
        self._loaded.clear()

    @contextmanager
    def scope(self, block: Join | str) -> Iterator[None]:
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

    def either(self, condition: str, yes: Callable[[], object], no: Callable[[], object]) -> None:
        """`if` and `else`, for code without results."""
        after = self.join()
        for label, write in zip(self.branch(condition), (yes, no), strict=True):
            with self.scope(label):
                write()
                self.jump(after)
        self.start(after)

    def all_of(self, conditions: Iterable[str]) -> str:
        return self._fold_conditions("and", "true", "false", conditions)

    def any_of(self, conditions: Iterable[str]) -> str:
        return self._fold_conditions("or", "false", "true", conditions)

    def _fold_conditions(self, instruction: str, neutral: str, decisive: str, conditions: Iterable[str]) -> str:
        total = neutral
        for condition in conditions:
            if condition == decisive:
                return decisive
            if condition != neutral:
                total = condition if total == neutral else self.pure(f"{instruction} i1 {total}, {condition}")
        return total


def typed(arguments: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{type} {value}" for type, value in arguments)


def _profile(weights: Sequence[int]) -> str:
    return f', !prof !{{!"branch_weights", {typed(("i32", str(weight)) for weight in weights)}}}' if weights else ""
