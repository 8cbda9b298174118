"""Edits of whole tokens and lines. More of them get past the parser than edits of bytes do."""

from __future__ import annotations

import random
import re
from collections import defaultdict
from collections.abc import Iterable

_TOKEN = re.compile(r'\w+<[^<>\n]*>|"[^"\n]*"|-?\d[\w.]*|[%@^#!]?[\w.$]+|->|\s+|.', re.S)
_EDGE_CASES = (
    *("0", "1", "-1", "2", "7", "64", "4294967296", "9223372036854775807", "-9223372036854775808", "9" * 30),
    *("1.0e999", "0x7F", '""', '"\\00"', "[]", "[[]]", "{}", "()", "?", "*", "\x00", "\t", "é", "²", "٣"),
)


def _kind(token: str) -> str:
    if token[-1] == ">" or re.fullmatch(r"[su]?i\d+|b?f\d+|index", token):
        return "type"
    return "number" if token.lstrip("-")[:1].isdigit() else "word" if token[0].isalpha() else token[0]


class Mutator:
    def __init__(self, texts: Iterable[str], words: Iterable[str]) -> None:
        texts = list(texts)
        self.tokens = sorted({*words, *_EDGE_CASES, *(token for text in texts for token in _TOKEN.findall(text))})
        self._lines = sorted({line for text in texts for line in text.splitlines(keepends=True)})
        self._by_kind: dict[str, list[str]] = defaultdict(list)
        for token in self.tokens:
            self._by_kind[_kind(token)].append(token)

    def mutate(self, text: str, generator: random.Random) -> str:
        by_line = generator.random() < 0.15
        parts = (text.splitlines(keepends=True) if by_line else _TOKEN.findall(text)) or ["\n"]
        weights = [10 if any(map(str.isalnum, part)) else 1 for part in parts]  # punctuation is soon refused
        (at,) = generator.choices(range(len(parts)), weights)
        old, anything = parts[at], generator.choice(self._lines if by_line else self.tokens)
        similar = generator.choice(self._by_kind.get(_kind(old), self.tokens))
        nearby = generator.choice([part for part in parts if _kind(part) == _kind(old)])
        inside = re.sub(r"\d+x?|\?", lambda found: generator.choice([found[0], "", "0", "1x", "?x", "[2]x"]), old)
        new = generator.choice([similar, similar, nearby, inside, anything, generator.choice(_EDGE_CASES)])
        match generator.randrange(6):
            case 0 | 3:  # everywhere, so that a value and its uses still agree
                parts = [new if part == old else part for part in parts]
            case 1:
                del parts[at : at + generator.randint(1, 4)]
            case 2:
                parts.insert(at, generator.choice([new, f"{new}, ", f"{old}, ", old]))
            case _:
                parts[at] = new
        return "".join(parts)
