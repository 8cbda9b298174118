"""Places in users' files, and the errors that point at them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from attrs import field, frozen

EXCERPT_WIDTH = 120


@frozen(eq=False)
class Source:
    """A file's name and text."""

    name: str
    text: str = field(repr=False)


class Location(NamedTuple):
    """A character offset in a source. Line and column are worked out only when shown."""

    source: Source
    offset: int = 0
    layer: str = ""
    """The layer of an imported model that an op came from, such as `encoder.layer.0.output.dense`."""

    @staticmethod
    def of_file(name: str) -> Location:
        """The start of a file whose text is not at hand."""
        return Location(Source(name, ""))

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The line, cut to a readable width, with the word here underlined. It names an invisible character."""
        text = self.source.text
        start = self.offset - min(self.column - 1, EXCERPT_WIDTH // 2)
        line = text[start : start + EXCERPT_WIDTH].partition("\n")[0].rstrip()
        shown = "".join(c if c.isprintable() else " " for c in line)
        invisible = [
            f"  column {self.column + at - self.offset} has the invisible U+{ord(c):04X} {unicodedata.name(c)}"
            for at, c in enumerate(line, start)
            if unicodedata.category(c) == "Cf"
        ][:1]
        if not shown.strip():
            return invisible
        indent = self.offset - start
        end = indent + 1
        while end < len(shown) and (shown[end].isalnum() or shown[end] in "_."):
            end += 1
        number = str(self.line)
        return [f"  {number} | {shown}", f"  {' ' * len(number)} | {' ' * indent}{'^' * (end - indent)}", *invisible]


UNKNOWN = Location.of_file("<generated>")


class Note(NamedTuple):
    """A second place that explains an error."""

    location: Location
    message: str


class Error(Exception):
    """Anything we refuse: where, why, and what to do about it."""

    def __init__(
        self, message: str, location: Location = UNKNOWN, notes: Iterable[Note] = (), help: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.notes = list(notes)
        self.help = help

    def __str__(self) -> str:
        lines = [f"{self.location}: error: {self.message}", *self.location.excerpt()]
        if self.location.layer:
            lines.append(f"  in the layer {self.location.layer!r}")
        lines += [f"  {note.location}: {note.message}" for note in self.notes]
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)


class Refusal(Error):
    """A rewrite that cannot be shown to keep the results. Its location is in the payload."""
