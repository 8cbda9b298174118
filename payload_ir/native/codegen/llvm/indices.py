"""Index arithmetic as `Linear` sums over registers, and the facts that make most bounds checks unnecessary."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import INDEX
from payload_ir.native.codegen.llvm.code import Code
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import FALSE, TRUE, Operand, Register
from payload_ir.symbolic.prover import MAX_SIZE, Facts, Prover

_MAX_TERMS = 12  # a longer sum becomes one register, which keeps long chains linear in time
_FACTS_TRIED = 4  # of the first, and of the last, that are known about a register


def register_of(atom: Hashable) -> Register:
    assert isinstance(atom, Register), atom
    return atom


class Indices(Prover):
    """A fact is a sum that is not negative. It is forgotten with the scope that it was learnt in."""

    def __init__(self, code: Code) -> None:
        super().__init__()
        self.code = code
        self.lanes = Lanes(code, INDEX)
        self._facts: dict[tuple[Hashable, bool], list[Linear]] = defaultdict(list)
        self.multiples: dict[Hashable, int] = {}
        """A number that always divides a register."""

    # Sums and registers

    def of(self, register: Operand) -> Linear:
        return Linear.atom(register) if register.number is None else Linear(int(register.number))

    def age(self, atom: Hashable) -> int:
        return register_of(atom).age

    def register(self, form: Linear | int) -> Operand:
        """Terms are added oldest first, so that the part that a loop does not change can leave it."""
        if isinstance(form, int):
            return self.lanes.constant(form)
        total: Operand | None = None
        for atom in sorted(form.terms, key=self.age):
            weight = form.terms[atom]
            term = register_of(atom) if weight == 1 else self.lanes.op("mul", register_of(atom), weight)
            total = term if total is None else self.lanes.op("add", total, term)
        if total is None:
            return self.lanes.constant(form.constant)
        return self.lanes.op("add", total, form.constant) if form.constant else total

    def named(self, form: Linear) -> Linear:
        """The sum as one register, which facts can then be about."""
        return self.of(self.register(form))

    def settled(self, form: Linear) -> Linear:
        """What 64 bits make of the sum. One that is long or may wrap is named: facts are about true integers."""
        is_short = len(form.terms) <= _MAX_TERMS
        return form if form.as_atom is not None or (is_short and self.fits(form)) else self.named(form)

    def wrapping_product(self, a: Linear, b: Linear) -> Linear:
        """A product that the payload computes, and that may be of any size."""
        if not a.terms or not b.terms:
            return self.settled(a * b)
        product = self.of(self.lanes.op("mul", self.register(a), self.register(b)))
        if self.proves(a) and self.proves(b) and (x := self.highest(a)) is not None:
            y = self.highest(b)
            if y is not None and self.fits(Linear(x * y)):
                self.assume(product, x * y - product)
        return product

    def product(self, *factors: Linear) -> Linear:
        """A product of sizes, strides or subscripts of a buffer, which cannot wrap."""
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
        if self.fits(a + b - 1):
            return self.floordiv(a + b - 1, b)
        return self.floordiv(a, b) + self.minimum(self.mod(a, b), Linear(1))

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
                base = self._common_base(*pair)
                chosen = self.lanes.intrinsic(intrinsic, *(self.register(each - base) for each in pair))
                self.multiples[chosen] = math.gcd(*(self.multiple(each - base) for each in pair))
                best = base + self.of(chosen)
                self.assume(*((bound - best) * sign for bound in pair))
                a, b = (self.lowest(bound * sign) for bound in pair)
                if a is not None and b is not None:
                    self.assume(best * sign - min(a, b))
        return best

    def _common_base(self, a: Linear, b: Linear) -> Linear:
        """What to count two sums from, if they lie whole steps from it: a loop to either then has no short trip."""
        base = Linear(a.constant, {atom: weight for atom, weight in a.terms.items() if b.terms.get(atom) == weight})
        step = math.gcd(self.multiple(a - base), self.multiple(b - base))
        gains = step > math.gcd(self.multiple(a), self.multiple(b))
        return base if gains and self.fits(a - base) and self.fits(b - base) else Linear()

    def nonlinear(self, term: Nonlinear, left: Linear, right: Linear) -> Linear:
        operators = {"*": self.wrapping_product, "floordiv": self.floordiv, "ceildiv": self.ceildiv, "mod": self.mod}
        return operators[term.kind](left, right)

    # Facts

    def assume(self, *facts: Linear) -> None:
        for fact in facts:
            for atom, weight in fact.terms.items():
                known = self._facts[atom, weight > 0]
                if fact not in known[-_FACTS_TRIED:]:
                    known.append(fact)
                    self.code.on_leave(known.pop)

    def assume_sizes(self, sizes: Iterable[Linear]) -> None:
        for size in sizes:
            self.assume(size, MAX_SIZE - size)

    def facts(self, atom: Hashable) -> Facts:
        return Facts(self._about(atom, 1), self._about(atom, -1), multiple=self.multiples.get(atom, 1))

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

    def at_most(self, a: Linear | int, b: Linear | int) -> Operand:
        """The condition `a <= b`, which is TRUE if that is certain."""
        left, right = Linear() + a, Linear() + b
        if self.proves(right - left):
            return TRUE
        if not (right - left).terms:
            return FALSE
        shift = left.constant if left.terms else 0  # an index from data plus one might wrap
        return self.lanes.compare("sle", self.register(left - shift), self.register(right - shift))
