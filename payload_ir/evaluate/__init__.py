"""The reference engine: runs a payload at any stage on NumPy, and reports what it does wrong.

It shares no lowering with the native engine, so each is a check on the other.
"""

from __future__ import annotations

from payload_ir.call_convention import Signature, find_entry
from payload_ir.core.ir import Operation
from payload_ir.evaluate import affine, buffers, control, elementwise, linalg, structured, tensors, transfers, vectors
from payload_ir.evaluate.function import ReferenceFunction

__all__ = ["ReferenceFunction", "prepare"]

_HANDLER_MODULES = (affine, buffers, control, elementwise, linalg, structured, tensors, transfers, vectors)


def prepare(module: Operation, entry: str | None = None, check_leaks: bool = False) -> ReferenceFunction:
    """A callable like a compiled kernel. With `check_leaks`, a buffer neither freed nor returned is an error."""
    return ReferenceFunction(Signature(find_entry(module, entry)), check_leaks)
