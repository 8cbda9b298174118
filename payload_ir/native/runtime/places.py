"""Locations for a saved kernel's messages, which must do without the payload's text."""

from __future__ import annotations

from payload_ir.support.errors import EXCERPT_WIDTH, Location, Source

Row = tuple[str, int, int, str, int, str]
"""The file, the line, the column, a piece of the line, the column at which that starts, and the model's layer."""


class PlaceTable:
    def __init__(self) -> None:
        self._numbers: dict[Location, int] = {}

    def number(self, location: Location) -> int:
        return self._numbers.setdefault(location, len(self._numbers))

    def rows(self) -> list[Row]:
        """By number. Lines are counted in one pass over each text, which may be very long."""
        rows: dict[Location, Row] = {}
        reached: dict[Source, tuple[int, int]] = {}
        for location in sorted(self._numbers, key=lambda location: location.offset):
            (offset, line), text = reached.get(location.source, (0, 1)), location.source.text
            line += text.count("\n", offset, location.offset)
            reached[location.source] = location.offset, line
            before = min(location.column - 1, EXCERPT_WIDTH // 2)
            piece = text[location.offset - before : location.offset - before + EXCERPT_WIDTH].partition("\n")[0]
            rows[location] = location.file, line, location.column, piece, location.column - before, location.layer
        return [rows[location] for location in self._numbers]


def location_at(row: Row) -> Location:
    file, line, column, piece, start, layer = row
    return Location(Source(file, "\n" * (line - 1) + " " * (start - 1) + piece), line + column - 2, layer)
