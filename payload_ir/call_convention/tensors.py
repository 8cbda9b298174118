"""Other libraries' tensors as NumPy arrays and back, through DLPack. Nothing here imports PyTorch."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array


def is_torch_tensor(given: object) -> bool:
    return "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor)


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def to_array(tensor: Any) -> Array:
    """The same memory, but for bf16, which crosses as float32."""
    if is_torch_tensor(tensor):
        tensor = tensor.detach().resolve_conj().resolve_neg()
        tensor = tensor.float() if dtype_name(tensor) == "bfloat16" else tensor
    return np.from_dlpack(tensor)


def to_torch(array: Array, dtype: str) -> Any:
    torch = sys.modules["torch"]
    return torch.from_numpy(np.asarray(array)).to(getattr(torch, dtype))
