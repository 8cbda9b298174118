"""The NumPy form of each type."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from payload_ir.core.types import (
    F32,
    F64,
    I1,
    ComplexType,
    FloatType,
    IndexType,
    IntegerType,
    Shape,
    ShapedType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    byte_size,
    element_of,
)

Array = NDArray[Any]

_FLOAT_DTYPES = {"f16": "float16", "bf16": "float32", "f32": "float32", "f64": "float64"}


def scalar_of(type: Type) -> Type:
    """The innermost element: `f32` for a `memref<8xvector<4xf32>>`."""
    element = element_of(type)
    return element.element if isinstance(element, VectorType) else element


def dtype_of(type: Type) -> np.dtype[Any] | None:
    """The dtype that holds a scalar or the elements of a shaped type; None if NumPy has none."""
    scalar = scalar_of(type)
    if scalar == I1:
        return np.dtype(bool)
    if isinstance(scalar, IntegerType | IndexType) and 0 < scalar.width <= 64:
        unsigned = isinstance(scalar, IntegerType) and scalar.sign == "u"
        return np.dtype(f"{'u' if unsigned else 'i'}{byte_size(scalar)}")
    if isinstance(scalar, FloatType) and scalar.name in _FLOAT_DTYPES:
        return np.dtype(_FLOAT_DTYPES[scalar.name])
    if isinstance(scalar, ComplexType) and scalar.element in (F32, F64):
        return np.dtype(f"c{byte_size(scalar)}")
    return None


def array_shape(type: Type) -> Shape | None:
    """`()` for a scalar, None if unranked. The dimensions of vector elements come last."""
    if isinstance(type, UnrankedTensorType | UnrankedMemRefType):
        return None
    if not isinstance(type, ShapedType):
        return ()
    return type.shape + (type.element.shape if isinstance(type.element, ShapedType) else ())


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # which takes longer than all else that a saved kernel needs to start

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(given: object) -> bool:
    """Whether it is an array that holds bf16 in two bytes, and not as float32."""
    return isinstance(given, np.ndarray) and given.dtype.type.__name__ == "bfloat16"


def round_to_bf16(values: Array) -> Array:
    """The nearest bf16 values, with ties to even, as float32."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(bfloat16()).astype(np.float32)
