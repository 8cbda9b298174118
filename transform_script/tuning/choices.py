"""Decisions that are left open, and the candidates that they make."""

from __future__ import annotations

import itertools
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence

from attrs import frozen

Decision = int | tuple[int, ...]
"""The number of an option, or the options in an order."""
Candidate = dict[str, Decision]
"""A decision for each choice that applies, by name."""


def key_of(candidate: Candidate) -> str:
    return json.dumps(candidate, sort_keys=True)


@frozen
class Choice:
    """One of `labels` or, if `is_order`, an order of them. It applies only if the decision `within` is made."""

    name: str
    labels: tuple[str, ...]
    written: Decision = 0
    is_order: bool = False
    is_numeric: bool = False
    """Whether the options are numbers in rising order, so that neighbours are alike."""
    within: tuple[str, Decision] | None = None
    up_to: int | None = None
    """The greatest length of an order in which options may repeat or be left out."""
    needs: tuple[tuple[int, int], ...] = ()
    """Pairs of an order's options, of which the second uses a name that only the first defines."""

    @property
    def size(self) -> int:
        count = len(self.labels)
        if self.up_to is not None:
            return sum(count**length for length in range(self.up_to + 1)) + (count > self.up_to)
        return math.factorial(count) if self.is_order else count

    def decisions(self) -> Iterator[Decision]:
        numbers = range(len(self.labels))
        if self.up_to is None:
            return itertools.permutations(numbers) if self.is_order else iter(numbers)
        sequences = (each for length in range(self.up_to + 1) for each in itertools.product(numbers, repeat=length))
        return itertools.chain(sequences, [self.written] * (len(numbers) > self.up_to))

    def allows(self, decision: Decision) -> bool:
        return isinstance(decision, int) or all(
            first in decision[: decision.index(second)] for first, second in self.needs if second in decision
        )

    def random_decision(self, generator: random.Random) -> Decision:
        count = len(self.labels)
        if self.up_to is not None:
            return tuple(generator.choices(range(count), k=generator.randint(1, self.up_to) if count else 0))
        return tuple(generator.sample(range(count), count)) if self.is_order else generator.randrange(count)

    def nudged(self, decision: Decision, generator: random.Random) -> Decision:
        """A near number, any other option, or the order with one option moved, added or dropped."""
        if isinstance(decision, int):
            near = min(max(decision + generator.choice((-2, -1, -1, 1, 1, 2)), 0), len(self.labels) - 1)
            return near if self.is_numeric and generator.random() < 0.7 else self.random_decision(generator)
        order = list(decision)
        drops, adds = generator.choice(((True, False), (False, True), (True, True))) if self.up_to else (True, True)
        moved = order.pop(generator.randrange(len(order))) if drops and order else None
        if adds and self.labels:
            added = generator.randrange(len(self.labels)) if moved is None else moved
            order.insert(generator.randint(0, len(order)), added)
        return tuple(order[: self.up_to])

    def describe(self, decision: Decision) -> str:
        if isinstance(decision, int):
            return self.labels[decision]
        return ", ".join(self.labels[at] for at in decision) or "nothing"


def applies(choice: Choice, made: Candidate) -> bool:
    return choice.within is None or made.get(choice.within[0]) == choice.within[1]


def pairs_in(order: Sequence[int]) -> set[tuple[int, int]]:
    """Each two options of which the first comes before the second somewhere."""
    return set(itertools.combinations(order, 2))


class Choices:
    """Each comes after the one that it is within."""

    def __init__(self, choices: Sequence[Choice] = ()) -> None:
        self.choices = list(choices)

    def candidate(self, decide: Callable[[Choice], Decision]) -> Candidate:
        made: Candidate = {}
        for choice in self.choices:
            if applies(choice, made):
                made[choice.name] = decide(choice)
        return made

    def completed(self, decisions: Candidate) -> Candidate:
        """Those of the decisions that apply here, and what is written for any that are missing."""
        return self.candidate(lambda choice: decisions.get(choice.name, choice.written))

    def random_candidate(self, generator: random.Random) -> Candidate:
        return self.candidate(lambda choice: choice.random_decision(generator))

    def neighbour(self, candidate: Candidate, generator: random.Random) -> Candidate:
        changed = generator.choice([choice for choice in self.choices if choice.name in candidate])
        return self.completed(candidate | {changed.name: changed.nudged(candidate[changed.name], generator)})

    @property
    def written(self) -> Candidate:
        return self.completed({})

    @property
    def size(self) -> int:
        """How many candidates there are, those that a `require` rules out too."""
        under: dict[tuple[str, Decision] | None, int] = {}
        for choice in reversed(self.choices):
            ways = choice.size if choice.is_order else sum(under.get((choice.name, n), 1) for n in range(choice.size))
            under[choice.within] = under.get(choice.within, 1) * ways
        return under.get(None, 1)

    def __iter__(self) -> Iterator[Candidate]:
        """Later choices change fastest, so that neighbours share their first steps."""
        made: Candidate = {}
        open_choices: list[tuple[int, Iterator[Decision]]] = []
        following = 0
        while True:
            for position in range(following, len(self.choices)):
                if applies(self.choices[position], made):
                    open_choices.append((position, self.choices[position].decisions()))
                    made[self.choices[position].name] = next(open_choices[-1][1])
            yield dict(made)
            while open_choices and (decision := next(open_choices[-1][1], None)) is None:
                del made[self.choices[open_choices.pop()[0]].name]
            if not open_choices or decision is None:
                return
            following = open_choices[-1][0] + 1
            made[self.choices[following - 1].name] = decision

    def describe(self, candidate: Candidate) -> dict[str, str]:
        return {
            choice.name: choice.describe(candidate[choice.name]) for choice in self.choices if choice.name in candidate
        }
