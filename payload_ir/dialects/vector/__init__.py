"""The vector dialect."""

from payload_ir.dialects.vector import masks, memory, movement, reductions  # noqa: F401
