"""Which candidate to try next."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from transform_script.tuning.space import Candidate, Choice, Decision, Space, key_of
from transform_script.tuning.trials import Trial

_MOST_SCANNED = 50_000  # candidates tested against the requirements, when looking for all that meet them
_NEAR_TRIES, _RANDOM_TRIES = 50, 5_000
_IS_BEFORE = CategoricalDistribution([False, True])


def pairs_of(choice: Choice) -> Iterator[tuple[int, int]]:
    return itertools.combinations(range(len(choice.labels)), 2)


def _distributions(choice: Choice) -> dict[str, BaseDistribution]:
    """An order is a yes or no for each pair, so "a before b" is learnt whatever the other steps do."""
    if choice.is_order:
        return {f"{choice.name} {a}<{b}": _IS_BEFORE for a, b in pairs_of(choice)}
    count = len(choice.labels)
    return {choice.name: IntDistribution(0, count - 1) if choice.is_numeric else CategoricalDistribution(range(count))}


def _encoded(choice: Choice, decision: Decision) -> list[int]:
    if isinstance(decision, int):
        return [decision]
    return [decision.index(a) < decision.index(b) for a, b in pairs_of(choice)]


class Sampler:
    """The schedule as written; then all the rest if `budget` allows, or else what Optuna's TPE proposes.

    No candidate comes twice, and none that `is_allowed` rules out. The first `random_trials` are drawn evenly.
    """

    def __init__(
        self, space: Space, is_allowed: Callable[[Candidate], bool], budget: int, seed: int, random_trials: int
    ) -> None:
        self._space, self._is_allowed, self._random_trials = space, is_allowed, random_trials
        self._random = random.Random(seed)
        self._seen: set[str] = set()
        self._best: tuple[float, Candidate] | None = None
        self._scan = filter(is_allowed, itertools.islice(space, max(budget, _MOST_SCANNED)))
        self.is_exhaustive, self.planned = False, budget
        if space.size <= max(budget, _MOST_SCANNED):
            first = list(itertools.islice(self._scan, budget + 1))
            count = len({key_of(each) for each in (*first, space.written)})
            self.is_exhaustive, self.planned = count <= budget, min(count, budget)
            self._scan = filter(is_allowed, itertools.chain(first, self._scan))
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tpe = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=0)
        self._study = optuna.create_study(sampler=tpe)
        optuna.logging.set_verbosity(verbosity)

    def learn(self, trial: Trial) -> None:
        self._seen.add(key_of(trial.candidate))
        if self.is_exhaustive:
            return
        if trial.outcome.value is not None and (self._best is None or trial.outcome.value < self._best[0]):
            self._best = trial.outcome.value, trial.candidate
        made = [choice for choice in self._space.choices if choice.name in trial.candidate]
        distributions = {name: each for choice in made for name, each in _distributions(choice).items()}
        values = (value for choice in made for value in _encoded(choice, trial.candidate[choice.name]))
        self._study.add_trial(
            optuna.trial.create_trial(
                params=dict(zip(distributions, values, strict=True)),
                distributions=distributions,
                value=math.inf if trial.outcome.value is None else trial.outcome.value,
            )
        )

    def propose(self) -> Candidate | None:
        for candidate in self._proposals():
            if (key := key_of(candidate)) not in self._seen:
                self._seen.add(key)
                return candidate
        return None

    def _proposals(self) -> Iterator[Candidate]:
        yield self._space.written
        if not self.is_exhaustive:
            if len(self._seen) > self._random_trials:
                # TPE finds the right region and then wanders in it, so later on every other trial is next to the best.
                if self._best and len(self._seen) % 2 and len(self._seen) > self.planned // 2:
                    yield from filter(self._is_allowed, self._around(self._best[1]))
                yield from filter(self._is_allowed, self._around(self._ask()))
            drawn = (self._space.candidate(lambda c: c.random_decision(self._random)) for _ in range(_RANDOM_TRIES))
            yield from filter(self._is_allowed, drawn)
        yield from self._scan

    def _ask(self) -> Candidate:
        asked = self._study.ask({n: d for choice in self._space.choices for n, d in _distributions(choice).items()})
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # TPE ignores it, and learns what was really tried
        params = asked.params

        def decide(choice: Choice) -> Decision:
            if not choice.is_order:
                return int(params[choice.name])
            # The answers may form a cycle, so a step's place is how many are to come before it.
            places = [self._random.random() for _ in choice.labels]
            for (a, b), name in zip(pairs_of(choice), _distributions(choice), strict=True):
                places[b if params[name] else a] += 1
            return tuple(sorted(range(len(places)), key=places.__getitem__))

        return self._space.candidate(decide)

    def _around(self, centre: Candidate) -> Iterator[Candidate]:
        """It, and then others that differ in one decision."""
        yield centre
        made = [choice for choice in self._space.choices if choice.name in centre]
        for changed in self._random.choices(made, k=_NEAR_TRIES):
            decisions = {choice.name: choice.written for choice in self._space.choices} | centre
            decisions[changed.name] = self._nudged(changed, centre[changed.name])
            yield self._space.candidate(lambda choice: decisions[choice.name])  # noqa: B023 (called at once)

    def _nudged(self, choice: Choice, decision: Decision) -> Decision:
        if isinstance(decision, int):
            neighbour = min(max(decision + self._random.choice((-2, -1, 1, 2)), 0), len(choice.labels) - 1)
            return neighbour if choice.is_numeric else choice.random_decision(self._random)
        order = list(decision)
        if order:
            order.insert(self._random.randrange(len(order)), order.pop(self._random.randrange(len(order))))
        return tuple(order)
