"""Index arithmetic as `Linear` sums over registers, and the facts that make most bounds checks unnecessary."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from payload_ir.core.attributes import wrap
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import INDEX
from payload_ir.native.codegen.llvm.code import Code
from payload_ir.native.codegen.llvm.lanes import Lanes

_MAX_TERMS = 12  # a longer sum becomes one register, which keeps long chains linear in time
_MAX_STEPS = 120  # of one proof
_FACTS_TRIED = 4  # of the first, and of the last, that are known about a register


def _age(atom: Hashable) -> int:
    return int(str(atom)[2:])


class Indices:
    """A fact is a sum that is not negative. It is forgotten with the scope that it was learnt in."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.lanes = Lanes(code, INDEX)
        self._facts: dict[tuple[Hashable, bool], list[Linear]] = defaultdict(list)

    # Sums and registers

    def of(self, register: str) -> Linear:
        return Linear.atom(register) if register[0] == "%" else Linear(int(register))

    def register(self, form: Linear | int) -> str:
        """Terms are added oldest first, so that the part that a loop does not change can leave it."""
        if isinstance(form, int):
            return self.lanes.constant(form)
        total: str | None = None
        for atom in sorted(form.terms, key=_age):
            weight = form.terms[atom]
            term = str(atom) if weight == 1 else self.lanes.op("mul", str(atom), weight)
            total = term if total is None else self.lanes.op("add", total, term)
        if total is None:
            return self.lanes.constant(form.constant)
        return self.lanes.op("add", total, form.constant) if form.constant else total

    def named(self, form: Linear) -> Linear:
        """The sum as one register, which facts can then be about."""
        return self.of(self.register(form))

    def settled(self, form: Linear) -> Linear:
        """The sum, wrapped as 64 bits are, and short."""
        if len(form.terms) > _MAX_TERMS or any(abs(weight) >> 62 for weight in form.terms.values()):
            return self.named(form)
        return Linear(wrap(form.constant, INDEX), form.terms) if abs(form.constant) >> 62 else form

    def product(self, *factors: Linear) -> Linear:
        total = Linear(1)
        for factor in factors:
            if total.terms and factor.terms:
                varying = total - total.constant
                atom = self.of(self.lanes.op("mul", self.register(varying), self.register(factor)))
                if self.proves(varying) and self.proves(factor):
                    self.assume(atom)
                total = atom + factor * total.constant
            else:
                total *= factor
        return total

    def floordiv(self, a: Linear, b: Linear) -> Linear:
        """`b` is positive."""
        lanes, divisor = self.lanes, b.as_constant
        if divisor is not None and (exact := a // divisor).is_linear:
            return exact
        x, y = self.register(a), self.register(b)
        if self.proves(a):
            quotient = self.of(lanes.op("udiv", x, y))
            self.assume(quotient)
        else:
            sign = lanes.op("ashr", x, 63)
            quotient = self.of(lanes.op("xor", lanes.op("udiv", lanes.op("xor", x, sign), y), sign))
        if divisor is not None:
            self.assume(a - quotient * divisor, quotient * divisor + divisor - 1 - a)
        return quotient

    def ceildiv(self, a: Linear, b: Linear) -> Linear:
        return self.floordiv(a + b - 1, b)

    def mod(self, a: Linear, b: Linear) -> Linear:
        rest = a - self.product(self.floordiv(a, b), b)
        if b.terms:
            rest = self.named(rest)
            self.assume(rest, b - 1 - rest)
        return rest

    def minimum(self, *forms: Linear) -> Linear:
        return self._extreme("smin", 1, forms)

    def maximum(self, *forms: Linear) -> Linear:
        return self._extreme("smax", -1, forms)

    def _extreme(self, intrinsic: str, sign: int, forms: Sequence[Linear]) -> Linear:
        best = forms[0]
        for form in forms[1:]:
            if self.proves((best - form) * sign):
                best = form
            elif not self.proves((form - best) * sign):
                pair = best, form
                best = self.of(self.lanes.intrinsic(intrinsic, *map(self.register, pair)))
                self.assume(*((bound - best) * sign for bound in pair))
                a, b = (self.lowest(bound * sign) for bound in pair)
                if a is not None and b is not None:
                    self.assume(best * sign - min(a, b))
        return best

    def nonlinear(self, term: Nonlinear, left: Linear, right: Linear) -> Linear:
        operators = {"*": self.product, "floordiv": self.floordiv, "ceildiv": self.ceildiv, "mod": self.mod}
        return operators[term.kind](left, right)  # type: ignore[operator, no-any-return]

    # Facts

    def assume(self, *facts: Linear) -> None:
        for fact in facts:
            for atom, weight in fact.terms.items():
                known = self._facts[atom, weight > 0]
                if fact not in known[-_FACTS_TRIED:]:
                    known.append(fact)
                    self.code.on_leave(known.pop)

    def facts_among(self, atoms: Iterable[Hashable]) -> Iterator[Linear]:
        """What is known of these registers alone."""
        among = dict.fromkeys(atoms)
        for atom in among:
            for sign in (1, -1):
                yield from (fact for fact in self._about(atom, sign) if fact.terms.keys() <= among.keys())
                if (bound := self.lowest(Linear.atom(atom) * sign)) is not None:
                    yield Linear.atom(atom) * sign - bound

    def _about(self, atom: Hashable, sign: int) -> list[Linear]:
        known = self._facts[atom, sign > 0]
        return known if len(known) <= 2 * _FACTS_TRIED else known[:_FACTS_TRIED] + known[-_FACTS_TRIED:]

    def _lower_bounds(self, form: Linear) -> Iterator[int]:
        """Fourier-Motzkin elimination, youngest register first."""
        pending: list[tuple[Linear, int, tuple[int, ...]]] = [(form, 1, ())]
        for _ in range(_MAX_STEPS):
            if not pending:
                return
            rest, scale, used = pending.pop()
            if not rest.terms:
                yield -(-rest.constant // scale)
                continue
            atom = max(rest.terms, key=_age)
            weight = rest.terms[atom]
            steps = [
                (rest * abs(fact.terms[atom]) - fact * abs(weight), scale * abs(fact.terms[atom]), (*used, id(fact)))
                for fact in reversed(self._about(atom, weight))
                if id(fact) not in used
            ]
            pending += sorted(steps, key=lambda step: -len(step[0].terms))

    def proves(self, fact: Linear) -> bool:
        return any(bound >= 0 for bound in self._lower_bounds(fact)) if fact.terms else fact.constant >= 0

    def lowest(self, form: Linear) -> int | None:
        return max(self._lower_bounds(form), default=None)

    def highest(self, form: Linear) -> int | None:
        bound = self.lowest(-form)
        return None if bound is None else -bound

    def at_most(self, a: Linear | int, b: Linear | int) -> str:
        """The condition `a <= b`, which is "true" if that is certain."""
        left, right = Linear() + a, Linear() + b
        if self.proves(right - left):
            return "true"
        if not (right - left).terms:
            return "false"
        shift = left.constant if left.terms else 0  # an index from data plus one might wrap
        return self.lanes.compare("sle", self.register(left - shift), self.register(right - shift))
