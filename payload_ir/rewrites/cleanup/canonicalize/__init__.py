"""Local simplifications that keep every result exactly. Each file holds the rules for one family of ops."""

from __future__ import annotations

import importlib
import pkgutil

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.cleanup.canonicalize.blocks import simplify_blocks
from payload_ir.rewrites.cleanup.canonicalize.rules import RULES
from payload_ir.rewrites.driver import apply_patterns

_ROUNDS = 8  # joining blocks and folding each give the other more to do

# Rules are tried in this order. Those for any op with regions are cheap, and leave less for the others to prove.
for _module in sorted(pkgutil.iter_modules(__path__), key=lambda module: module.name != "regions"):
    importlib.import_module(f"{__name__}.{_module.name}")


def canonicalize(rewriter: Rewriter, root: Operation) -> None:
    """Fold, simplify and erase the ops inside `root` until no rule applies."""
    for _ in range(_ROUNDS):
        simplify_blocks(rewriter, root)
        apply_patterns(rewriter, root, RULES)
        edits = rewriter.edits
        simplify_blocks(rewriter, root)
        if rewriter.edits == edits:
            break
