"""How NumPy arrays go into a payload and come out of it, the same for both engines."""

from payload_ir.call_convention.arrays import dtype_of, round_to_bf16
from payload_ir.call_convention.comparison import compare, tolerance_of
from payload_ir.call_convention.entry import find_entry
from payload_ir.call_convention.samples import random_arguments
from payload_ir.call_convention.signature import Signature

__all__ = ["Signature", "compare", "dtype_of", "find_entry", "random_arguments", "round_to_bf16", "tolerance_of"]
