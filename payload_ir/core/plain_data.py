"""Attributes that hold what JSON can: None, booleans, numbers, strings, lists and dictionaries."""

from __future__ import annotations

from typing import Any

from payload_ir.core import attributes as a
from payload_ir.core.types import F64, I1


def to_attribute(data: object) -> a.Attribute:
    match data:
        case None:
            return a.UNIT
        case bool():
            return a.TRUE if data else a.FALSE
        case int():
            return a.IntegerAttr(data)
        case float():
            return a.scalar(data, F64)
        case str():
            return a.StringAttr(data)
        case list() | tuple():
            return a.ArrayAttr(tuple(map(to_attribute, data)))
    assert isinstance(data, dict), data
    return a.DictionaryAttr(tuple((key, to_attribute(data[key])) for key in sorted(data)))


def from_attribute(attribute: a.Attribute) -> Any:
    """Attributes of other kinds give None."""
    match attribute:
        case a.IntegerAttr(value, type):
            return bool(value) if type == I1 else value
        case a.FloatAttr() | a.StringAttr():
            return attribute.value
        case a.ArrayAttr(items):
            return [from_attribute(item) for item in items]
        case a.DictionaryAttr(entries):
            return {key: from_attribute(item) for key, item in entries}
    return None
