"""The file that holds a kernel. docs/saved-kernels.md describes its format, which later releases must go on reading."""

from __future__ import annotations

import json
import mmap
import os
import struct
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from payload_ir.call_convention.parameters import Agreement, Axis, Parameter, Sharing
from payload_ir.call_convention.prototype import Prototype
from payload_ir.native import targets
from payload_ir.native.executable import Data, Failure, Import, Needs
from payload_ir.native.runtime.places import PlaceTable, location_at
from payload_ir.support.errors import Error, Location

VERSION = 1
_MAGIC = b"\x89TSKERN\n"
_PREAMBLE = struct.Struct("<8sQQQ16s")  # the magic, the version, the file's size, the header's, and the checksum
_PAGE = 4096
_AGAIN = "compile the payload and save it again"


class Saved(NamedTuple):
    prototype: Prototype
    needs: Needs
    code: bytes


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    from payload_ir.support.drafts import draft_of

    here = Location.of_file(os.fspath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error("cannot write a kernel to a folder, a pipe or a device", here, help="give the name of a file")
    try:
        with draft_of(os.fspath(path)) as draft:
            with draft.open("wb") as file:
                checksum, header, sections = xxh3_128(), *_encoded(saved)
                file.seek(_PREAMBLE.size)
                for part in (header, bytes(-(_PREAMBLE.size + len(header)) % _PAGE), *sections):
                    file.write(part)
                    checksum.update(part)
                size = file.tell()
                file.seek(0)
                file.write(_PREAMBLE.pack(_MAGIC, VERSION, size, len(header), checksum.digest()))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(os.path.realpath(path))
    except OSError as failure:
        raise Error(f"cannot write this file: {failure.strerror}", here) from None


def read(path: str | os.PathLike[str]) -> Saved:
    """Its globals are views of the mapped file."""
    here = Location.of_file(os.fspath(path))
    try:
        with open(path, "rb") as file:
            preamble = file.read(_PREAMBLE.size)
            if len(preamble) < _PREAMBLE.size or not preamble.startswith(_MAGIC):
                raise Error("this is not a saved kernel", here, help="give a file that `kernel.save` wrote")
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as failure:
        raise Error(f"cannot read this file: {failure.strerror}", here) from None
    _, version, size, header_size, checksum = _PREAMBLE.unpack(preamble)
    if version != VERSION:
        message = f"this kernel's format has version {version}, and this release reads only version {VERSION}"
        raise Error(message, here, help=f"upgrade transform-script, or {_AGAIN}")
    if size != len(whole):
        raise Error(f"this kernel is damaged: it has {len(whole):,} bytes, not {size:,}", here, help=_AGAIN)
    end = _PREAMBLE.size + header_size
    try:
        if xxh3_128(whole[_PREAMBLE.size :]).digest() != checksum:
            raise ValueError
        header = json.loads(bytes(whole[_PREAMBLE.size : end]))
        saved = _decoded(header, whole[end + -end % _PAGE :])
    except (ValueError, LookupError, TypeError):
        raise Error("this kernel is damaged: it has changed since it was saved", here, help=_AGAIN) from None
    if header["system"] != sys.platform:
        raise Error(f"this kernel was compiled for {header['system']}, not {sys.platform}", here, help=_AGAIN)
    if lacking := targets.lacking(saved.needs.architecture, saved.needs.features):
        message = f"this kernel was compiled for {saved.needs.cpu}, and this processor lacks {', '.join(lacking)}"
        raise Error(message, here, help=f"compile it with `cpu={targets.host().cpu!r}`, or an older processor's name")
    return saved


# Each field is spelt out below, so that renaming one in the code cannot change the format.


def _encoded(saved: Saved) -> tuple[bytes, list[bytes | memoryview]]:
    """The header, and the sections that follow it."""
    prototype, needs, code = saved
    sections: list[bytes | memoryview] = [code]
    end, globals, places = len(code), [], PlaceTable()
    for data in needs.data:
        start = None
        if data.contents:
            start = end + -end % min(data.alignment, _PAGE)
            sections += [bytes(start - end), data.contents]
            end = start + data.size
        globals.append([data.symbol, start, data.size, data.alignment, data.is_variable])
    sharing = prototype.sharing
    header = {
        "system": sys.platform,
        "architecture": needs.architecture,
        "cpu": needs.cpu,
        "features": needs.features,
        "code_bytes": len(code),
        "arena_bytes": needs.arena_bytes,
        "workspace_bytes": needs.workspace_bytes,
        "uses_heap": needs.uses_heap,
        "uses_pool": needs.uses_pool,
        "globals": globals,
        "imports": [[name, places.number(location)] for name, location in needs.imports],
        "failures": [[message, places.number(location)] for message, location in needs.failures],
        "name": prototype.name,
        "place": places.number(prototype.location),
        "parameters": list(map(_parameter_data, prototype.parameters)),
        "results": list(map(_parameter_data, prototype.results)),
        "buffers": prototype.buffers,
        "agreements": [[a.axis, a.other, a.op_name, places.number(a.location)] for a in prototype.agreements],
        "written": sharing.written,
        "apart": sharing.apart,
        "unchanging": sharing.unchanging,
        "entangled": sharing.entangled,
        "may_be_same": sharing.may_be_same,
        "model": prototype.model,
        "places": places.rows(),
    }
    return json.dumps(header, separators=(",", ":")).encode(), sections


def _decoded(header: dict[str, Any], body: memoryview) -> Saved:
    places = header["places"]
    agreements = [
        Agreement(Axis(*axis), other if isinstance(other, int) else Axis(*other), name, location_at(places[place]))
        for axis, other, name, place in header["agreements"]
    ]
    may_be_same = tuple((first, second) for first, second in header.get("may_be_same", ()))
    prototype = Prototype(
        name=header["name"],
        location=location_at(places[header["place"]]),
        parameters=list(map(_parameter, header["parameters"])),
        results=list(map(_parameter, header["results"])),
        buffers=header["buffers"],
        agreements=agreements,
        sharing=Sharing(header["written"], header["apart"], header["unchanging"], header["entangled"], may_be_same),
        model=header["model"],
    )
    needs = Needs(
        cpu=header["cpu"],
        architecture=header["architecture"],
        features=header["features"],
        data=[
            Data(symbol, size, None if start is None else body[start : start + size], alignment, is_variable)
            for symbol, start, size, alignment, is_variable in header["globals"]
        ],
        failures=_Failures(header["failures"], places),
        arena_bytes=header["arena_bytes"],
        workspace_bytes=header["workspace_bytes"],
        uses_heap=header["uses_heap"],
        uses_pool=header["uses_pool"],
        imports=[Import(name, location_at(places[place])) for name, place in header.get("imports", ())],
    )
    return Saved(prototype, needs, bytes(body[: header["code_bytes"]]))


def _parameter_data(parameter: Parameter) -> dict[str, object]:
    return {
        "type": parameter.type,
        "dtype": parameter.dtype.name,
        "shape": parameter.shape,
        "is_scalar": parameter.is_scalar,
        "is_bf16": parameter.is_bf16,
        "is_exact": parameter.is_exact,
        "is_copied": parameter.is_copied,
        "limits": parameter.limits,
    }


def _parameter(data: dict[str, Any]) -> Parameter:
    return Parameter(
        type=data["type"],
        dtype=np.dtype(data["dtype"]),
        shape=tuple(data["shape"]),
        is_scalar=data["is_scalar"],
        is_bf16=data["is_bf16"],
        is_exact=data["is_exact"],
        is_copied=data["is_copied"],
        limits=data["limits"],
    )


class _Failures(Sequence[Failure]):
    """A model has thousands, so each is made only when it happens."""

    def __init__(self, rows: Sequence[tuple[str, int]], places: Sequence[Any]) -> None:
        self._rows, self._places = rows, places

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: Any) -> Any:
        message, place = self._rows[number]
        return Failure(message, location_at(self._places[place]))
