"""What a running op does wrong."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error


class Fault(Exception):
    """What the running op does wrong, to follow its name: "divides by zero". The evaluator makes an Error of it."""

    def __init__(self, problem: str, help: str | None = None) -> None:
        super().__init__(problem)
        self.help = help


def unsupported(reason: str) -> Fault:
    return Fault(f"cannot run on the reference engine: {reason}")


def located(fault: Fault, op: Operation) -> Error:
    return Error(f"`{op.name}` {fault}", op.location, help=fault.help)
