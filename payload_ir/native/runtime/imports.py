"""Finding the code of the functions that a payload only declares, in what the caller gives and nowhere else."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from payload_ir.native.executable import Import
from payload_ir.support.errors import Error, Location

Link = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a shared library, or the address or the ctypes function for each name."""
Links = Link | Sequence[Link]


class Resolved(NamedTuple):
    addresses: dict[str, int]
    owners: list[object]
    """The addresses are good for as long as these live."""


def resolve(imports: Sequence[Import], links: Links) -> Resolved:
    """The first link that has a name gives it."""
    given = links if isinstance(links, list | tuple) else [links]
    sources, resolved = list(map(_opened, given)), Resolved({}, [])
    for each in imports:
        functions = (_find(source, each.name) for source in sources)
        function = next((function for function in functions if function is not None), None)
        if function is None:
            raise not_linked(each)
        resolved.addresses[each.symbol] = _address(each, function)
        resolved.owners.append(function)
    return resolved


def not_linked(missing: Import) -> Error:
    message = f"cannot call `@{missing.name}`, which has no body and is in nothing that was linked"
    return Error(message, missing.location, help="give its shared library with `--link` or `link=`, or use `build`")


def _opened(link: object) -> Mapping[str, Any] | ctypes.CDLL:
    if isinstance(link, Mapping):
        return link
    if not isinstance(link, str | os.PathLike):
        raise Error(
            f"cannot link a `{type(link).__name__}`", help="give a library's path, or a dict from names to code"
        )
    path = os.path.abspath(link)  # the loader would search for a bare name elsewhere
    try:
        return ctypes.CDLL(path)
    except OSError as failure:
        message = f"cannot load this library: {str(failure).removeprefix(f'{path}: ')}"
        raise Error(message, Location.of_file(os.fspath(link)), help="make one with `cc -shared -fPIC`") from None


def _find(source: Mapping[str, Any] | ctypes.CDLL, name: str) -> object:
    try:
        return source[name]
    except (KeyError, AttributeError):
        return None


def _address(wanted: Import, function: Any) -> int:
    is_pointer = isinstance(function, ctypes._CFuncPtr | ctypes.c_void_p)  # type: ignore[attr-defined]
    address = ctypes.cast(function, ctypes.c_void_p).value if is_pointer else function
    if type(address) is not int or not 0 < address < 1 << 64:
        remedy = "give a function of a `ctypes.CDLL`, or its address"
        raise Error(f"what was linked as `@{wanted.name}` is not machine code", wanted.location, help=remedy)
    return address
