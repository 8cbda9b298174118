"""Loops that overwrite a carried tensor tile by tile, and so never read what it started as."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from payload_ir.analysis.footprints import tiled_by
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import TensorType
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.boxes import Box, box_of, whole_box
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.bufferize.bufferizable import Role, TensorUse

_VIEW_DEPTH = 8


class Coverage:
    def __init__(self, accesses: Mapping[Operation, Sequence[TensorUse]]) -> None:
        self.overwritten: set[Use] = set()
        """The initial values that their loops replace altogether."""
        self._accesses = accesses
        self._filled: dict[Use, Box] = {}  # the part of an initial value that is replaced; none of it is read

    def add(self, loop: Loop, position: int) -> None:
        """Look at one carried value. Inner loops come first."""
        argument = loop.carried[position]
        users = [use for use in argument.uses if not self._ignores_contents(use, _VIEW_DEPTH)]
        if len(users) != 1 or not isinstance(argument.type, TensorType):
            return
        box = self._box_written(loop, position, users[0])
        if box is not None and (filled := tiled_by(loop, box)) is not None:
            init = loop.init_uses[position]
            self._filled[init] = filled
            if filled == whole_box(init.value):
                self.overwritten.add(init)

    def _box_written(self, loop: Loop, position: int, use: Use) -> Box | None:
        op = use.op
        if op.name == "tensor.parallel_insert_slice":
            return box_of(op) if use == use_of(op, "dest") else None
        if use in self._filled:
            box, result = self._filled[use], op.results[use.position - len(op.operands)]
        elif op.name == "tensor.insert_slice" and use == use_of(op, "dest"):
            box, result = box_of(op), op.result
        else:
            return None
        return box if not loop.is_parallel and list(result.uses) == [Use(loop.body.terminator, position)] else None

    def _ignores_contents(self, use: Use, depth: int) -> bool:
        if use in self.overwritten:
            return True
        access = next((a for a in self._accesses.get(use.op, ()) if a.position == use.position), None)
        if access is None or use.op.name == "tensor.parallel_insert_slice":
            return False
        if access.role is Role.VIEW and access.result is not None:
            return depth > 0 and self._is_unread(access.result, depth - 1)
        return access.role in (Role.SHAPE, Role.OVERWRITE)

    def _is_unread(self, view: Value, depth: int) -> bool:
        return all(self._ignores_contents(use, depth) for use in view.uses)
