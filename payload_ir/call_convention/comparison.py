"""Whether two runs agree, but for rounding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from payload_ir.call_convention.arrays import Array, scalar_of
from payload_ir.core.ir import Operation
from payload_ir.core.types import FloatType

TOLERANCES = {"f64": 1e-10, "f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}
_DTYPE_NAMES = {2: "f16", 4: "f32", 8: "f64"}
_LEAST_SCALE = 0.01
_SENTINEL = 1e30  # masks stand for minus infinity with such numbers, which say nothing of the others' scale


def tolerance_of(module: Operation) -> float:
    """That of the coarsest float type that the payload computes in, whatever its results' type."""
    scalars = {scalar_of(result.type) for op in module.walk() for result in op.results}
    return max((TOLERANCES.get(s.name, 0.0) for s in scalars if isinstance(s, FloatType)), default=0.0)


def compare(actual: Sequence[Array], expected: Sequence[Array], tolerance: float | None = None) -> str | None:
    """The first difference in words, or None if there is none.

    Integers, infinities and NaNs must match. Other floats may differ by `tolerance * (|expected| + scale)`, where
    the scale is the mean magnitude in that array. The tolerance is by default that of the array's dtype.
    """
    if len(actual) != len(expected):
        return f"there are {len(actual)} results, not {len(expected)}"
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        got, wanted = map(np.asarray, pair)
        if got.shape != wanted.shape:
            return f"result{number} has shape {got.shape}, not {wanted.shape}"
        if got.dtype != wanted.dtype:
            return f"result{number} has dtype {got.dtype}, not {wanted.dtype}"
        wrong = ~_close(got, wanted, tolerance) if wanted.dtype.kind in "fc" else got != wanted
        if wrong.any():
            first = np.unravel_index(np.argmax(wrong), wanted.shape)
            where = str([int(index) for index in first]) if first else ""
            share = f" ({np.count_nonzero(wrong):,} of {wanted.size:,} elements differ)" if wanted.size > 1 else ""
            return f"result{number}{where} is {got[first]!s}, not {wanted[first]!s}{share}"
    return None


def _close(got: Array, wanted: Array, tolerance: float | None) -> Array:
    if tolerance is None:
        tolerance = TOLERANCES[_DTYPE_NAMES[wanted.real.dtype.itemsize]]
    wide = np.result_type(wanted, np.float32)
    got, wanted = got.astype(wide, copy=False), wanted.astype(wide, copy=False)
    with np.errstate(all="ignore"):
        magnitudes = np.abs(wanted)
        ordinary = magnitudes[magnitudes < _SENTINEL]
        scale = max(float(ordinary.mean(dtype=np.float64)) if ordinary.size else 0.0, _LEAST_SCALE)
        return np.asarray(np.isclose(got, wanted, rtol=tolerance, atol=tolerance * scale, equal_nan=True))
