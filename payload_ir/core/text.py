"""Lets `str()` give MLIR text, though the printer is in a higher layer."""

from __future__ import annotations

from functools import singledispatch


@singledispatch
def to_text(thing: object) -> str:
    """MLIR text of an op, type, attribute or affine map. `payload_ir.syntax` registers the printers."""
    return repr(thing)


class Printable:
    __slots__ = ()

    def __str__(self) -> str:
        return to_text(self)
