"""Seeded random arguments."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from payload_ir.call_convention.arrays import Array, round_to_bf16
from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.call_convention.parameters import Axis, Parameter
from payload_ir.call_convention.prototype import Prototype
from payload_ir.support.errors import Error


def random_arguments(
    signature: Prototype, seed: int = 0, sizes: Sequence[int] = (), shapes: Mapping[int, Sequence[int]] | None = None
) -> list[Array]:
    """Standard normal floats, and integers that are 0 or 1.

    `shapes` has whole shapes by argument position. `sizes` has the dynamic sizes that are still open: one for all,
    or one for each `?` in order. A size that must agree with a known one need not be given.
    """
    found = _shapes(signature, sizes, shapes or {})
    pairs = list(zip(signature.parameters, found, strict=True))
    total = sum(math.prod(max(size, 1) for size in shape) * parameter.dtype.itemsize for parameter, shape in pairs)
    if total > MAX_RUN_BYTES:
        message = f"the arguments would take {total:,} bytes, past the limit of {MAX_RUN_BYTES:,}"
        raise Error(message, signature.location, help="use smaller sizes")
    generator = np.random.default_rng(seed)
    return [_sample(generator, parameter, shape) for parameter, shape in pairs]


def _sample(generator: np.random.Generator, parameter: Parameter, shape: Sequence[int]) -> Array:
    if parameter.dtype.kind not in "fc":
        return np.asarray(generator.integers(0, 2, shape, np.int8), parameter.dtype)
    values = np.asarray(generator.standard_normal(shape, np.float32), parameter.dtype)
    return round_to_bf16(values) if parameter.is_bf16 else values


def _shapes(signature: Prototype, sizes: Sequence[int], given: Mapping[int, Sequence[int]]) -> list[list[int]]:
    def refusal(problem: str) -> Error:
        types = ", ".join(f"arg{i}: {parameter.type}" for i, parameter in enumerate(signature.parameters))
        remedy = f"give dynamic sizes with `--shape`, or arrays with `--input`, for ({types})"
        return Error(problem, signature.location, help=remedy)

    parameters = signature.parameters
    if any(size < 0 for shape in (sizes, *given.values()) for size in shape):
        raise refusal("a size cannot be negative")
    for position, shape in given.items():
        if not 0 <= position < len(parameters):
            raise refusal(f"`@{signature.name}` has no arg{position}")
        if not parameters[position].fits(shape):
            raise refusal(f"arg{position} cannot have shape {tuple(shape)}")
    shapes: list[list[int | None]] = []
    for position, parameter in enumerate(parameters):
        known = given.get(position, parameter.shape)
        if known is None:
            raise refusal(f"arg{position} has no rank, so it needs a whole shape")
        shapes.append(list(known))

    def open_axes() -> list[Axis]:
        return [Axis(i, d) for i, shape in enumerate(shapes) for d, size in enumerate(shape) if size is None]

    if len(sizes) != len(open_axes()) or len(sizes) == 1:
        while _infer(signature, shapes):
            pass
    missing = open_axes()
    if missing and not sizes:
        raise refusal(f"dimension {missing[0].dimension} of arg{missing[0].argument} is dynamic, and has no size")
    if len(sizes) > 1 and len(sizes) != len(missing):
        raise refusal(f"got {len(sizes)} dynamic sizes, but `@{signature.name}` needs {len(missing)}")
    for number, (argument, dimension) in enumerate(missing):
        shapes[argument][dimension] = sizes[number % len(sizes)]
    return [[size or 0 for size in shape] for shape in shapes]


def _infer(signature: Prototype, shapes: list[list[int | None]]) -> bool:
    """Fill in sizes that must equal known ones. Returns whether there were any."""
    changed = False
    for agreement in signature.agreements:
        axis, other = agreement.axis, agreement.other
        size, wanted = shapes[axis.argument][axis.dimension], agreement.wanted(shapes)
        if size is None and wanted is not None:
            shapes[axis.argument][axis.dimension], changed = wanted, True
        elif size is not None and wanted is None and isinstance(other, Axis):
            shapes[other.argument][other.dimension], changed = size, True
    return changed
