"""Why a copy was made."""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Location


class Cause(NamedTuple):
    reason: str
    write: Location
    read: Location | None = None  # the later read of what the write would have destroyed


class Copy(NamedTuple):
    """A copy that bufferization left in the payload."""

    op: Operation
    cause: Cause

    def __str__(self) -> str:
        lines = [f"{self.cause.write}: copy of {self.op.operands[0].type}: {self.cause.reason}"]
        if self.cause.read is not None:
            lines.append(f"  {self.cause.read}: the read")
        return "\n".join(lines)
