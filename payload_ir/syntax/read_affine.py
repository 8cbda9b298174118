"""Affine maps and integer sets."""

from __future__ import annotations

from payload_ir.core.affine import AffineExpr, AffineMap, Binary, Dim, Symbol, flatten
from payload_ir.syntax.limits import MAX_AFFINE_TERMS
from payload_ir.syntax.scanner import Scanner


def read_map(scanner: Scanner) -> AffineMap:
    """`(d0)[s0] -> (d0 + s0)`"""
    dims = scanner.listed("(", scanner.word, ")")
    symbols = scanner.listed("[", scanner.word, "]") if scanner.at("[") else []
    names: dict[str, AffineExpr] = {name: Dim(i) for i, name in enumerate(dims)}
    names |= {name: Symbol(i) for i, name in enumerate(symbols)}
    if len(names) != len(dims) + len(symbols):
        raise scanner.error("this map uses one name twice")
    scanner.expect("->")
    results = scanner.listed("(", lambda: _Expression(scanner, names).sum(), ")")
    return AffineMap(len(dims), len(symbols), tuple(results))


def _negated(expression: AffineExpr) -> AffineExpr:
    return -expression if isinstance(expression, int) else Binary("*", expression, -1)


def _has_dims(expression: AffineExpr) -> bool:
    return any(isinstance(leaf, Dim) for leaf in flatten(expression).leaves())


class _Expression:
    def __init__(self, scanner: Scanner, names: dict[str, AffineExpr]) -> None:
        self.scanner, self.names, self.terms = scanner, names, 0

    def sum(self) -> AffineExpr:
        total = self.product()
        while True:
            if self.scanner.accept("+"):
                total = Binary("+", total, self.product())
            elif self.scanner.accept("-"):
                total = Binary("+", total, _negated(self.product()))
            else:
                return total

    def product(self) -> AffineExpr:
        scanner, left = self.scanner, self.atom()
        while kind := next((k for k in ("*", "floordiv", "ceildiv", "mod") if scanner.accept(k)), None):
            start, right = scanner.position, self.atom()
            if not isinstance(right, int) and _has_dims(right) and (kind != "*" or _has_dims(left)):
                raise scanner.error(f"this is not affine: `{kind}` needs a constant or a symbol here", start)
            left = Binary(kind, left, right)
        return left

    def atom(self) -> AffineExpr:
        scanner = self.scanner
        self.terms += 1
        if self.terms > MAX_AFFINE_TERMS:
            raise scanner.error(f"this affine expression has more than {MAX_AFFINE_TERMS} terms")
        if scanner.accept("-"):
            return _negated(self.atom())
        if scanner.accept("("):
            inner = self.sum()
            scanner.expect(")")
            return inner
        word = scanner.peek_word()
        if word is None:
            return scanner.integer()
        if word not in self.names:
            raise scanner.error(f"`{word}` is no dimension or symbol of this map")
        return self.names[scanner.word()]
