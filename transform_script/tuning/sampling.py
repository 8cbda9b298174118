"""Which candidate to try next."""

from __future__ import annotations

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator

from transform_script.tuning.choices import Candidate, Choices, key_of
from transform_script.tuning.parts import Part, Split, split
from transform_script.tuning.trials import Insight, Origin, Outcome

_MOST_SCANNED = 50_000  # candidates tested against the requirements, when looking for all that meet them
_LOOKS = 9  # candidates that are applied and estimated for each that is measured
_FULL_EFFORT = 0.02  # the share of the cost from which a part changes in every trial


class Sampler:
    """The schedule as written; then all the rest if `budget` allows, or else what each part's model proposes.

    No candidate comes twice, and none that `is_allowed` rules out. `look` applies one, and has this learn of it.
    """

    def __init__(
        self,
        space: Choices,
        is_allowed: Callable[[Candidate], bool],
        budget: int,
        seed: int,
        margin: float = 1,
        look: Callable[[Candidate], object] | None = None,
    ) -> None:
        self._space, self._is_allowed, self._margin, self._look = space, is_allowed, margin, look
        self._random = random.Random(seed)
        self._tried: set[str] = set()
        self._lessons: list[tuple[Candidate, Insight, Outcome | None]] = []
        self._bearing: dict[str, set[Origin]] = {}
        self._split: Split = []
        self._parts: list[Part] = []
        self._has_costs = False
        self._credit: dict[str, float] = defaultdict(float)  # by the name of a part's first choice
        self._all: list[Candidate] | None = None
        self.planned = budget
        if space.size <= max(budget, _MOST_SCANNED):
            first = [space.written, *itertools.islice(filter(is_allowed, space), budget + 1)]
            distinct = list({key_of(each): each for each in first}.values())
            self._all, self.planned = distinct if len(distinct) <= budget else None, min(len(distinct), budget)

    @property
    def is_exhaustive(self) -> bool:
        return self._all is not None

    @property
    def parts(self) -> list[Part]:
        """Choices stay together until trials have shown both what they bear on, and each nest's own cost."""
        found = split(self._space.choices, self._bearing if self._has_costs else {})
        if found != self._split:
            self._split, self._parts = found, [Part(choices, origins, self._allows) for choices, origins in found]
            for part, lesson in itertools.product(self._parts, self._lessons):
                part.learn(*lesson)
        return self._parts

    def _allows(self, decisions: Candidate) -> bool:
        return self._is_allowed(self._space.completed(decisions))

    def learn(self, candidate: Candidate, insight: Insight, outcome: Outcome | None) -> None:
        """With no outcome, it was applied and not measured."""
        self._lessons.append((candidate, insight, outcome))
        for name, origins in insight.bearing.items():
            self._bearing.setdefault(name, set()).update(origins)
        if outcome is not None:
            self._tried.add(key_of(candidate))
            self._has_costs |= bool(outcome.costs)
        for part in self._parts:
            part.learn(candidate, insight, outcome)

    def start(self, candidate: Candidate) -> None:
        """It is being measured."""
        self._tried.add(key_of(candidate))
        for part in self._parts:
            part.close(candidate)

    def _combined(self, decided: dict[Part, Candidate]) -> Candidate:
        pieces = (decided[part] if part in decided else part.best(self._margin) for part in self._parts)
        return self._space.completed({name: decision for piece in pieces for name, decision in piece.items()})

    def combination(self) -> Candidate | None:
        """The best of each part together, if that has not been tried."""
        best = self._combined({}) if len(self.parts) > 1 else None
        return best if best is not None and key_of(best) not in self._tried else None

    def proposals(self) -> Iterator[Candidate]:
        """For one trial, best first. Before asking for another, have this learn why the last one would not do."""
        listed = self._all or [self._space.written]
        yield from (candidate for candidate in listed if key_of(candidate) not in self._tried)
        if self._all is not None:
            return
        streams = {part: part.unseen(self._random) for part in self._moving()}
        if self._look is not None:
            fresh = {part: (c for c in stream if not part.is_estimated(c)) for part, stream in streams.items()}
            for _ in range(_LOOKS):
                if looked := {part: c for part, stream in fresh.items() if (c := next(stream, None)) is not None}:
                    self._look(self._combined(looked))
            streams = {part: itertools.chain(part.shortlist(), stream) for part, stream in streams.items()}
        heads: dict[Part, Candidate] = {}
        while True:
            stale = [part for part in streams if part not in heads or not part.is_open(heads[part])]
            for part in stale or list(streams):
                head = next(filter(part.is_open, streams[part]), None)
                heads.pop(part, None)
                heads |= {} if head is None else {part: head}
            if not heads:
                return
            if key_of(candidate := self._combined(heads)) not in self._tried:
                yield candidate

    def _moving(self) -> list[Part]:
        """The parts that change in this trial. One with a small share of the cost does so that much less often."""
        parts = [part for part in self.parts if not part.is_exhausted]
        total, moving = sum(part.cost for part in parts), []
        for part in parts:
            name = part.choices[0].name
            self._credit[name] += min(1, part.cost / total / _FULL_EFFORT) if part.cost else 1
            if self._credit[name] >= 1 or part is max(parts, key=lambda part: part.cost):
                self._credit[name] = max(0, self._credit[name] - 1)
                moving.append(part)
        return moving
