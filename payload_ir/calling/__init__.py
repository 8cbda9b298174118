"""How NumPy arrays go into a payload and come out of it, the same for both engines."""

from payload_ir.calling.arrays import dtype_of, round_to_bf16
from payload_ir.calling.comparison import compare, tolerance_of
from payload_ir.calling.entry import find_entry
from payload_ir.calling.samples import random_arguments
from payload_ir.calling.signature import Signature

__all__ = ["Signature", "compare", "dtype_of", "find_entry", "random_arguments", "round_to_bf16", "tolerance_of"]
