"""Compiled programs that tell each nest's time."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from payload_ir.call_convention import Signature
from payload_ir.call_convention.arrays import Array
from payload_ir.native.runtime.timing import TimedKernel
from payload_ir.support.errors import Location
from transform_script.tuning.origins import NOWHERE
from transform_script.tuning.programs import Pieces
from transform_script.tuning.trials import Origin


class Lap(NamedTuple):
    """The seconds of one call, and of its nests."""

    total: float
    costs: Mapping[Origin, float]


class WholeRunner:
    """`run` makes one call, which gives `lap`. So does `observe`, which returns all that the call does."""

    def __init__(
        self, kernel: TimedKernel, origins: Mapping[Location, Origin], signature: Signature, arguments: Sequence[Array]
    ) -> None:
        self._kernel, self._signature, self._arguments = kernel, signature, arguments
        self._origins = [origins.get(nest.location, NOWHERE) for nest in kernel.nests]
        self.lap = Lap(0, {})

    def observe(self) -> Sequence[Array]:
        return self._signature.observe(self, self._arguments)

    def run(self) -> None:
        self.reset()
        self(*(np.copy(a) if at in self._signature.buffers else a for at, a in enumerate(self._arguments)))

    def reset(self) -> None:
        self._kernel.reset()

    def __call__(self, *arguments: object) -> Any:
        started = time.perf_counter()
        results = self._kernel(*arguments)
        total, costs = time.perf_counter() - started, defaultdict[Origin, float](float)
        for origin, seconds in zip(self._origins, self._kernel.seconds.tolist(), strict=True):
            costs[origin] += seconds
        self.lap = Lap(total, dict(costs))
        return results


class PieceRunner:
    """Runs the nests in turn, each on what the ones before it gave. Work on weights alone runs once, untimed."""

    def __init__(
        self,
        program: Pieces,
        kernel_of: Callable[[str], TimedKernel],
        shared: Sequence[Array],
        arguments: Sequence[Array],
    ) -> None:
        self._pieces = [(piece, kernel_of(piece.text)) for piece in program.pieces]
        weights = {number: shared[own] if isinstance(own, int) else own for number, own in program.weights.items()}
        self._values, self._constant = dict(enumerate(arguments)) | weights, set(weights)
        self.lap = Lap(0, {})

    def observe(self) -> Sequence[Array]:
        self.run()
        piece, kernel = self._pieces[-1]
        return list(map(np.asarray, kernel(*(self._values[number] for number in piece.inputs))))

    def run(self) -> None:
        values, costs = self._values, defaultdict[Origin, float](float)
        for piece, kernel in self._pieces[:-1]:
            has_run = piece.outputs[0] in values
            is_constant = bool(piece.inputs) and self._constant.issuperset(piece.inputs)
            if is_constant and has_run:
                continue
            out = [values[number] for number in piece.outputs] if has_run else None
            results = kernel(*(values[number] for number in piece.inputs), out=out)
            values.update(zip(piece.outputs, map(np.asarray, results), strict=True))
            if is_constant:
                self._constant.update(piece.outputs)
            else:
                costs[piece.origin] += float(kernel.seconds.sum())
        self.lap = Lap(sum(costs.values()), dict(costs))


Runner = WholeRunner | PieceRunner
