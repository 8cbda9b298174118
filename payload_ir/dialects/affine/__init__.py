"""Loops, branches, loads and stores whose bounds and subscripts are affine, and arithmetic on indices."""

from payload_ir.dialects.affine import control, indices, memory

__all__ = ["control", "indices", "memory"]
