"""Finding functions and globals by name."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from payload_ir.core.attributes import ArrayAttr, DictionaryAttr, StringAttr, SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation


def name_of(op: Operation) -> str | None:
    name = op.attributes.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def table_of(op: Operation) -> Operation | None:
    """The nearest module, which may be `op` itself."""
    return next((outer for outer in (op, *op.ancestors()) if outer.has(Trait.SYMBOL_TABLE)), None)


def unused_name(op: Operation, stem: str) -> str:
    """The stem or, if the nearest module has that, `stem_0`, `stem_1` and so on."""
    table = table_of(op)
    taken = set(map(name_of, table.body)) if table else set()
    numbered = (f"{stem}_{number}" for number in itertools.count())
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)


def lookup(op: Operation, name: str) -> Operation | None:
    """The symbol in the nearest module."""
    table = table_of(op)
    if table is None:
        return None
    block = table.body
    found = block.symbols.get(name) if block.symbols else None
    if found is None or found.block is not block or name_of(found) != name:
        block.symbols = {symbol: inner for inner in block if (symbol := name_of(inner)) is not None}
        found = block.symbols.get(name)
    return found


def is_private(op: Operation) -> bool:
    return op.find("sym_visibility", StringAttr) == StringAttr("private")


def names_in(op: Operation, but: str | None = None) -> Iterator[str]:
    """The symbols that an op's own attributes refer to, at any depth, leaving out the attribute `but`."""
    pending = [item for name, item in op.attributes.items() if name != but] + ([op.properties] if op.properties else [])
    while pending:
        item = pending.pop()
        if isinstance(item, SymbolRefAttr):
            yield from (item.name, *item.nested)
        elif isinstance(item, ArrayAttr):
            pending += item.items
        elif isinstance(item, DictionaryAttr):
            pending += [value for _, value in item.entries]
