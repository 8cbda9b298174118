"""Choices that bear on the same nests, and so are searched together and apart from the rest."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property

import numpy as np

from payload_ir.call_convention.arrays import Array
from transform_script.tuning.choices import Candidate, Choice, Choices, key_of
from transform_script.tuning.refusals import Refusals
from transform_script.tuning.surrogate import features_of, improvements
from transform_script.tuning.trials import Insight, Origin, Outcome

Split = list[tuple[list[Choice], frozenset[Origin] | None]]
"""Sets of choices, each with the nests that it bears on. None is the whole payload."""

_MOST_LISTED = 2000  # candidates: a larger part is sampled
_NEIGHBOURS, _STRANGERS = 300, 300
_CENTRES = 4  # of the best, around which neighbours are drawn
_DOUBTED = 8  # of those that refusals rule out, which are applied all the same when no other is left
_PLAUSIBLE = math.log(1.3)  # times the best's estimate: an estimate cannot tell within that
_ROAMING_TRIALS = 12  # after which every other trial changes one size of the best
_MOST_SWITCHED = 2
_ESTIMATES_TURN = 6  # one trial in so many goes by the estimates alone, which see past the model's favourite
_BLIND_TRIALS = 4  # before there is a model


def split(choices: Sequence[Choice], bearing: Mapping[str, Set[Origin]]) -> Split:
    groups: list[tuple[set[str], set[Origin]]] = []
    for choice in choices:
        names, origins = {choice.name}, set(bearing.get(choice.name, ()))
        for group in [g for g in groups if g[1] & origins or (choice.within and choice.within[0] in g[0])]:
            groups.remove(group)
            names, origins = names | group[0], origins | group[1]
        groups.append((names, origins))
    if sum(any(origin >= 0 for origin in origins) for _, origins in groups) < 2:
        return [(list(choices), None)]
    return [([choice for choice in choices if choice.name in names], frozenset(origins)) for names, origins in groups]


class Part(Choices):
    """All that is known of its candidates, each of which is a piece of the whole schedule's."""

    def __init__(
        self, choices: Sequence[Choice], origins: frozenset[Origin] | None, is_allowed: Callable[[Candidate], bool]
    ) -> None:
        super().__init__(choices)
        self.origins, self._is_allowed = origins, is_allowed
        self._refusals = Refusals({choice.name: len(choice.labels) for choice in choices if choice.is_order})
        self._candidates: dict[str, Candidate] = {}  # those that have been applied
        self._costs: dict[str, float] = {}
        self._estimates: dict[str, Array] = {}
        self._closed: set[str] = set()

    def cost_in(self, value: float | None, costs: Mapping[Origin, float]) -> float | None:
        if self.origins is None or value is None:
            return value
        return sum(costs.get(origin, 0) for origin in self.origins) if costs else None

    def learn(self, whole: Candidate, insight: Insight, outcome: Outcome | None) -> None:
        """With no outcome, it was applied and not measured."""
        candidate = self.completed(whole)
        key = key_of(candidate)
        self._candidates[key] = candidate
        self._refusals.learn_hazards(insight.hazards)
        if outcome is not None and outcome.status == "refused":
            if key not in self._costs and (
                self.origins is None or not insight.suspects or candidate.keys() & insight.suspects
            ):
                self._refusals.learn_refused(candidate, insight.blamed)
                self._closed.add(key)
            return
        self._refusals.learn_valid(candidate)
        if insight.estimates:
            own = [each for origin, each in insight.estimates.items() if self.origins is None or origin in self.origins]
            self._estimates[key] = np.sum(own or [0 * np.array(next(iter(insight.estimates.values())))], axis=0)
        if outcome is not None:
            self._closed.add(key)
            if (cost := self.cost_in(outcome.value, outcome.costs)) is not None:
                self._costs[key] = min(cost, self._costs.get(key, math.inf))

    def close(self, whole: Candidate) -> None:
        """It is being measured."""
        self._closed.add(key_of(self.completed(whole)))

    def is_open(self, candidate: Candidate) -> bool:
        return key_of(candidate) not in self._closed

    def is_doomed(self, candidate: Candidate) -> bool:
        return self._refusals.rule_out(candidate)

    @property
    def cost(self) -> float:
        return min(self._costs.values(), default=0)

    @property
    def measured(self) -> int:
        return len(self._costs)

    def best(self, margin: float) -> Candidate:
        """What is written, unless another costs less than `margin` times as much."""
        written = key_of(self.written)
        key = min(self._costs, key=lambda key: self._costs[key] * (margin if key == written else 1), default=None)
        return self.written if key is None else self._candidates[key]

    @cached_property
    def _listed(self) -> list[Candidate] | None:
        return list(filter(self._is_allowed, self)) if self.size <= _MOST_LISTED else None

    @property
    def is_exhausted(self) -> bool:
        return self._listed is not None and not any(map(self.is_open, self._listed))

    def _pool(self, generator: random.Random) -> list[Candidate]:
        if self._listed is not None:
            return generator.sample(self._listed, len(self._listed))
        centres = [self._candidates[key] for key in sorted(self._costs, key=self._costs.__getitem__)[:_CENTRES]]
        pool = [self.random_candidate(generator) for _ in range(_STRANGERS)]
        for centre in generator.choices(centres or [self.written], k=_NEIGHBOURS):
            pool.append(self.neighbour(centre, generator))
            while generator.random() < 0.5:
                pool[-1] = self.neighbour(pool[-1], generator)
        return list(filter(self._is_allowed, {key_of(candidate): candidate for candidate in pool}.values()))

    def unseen(self, generator: random.Random) -> Iterator[Candidate]:
        """Those that have not been tried: in turn the most promising, a variant of the best, and any.

        A few of those that are likely to be refused come last. It heeds what is learnt while it runs.
        """
        pool = list(filter(self.is_open, self._pool(generator)))
        order = pool
        if len(self._costs) >= _BLIND_TRIALS and pool:
            known = [features_of(self.choices, self._candidates[key]) for key in self._costs]
            asked = [features_of(self.choices, candidate) for candidate in pool]
            gains = improvements(np.array(known), np.array(list(self._costs.values())), np.array(asked))
            promising = [pool[at] for at in np.argsort(-gains, kind="stable")]
            turns = itertools.zip_longest(promising, self._variants(promising, of_sizes=True), pool)
            order = [candidate for turn in turns for candidate in turn if candidate is not None]
        doomed, given = [], set[str]()
        for candidate in order:
            if self.is_open(candidate) and (key := key_of(candidate)) not in given:
                given.add(key)
                if self.is_doomed(candidate):
                    doomed.append(candidate)
                else:
                    yield candidate
        yield from itertools.islice(filter(self.is_open, doomed), _DOUBTED)

    def _variants(self, candidates: Iterable[Candidate], of_sizes: bool) -> list[Candidate]:
        """Those that are the best so far with a switch or two changed and then, if asked, with one size or order.

        What a switch does, such as that of the loop along the lanes, depends on all the other decisions. So the model
        misjudges it by the trials elsewhere.
        """
        best = self._candidates[min(self._costs, key=self._costs.__getitem__)]
        switches = {c.name for c in self.choices if not c.is_order and (not c.is_numeric or len(c.labels) == 2)}
        changes = [(each, {name for name in each if each[name] != best.get(name)}) for each in candidates]
        switched = [each for each, changed in changes if changed <= switches and 0 < len(changed) <= _MOST_SWITCHED]
        return switched + [each for each, changed in changes if of_sizes and len(changed) == 1 and changed - switches]

    def is_estimated(self, candidate: Candidate) -> bool:
        return key_of(candidate) in self._estimates

    def shortlist(self) -> list[Candidate]:
        """Those that have an estimate and have not been tried, the most promising first."""
        waiting = [key for key in self._estimates if key not in self._closed]
        known = [key for key in self._costs if key in self._estimates]
        if not waiting:
            return []
        totals = {key: np.log(estimate.sum() + 1) for key, estimate in self._estimates.items()}
        if len(known) < _BLIND_TRIALS or len(known) % _ESTIMATES_TURN == 0:
            return [self._candidates[key] for key in sorted(waiting, key=totals.__getitem__)]
        least = min(totals.values())

        def rows(keys: Sequence[str]) -> Array:
            shares = (np.log(self._estimates[key] / np.exp(least) + 0.3) for key in keys)
            return np.array([
                [*features_of(self.choices, self._candidates[key]), *np.tanh(share), 2 * np.tanh(totals[key] - least)]
                for key, share in zip(keys, shares, strict=True)
            ])  # fmt: skip

        gains = improvements(rows(known), np.array([self._costs[key] for key in known]), rows(waiting))
        ranked = [self._candidates[waiting[at]] for at in np.argsort(-gains, kind="stable")]
        plausible = totals[min(known, key=self._costs.__getitem__)] + _PLAUSIBLE
        variants = self._variants(ranked, of_sizes=len(known) >= _ROAMING_TRIALS and len(known) % 2 == 1)
        first = [each for each in variants if totals[key_of(each)] < plausible]
        return first + [each for each in ranked if each not in first]
