"""Tokens, read straight from the text, since what counts as one depends on the op."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from payload_ir.support.errors import Error, Location, Source
from payload_ir.syntax.limits import MAX_NESTING

T = TypeVar("T")

SPACE = r"[\s\0]*+(?://[^\n\r]*+[\s\0]*+)*+"


def token(pattern: str) -> re.Pattern[str]:
    """For `Scanner.match`: the pattern, and the space and comments after it."""
    return re.compile(f"(?:{pattern}){SPACE}")


class _Literals(dict[str, Callable[[str, int], re.Match[str] | None]]):
    """The `match` of each symbol or whole word."""

    def __missing__(self, text: str) -> Callable[[str, int], re.Match[str] | None]:
        self[text] = token(re.escape(text) + r"(?![\w$.])" * text[-1].isalnum()).match
        return self[text]


_LITERALS = _Literals()
_SPACE = token("")
_WORD = token(r"([A-Za-z_][\w$.]*)")
_INTEGER = token(r"(-?0x[0-9a-fA-F]{1,1000})|(-?[0-9]{1,1000})")
_STRING = token(r'"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"')
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_FOUND = re.compile(r"[\w%@^#!$.]{1,40}|.", re.S)
_BRACKET = re.compile(r'->|>=|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|[<>()\[\]{}]')


class Scanner:
    """`position` is always at the start of a token."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.position = self.depth = self.deepest = 0
        self.advance(0)

    def advance(self, end: int) -> None:
        found = _SPACE.match(self.text, end)
        self.position = found.end() if found else end

    @property
    def location(self) -> Location:
        return Location(self.source, self.position)

    def error(self, message: str, position: int | None = None, help: str | None = None) -> Error:
        return Error(message, Location(self.source, self.position if position is None else position), help=help)

    def expected(self, what: str) -> Error:
        found = _FOUND.match(self.text, self.position)
        if found is None:
            return self.error(f"expected {what}, but the file ends here", help="check that the file is complete")
        return self.error(f"expected {what}, not `{found[0] if found[0].isprintable() else ascii(found[0])}`")

    def descend(self, levels: int = 1) -> None:
        self.depth += levels
        if self.depth > self.deepest:
            self.deepest = self.depth
            if self.depth > MAX_NESTING:
                raise self.error(f"the payload nests more than {MAX_NESTING} levels deep")

    def at(self, symbol: str) -> bool:
        return self.text.startswith(symbol, self.position)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take a pattern that `token` made."""
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def peek_word(self) -> str | None:
        found = _WORD.match(self.text, self.position)
        return found[1] if found else None

    def accept(self, literal: str) -> bool:
        """Take a symbol, or a whole word."""
        found = _LITERALS[literal](self.text, self.position)
        if found is None:
            return False
        self.position = found.end()
        return True

    def expect(self, *literals: str) -> None:
        for literal in literals:
            found = _LITERALS[literal](self.text, self.position)
            if found is None:
                raise self.expected(f"`{literal}`")
            self.position = found.end()

    def word(self, what: str = "a name") -> str:
        if found := self.match(_WORD):
            return found[1]
        raise self.expected(what)

    def integer(self) -> int:
        if found := self.match(_INTEGER):
            return int(found[1], 16) if found[1] else int(found[2])
        raise self.expected("an integer")

    def raw_string(self) -> str:
        if found := self.match(_STRING):
            return found[1]
        raise self.expected("a string that ends on its line")

    def string(self) -> str:
        start, raw = self.position, self.raw_string()

        def unescape(escape: re.Match[bytes]) -> bytes:
            if len(escape[1]) == 1 and escape[1] not in _ESCAPED:
                raise self.error("this string has an unknown escape", start)
            return _ESCAPED.get(escape[1]) or bytes.fromhex(escape[1].decode())

        if "\\" not in raw:
            return raw
        return _ESCAPE.sub(unescape, raw.encode(errors="surrogatepass")).decode(errors="surrogateescape")

    def bracketed(self) -> str:
        """The text between the bracket here and its partner."""
        start, depth = self.position, 0
        if not self.text.startswith(("<", "(", "[", "{"), start):
            raise self.expected("a bracket")
        for found in _BRACKET.finditer(self.text, start):
            depth += (found[0] in "<([{") - (found[0] in ">)]}")
            if depth == 0:
                self.advance(found.end())
                return self.text[start + 1 : found.start()]
        raise self.error("this bracket is never closed")

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def listed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """Items between brackets, separated by commas; there may be none."""
        self.expect(opening)
        self.descend()
        items = [] if self.at(closing) else self.separated(item)
        self.depth -= 1
        self.expect(closing)
        return items
