"""Finding functions and globals by name."""

from __future__ import annotations

from payload_ir.core.attributes import StringAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation


def name_of(op: Operation) -> str | None:
    name = op.attributes.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def lookup(op: Operation, name: str) -> Operation | None:
    """The symbol in the nearest module, which may be `op` itself."""
    table = next((outer for outer in (op, *op.ancestors()) if outer.has(Trait.SYMBOL_TABLE)), None)
    if table is None:
        return None
    block = table.body
    found = block.symbols.get(name) if block.symbols else None
    if found is None or found.block is not block or name_of(found) != name:
        block.symbols = {symbol: inner for inner in block if (symbol := name_of(inner)) is not None}
        found = block.symbols.get(name)
    return found
