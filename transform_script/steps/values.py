"""Built-in values: steps that only compute a number or a list."""

from __future__ import annotations

import itertools
import math

from payload_ir.core.types import FLOAT_WIDTHS, INDEX, FloatType, IntegerType, Type
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support.errors import Error, Refusal
from payload_ir.target import Target
from transform_script.steps.declaration import Anything, Count, Integer, Name, Op, Positive, step
from transform_script.steps.errors import LimitError

MAX_LIST_LENGTH = 100_000
ELEMENT_TYPES: dict[str, Type] = {
    "index": INDEX,
    **{name: FloatType(name) for name in FLOAT_WIDTHS},
    **{f"i{width}": IntegerType(width) for width in (1, 8, 16, 32, 64)},
}
"""Each is a name in every schedule, which stands for itself."""


@step(example="tile(matmul, sizes=[6, 2 * vector_lanes(f32)])")
def vector_lanes(cpu: Target, type: Name) -> int:
    """How many elements of a type fit in one of the processor's vector registers."""
    if type not in ELEMENT_TYPES:
        raise Error(f"`{type}` is not an element type", help="give f32, f64, bf16, i32 or the like")
    return cpu.lanes(ELEMENT_TYPES[type])


@step(example="vectors = vector_registers() / 8")
def vector_registers(cpu: Target) -> int:
    """How many vector registers the processor has."""
    return cpu.vector_registers


@step(example="rows = l1_bytes() / 4096")
def l1_bytes(cpu: Target) -> int:
    """The size of one core's first-level data cache."""
    return cpu.l1_bytes


@step(example="columns = l2_bytes() / 8192")
def l2_bytes(cpu: Target) -> int:
    """The size of one core's second-level cache."""
    return cpu.l2_bytes


@step(example="depth = extent(matmul, 2)")
def extent(target: Op, loop: Count, dynamic: Positive | None = None) -> int:
    """How many iterations a loop of a structured op has. `dynamic` stands in for a size known only at run time."""
    if not is_structured(target) or loop >= Structured(target).rank:
        raise Refusal(f"`{target.name}` has no loop {loop}", target.location, help="loops count from 0")
    size = Structured(target).static_extents[loop]
    if size is None and dynamic is None:
        raise Refusal(f"loop {loop} of `{target.name}` has a dynamic size", target.location, help="give `dynamic=N`")
    return size if size is not None else dynamic or 0


@step(name="min", example="rows = min(6, extent(matmul, 0))")
def smaller(a: Integer, b: Integer) -> int:
    """The smaller of two integers."""
    return min(a, b)


@step(name="max", example="rows = max(1, extent(matmul, 0) / 8)")
def larger(a: Integer, b: Integer) -> int:
    """The larger of two integers."""
    return max(a, b)


@step(name="len", example='count = len(match("linalg.generic"))')
def length(items: Anything) -> int:
    """How many items a list has, or how many of a handle's ops are still in the payload."""
    if not isinstance(items, list):
        raise Error("`len` needs a handle or a list")
    return len(items)


@step(name="range", example="param columns = 64 in range(16, 257, 16)")
def span(start: Integer, stop: Integer, step: Positive = 1) -> list[int]:
    """The integers from `start` up to `stop`, which is left out."""
    check_length((stop - start) // step)
    return list(range(start, stop, step))


@step(example="param order = [0, 1, 2] in permutations([0, 1, 2])")
def permutations(items: Anything) -> list[list[object]]:
    """Every order of a list's items."""
    if not isinstance(items, list):
        raise Error("`permutations` needs a list")
    check_length(math.factorial(min(len(items), 20)))
    return [list(order) for order in itertools.permutations(items)]


def check_length(count: int) -> None:
    if count > MAX_LIST_LENGTH:
        raise LimitError(f"this list would pass the limit of {MAX_LIST_LENGTH:,} items")
