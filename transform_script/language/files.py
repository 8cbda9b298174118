"""Schedules from files, with the files that they include."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from payload_ir.core.errors import Error, Location, Note, Source
from payload_ir.core.files import read_source
from transform_script.language import text_writer
from transform_script.language import tree as t
from transform_script.language.text import read_text

LIBRARY = Path(__file__).parents[1] / "library"
MAX_INCLUDES = 200
_SPELLINGS = {".yaml": "yaml", ".yml": "yaml", ".mlir": "mlir"}


def spelling_of(path: str | os.PathLike[str]) -> str:
    return _SPELLINGS.get(Path(path).suffix.lower(), "text")


def _reader(spelling: str) -> Callable[[Source], t.Block]:
    if spelling == "yaml":
        from transform_script.language.yaml_reader import read_yaml

        return read_yaml
    if spelling == "mlir":
        from transform_script.language.upstream import read_upstream

        return read_upstream
    return read_text


def write_schedule(schedule: t.Schedule, spelling: str) -> str:
    """As YAML if that is the spelling, and otherwise as text."""
    if spelling == "yaml":
        from transform_script.language.yaml_writer import write_yaml

        return write_yaml(schedule)
    return text_writer.write_text(schedule) or "# no steps\n"


def load_schedule(path: str | os.PathLike[str]) -> t.Schedule:
    source = read_source(path, t.MAX_SCHEDULE_BYTES)
    if not source.text.strip():  # more likely lost than meant
        raise Error("this schedule is empty", Location(source), help="write a step in it, or a comment")
    return read_schedule(source, spelling_of(path))


def read_schedule(source: Source, spelling: str = "text") -> t.Schedule:
    if len(source.text) > t.MAX_SCHEDULE_BYTES:
        raise Error(f"this schedule is larger than the limit of {t.MAX_SCHEDULE_BYTES:,} bytes", Location(source))
    body = _Includes().resolve(_reader(spelling)(source), [Path(source.name)])
    t.check_nesting(body)
    return t.Schedule(body, spelling)


class _Includes:
    def __init__(self) -> None:
        self.count = 0

    def resolve(self, block: t.Block, chain: list[Path]) -> t.Block:
        return tuple(
            self._read(statement, chain)
            if isinstance(statement, t.Include)
            else t.with_blocks(statement, [self.resolve(body, chain) for body in t.blocks_of(statement)])
            for statement in block
        )

    def _read(self, include: t.Include, chain: list[Path]) -> t.Include:
        places = [chain[-1].parent / include.path, LIBRARY / include.path.removeprefix("lib/")]
        path = next((place for place in places if os.path.isfile(place)), None)
        if path is None:
            shipped = ", ".join(f"lib/{file.name}" for file in sorted(LIBRARY.glob("*.tfs")))
            remedy = f"give a path from this file's folder, or one of {shipped}"
            raise Error(f"there is no file `{include.path}` to include", include.location, help=remedy)
        if path.resolve() in [earlier.resolve() for earlier in chain]:
            cycle = " -> ".join(file.name for file in (*chain, path))
            raise Error(
                f"these files include each other: {cycle}", include.location, help="move what they share to a third"
            )
        self.count += 1
        if self.count > MAX_INCLUDES:
            raise Error(f"this passes the limit of {MAX_INCLUDES} includes", include.location)
        try:
            body = _reader(spelling_of(path))(read_source(path, t.MAX_SCHEDULE_BYTES))
            return evolve(include, body=self.resolve(body, [*chain, path]))
        except Error as error:
            error.notes.append(Note(include.location, "included from here"))
            raise
