"""A box of a structured op's iterations that runs as one vector."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence

from attrs import frozen

from payload_ir.builders.loops import build_if, compare
from payload_ir.builders.vectors import create_mask
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import Type, VectorType
from payload_ir.symbolic.constants import constant


@frozen
class Span:
    """`size` iterations of one loop. If `count` is set, only that many of them exist."""

    start: Linear
    size: int = 1
    count: Linear | None = None


@frozen
class Block:
    """`axes` are the loops that the vector's dimensions run along. With none, values are scalars."""

    spans: Mapping[int, Span]
    axes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.spans[axis].size for axis in self.axes)

    @property
    def is_full(self) -> bool:
        return all(self.in_bounds)

    @property
    def in_bounds(self) -> list[bool]:
        return [self.spans[axis].count is None for axis in self.axes]

    def starts(self, rank: int, lane: Sequence[int] | None = None) -> list[Linear]:
        """Each loop's counter at one lane, by default the first."""
        steps = dict(zip(self.axes, lane or (), strict=False))
        return [self.spans[loop].start + steps.get(loop, 0) if loop in self.spans else Linear() for loop in range(rank)]

    def mask(self, rewriter: Rewriter) -> Value:
        spans = [self.spans[axis] for axis in self.axes]
        return create_mask(rewriter, [span.size if span.count is None else span.count for span in spans], self.shape)

    def lane_by_lane(
        self, rewriter: Rewriter, types: Sequence[Type], build: Callable[[Sequence[int]], Sequence[Value]]
    ) -> list[Value]:
        """Vectors of what `build` makes from each lane's position. It runs only for lanes that exist."""

        def absent() -> list[Value]:
            return [constant(rewriter, 0, type) for type in types]

        def guarded(lane: Sequence[int], limits: Sequence[tuple[int, Linear]]) -> Sequence[Value]:
            if not limits:
                return build(lane)
            (position, count), rest = limits[0], limits[1:]
            if count.terms:
                return build_if(
                    rewriter, compare(rewriter, "slt", position, count), lambda: guarded(lane, rest), absent
                )
            return guarded(lane, rest) if position < count.constant else absent()

        counts = [self.spans[axis].count for axis in self.axes]
        lanes = [
            guarded(lane, [(at, count) for at, count in zip(lane, counts, strict=True) if count is not None])
            for lane in itertools.product(*map(range, self.shape))
        ]
        return [
            rewriter.value("vector.from_elements", [lane[i] for lane in lanes], VectorType(self.shape, type))
            for i, type in enumerate(types)
        ]
