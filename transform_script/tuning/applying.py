"""From a candidate to a program that can be measured. This runs in a worker process."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

import numpy as np
from attrs import evolve

from payload_ir.call_convention import find_entry
from payload_ir.call_convention.arrays import Array
from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.verify import verify
from payload_ir.evaluate.work import predict_work
from payload_ir.native.lowering.timers import is_nest
from payload_ir.rewrites.size_checks import sizes_checked
from payload_ir.support.collector import collector_slowed
from payload_ir.support.errors import Error
from payload_ir.target import Target
from transform_script.tuning.choices import Candidate
from transform_script.tuning.estimates import estimate_of
from transform_script.tuning.influence import insight_of
from transform_script.tuning.prefix import PrefixRunner
from transform_script.tuning.programs import Program, Whole, can_split, in_pieces, weights_of, whole
from transform_script.tuning.space import Space
from transform_script.tuning.trials import Insight, Origin, Outcome

Form = Literal["whole", "estimated", "pieces"]
"""How candidates are measured: whole, whole after an estimate has ranked them, or nest by nest."""


class Applied(NamedTuple):
    """Either `failure`, or `program` and `digest`."""

    insight: Insight
    program: Program | None = None
    digest: str | None = None
    failure: Outcome | None = None


class Applier:
    def __init__(
        self, module: Operation, space: Space, target: Target, entry: str, arguments: Sequence[Array], threads: int
    ) -> None:
        self._space, self._target, self._entry = space, target, entry
        self._arguments, self._threads = arguments, threads
        self._weights = weights_of(find_entry(module, entry))
        self._checks, copy = ExitStack(), clone(module)
        self._checks.enter_context(sizes_checked(copy))  # never left: the copy is never finished with
        self._runner = PrefixRunner(copy, target)

    @collector_slowed()
    def apply(self, candidate: Candidate, form: Form) -> Applied:
        runner = self._runner
        try:
            module = self._scheduled(candidate)
            entry = find_entry(module, self._entry)
        except Error as error:
            detail = "".join(f": {note.message}" for note in error.notes[:1])
            refusal = Outcome("refused", reason=f"{error.location}: {error.message}{detail}")
            return Applied(insight_of(self._space, runner, error), failure=refusal)
        insight = insight_of(self._space, runner)
        if form == "estimated":
            insight = evolve(insight, estimates=self._estimates(entry))
        is_split = form == "pieces" and can_split(entry)
        program = in_pieces(entry, runner.origins, self._weights) if is_split else whole(module, runner.origins)
        return Applied(insight, program, program.digest)

    def whole(self, candidate: Candidate) -> Whole | None:
        """None if it is refused. It spares a model's weights the digest."""
        try:
            return whole(self._scheduled(candidate), self._runner.origins)
        except Error:
            return None

    @collector_slowed()
    def _scheduled(self, candidate: Candidate) -> Operation:
        module = self._runner.apply(self._space.plain(candidate))
        verify(module)
        return module

    def _estimates(self, entry: Operation) -> dict[Origin, list[float]]:
        work, found = predict_work(entry, self._arguments), defaultdict(list)
        for nest in filter(is_nest, entry.body):
            found[self._runner.origins.of(nest)].append(estimate_of(nest, work, self._target, self._threads))
        return {origin: np.sum(estimates, axis=0).tolist() for origin, estimates in found.items()}
