"""Writing results. A file is replaced only by a complete one."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from payload_ir.support.drafts import draft_of
from payload_ir.support.errors import Error, Location

STANDARD = "-"


def check_outputs(*outputs: str | None, inputs: Iterable[str | None] = (), updated: str | None = None) -> None:
    """Refuse an output that is an input, is another output or cannot be written. A command asks before it works.

    `updated` is one more input. The first output is a new version of it, and so may take its place.
    """
    read = {_identity(path): path for path in inputs if path}
    written: dict[Hashable, str] = {}
    for position, path in enumerate(outputs):
        if position == 1 and updated:
            read[_identity(updated)] = updated
        if path is None or path == STANDARD or _is_stream(path):
            continue
        if (file := _identity(path)) in read:
            name = "<stdin>" if read[file] == STANDARD else read[file]
            raise click.UsageError(f"the output {path} would replace the input {name}")
        if file in written:
            raise click.UsageError(f"the outputs {written[file]} and {path} must be different files")
        written[file] = path
    for path in written.values():
        with _reporting(path), draft_of(path) as draft:
            draft.touch()


def check_is_ours(path: str, start: str) -> None:
    """An output that the user did not name replaces only a file that begins as ours do."""
    if os.path.isfile(path):
        with _reporting(path), open(path, encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(start)) != start:
                message = "this file would be replaced, and transform-script did not write it"
                raise Error(message, Location.of_file(path), help="move it, or give `-o` another name")


def _identity(path: str) -> Hashable:
    """Equal for all the names of one file, or of one that is yet to be made."""
    try:
        status = os.stat(0 if path == STANDARD else path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_stream(path: str) -> bool:
    """A device or a pipe, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def write_output(path: str, contents: str | bytes) -> None:
    write_outputs({path: contents})


def write_outputs(files: Mapping[str, str | bytes]) -> None:
    """None is replaced until all are written."""
    with ExitStack() as stack:
        drafts = {}
        for path, contents in files.items():
            data = contents.encode(errors="surrogateescape") if isinstance(contents, str) else contents
            with _reporting(path):
                if path == STANDARD:
                    sys.stdout.flush()
                    sys.stdout.buffer.write(data)
                    sys.stdout.buffer.flush()
                elif _is_stream(path):
                    Path(path).write_bytes(data)
                else:
                    drafts[path] = stack.enter_context(draft_of(path))
                    drafts[path].write_bytes(data)
        for path, draft in drafts.items():
            with _reporting(path):
                draft.replace(os.path.realpath(path))


@contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as failure:
        name = "<stdout>" if path == STANDARD else path
        raise Error(f"cannot write this file: {failure.strerror}", Location.of_file(name)) from None
