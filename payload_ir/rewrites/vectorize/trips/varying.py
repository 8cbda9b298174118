"""Which values of a loop differ from lane to lane, and the reasons why one of them cannot."""

from __future__ import annotations

from payload_ir.analysis.effects import effects_of, is_speculatable
from payload_ir.analysis.failures import can_fail
from payload_ir.core.definition import EffectKind
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import FloatType, IndexType, IntegerType, Type
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.support.errors import Refusal

IF = "scf.if"


def cannot_vectorize(op: Operation, cause: str, help: str) -> Refusal:
    return Refusal(f"this loop cannot be vectorized: {cause}", op.location, help=help)


def is_harmless(op: Operation) -> bool:
    """Whether it may run for a lane that a condition has switched off."""
    access = access_of(op)
    return is_speculatable(op) or (access is not None and not access.is_write and not access.dims and not can_fail(op))


class Varying:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.values: set[Value] = set(loop.body.arguments)
        self.ops: set[Operation] = set()
        """Those that each lane must run for itself."""
        self.element_types: set[Type] = set()
        pending = [(op, False) for op in reversed(loop.body.without_terminator())]
        self._note(loop.op, list(loop.carried))
        while pending:
            op, is_masked = pending.pop()
            if self._varies(op, is_masked):
                self.ops.add(op)
                pending += self._enter(op, is_masked)

    def _varies(self, op: Operation, is_masked: bool) -> bool:
        effects = effects_of(op)
        if effects is None or any(effect.kind is not EffectKind.READ for effect in effects):
            return True
        inputs = (*op.operands, *(op.captured() if op.regions else ()))
        return not self.values.isdisjoint(inputs) or (is_masked and not is_harmless(op))

    def _enter(self, op: Operation, is_masked: bool) -> list[tuple[Operation, bool]]:
        """The ops inside a loop or a branch, last first. Any other op is copied whole."""
        access = access_of(op)
        self._note(op, [*op.results, *([access.value] if access else [])])
        self.values.update(op.results)
        if is_serial_loop(op):
            if not self.values.isdisjoint(Loop(op).span.values):
                cause = "the bounds of this loop inside it differ from lane to lane"
                raise cannot_vectorize(op, cause, "vectorize the inner loop, or `interchange` the two")
            self.values.update(Loop(op).carried)
        elif op.name == IF:
            is_masked = is_masked or op.operand("condition") in self.values
        else:
            return []
        blocks = [block for region in op.regions for block in region.blocks]
        return [(inner, is_masked) for block in reversed(blocks) for inner in reversed(block.without_terminator())]

    def _note(self, op: Operation, values: list[Value]) -> None:
        for value in values:
            if not isinstance(value.type, IntegerType | IndexType | FloatType):
                remedy = "vectorize a loop whose trips work on scalars"
                raise cannot_vectorize(op, f"a lane cannot hold the `{value.type}` of `{op.name}`", remedy)
            self.element_types.add(value.type)
