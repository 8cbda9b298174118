"""Reading the YAML spelling."""

from __future__ import annotations

from collections.abc import Collection

from attrs import evolve
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from payload_ir.support.errors import Error, Location, Source
from transform_script.language import tree as t
from transform_script.language.text import comment_above, read_expression
from transform_script.language.yaml_nodes import QUOTING, Document, is_nothing
from transform_script.steps import all_steps

VERSION = "1"
FORMS = {
    "for": (("in", "do"), ()),
    "repeat": (("do",), ()),
    "def": (("do",), ("args",)),
    "param": (("default",), ("choices",)),
    "let": ((), ("as",)),
    **dict.fromkeys(("include", "require", "return", "first_of", "choose", "optional"), ((), ())),
    "any_order": ((), ("up_to",)),
}
"""The statements that are no call of a step, and the other keys that each needs and allows."""


def read_yaml(source: Source) -> t.Block:
    block = _Reader(source).schedule()
    t.check_nesting(block)
    return block


def text_parameters(name: str, definitions: Collection[str]) -> dict[str, bool]:
    """A step's parameters in order, and whether YAML gives each as plain text. Those of a `def` never are."""
    step = None if name in definitions else all_steps().get(name)
    return {parameter.name: parameter.kind.is_text for parameter in step.parameters} if step else {}


class _Reader(Document):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.definitions: set[str] = set()

    def schedule(self) -> t.Block:
        if not isinstance(self.root, MappingNode):
            raise Error(
                "a YAML schedule is a mapping",
                self.place(self.root),
                help="write `version: 1`, then `steps:` above a list",
            )
        _, version = self.entries(self.root, "a schedule").get("version", (None, None))
        if version is not None and self.text(version, "a version") != VERSION:
            message = f"schedules of version {version.value[:20]} are unknown"
            raise Error(message, self.place(version), help=f"this release reads `version: {VERSION}`")
        fields = self.fields(self.root, "a schedule", ["steps"], ["version", "params"])
        params = fields.get("params")
        entries = {} if params is None or is_nothing(params) else self.entries(params, "a mapping of params")
        body = [
            *(self._placed(self._param(*entry), entry[0]) for entry in entries.values()),
            *self._block(fields["steps"]),
        ]
        if body:
            body[0] = evolve(body[0], comment=comment_above(self.place(self.root)) + body[0].comment)
        return tuple(body)

    def _placed(self, statement: t.Statement, node: Node) -> t.Statement:
        return evolve(statement, location=self.place(node), comment=comment_above(self.place(node)))

    def _param(self, key: Node, node: Node) -> t.Param:
        fields = self.fields(node, "a param", *FORMS["param"]) if isinstance(node, MappingNode) else {"default": node}
        return self._param_of(key, fields)

    def _param_of(self, name: Node, fields: dict[str, Node]) -> t.Param:
        choices = self._value(fields["choices"]) if "choices" in fields else None
        return t.Param(self._name(name), self._value(fields["default"]), choices)

    def _block(self, node: Node) -> t.Block:
        return tuple(self._placed(self._statement(item), item) for item in self.items(node))

    def _statement(self, node: Node) -> t.Statement:
        if isinstance(node, ScalarNode):
            value = self._value(node)
            if not isinstance(value, t.Variable | t.Call):
                raise Error(
                    "expected a step here", self.place(node), help="write `- NAME` or `- NAME: {ARGUMENT: VALUE}`"
                )
            return t.Run(t.Call(value.name, location=value.location) if isinstance(value, t.Variable) else value)
        entries = self.entries(node, "a step")
        word = next((key for key in entries if key in FORMS), None)
        if word is not None:
            return self._form(word, self.fields(node, f"`{word}`", [word, *FORMS[word][0]], FORMS[word][1]))
        _, names = entries.pop("as", (None, None))
        return t.Run(self._call(node, entries), self._names(names))

    def _form(self, word: str, fields: dict[str, Node]) -> t.Statement:
        node = fields[word]
        match word:
            case "for":
                return t.For(self._name(node), self._value(fields["in"]), self._block(fields["do"]))
            case "repeat":
                return t.Repeat(self._value(node), self._block(fields["do"]))
            case "def":
                self.definitions.add(name := self._name(node))
                parameters = map(self._parameter, self.items(fields["args"]) if "args" in fields else ())
                return t.Def(name, tuple(parameters), self._block(fields["do"]))
            case "param":
                return self._param_of(node, fields)
            case "let":
                return t.Run(self._value(node), self._names(fields.get("as")))
            case "include":
                return t.Include(self.text(node, "a path"))
            case "require" | "return":
                return (t.Require if word == "require" else t.Return)(self._value(node))
            case "optional":
                return t.Optional(self._block(node))
            case "any_order":
                up_to = t.sequence_length(self._value(fields["up_to"])) if "up_to" in fields else None
                return t.AnyOrder(self._block(node), up_to)
        if not self.items(node):
            raise Error(f"`{word}` needs a branch", self.place(node), help=f"write `{word}: [[a], [b]]`")
        return (t.FirstOf if word == "first_of" else t.Choose)(tuple(map(self._block, self.items(node))))

    def _parameter(self, node: Node) -> tuple[str, t.Expression | None]:
        if not isinstance(node, MappingNode) or len(node.value) != 1:
            return self._name(node), None
        ((name, default),) = node.value
        return self._name(name), self._value(default)

    def _call(self, node: Node, entries: dict[str, tuple[Node, Node]]) -> t.Call:
        if len(entries) != 1:
            keys = [key for key, _ in entries.values()]
            is_cut = any(is_nothing(value) and not name.isidentifier() for name, (_, value) in entries.items())
            remedy = QUOTING if is_cut else "start each step with `-`, and put its arguments under its name"
            raise Error(f"expected one step here, not {len(keys)}", self.place(keys[1] if keys else node), help=remedy)
        ((key, arguments),) = entries.values()
        name, here = self._name(key), self.place(key)
        is_text = text_parameters(name, self.definitions)
        if isinstance(arguments, MappingNode):
            given = self.entries(arguments, "arguments").values()
            named = ((self._name(key), self._value(value, is_text.get(key.value, False))) for key, value in given)
            return t.Call(name, named=tuple(named), location=here)
        first = () if is_nothing(arguments) else (self._value(arguments, next(iter(is_text.values()), False)),)
        return t.Call(name, first, location=here)

    def _value(self, node: Node, is_text: bool = False) -> t.Expression:
        here = self.place(node)
        if isinstance(node, SequenceNode):
            return t.ListOf(tuple(self._value(item, is_text) for item in node.value), location=here)
        if isinstance(node, MappingNode):
            return self._call(node, self.entries(node, "a step"))
        text = self.text(node, "a value")
        if is_text:
            return t.Literal(text, location=here)
        try:
            return read_expression(text, Location(self.source, here.offset + bool(node.style)))  # type: ignore[attr-defined]
        except Error as error:
            if text.count("(") > text.count(")"):
                error.help = QUOTING
            raise

    def _name(self, node: Node) -> str:
        name = self.text(node, "a name")
        if not name.isidentifier() or t.is_reserved(name):
            remedy = (
                QUOTING if name.endswith((")", "]")) else "use letters, digits and `_`, and no word of the language"
            )
            raise Error(f"`{name[:40]}` is not a name", self.place(node), help=remedy)
        return name

    def _names(self, node: Node | None) -> tuple[str, ...]:
        return () if node is None else tuple(map(self._name, node.value if isinstance(node, SequenceNode) else [node]))
