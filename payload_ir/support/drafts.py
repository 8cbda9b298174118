"""Writing a file so that it is replaced only by a complete one."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".draft-"


@contextmanager
def draft_of(path: str) -> Iterator[Path]:
    """Where to write what is to become `path`."""
    if os.path.isdir(path) or os.path.basename(path) in ("", ".", ".."):  # `new/` is a folder's name
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=DRAFT_PREFIX) as folder:
        draft = Path(folder, target.name)
        if target.exists():
            target.open("ab").close()  # a read-only file stays as it is
            draft.touch()
            shutil.copymode(target, draft)
        yield draft
