"""Writing results. A file is replaced only by a complete one."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from payload_ir.support.errors import Error, Location

STANDARD = "-"


def check_apart(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over an input that is another kind of file."""
    for path in inputs:
        if (
            output
            and path
            and STANDARD not in (output, path)
            and os.path.isfile(path)
            and os.path.realpath(output) == os.path.realpath(path)
        ):
            raise click.UsageError(f"the output would replace the input {path}")


def names_a_folder(path: str) -> bool:
    """`new/` does, even if there is no such folder."""
    return os.path.isdir(path) or os.path.basename(path) in ("", ".", "..")


def write_output(path: str, contents: str | bytes) -> None:
    write_outputs({path: contents})


def write_outputs(files: Mapping[str, str | bytes]) -> None:
    """None is replaced until all are written."""
    with ExitStack() as drafts:
        for path, contents in files.items():
            data = contents.encode(errors="surrogateescape") if isinstance(contents, str) else contents
            drafts.enter_context(_reporting(path))
            if path == STANDARD:
                sys.stdout.flush()
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                drafts.enter_context(_draft(path)).write_bytes(data)


@contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as failure:
        name = "<stdout>" if path == STANDARD else path
        raise Error(f"cannot write this file: {failure.strerror}", Location.of_file(name)) from None


@contextmanager
def _draft(path: str) -> Iterator[Path]:
    """Where to write what becomes `path` on success."""
    if names_a_folder(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as folder:
        draft = Path(folder, target.name)
        if target.exists():
            target.open("ab").close()  # a read-only file stays as it is
            draft.touch()
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
