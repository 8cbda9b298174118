"""Schedules from files, with the files that they include."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from attrs import evolve

from payload_ir.support.errors import Error, Location, Note, Source
from payload_ir.support.files import read_source
from transform_script.language import text_writer
from transform_script.language import tree as t
from transform_script.language.text import read_text

LIBRARY = Path(__file__).parents[1] / "library"
MAX_INCLUDES = 200
Libraries = Sequence[str | os.PathLike[str]]
_SPELLINGS = {".yaml": "yaml", ".yml": "yaml", ".mlir": "mlir"}


def spelling_of(path: str | os.PathLike[str]) -> str:
    return _SPELLINGS.get(Path(path).suffix.lower(), "text")


def _statements(source: Source, spelling: str, included: Collection[str], may_be_library: bool = False) -> t.Block:
    # A lone CR ends a line too, or else the first comment would swallow the whole schedule.
    source = Source(source.name, io.StringIO(source.text, newline=None).read())
    if spelling == "yaml":
        from transform_script.language.yaml_reader import read_yaml

        return read_yaml(source)
    if spelling == "mlir":
        from transform_script.language.upstream import read_upstream

        return read_upstream(source, included, may_be_library)
    return read_text(source)


def write_schedule(schedule: t.Schedule, spelling: str) -> str:
    """As YAML if that is the spelling, and otherwise as text."""
    if spelling == "yaml":
        from transform_script.language.yaml_writer import write_yaml

        return write_yaml(schedule)
    return text_writer.write_text(schedule) or "# no steps\n"


def load_schedule(path: str | os.PathLike[str], libraries: Libraries = ()) -> t.Schedule:
    source = read_source(path, t.MAX_SCHEDULE_BYTES)
    if not source.text.strip():  # more likely lost than meant
        raise Error("this schedule is empty", Location(source), help="write a step in it, or a comment")
    return read_schedule(source, spelling_of(path), libraries)


def read_schedule(source: Source, spelling: str = "text", libraries: Libraries = ()) -> t.Schedule:
    if len(source.text) > t.MAX_SCHEDULE_BYTES:
        raise Error(f"this schedule is larger than the limit of {t.MAX_SCHEDULE_BYTES:,} bytes", Location(source))
    return t.Schedule(after_libraries(source, libraries, partial(_statements, source, spelling)), spelling)


def after_libraries(source: Source, libraries: Libraries, read: Callable[[Collection[str]], t.Block]) -> t.Block:
    """An `include` of each library, then what `read` gives when it is told the names that they define."""
    includes, chain = _Includes(), [Path(source.name)]
    first = tuple(t.Include(os.path.abspath(path), location=Location(source)) for path in libraries)
    body = includes.resolve(first, chain, 1) + includes.resolve(read(includes.defined), chain, 1)
    t.check_nesting(body)
    t.check_names(body)
    return body


def included_files(schedule: t.Schedule) -> set[str]:
    return {statement.file for statement in t.walk(schedule.body) if isinstance(statement, t.Include)}


def moved(block: t.Block, origin: Path, folder: Path) -> t.Block:
    """The statements of a file in `origin`, for a file in `folder`: they include the same files from there."""

    def move(statement: t.Statement) -> t.Statement:
        if not isinstance(statement, t.Include):
            return t.with_blocks(statement, [moved(body, origin, folder) for body in t.blocks_of(statement)])
        if origin == folder or os.path.isabs(statement.path) or not os.path.isfile(origin / statement.path):
            return statement
        return evolve(statement, path=Path(os.path.relpath(origin / statement.path, folder)).as_posix())

    return tuple(map(move, block))


class _Includes:
    def __init__(self) -> None:
        self.count = 0
        self.defined: set[str] = set()

    def resolve(self, block: t.Block, chain: list[Path], depth: int) -> t.Block:
        if block and depth > t.MAX_NESTING:
            raise t.too_deep(block[0].location)
        return tuple(
            self._read(statement, chain, depth)
            if isinstance(statement, t.Include)
            else t.with_blocks(statement, [self.resolve(body, chain, depth + 1) for body in t.blocks_of(statement)])
            for statement in block
        )

    def _read(self, include: t.Include, chain: list[Path], depth: int) -> t.Include:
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
            source = read_source(path, t.MAX_SCHEDULE_BYTES)
            body = _statements(source, spelling_of(path), self.defined, may_be_library=True)
            self.defined.update(statement.name for statement in body if isinstance(statement, t.Def))
            return evolve(include, body=self.resolve(body, [*chain, path], depth + 1), file=str(path))
        except Error as error:
            error.notes.append(Note(include.location, "included from here"))
            raise
