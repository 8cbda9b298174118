"""Affine maps and integer sets."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.core.affine import AffineExpr, AffineMap, Binary, Dim, Symbol, flatten, unflatten
from payload_ir.core.attributes import IntegerSetAttr
from payload_ir.syntax.limits import MAX_AFFINE_TERMS
from payload_ir.syntax.scanner import Scanner

Leaf = Callable[[], AffineExpr | None]
"""Reads a dimension or a symbol, if one is next."""


def _read_names(scanner: Scanner) -> tuple[int, int, Leaf]:
    """`(d0)[s0]`"""
    dims = scanner.listed("(", scanner.word, ")")
    symbols = scanner.listed("[", scanner.word, "]") if scanner.at("[") else []
    names: dict[str, AffineExpr] = {name: Dim(i) for i, name in enumerate(dims)}
    names |= {name: Symbol(i) for i, name in enumerate(symbols)}
    if len(names) != len(dims) + len(symbols):
        raise scanner.error("this map uses one name twice")

    def leaf() -> AffineExpr | None:
        word = scanner.peek_word()
        if word is not None and word not in names:
            raise scanner.error(f"`{word}` is no dimension or symbol of this map")
        return None if word is None else names[scanner.word()]

    return len(dims), len(symbols), leaf


def read_map(scanner: Scanner) -> AffineMap:
    """`(d0)[s0] -> (d0 + s0)`"""
    dims, symbols, leaf = _read_names(scanner)
    scanner.expect("->")
    return AffineMap(dims, symbols, tuple(scanner.listed("(", lambda: read_expression(scanner, leaf), ")")))


def read_set(scanner: Scanner) -> IntegerSetAttr:
    """`(d0)[s0] : (d0 - 1 >= 0, d0 <= s0, d0 mod 2 == 0)`"""
    dims, symbols, leaf = _read_names(scanner)

    def constraint() -> tuple[AffineExpr, bool]:
        left = read_expression(scanner, leaf)
        relation = next((each for each in (">=", "<=", "==") if scanner.accept(each)), None)
        if relation is None:
            raise scanner.expected("`>=`, `<=` or `==`")
        right = read_expression(scanner, leaf)
        more, less = (right, left) if relation == "<=" else (left, right)
        return more if less == 0 else unflatten(flatten(more) - flatten(less)), relation == "=="

    scanner.expect(":")
    forms, equations = zip(*scanner.listed("(", constraint, ")") or [(0, True)], strict=True)
    return IntegerSetAttr(AffineMap(dims, symbols, forms), equations)


def read_expression(scanner: Scanner, leaf: Leaf) -> AffineExpr:
    return _Expression(scanner, leaf).sum()


def _negated(expression: AffineExpr) -> AffineExpr:
    if isinstance(expression, Binary) and expression.kind == "*" and isinstance(expression.right, int):
        return Binary("*", expression.left, -expression.right)
    return -expression if isinstance(expression, int) else Binary("*", expression, -1)


def _has_dims(expression: AffineExpr) -> bool:
    return any(isinstance(leaf, Dim) for leaf in flatten(expression).leaves())


class _Expression:
    def __init__(self, scanner: Scanner, leaf: Leaf) -> None:
        self.scanner, self.leaf, self.terms = scanner, leaf, 0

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
        return self.leaf() or scanner.integer()
