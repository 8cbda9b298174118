"""Affine maps. Their expressions stay as written, so they print back; arithmetic is done on `Linear`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from attrs import frozen

from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.text import Printable


@frozen(cache_hash=True)
class Dim:
    position: int


@frozen(cache_hash=True)
class Symbol:
    position: int


@frozen(cache_hash=True)
class Binary:
    """`kind` is `+`, `*`, `floordiv`, `ceildiv` or `mod`. `a - b` is `a + b * -1`."""

    kind: str
    left: AffineExpr
    right: AffineExpr


AffineExpr = int | Dim | Symbol | Binary


def dim(position: int) -> Linear:
    """Dimension `position`, ready for arithmetic: `AffineMap.of(2, [dim(0) * 2 + dim(1)])`."""
    return Linear.atom(Dim(position))


def flatten(expression: AffineExpr) -> Linear:
    if isinstance(expression, Binary):
        return flatten(expression.left).combine(expression.kind, flatten(expression.right))
    return Linear(expression) if isinstance(expression, int) else Linear.atom(expression)


def _term_order(term: tuple[Hashable, int]) -> tuple[int, int]:
    atom = term[0]
    return (0, atom.position) if isinstance(atom, Dim) else (1, atom.position) if isinstance(atom, Symbol) else (2, 0)


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def unflatten(form: Linear) -> AffineExpr:
    """The expression of a sum over `Dim` and `Symbol`. Its numbers wrap to 64 bits, as its value would."""
    total: AffineExpr | None = None
    for atom, weight in sorted(form.terms.items(), key=_term_order):
        if isinstance(atom, Nonlinear):
            atom = Binary(atom.kind, unflatten(atom.left), unflatten(atom.right))
        assert isinstance(atom, Dim | Symbol | Binary), atom
        term = atom if weight == 1 else Binary("*", atom, _wrapped(weight))
        total = term if total is None else Binary("+", total, term)
    if total is None:
        return _wrapped(form.constant)
    return Binary("+", total, _wrapped(form.constant)) if form.constant else total


@frozen(cache_hash=True)
class AffineMap(Printable):
    dims: int
    symbols: int
    results: tuple[AffineExpr, ...]

    @staticmethod
    def of(dims: int, results: Iterable[Linear | int], symbols: int = 0) -> AffineMap:
        return AffineMap(dims, symbols, tuple(r if isinstance(r, int) else unflatten(r) for r in results))

    @staticmethod
    def projection(dims: int, positions: Iterable[int]) -> AffineMap:
        """The map that picks these dimensions, in this order."""
        return AffineMap(dims, 0, tuple(map(Dim, positions)))

    @staticmethod
    def identity(dims: int) -> AffineMap:
        return AffineMap.projection(dims, range(dims))

    @cached_property
    def forms(self) -> tuple[Linear, ...]:
        """Each result as a sum over `Dim` and `Symbol`."""
        return tuple(map(flatten, self.results))

    @cached_property
    def positions(self) -> tuple[int | None, ...]:
        """For each result, the dimension that it is, or None if it is anything else."""
        return tuple(atom.position if isinstance(atom := form.as_atom, Dim) else None for form in self.forms)

    @cached_property
    def used_dims(self) -> frozenset[int]:
        return frozenset(leaf.position for form in self.forms for leaf in form.leaves() if isinstance(leaf, Dim))

    @property
    def is_identity(self) -> bool:
        return self.positions == tuple(range(self.dims))

    @property
    def is_permutation(self) -> bool:
        return len(self.results) == self.dims and self.is_projected_permutation()

    def is_projected_permutation(self, allow_zeros: bool = False) -> bool:
        """Whether the results are distinct dimensions (or, if allowed, 0)."""
        picked = [p for p, form in zip(self.positions, self.forms, strict=True) if not (allow_zeros and form == 0)]
        return not self.symbols and None not in picked and len(set(picked)) == len(picked)

    def apply(self, inputs: Sequence[Linear | int]) -> list[Linear]:
        """The results for these dimensions followed by these symbols."""

        def input_for(leaf: Hashable) -> Linear | int:
            assert isinstance(leaf, Dim | Symbol)
            return inputs[leaf.position + (self.dims if isinstance(leaf, Symbol) else 0)]

        return [form.substitute(input_for) for form in self.forms]

    def compose(self, inner: AffineMap) -> AffineMap:
        """`self(inner(...))`; `self` has no symbols."""
        return AffineMap.of(inner.dims, self.apply(inner.forms), inner.symbols)

    def inverse(self) -> AffineMap:
        """For a projected permutation: results back to dimensions, with 0 for those it drops."""
        found = {position: i for i, position in enumerate(self.positions)}
        return AffineMap(len(self.results), 0, tuple(Dim(found[d]) if d in found else 0 for d in range(self.dims)))
