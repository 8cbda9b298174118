"""Working on a dense local copy of a part of a buffer, which is copied back if it is written."""

from payload_ir.rewrites.layout.promote.in_loop import promote_in_loop
from payload_ir.rewrites.layout.promote.operands import promote_operands

__all__ = ["promote_in_loop", "promote_operands"]
