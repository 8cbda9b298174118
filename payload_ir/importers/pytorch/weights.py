"""A model's tensors as attributes, without their ever becoming text."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from xxhash import xxh3_128_digest

from payload_ir.core.attributes import Attribute, Blob, DenseElementsAttr, DenseResourceAttr
from payload_ir.importers.pytorch.dtypes import Unsupported
from payload_ir.importers.pytorch.tensors import tensor_type
from payload_ir.support.errors import Error, Location

_MOST_COPIED_BYTES = 32 << 20
"""A small model's payload has weights of its own. Past this, the payload borrows the model's memory."""


class Weights:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._blobs: dict[object, Blob] = {}
        self._copied = 0

    def attribute(self, name: str, tensor: Any) -> Attribute:
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise Unsupported("it is not a dense tensor in the processor's memory", "call `.cpu()` on the model")
        type = tensor_type(tensor.shape, tensor.dtype)
        if tensor.numel() <= 1:
            return DenseElementsAttr(type, bytes(_memory(tensor)) if tensor.numel() else b"")
        key = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype  # tied weights share a blob
        if key not in self._blobs:
            self._blobs[key] = self._blob(name, tensor)
        return DenseResourceAttr(type, self._blobs[key])

    def _blob(self, name: str, tensor: Any) -> Blob:
        memory, alignment = _memory(tensor), max(tensor.itemsize, 4)
        if self._copied + len(memory) <= _MOST_COPIED_BYTES:
            self._copied += len(memory)
            return Blob(name, bytes(memory), alignment)
        return Blob(name, memory, alignment, partial(self._check_unchanged, name, memory, xxh3_128_digest(memory)))

    def _check_unchanged(self, name: str, memory: memoryview, digest: bytes) -> None:
        """PyTorch's own count of changes misses those made through `.data` or NumPy, or in inference mode."""
        if xxh3_128_digest(memory) != digest:
            message = f"the model's `{name}` has changed since the payload was made from it"
            raise Error(message, self._location, help="call `from_torch` again, or give it a copy of the model")


def _memory(tensor: Any) -> memoryview:
    dense = tensor.detach().resolve_neg().contiguous().reshape(-1)
    return memoryview(dense.as_strided([len(dense)], [1]).view(torch.uint8).numpy()).toreadonly()
