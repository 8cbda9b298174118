"""One interface for "compute just this tile", which tiling, fusion and packing all build on."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.core.ir import Operation, Use
from payload_ir.core.types import TensorType
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.tiling.layouts import PackTiler, PadTiler, UnpackTiler
from payload_ir.rewrites.tiling.reshapes import CollapseTiler, EmptyTiler, ExpandTiler, SliceTiler
from payload_ir.rewrites.tiling.structured import SoftmaxTiler, StructuredTiler
from payload_ir.rewrites.tiling.tileable import Tile, Tiler

__all__ = ["RESHAPES", "Tile", "Tiler", "is_overwritten", "tiler_of"]

RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")

_TILERS: dict[str, Callable[[Operation], Tiler]] = {
    "linalg.softmax": SoftmaxTiler,
    "linalg.pack": PackTiler,
    "linalg.unpack": UnpackTiler,
    "tensor.pad": PadTiler,
    "tensor.expand_shape": ExpandTiler,
    "tensor.collapse_shape": CollapseTiler,
    "tensor.extract_slice": SliceTiler,
    "tensor.empty": EmptyTiler,
}


def tiler_of(op: Operation) -> Tiler | None:
    if is_structured(op):
        return StructuredTiler(op)
    return _TILERS[op.name](op) if op.name in _TILERS else None


def is_overwritten(use: Use) -> bool:
    """Whether this use is as a destination tensor whose elements do not matter."""
    group = use.op.definition.destinations
    if group is None or use.position not in use.op.group_range(group) or not isinstance(use.value.type, TensorType):
        return False
    tiler = tiler_of(use.op)
    return tiler is not None and tiler.overwrites(use.position - use.op.group_range(group).start)
