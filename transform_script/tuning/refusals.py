"""What refusals teach: the candidates that would be refused for the same reason."""

from __future__ import annotations

from collections.abc import Sequence

from transform_script.tuning.choices import Candidate, pairs_in

Fact = tuple[str, int, int | None]
"""A choice with its option, or with two options of which the first comes before the second.

The second is negative, as `~option`, if it is left out.
"""


def facts_of(candidate: Candidate, sizes: dict[str, int]) -> set[Fact]:
    """`sizes` has the number of options of each order."""
    facts: set[Fact] = set()
    for name, decision in candidate.items():
        if isinstance(decision, int):
            facts.add((name, decision, None))
            continue
        facts.update((name, *pair) for pair in pairs_in(decision))
        absent = set(range(sizes[name])).difference(decision)
        facts.update((name, option, ~other) for option in decision for other in absent)
    return facts


class Refusals:
    """Whatever is true of some valid candidate is no cause by itself. What is left of a refused one's facts is."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes = sizes
        self._harmless: set[Fact] = set()
        self._causes: set[frozenset[Fact]] = set()

    def learn_valid(self, candidate: Candidate) -> None:
        facts = facts_of(candidate, self._sizes)
        if not facts <= self._harmless:
            self._harmless |= facts
            self._causes = {cause - facts for cause in self._causes if cause - facts}

    def learn_hazards(self, hazards: Sequence[Fact]) -> None:
        """Each would be refused, though none need have been yet."""
        self._causes.update(frozenset([fact]) for fact in set(hazards) - self._harmless)

    def learn_refused(self, candidate: Candidate, blamed: Sequence[tuple[str, int]]) -> None:
        """Of an order, only the place of the refused option counts, or only that against the option that it blames."""
        facts = facts_of(candidate, self._sizes) - self._harmless
        for order in self._sizes:
            named = [option for name, option in blamed if name == order]
            if named[1:] and (order, named[1], named[0]) in facts:
                facts = {(order, named[1], named[0])}
                break
            facts -= {fact for fact in facts if fact[0] == order and named and named[0] not in fact[1:]}
        if facts:
            self._causes.add(frozenset(facts))

    def rule_out(self, candidate: Candidate) -> bool:
        facts = facts_of(candidate, self._sizes) if self._causes else set()
        return any(cause <= facts for cause in self._causes)
