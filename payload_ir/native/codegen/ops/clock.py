"""The clock that `lowering/timers.py` reads."""

from __future__ import annotations

import time

from payload_ir.core.ir import Operation
from payload_ir.core.types import I64
from payload_ir.native.codegen.emitter import Emitter, emits, unsupported
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.operands import INT, WORD, Operand, integer
from payload_ir.native.lowering.timers import NOW


@emits(NOW)
def _now(e: Emitter, op: Operation) -> Operand:
    if [result.type for result in op.results] != [I64]:
        raise unsupported(op)
    code = e.code
    timespec = code.slot(16)
    code.effect(code.call(INT, "clock_gettime", integer(time.CLOCK_MONOTONIC, INT), timespec))
    seconds, nanoseconds = (code.effect(instructions.load(WORD, code.offset(timespec, at), 8)) for at in (0, 8))
    whole = code.pure(instructions.binary("mul", seconds, integer(10**9)))
    return code.pure(instructions.binary("add", whole, nanoseconds))
