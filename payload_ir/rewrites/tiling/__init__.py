"""One interface for "compute just this tile", which tiling, fusion and packing all build on."""

from payload_ir.rewrites.tiling import layouts, reshapes, softmax, structured, winograd
from payload_ir.rewrites.tiling.tileable import Tile, Tiler, is_overwritten, tiler_of

__all__ = ["Tile", "Tiler", "is_overwritten", "tiler_of"]

_MODEL_MODULES = (layouts, reshapes, softmax, structured, winograd)
