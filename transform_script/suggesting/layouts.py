"""Whether a payload gains from storing its channels last."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.types import F32, byte_size, element_of
from payload_ir.rewrites.algebra.winograd import tiles_for
from payload_ir.rewrites.layout.channels_last import channel_loops
from payload_ir.target import Target
from transform_script.suggesting.work import Work, classify, size_in_bytes

_WORTH_TRANSPOSING = 512  # products for each element of the image


def gains_from_channels_last(module: Operation, target: Target) -> bool:
    """It takes a chain or a heavy layer to pay for the transposes, and most of the work must fill the lanes.

    Narrow types and Winograd's method have layouts of their own.
    """
    windows = [work for op in module.walk() if channel_loops(op) and (work := classify(op))]
    if any(tiles_for(work.structured) or element_of(work.op.operands[0].type) != F32 for work in windows):
        return False
    wide = [work for work in windows if 2 * _channels(work) >= target.lanes(F32)]
    pays = any(work.product and (len(windows) > 1 or _is_heavy(work)) for work in windows)
    return pays and 2 * sum(work.iterations for work in wide) > sum(work.iterations for work in windows)


def _is_heavy(work: Work) -> bool:
    return work.iterations >= _WORTH_TRANSPOSING * size_in_bytes(work.op.operands[0].type) // byte_size(F32)


def _channels(work: Work) -> int:
    """Of its result."""
    return max((work.extents[loop] for loop in channel_loops(work.op) if loop in work.parallel_loops), default=1)
