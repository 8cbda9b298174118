"""Sets of local rewrites that a schedule asks for by name. They change a payload's form, and may undo each other."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.driver import Patterns, apply_patterns
from payload_ir.rewrites.patterns.sets import SETS

__all__ = ["SETS", "apply_sets"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def apply_sets(rewriter: Rewriter, root: Operation, names: Iterable[str]) -> None:
    apply_patterns(rewriter, root, Patterns.joined(SETS[name].patterns for name in names))
