"""Many locations as text. `str(location)` reads the file up to there, which is slow in a file full of weights."""

from __future__ import annotations

import bisect
import re
from functools import lru_cache

from payload_ir.support.errors import Location, Source


@lru_cache(maxsize=16)
def _line_starts(source: Source) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", source.text))]


def line_of(location: Location) -> int:
    return bisect.bisect(_line_starts(location.source), location.offset)


def place(location: Location) -> str:
    line = line_of(location)
    return f"{location.file}:{line}:{location.offset - _line_starts(location.source)[line - 1] + 1}"
