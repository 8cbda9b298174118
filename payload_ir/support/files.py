"""Reading a user's text file."""

from __future__ import annotations

import os
import sys
from tempfile import SpooledTemporaryFile
from typing import BinaryIO

from payload_ir.support.errors import Error, Location, Source

_BYTECODE_MAGIC = b"ML\xefR"
_SNIFFED_BYTES = 4096
_CHUNK_BYTES = 16 << 20


def _read_stream(stream: BinaryIO, limit: int) -> bytes | None:
    """None if it goes on past the limit. A long one waits on disk until that is known."""
    with SpooledTemporaryFile(4 * _CHUNK_BYTES) as spool:
        while chunk := stream.read(_CHUNK_BYTES):
            spool.write(chunk)
            if spool.tell() > limit:
                return None
        spool.seek(0)
        return spool.read()


def read_source(path: str | os.PathLike[str], limit: int) -> Source:
    """The UTF-8 text of a file of at most `limit` bytes; `-` is standard input."""
    is_piped = os.fspath(path) == "-"
    name = "<stdin>" if is_piped else os.fspath(path)
    here = Location.of_file(name)
    try:
        with open(sys.stdin.fileno() if is_piped else path, "rb", closefd=not is_piped) as file:
            size = os.fstat(file.fileno()).st_size
            data = None if size > limit else file.read(size) if size else _read_stream(file, limit)
    except OSError as failure:
        raise Error(f"cannot read this file: {failure.strerror}", here) from None
    if data is None:
        raise Error(f"this file is larger than the limit of {limit:,} bytes", here)
    if data.startswith(_BYTECODE_MAGIC):
        raise Error("this is MLIR bytecode, not text", here, help="turn it into text with `mlir-opt FILE -o TEXT.mlir`")
    if b"\0" in data[:_SNIFFED_BYTES]:
        raise Error("this is a binary file, not UTF-8 text", here, help="if it is text, save it as UTF-8")
    try:
        return Source(name, data.decode("utf-8-sig"))
    except UnicodeDecodeError as failure:
        before = failure.object[: failure.start].decode()
        raise Error(
            "this is not UTF-8 text", Location(Source(name, before), len(before)), help="save it as UTF-8"
        ) from None
