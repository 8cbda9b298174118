"""A YAML file as nodes that know their places. Scalars stay text, so `on`, `no` and `1e3` are not guessed at."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from payload_ir.support.errors import Error, Location, Note, Source
from transform_script.language import tree as t
from transform_script.steps.navigation import near

QUOTING = 'quote a value that holds a comma, a colon or a bracket, as in `into: "loops[-1]"`'


class _Loader(yaml.SafeLoader):
    """Refuses what nests too deep or grows too large, with aliases written out."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.text)
        self.source = source
        self.depth = 0
        self.measures: dict[Node, tuple[int, int]] = {}  # the size and the height of each finished node

    def peek(self, index: int = 0) -> str:
        """No-break spaces and their kind, as in text pasted from a page, separate. In a string they stay."""
        character: str = self.buffer[self.pointer + index]
        return " " if character > "\x7f" and unicodedata.category(character) == "Zs" else character

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        here, too_deep = (
            Location(self.source, event.start_mark.index),
            f"this nests more than {t.MAX_NESTING} levels deep",
        )
        if getattr(event, "tag", None):
            raise Error("a schedule has no YAML tags", here, help="remove it, or quote a value that starts with `!`")
        if self.depth == t.MAX_NESTING:
            raise Error(too_deep, here)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        assert node is not None
        if not isinstance(event, yaml.AliasEvent):
            self.measures[node] = self._measure(node)
        elif node not in self.measures:
            raise Error("this alias is inside its own anchor", here)
        size, height = self.measures[node]
        if size > t.MAX_SCHEDULE_BYTES:
            message = f"with its aliases written out, this is larger than the limit of {t.MAX_SCHEDULE_BYTES:,} bytes"
            raise Error(message, here, help="use `def` or `repeat` for what is repeated")
        if self.depth + height > t.MAX_NESTING:
            raise Error(too_deep, here)
        return node

    def _measure(self, node: Node) -> tuple[int, int]:
        if isinstance(node, ScalarNode):
            return len(node.value) + 1, 1
        children = node.value if isinstance(node, SequenceNode) else [part for pair in node.value for part in pair]
        measures = [self.measures[child] for child in children]
        return 2 + sum(size for size, _ in measures), 1 + max((height for _, height in measures), default=0)


class Document:
    """The one document of a file, and checked ways to take its nodes apart."""

    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            loader = _Loader(source)
            root = loader.get_node() if loader.check_node() else None
            if loader.check_node():
                place = Location(source, loader.peek_event().start_mark.index)  # type: ignore[no-untyped-call]
                raise Error("a second YAML document starts here", place, help="keep one schedule in a file")
        except yaml.MarkedYAMLError as failure:
            raise self._syntax_error(failure) from None
        except yaml.reader.ReaderError as failure:
            raise Error("YAML does not allow this character", Location(source, failure.position)) from None
        except (ValueError, OverflowError):  # PyYAML's own, for an escape or a directive with too large a number
            raise Error("this is not valid YAML: a number in it is out of range", Location(source)) from None
        if root is None:
            raise Error("this schedule is empty", Location(source), help="write `version: 1` and a list of `steps:`")
        self.root: Node = root

    def _syntax_error(self, failure: yaml.MarkedYAMLError) -> Error:
        here = Location(self.source, failure.problem_mark.index if failure.problem_mark else 0)
        if self.source.text.startswith("\t", here.offset):
            return Error("YAML does not allow a tab here", here, help="use spaces")
        is_inline = "flow" in (failure.context or "") or "mapping values" in (failure.problem or "")
        context = f" ({failure.context})" if failure.context else ""
        remedy = QUOTING if is_inline else "check the indentation and the quotes of this line and the one above"
        return Error(f"this is not valid YAML: {failure.problem}{context}", here, help=remedy)

    def place(self, node: Node) -> Location:
        return Location(self.source, node.start_mark.index)

    def text(self, node: Node, what: str) -> str:
        if not isinstance(node, ScalarNode) or not (node.value or node.style):
            raise Error(f"expected {what} here", self.place(node))
        return str(node.value)

    def items(self, node: Node) -> Sequence[Node]:
        """A list's items. Anything else is a list of itself, and nothing is an empty one."""
        return node.value if isinstance(node, SequenceNode) else [] if is_nothing(node) else [node]

    def entries(self, node: Node, what: str) -> dict[str, tuple[Node, Node]]:
        """The key and the value of each entry of a mapping."""
        if not isinstance(node, MappingNode):
            raise Error(f"expected {what} here", self.place(node))
        found: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            name = self.text(key, "a name")
            if name in found:
                first = Note(self.place(found[name][0]), "it is first given here")
                raise Error(
                    f"the key `{name}` is given twice",
                    self.place(key),
                    [first],
                    "keep one, or start a new step with `-`",
                )
            found[name] = key, value
        return found

    def fields(
        self, node: Node, what: str, required: Collection[str], optional: Collection[str] = ()
    ) -> dict[str, Node]:
        """The values of a mapping with just these keys."""
        entries, known = self.entries(node, what), [*required, *optional]
        for name, (key, value) in entries.items():
            if name not in known:
                listed = (
                    QUOTING if is_nothing(value) and not name.isidentifier() else f"its keys are `{'`, `'.join(known)}`"
                )
                raise Error(f"{what} has no key `{name}`", self.place(key), help=near(name, known) or listed)
        if missing := [name for name in required if name not in entries]:
            raise Error(f"{what} needs `{missing[0]}:`", self.place(node))
        return {name: value for name, (_, value) in entries.items()}


def is_nothing(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in ("", "~", "null")
