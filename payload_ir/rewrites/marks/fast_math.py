"""Marks float arithmetic as free to round differently."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.dialects.linalg.named import NAMED_OPS
from payload_ir.interfaces.flags import add_fast_flags, takes_fast_flags

FLAGS = ("reassoc", "contract", "arcp")


def fast_math(rewriter: Rewriter, root: Operation) -> None:
    for op in root.walk():
        if takes_fast_flags(op) or _implies_arithmetic(op):
            add_fast_flags(rewriter, op, FLAGS)


def _implies_arithmetic(op: Operation) -> bool:
    """Whether it stands for float ops that its text does not show, so that it must hold their flags itself."""
    return op.name == "linalg.softmax" or (op.name in NAMED_OPS and any(map(takes_fast_flags, op.body)))
