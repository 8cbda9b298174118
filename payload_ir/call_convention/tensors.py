"""Other libraries' tensors as NumPy arrays and back, through DLPack. Nothing here imports PyTorch."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array, bfloat16, is_bfloat16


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


def shared_array(tensor: Any) -> Array:
    """The memory of a torch tensor, bf16 included."""
    if dtype_name(tensor) != "bfloat16":
        return to_array(tensor)
    return to_array(tensor.detach().view(sys.modules["torch"].int16)).view(bfloat16())


def shared_tensor(array: Array) -> Any:
    torch = sys.modules["torch"]
    if is_bfloat16(array):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.asarray(array))


def to_torch(array: Array, dtype: str) -> Any:
    return shared_tensor(array).to(getattr(sys.modules["torch"], dtype))
