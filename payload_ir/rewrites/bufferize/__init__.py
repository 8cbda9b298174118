"""One-shot bufferization: tensors become buffers, and each write goes in place unless that would change a result.

`prepare` reduces the ops to those that `tensor_ops` describes. `usage` finds each tensor's reads, `plan` decides
where tensors live, and `lowering` rewrites. `deallocation` then frees buffers, and works on any program.
"""

from __future__ import annotations

from typing import Any

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.bufferize.deallocation import insert_deallocations
from payload_ir.rewrites.bufferize.empty_tensors import eliminate_empty_tensors
from payload_ir.rewrites.bufferize.one_shot import OneShot
from payload_ir.rewrites.bufferize.options import Options
from payload_ir.rewrites.bufferize.prepare import prepare
from payload_ir.rewrites.bufferize.reports import Cause, Copy
from payload_ir.support.errors import Refusal

__all__ = ["Cause", "Copy", "bufferize", "eliminate_empty_tensors", "insert_deallocations"]


def bufferize(rewriter: Rewriter, *roots: Operation, deallocate: bool = True, **options: Any) -> list[Copy]:
    """Bufferize modules or functions together, with these `Options`. Returns each copy that is left, with its cause."""
    if not roots:
        return []
    for root in roots:
        if not root.has(Trait.ISOLATED):
            remedy = "bufferize the function around it, or the whole module"
            raise Refusal(f"`{root.name}` is not a function or a module", root.location, help=remedy)
    distinct = dict.fromkeys(roots)
    outermost = [root for root in distinct if not any(outer in distinct for outer in root.ancestors())]
    blanks = {blank for root in outermost for blank in prepare(rewriter, root)}
    copies = OneShot(rewriter, outermost, Options(**options), blanks).run()
    if deallocate:
        insert_deallocations(rewriter, *outermost)
    return copies
