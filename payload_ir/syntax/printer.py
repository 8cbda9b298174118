"""Ops and regions as text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Protocol, cast

from payload_ir.core.attributes import ArrayAttr, Attribute, Blob, DenseResourceAttr, DictionaryAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import SEGMENT_SIZES, Block, Operation, Region, Value
from payload_ir.core.types import FunctionType
from payload_ir.support.collector import collector_paused
from payload_ir.syntax.templates import MOST_TEMPLATES, pattern_of
from payload_ir.syntax.write_builtin import attribute_text, dictionary_text, name_text, quoted, type_text

_CLOSERS = frozenset(",)]>")
_OPENERS = frozenset("([<")
_HUGGED = _OPENERS | {" "}
_SPACED = (":", "=", "->", ",")


class CustomForm(Protocol):
    """What the printer needs of an op's `syntax`."""

    write: Callable[[Printer, Operation], None]


class _Names:
    """One isolated op's names for values."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def fresh(self, hint: str | None) -> str:
        stem = name = hint or ""
        while not name or name in self.counts:
            number = self.counts[stem] = self.counts.get(stem, -1) + 1
            name = f"{stem}_{number}" if stem else str(number)
        self.counts.setdefault(name, -1)
        return name

    def release(self, name: str, hint: str | None) -> None:
        """Once out of scope, a loop's counter leaves its name to the next, since schedules find loops by it."""
        if name == hint:
            self.counts.pop(name, None)  # a loop may be printed again


class Printer:
    """What `is_bare` has no layers, and no name twice in a function. Stored digests are of such text."""

    def __init__(self, is_bare: bool = False) -> None:
        self._is_bare = is_bare
        self.parts: list[str] = []
        self.write: Callable[[str], None] = self.parts.append
        """Add text as it is."""
        self._indent = "\n"
        self._names = _Names()
        self._values: dict[Value, str] = {}
        self._patterns: dict[Hashable, str] = {}
        self._labels: dict[Block, str] = {}

    def token(self, text: str) -> None:
        """Add text, after a space unless punctuation makes that look wrong."""
        parts, first = self.parts, text[:1]
        while not parts[-1]:
            parts.pop()
        last = parts[-1]
        hugs = first in _CLOSERS or last[-1] in _HUGGED or (first in _OPENERS and not last.endswith(_SPACED))
        parts.append(text if hugs else f" {text}")

    def newline(self) -> None:
        self.write(self._indent)

    def name(self, value: Value) -> str:
        if value not in self._values:
            owner = value.owner
            if isinstance(owner, Operation) and len(owner.results) > 1:
                stem = self._names.fresh(owner.results[0].name)
                self._values.update((result, f"%{stem}#{result.position}") for result in owner.results)
            else:
                self._values[value] = f"%{self._names.fresh(value.name)}"
        return self._values[value]

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def arguments(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {type_text(value.type)}" for value in values)

    def label(self, block: Block) -> str:
        if block not in self._labels and block.region is not None:
            self._labels.update((sibling, f"^bb{number}") for number, sibling in enumerate(block.region.blocks))
        return self._labels[block]

    def attr_dict(self, op: Operation, hidden: Collection[str] = (), keyword: bool = False) -> None:
        if op.attributes and (
            shown := {k: v for k, v in op.attributes.items() if k not in hidden and k != SEGMENT_SIZES}
        ):
            self.write(f"{' attributes' * keyword} {dictionary_text(shown)}")

    def region(self, region: Region, arguments: bool = True, terminators: bool = True) -> None:
        """Without `terminators`, one that has no operands or attributes is left out."""
        self.token("{")
        outer = self._indent
        for block in region.blocks:
            is_entry = block is region.blocks[0]
            if not is_entry or (arguments and (block.arguments or block.first is None)):
                listed = f"({self.arguments(block.arguments)})" if block.arguments else ""
                self.write(f"{outer}{self.label(block)}{listed}:")
            self._indent = outer + "  "
            for op in block:
                if terminators or op.next or op.operands or op.attributes or not op.has(Trait.TERMINATOR):
                    self.write(self._indent)
                    self.operation(op)
            self._indent = outer
        self.write(f"{outer}}}")

    def operation(self, op: Operation) -> None:
        if op.results:
            stem = self.name(op.results[0]).partition("#")[0]
            self.write(f"{stem}:{len(op.results)} = " if len(op.results) > 1 else f"{stem} = ")
        if op.results and not op.regions and not op.successors and op.definition.syntax is not None:
            self._like_earlier(op)
        else:
            self._in_full(op)
        layer = op.location.layer
        if layer and not self._is_bare and (op.parent is None or op.parent.location.layer != layer):
            self.write(f" loc({quoted(layer)})")

    def _like_earlier(self, op: Operation) -> None:
        """Most ops read as an earlier one does, but for their operands' names."""
        names, form = [self.name(operand) for operand in op.operands], op.form()
        if (pattern := self._patterns.get(form)) is not None:
            self.write(pattern.format(*names))
            return
        start = len(self.parts)
        self._in_full(op)
        if len(self._patterns) < MOST_TEMPLATES and (pattern := pattern_of(self.parts[start:], names)) is not None:
            self._patterns[form] = pattern

    def _in_full(self, op: Operation) -> None:
        names = self._names
        if op.regions and op.has(Trait.ISOLATED):
            self._names = _Names()
        if op.definition.syntax is None:
            self.generic(op)
        else:
            is_short = op.name == "builtin.module" or (
                op.name == "func.return" and op.parent and op.parent.name == "func.func"
            )
            self.write(op.name.partition(".")[2] if is_short else op.name)
            cast("CustomForm", op.definition.syntax).write(self, op)
        for counter in op.body.arguments if op.definition.loop and not self._is_bare else ():
            names.release(self._values.get(counter, "")[1:], counter.name)
        self._names = names

    def generic(self, op: Operation) -> None:
        self.write(f"{quoted(op.name)}({self.names(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.label, op.successors))}]")
        if op.properties is not None:
            self.write(f" <{attribute_text(op.properties)}>")
        for number, region in enumerate(op.regions):
            self.write(", " if number else " (")
            self.region(region)
        self.write(")" if op.regions else "")
        if op.attributes:
            self.write(f" {dictionary_text(op.attributes)}")
        type = FunctionType(tuple(value.type for value in op.operands), tuple(value.type for value in op.results))
        self.write(f" : {type_text(type)}")


def _blobs(attributes: Sequence[Attribute]) -> Iterator[Blob]:
    pending = list(attributes)
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, DenseResourceAttr):
            yield attribute.blob
        elif isinstance(attribute, ArrayAttr):
            pending += attribute.items
        elif isinstance(attribute, DictionaryAttr):
            pending += [item for _, item in attribute.entries]


def op_text(root: Operation, is_bare: bool = False) -> str:
    """A whole module comes with its resources."""
    printer = Printer(is_bare)
    with collector_paused():
        printer.operation(root)
    if root.block is None:
        attributes = [item for op in root.walk() for item in (*op.attributes.values(), op.properties) if item]
        entries = [
            f'      {name_text(blob.name)}: "0x{blob.alignment.to_bytes(4, "little").hex()}{blob.data.hex().upper()}"'
            for blob in reversed(dict.fromkeys(_blobs(attributes)))
            if blob.data is not None
        ]
        if entries:
            printer.parts += [
                "\n\n{-#\n  dialect_resources: {\n    builtin: {\n",
                ",\n".join(entries),
                "\n    }\n  }\n#-}",
            ]
        printer.write("\n")
    return "".join(printer.parts)
