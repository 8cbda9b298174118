"""The marks on a function's arguments that bind its callers."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr, DictionaryAttr
from payload_ir.core.ir import Operation

COPY_ON_ENTRY = "payload.copy_on_entry"
"""A unit attribute, on a buffer argument that was a tensor and that the function writes."""
NO_ALIAS = "llvm.noalias"
"""A unit attribute, on a buffer argument that shares no memory with any other."""


def copied_on_entry(function: Operation) -> set[int]:
    return marked(function, COPY_ON_ENTRY)


def marked(function: Operation, mark: str) -> set[int]:
    """The positions of the arguments that have the mark."""
    listed = function.find("arg_attrs", ArrayAttr)
    return {
        position
        for position, attributes in enumerate(listed.items if listed else ())
        if isinstance(attributes, DictionaryAttr) and mark in dict(attributes.entries)
    }
