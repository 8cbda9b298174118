"""Reading a user's text file."""

from __future__ import annotations

import os
import sys

from payload_ir.core.errors import Error, Location, Source

_BYTECODE_MAGIC = b"ML\xefR"
_SNIFFED_BYTES = 4096


def read_source(path: str | os.PathLike[str], limit: int) -> Source:
    """The UTF-8 text of a file of at most `limit` bytes; `-` is standard input."""
    is_piped = os.fspath(path) == "-"
    name = "<stdin>" if is_piped else os.fspath(path)
    here, too_large = Location.of_file(name), f"this file is larger than the limit of {limit:,} bytes"
    try:
        with open(sys.stdin.fileno() if is_piped else path, "rb", closefd=not is_piped) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise Error(too_large, here)
            data = file.read(size or limit + 1)
    except OSError as failure:
        raise Error(f"cannot read this file: {failure.strerror}", here) from None
    if len(data) > limit:
        raise Error(too_large, here)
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
