"""A lowering for each of PyTorch's ops that is not decomposed. Importing this package declares them."""

from payload_ir.importers.pytorch.ops import (  # noqa: F401
    attention,
    convolutions,
    counting,
    creation,
    indexing,
    normalization,
    ordering,
    pointwise,
    pooling,
    products,
    reductions,
    special,
    views,
)
