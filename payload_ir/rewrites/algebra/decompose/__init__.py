"""Turns ops that stand for several steps into structured ops and slices."""

from payload_ir.rewrites.algebra.decompose import packing, softmax, tensors, winograd
from payload_ir.rewrites.algebra.decompose.decomposable import can_decompose, decompose

__all__ = ["can_decompose", "decompose"]

_MODEL_MODULES = (packing, softmax, tensors, winograd)
