"""How NumPy arrays go into a payload and come out of it, the same for both engines.

A saved kernel needs only the modules that know nothing of IR, so these names are imported when they are first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from payload_ir.call_convention.arrays import dtype_of, round_to_bf16
    from payload_ir.call_convention.comparison import compare, tolerance_of
    from payload_ir.call_convention.entry import find_entry
    from payload_ir.call_convention.samples import random_arguments
    from payload_ir.call_convention.signature import Signature

__all__ = ["Signature", "compare", "dtype_of", "find_entry", "random_arguments", "round_to_bf16", "tolerance_of"]
_HOMES = {
    "Signature": "signature",
    "compare": "comparison",
    "dtype_of": "arrays",
    "find_entry": "entry",
    "random_arguments": "samples",
    "round_to_bf16": "arrays",
    "tolerance_of": "comparison",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
