"""Refusing a path in place of what it holds: an easy slip in Python, since the command line takes paths."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error, Location, Source


def check_type(value: object, wanted: type, name: str, remedy: str) -> None:
    if not isinstance(value, wanted):
        message = f"expected a {name}, but got a value of type `{type(value).__name__}`"
        raise Error(message, Location.of_file(f"<{name}>"), help=remedy)


def check_module(module: object) -> None:
    check_type(module, Operation, "module", "make one with `payload_ir.load(path)` or `payload_ir.parse(text)`")


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as missing:
        remedy = f"install it with `pip install 'transform-script[{name}]'`"
        raise Error(f"this needs the extra `[{name}]`: {missing}", Location.of_file(f"<{name}>"), help=remedy) from None


def source_of(text: str, name: str) -> Source:
    check_type(text, str, "string", "decode bytes first, and give a path to `load`")
    return Source(name, text.removeprefix("\ufeff"))
