"""The one engine for bounds on integers. Whoever uses it says what is known of each atom.

A query replaces the latest atom of a sum by what bounds it, until a number is left: Fourier-Motzkin elimination along
one path at a time. So `i + min(6, n - i) - n` becomes `i + (n - i) - n`, which is 0. Sums are read as true integers;
`fits` tells whether a machine word holds the same number.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from payload_ir.core.linear import Linear

WORD = range(-(1 << 63), 1 << 63)
"""The values of an `index`."""
MAX_SIZE = 1 << 48
"""No dimension of a buffer is longer than the address space."""

_STEPS = 256  # atoms that one query looks at
_DEPTH = 48  # and how many of them it follows in a row


class Facts(NamedTuple):
    """What is known of an atom. Floors and ceilings are sums that are not negative, and bound it from that side."""

    floors: Sequence[Linear] = ()
    ceilings: Sequence[Linear] = ()
    cases: Sequence[Linear] = ()
    """It equals one of these, if there are any."""
    multiple: int = 1
    """A number that divides it."""


def _with_atom_as(form: Linear, atom: Hashable, value: Linear) -> Linear:
    others = {other: weight for other, weight in form.terms.items() if other != atom}
    return Linear(form.constant, others).plus(value, form.terms[atom])


class Prover(ABC):
    def __init__(self) -> None:
        self._steps = _STEPS
        self._depth = 0
        self._in_words = False

    @abstractmethod
    def facts(self, atom: Hashable) -> Facts: ...

    @abstractmethod
    def age(self, atom: Hashable) -> Any:
        """A key that sorts an atom after those that it is computed from."""

    def word(self, atom: Hashable) -> range | None:
        """The values that its type allows, which are too many to be of use except to `fits`."""
        return WORD

    def proves(self, fact: Linear) -> bool:
        """Whether the sum is certain not to be negative."""
        bound = self.lowest(fact, 0)
        return bound is not None and bound >= 0

    def lowest(self, form: Linear, enough: float = math.inf) -> int | None:
        """A number that the sum is never below. The search stops at one that is `enough`."""
        return self._query(form, enough, in_words=False) if form.terms else form.constant

    def highest(self, form: Linear) -> int | None:
        bound = self.lowest(-form)
        return None if bound is None else -bound

    def fits(self, form: Linear) -> bool:
        """Whether computing the sum in 64 bits is certain to give its true value."""
        for signed, least in ((form, WORD[0]), (-form, -WORD[-1])):
            bound = self._query(signed, least, in_words=True)
            if bound is None or bound < least:
                return False
        return True

    def multiple(self, form: Linear) -> int:
        """A number that always divides the sum. It is 0 if the sum is."""
        return math.gcd(form.constant, *(weight * self.facts(atom).multiple for atom, weight in form.terms.items()))

    def floors_without(self, form: Linear, varies: Callable[[Hashable], bool]) -> Iterator[Linear]:
        """Sums that `form` is never below, and in which no atom `varies`. Those that take few steps come first."""
        found = [form]
        for floor in itertools.islice(found, _STEPS):
            atom = max(filter(varies, floor.terms), key=self.age, default=None)
            if atom is None:
                yield floor
            else:
                found += [rest for rest, scale, _ in self._eliminations(floor, atom, ()) if scale == 1]

    def descend(self, levels: int = 1) -> bool:
        """Take a step of the current query, unless it has gone on too long. If so, `ascend` afterwards."""
        if self._depth == 0:
            self._steps = _STEPS
        if self._steps <= 0 or self._depth >= _DEPTH:
            return False
        self._steps -= 1
        self._depth += levels
        return True

    def ascend(self, levels: int = 1) -> None:
        self._depth -= levels

    def _query(self, form: Linear, enough: float, in_words: bool) -> int | None:
        outer, self._in_words = self._in_words, in_words
        bound = self._lowest(form, enough, ())
        self._in_words = outer
        return bound

    def _lowest(self, form: Linear, enough: float, used: tuple[int, ...]) -> int | None:
        if not form.terms:
            return form.constant
        if not self.descend():
            return None
        bound = self._eliminate(form, enough, used)
        if bound is not None and bound < enough:
            bound += (form.constant - bound) % (self.multiple(form - form.constant) or 1)
        self.ascend()
        return bound

    def _eliminate(self, form: Linear, enough: float, used: tuple[int, ...]) -> int | None:
        atom = max(form.terms, key=self.age) if len(form.terms) > 1 else next(iter(form.terms))
        weight, best = form.terms[atom], None
        eliminations = self._eliminations(form, atom, used)
        for rest, scale, fact in eliminations:
            bound = self._lowest(rest, (enough - 1) * scale + 1 if scale > 1 else enough, (*used, id(fact)))
            if bound is not None and (best is None or -(-bound // scale) > best):
                best = -(-bound // scale)
                if best >= enough:
                    return best
        if not eliminations and (cases := self.facts(atom).cases):
            best = self._least_case([_with_atom_as(form, atom, case) for case in cases], enough, used)
        if self._in_words and (best is None or best < enough) and (word := self.word(atom)):
            return self._lowest(_with_atom_as(form, atom, Linear(word[0 if weight > 0 else -1])), enough, used)
        return best

    def _eliminations(self, form: Linear, atom: Hashable, used: tuple[int, ...]) -> list[tuple[Linear, int, Linear]]:
        """For each fact that bounds the atom: a sum without it that `scale * form` is never below. Short ones first."""
        weight, facts = form.terms[atom], self.facts(atom)
        found = []
        for fact in facts.floors if weight > 0 else facts.ceilings:
            if id(fact) not in used:
                scale = abs(fact.terms[atom])
                found.append(((form * scale).plus(fact, -abs(weight)), scale, fact))
        return sorted(found, key=lambda step: len(step[0].terms)) if found[1:] else found

    def _least_case(self, cases: Sequence[Linear], enough: float, used: tuple[int, ...]) -> int | None:
        bounds = []
        for case in cases:
            if (bound := self._lowest(case, enough, used)) is None:
                return None
            bounds.append(bound)
        return min(bounds, default=None)
