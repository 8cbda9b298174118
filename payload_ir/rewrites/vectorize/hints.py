"""Cache hints. A schedule puts them on a structured op's operands, and they end up on its transfers.

They change no result: the native engine acts on them, and everything else passes them by.
"""

from __future__ import annotations

from payload_ir.core.attributes import UNIT, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.transfers import READ, WRITE

PREFETCH, PREFETCH_NEXT, NONTEMPORAL = "prefetch", "prefetch_next", "nontemporal"
CACHE_LINE = 64  # bytes


def hint_prefetch(rewriter: Rewriter, op: Operation, position: int, distance: int) -> None:
    """While `op` walks that operand, fetch what lies `distance` bytes further on."""
    rewriter.set_attribute(op, f"{PREFETCH}_{position}", IntegerAttr(distance))


def hint_next_tile(rewriter: Rewriter, op: Operation, position: int) -> None:
    """While loops around `op` read one tile of that input again and again, fetch the tile that they read next."""
    rewriter.set_attribute(op, f"{PREFETCH_NEXT}_{position}", UNIT)


def hint_nontemporal(rewriter: Rewriter, op: Operation) -> None:
    """Write the results of `op` straight to memory, past the caches."""
    rewriter.set_attribute(op, NONTEMPORAL, UNIT)


def is_nontemporal(op: Operation) -> bool:
    flag = op.attributes.get(NONTEMPORAL)
    return flag is not None and not (isinstance(flag, IntegerAttr) and not flag.value)


def pass_on_hints(rewriter: Rewriter, op: Operation, position: int, transfer: Operation) -> None:
    if transfer.name in (READ, WRITE):
        rewriter.set_attribute(transfer, PREFETCH, op.attributes.get(f"{PREFETCH}_{position}"))
    if transfer.name == READ:
        rewriter.set_attribute(transfer, PREFETCH_NEXT, op.attributes.get(f"{PREFETCH_NEXT}_{position}"))
    if transfer.name == WRITE:
        rewriter.set_attribute(transfer, NONTEMPORAL, op.attributes.get(NONTEMPORAL))
