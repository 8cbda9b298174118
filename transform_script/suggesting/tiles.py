"""Register tiles, cache blocks and blocks for threads, from the target's registers and caches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from payload_ir.core.types import F32
from payload_ir.target import Target
from transform_script.suggesting.work import Product, Work

WORTH_THREADS = 1 << 15  # iterations
PARALLEL_BLOCKS = 16  # enough that threads finish together
_SHORT_ROW = 256  # elements
_FMA_LATENCY = 4
_ISSUED_PER_CYCLE = 2  # of loads, and of FMAs
_LOOP_CYCLES = 0.1


def _runs(extent: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the tiles that cover an extent, each with how often it occurs."""
    return [(tile, count) for tile, count in ((size, extent // size), (extent % size, 1)) if tile and count]


def lanes_for(work: Work, target: Target) -> int:
    return min(target.lanes(F32), target.lanes(work.element))


def register_tile(work: Work, product: Product, target: Target) -> tuple[int, int]:
    """In rows and columns."""
    lanes = lanes_for(work, target)
    rows = work.extents[product.rows[-1]] if product.rows else 1
    height, vectors = _accumulators(rows, work.extents[product.column], lanes, target.vector_registers)
    return height, vectors * lanes


def _accumulators(rows: int, columns: int, lanes: int, registers: int) -> tuple[int, int]:
    """Rows and vectors of accumulators that take the fewest cycles, edge tiles included."""
    vectors = -(-columns // lanes)

    def cycles(tile: tuple[int, int]) -> float:
        return sum(
            (max(r * v / _ISSUED_PER_CYCLE, (r + v) / _ISSUED_PER_CYCLE, _FMA_LATENCY) + _LOOP_CYCLES * (r + 2 * v))
            * m
            * n
            for r, m in _runs(rows, tile[0])
            for v, n in _runs(vectors, tile[1])
        )

    shapes = itertools.product(range(1, min(rows, 8) + 1), range(1, min(vectors, 8) + 1))
    return min((tile for tile in shapes if tile[0] * tile[1] + tile[1] + 1 <= registers), key=cycles)


def has_wide_vectors(target: Target) -> bool:
    return target.vector_bytes >= 64


def panel_bytes(target: Target) -> int:
    """How much packed data to stream past the accumulators. Narrow vectors are fed fast enough from beyond L2."""
    return target.l2_bytes // 2 if has_wide_vectors(target) else 4 * target.l2_bytes


def even_blocks(extent: int, unit: int, most: int, at_least: int = 1) -> int:
    """A block size in whole units, near `most`, that cuts the extent into an even number of equal blocks."""
    units = -(-extent // unit)
    count = max(at_least, -(-units // max(1, most // unit)))
    count += count % 2 if count > 1 else 0
    return -(-units // count) * unit


def spread(work: Work, loops: Iterable[int], unit: int = 1, blocks: int = PARALLEL_BLOCKS) -> dict[int, int]:
    """Block sizes that cut these loops, outermost first, into about that many blocks. The last is in whole units."""
    sizes: dict[int, int] = {}
    loops = list(loops)
    for loop in loops:
        extent = work.extents[loop]
        if blocks > 1:
            sizes[loop] = even_blocks(extent, unit if loop == loops[-1] else 1, extent, blocks)
            blocks //= -(-extent // sizes[loop])
    return sizes


def rows_at_once(row: int) -> int:
    """Short rows are taken several at a time."""
    return 1 << max(0, (_SHORT_ROW // max(1, row)).bit_length() - 1)
