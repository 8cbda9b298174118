"""Two runs of the statements of a loop nest, as sets of integers in isl.

Each atom of a sum is a variable, held to what `bounds.py` knows of it. What is not affine stays free, which only adds
points. An atom that the nest computes has one variable for each of the two runs.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

import islpy as isl

from payload_ir.analysis.bounds import PayloadProver
from payload_ir.analysis.touches import Lane
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.symbolic.indices import linear

Points = isl.Set
GaveUp = isl.Error

_MAX_OPERATIONS = 300_000  # of isl's own, for one question
_MAX_ATOMS = 48  # that one set is told the definitions of
_MAX_CHOICES = 16  # that a bound is split into


class Run(enum.Enum):
    SOURCE = enum.auto()
    SINK = enum.auto()


class Polyhedra:
    def __init__(self, roots: Sequence[Operation]) -> None:
        self._roots, self._prover = roots, PayloadProver()
        self._context = isl.Context()
        self._context.set_max_operations(_MAX_OPERATIONS)
        self.everything = isl.Set.universe(isl.Space.params_alloc(self._context, 0))
        self._variables: dict[Hashable, isl.PwAff] = {}
        self._sums: dict[tuple[Linear, Run], isl.PwAff] = {}
        self._definitions: dict[tuple[Hashable, Run], tuple[Points, list[Hashable]]] = {}
        self._closures: dict[Hashable, Points] = {}
        self._domains: dict[Hashable, Points] = {}

    def start_question(self) -> None:
        """From now on, isl may take so many operations before it raises `GaveUp`."""
        self._context.reset_operations()

    def gap(self, source: Linear, sink: Linear) -> isl.PwAff:
        """A sum in the sink's run, less one in the source's."""
        return self._sum(sink, Run.SINK).sub(self._sum(source, Run.SOURCE))

    def extremes(self, gap: isl.PwAff, points: Points) -> tuple[int | None, int | None]:
        values = gap.intersect_domain(points)
        least, most = (end.to_python() if end.is_int() else None for end in (values.min_val(), values.max_val()))
        return least, most

    def defined(self, forms: Iterable[Linear], run: Run) -> Points:
        """Where the atoms of these sums are what the payload makes them."""
        given = tuple(dict.fromkeys(atom for form in forms for atom in form.terms))
        if (given, run) not in self._closures:
            atoms, points = list(given), self.everything
            for atom in atoms:
                definition, mentioned = self._definition(atom, run)
                points = points.intersect(definition)
                if len(atoms) < _MAX_ATOMS:
                    atoms += [other for other in mentioned if other not in atoms]
            self._closures[given, run] = points
        return self._closures[given, run]

    def domain(self, op: Operation, run: Run, subscripts: Sequence[Linear] = ()) -> Points:
        """Where the loops and conditions around an op let it run, and its subscripts are `defined`."""
        key = op.block, run, frozenset(atom for subscript in subscripts for atom in subscript.terms)
        if key not in self._domains:
            points, forms, inner = self.everything, list(subscripts), op
            for outer in op.ancestors():
                if outer.has(Trait.ISOLATED):
                    break
                if is_loop(outer):
                    forms += map(Linear.atom, Loop(outer).counters)
                elif (guard := guard_of(outer)) is not None:
                    holds, read = self._all_hold(guard.facts, run)
                    is_taken = inner.block in outer.regions[0].blocks
                    if is_taken or guard.is_complete:
                        points = points.intersect(holds if is_taken else holds.complement())
                        forms += read
                inner = outer
            self._domains[key] = points.intersect(self.defined(forms, run))
        return self._domains[key]

    def never_meet(self, a: Linear, b: Linear) -> bool:
        """A quick test that spares isl the neighbouring elements of an unrolled body."""
        return a.terms == b.terms and a.constant != b.constant and not any(map(self._varies, a.terms))

    def _number(self, number: int) -> isl.Val:
        return isl.Val(str(number), context=self._context)

    def _sum(self, form: Linear, run: Run) -> isl.PwAff:
        if (form, run) not in self._sums:
            terms = (self._variable(atom, run).scale_val(self._number(weight)) for atom, weight in form.terms.items())
            constant = isl.PwAff.val_on_domain(self.everything, self._number(form.constant))
            self._sums[form, run] = reduce(isl.PwAff.add, terms, constant)
        return self._sums[form, run]

    def _variable(self, atom: Hashable, run: Run) -> isl.PwAff:
        key = atom, run if self._varies(atom) else None
        if key not in self._variables:
            name = isl.Id(f"v{len(self._variables)}", context=self._context)
            self._variables[key] = isl.PwAff.param_on_domain_id(self.everything, name)
        return self._variables[key]

    def _varies(self, atom: Hashable) -> bool:
        values = (leaf[0] if isinstance(leaf, tuple) else leaf for leaf in Linear.atom(atom).leaves())
        return any(not isinstance(value, Value) or root.contains(value) for value in values for root in self._roots)

    def _all_hold(self, facts: Iterable[Linear], run: Run, are_bounds: bool = False) -> tuple[Points, list[Linear]]:
        """Where no sum is negative, and the sums that say so. `i < min(a, b)` is two of them, which needs no cases."""
        pending, plain = list(facts), list[Linear]()
        while pending:
            fact = pending.pop()
            for atom, weight in fact.terms.items() if len(pending) + len(plain) < _MAX_CHOICES else ():
                known = self._prover.facts(atom)
                if known.cases and (known.ceilings if weight > 0 else known.floors):
                    cases = [case.substitute(_unwrapped) if are_bounds else case for case in known.cases]
                    pending += (fact + (case - Linear.atom(atom)) * weight for case in cases)
                    break
            else:
                plain.append(fact)
        return self._none_negative(plain, run), plain

    def _none_negative(self, facts: Iterable[Linear], run: Run) -> Points:
        return reduce(isl.Set.intersect, (self._sum(fact, run).nonneg_set() for fact in facts), self.everything)

    def _definition(self, atom: Hashable, run: Run) -> tuple[Points, list[Hashable]]:
        """What is known of one atom, and the others that this mentions."""
        if (atom, run) not in self._definitions:
            itself, known = Linear.atom(atom), self._prover.facts(atom)
            facts, cases = [*known.floors, *known.ceilings], known.cases
            if isinstance(atom, Lane):
                facts = [itself, atom.count - 1 - itself]
            elif isinstance(atom, Nonlinear) and atom.kind == "mod" and (atom.right.as_constant or 0) > 0:
                cases = [atom.left - atom.left // atom.right * atom.right]
            if isinstance(atom, Value) and atom.op is None and facts:
                points, facts = self._all_hold(_range_of(atom), run, are_bounds=True)
            else:
                points = self._none_negative(facts, run)
            if cases:
                points = points.intersect(reduce(isl.Set.union, (self._sum(itself - c, run).zero_set() for c in cases)))
            self._definitions[atom, run] = points, [other for form in (*facts, *cases) for other in form.terms]
        return self._definitions[atom, run]


def _unwrapped(leaf: Hashable) -> Linear:
    return linear(leaf) if isinstance(leaf, Value) else Linear.atom(leaf)


def _range_of(counter: Value) -> list[Linear]:
    assert counter.block.op is not None
    span = Loop(counter.block.op).ranges[counter.position]
    done, step = Linear.atom(counter) - linear(span.lower), linear(span.step).as_constant or 1
    on_step = [done // step * step - done] if step > 1 else []
    return [done, linear(span.upper) - 1 - Linear.atom(counter), *on_step]
