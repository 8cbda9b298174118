"""Ops, regions and whole files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Protocol, cast

from attrs import define

from payload_ir.core.attributes import Attribute, DictionaryAttr, shared_array
from payload_ir.core.definition import DEFINITIONS, OpDefinition, Trait
from payload_ir.core.ir import SEGMENT_SIZES, Block, Operation, Region, Value
from payload_ir.core.types import I32, Type
from payload_ir.support.errors import Error, Location, Source
from payload_ir.syntax.read_builtin import BuiltinReader
from payload_ir.syntax.scanner import SPACE, token
from payload_ir.syntax.templates import LINE, MOST_TEMPLATES, VALUE_NAME, Template
from payload_ir.syntax.unsupported import missing_ops, not_supported, unknown_custom_ops

_VALUE = token(r"%([\w$.\-]+)(?:#(\d{1,9}))?")
_RESULT = token(r"%([\w$.\-]+)(?:\s*:\s*(\d{1,9}))?")
_NEXT_VALUE = token(f",{SPACE}{_VALUE.pattern}")
_ONE_RESULT = token(rf"%([\w$.\-]+)(){SPACE}=")
_RESULTS = re.compile(f"{_RESULT.pattern}(?:,{SPACE}{_RESULT.pattern})*+=")
_NAMED_LOCATION = token(r'loc ?\(\s*(?="(?:[^"\\]|\\.)*+"\s*[()])')
_LABEL = token(r"\^([\w$.\-]+)")


@define
class Ref:
    """A value's name, before its type is known."""

    name: str
    number: int
    position: int


class State:
    """What a custom form has said so far, by group name."""

    __slots__ = ("attributes", "definition", "operands", "position", "regions", "successors", "types")

    def __init__(self, definition: OpDefinition, position: int) -> None:
        self.definition, self.position = definition, position
        self.operands: dict[str, list[Ref]] = {}
        self.types: dict[str, list[Type]] = {}
        self.attributes: dict[str, Attribute] = {}
        self.regions: dict[str, list[Region]] = {}
        self.successors: dict[str, list[Block]] = {}


class CustomForm(Protocol):
    """What the parser needs of an op's `syntax`."""

    read: Callable[[Parser, State], None]
    finish: Callable[[Operation], None] | None

    def infer_types(self, state: State) -> None: ...


Argument = tuple[Ref, Type]


class Parser(BuiltinReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._values: dict[str, Sequence[Value]] = {}
        self._defined: list[str] = []
        self._early: dict[str, dict[int, tuple[Value, Ref]]] = {}  # used before their definition
        self._blocks: dict[str, tuple[Block, int]] = {}
        self._dialect = "builtin"
        self._templates: dict[tuple[str | None, ...], Template] = {}

    def ref(self) -> Ref:
        start, found = self.position, _VALUE.match(self.text, self.position)
        if found is None:
            raise self.expected("a value such as `%x`")
        self.position = found.end()
        return Ref(found[1], int(found[2]) if found[2] else 0, start)

    def at_operand(self) -> bool:
        """At a value, other than a result of the next op."""
        return self.at("%") and _RESULTS.match(self.text, self.position) is None

    def index(self) -> Ref | int:
        return self.ref() if self.text.startswith("%", self.position) else self.integer()

    def refs(self) -> list[Ref]:
        """None or more. A comma that no value follows is left."""
        refs, found = [], self.match(_VALUE)
        while found:
            refs.append(Ref(found[1], int(found[2] or 0), found.start(1) - 1))
            found = self.match(_NEXT_VALUE)
        return refs

    def argument(self) -> Argument:
        ref = self.ref()
        self.expect(":")
        type = self.type()
        self.skip_location()
        return ref, type

    def attr_dict(self, state: State, keyword: bool = False) -> None:
        if self.accept("attributes") if keyword else self.at("{") and not self.at("{-#"):
            state.attributes.update(self.dictionary())

    def skip_location(self) -> None:
        if self.text.startswith(("loc(", "loc ("), self.position):
            self.word()
            self.bracketed()

    def _read_layer(self, op: Operation) -> None:
        """A location that is a name is kept as the op's layer. Ops inside that have none share it."""
        if not self.match(_NAMED_LOCATION):
            return self.skip_location()
        layer, pending = self.string(), [op]
        if self.at("("):
            self.bracketed()
        self.expect(")")
        while pending:
            inner = pending.pop()
            if not inner.location.layer:
                inner.location = inner.location._replace(layer=layer)
                pending += [child for region in inner.regions for block in region.blocks for child in block]

    def successor(self) -> Block:
        found = self.match(_LABEL)
        if found is None:
            raise self.expected("a block such as `^next`")
        return self._blocks.setdefault(found[1], (Block(), found.start()))[0]

    def _resolve(self, ref: Ref, type: Type) -> Value:
        values = self._values.get(ref.name)
        if values is None:
            value = self._early.setdefault(ref.name, {}).setdefault(ref.number, (Value(type, Block(), 0), ref))[0]
        elif ref.number < len(values):
            value = values[ref.number]
        else:
            raise self.error(f"`%{ref.name}` has no result {ref.number}", ref.position)
        if value.type is not type and value.type != type:
            raise self.error(f"`%{ref.name}` is used as `{type}`, but it is `{value.type}`", ref.position)
        return value

    def _define(self, name: str, values: Sequence[Value], position: int) -> None:
        if name in self._values:
            raise self.error(f"`%{name}` is defined twice", position, "give one of them another name")
        self._values[name] = values
        self._defined.append(name)
        if not name[0].isdigit():
            for value in values:
                value.name = name
        if name not in self._early:
            return
        for stand_in, ref in self._early.pop(name).values():
            value = self._resolve(ref, stand_in.type)
            for use in list(stand_in.uses):
                use.op.assign_operand(use.position, value)

    def check_all_defined(self) -> None:
        for uses in self._early.values():
            for _, ref in uses.values():
                raise self.error(f"`%{ref.name}` is not defined here", ref.position, "check its spelling and its scope")

    def region(self, arguments: Sequence[Argument] = (), state: State | None = None) -> Region:
        """`state` is the op that holds it, which decides what names are in scope."""
        self.expect("{")
        self.descend()
        saved = self._values, self._early, self._blocks, self._dialect, len(self._defined)
        isolated = state is not None and Trait.ISOLATED in state.definition.traits
        if state is not None and isolated:
            self._values, self._early, self._dialect = {}, {}, state.definition.name.partition(".")[0]
        self._blocks, region = {}, Region()
        if arguments or not (self.at("^") or self.at("}")):
            region.append(self._block_with(Block(), arguments))
        while self.at("^"):
            start, block = self.position, self.successor()
            if block.region is not None:
                raise self.error("this block is defined twice", start)
            declared = self.listed("(", self.argument, ")") if self.at("(") else []
            self.expect(":")
            region.append(block)
            self._block_with(block, declared)
        self.expect("}")
        for name, (block, position) in self._blocks.items():
            if block.region is None:
                raise self.error(f"the block `^{name}` is not defined", position)
        if isolated:
            self.check_all_defined()
        while len(self._defined) > saved[4]:
            del self._values[self._defined.pop()]
        self._values, self._early, self._blocks, self._dialect, _ = saved
        self.depth -= 1
        return region

    def _block_with(self, block: Block, arguments: Sequence[Argument]) -> Block:
        block.arguments = tuple(Value(type, block, i) for i, (_, type) in enumerate(arguments))
        for (ref, _), value in zip(arguments, block.arguments, strict=True):
            self._define(ref.name, [value], ref.position)
        while not self.text.startswith(("}", "^"), self.position):
            block.link(self.operation())
        return block

    def operation(self) -> Operation:
        names = [only] if (only := self.match(_ONE_RESULT)) else []
        if not names and self.at("%"):
            names = self.separated(lambda: self.match(_RESULT) or self._fail("a result's name"))
            self.expect("=")
        op = self._generic() if self.at('"') else self._custom()
        if self.text.startswith("loc", self.position):
            self._read_layer(op)
        for name, default in op.definition.defaults.items() if op.attributes else ():
            if op.attributes.get(name) == default:
                del op.attributes[name]
        named = 0
        for found in names:
            start, named = named, named + int(found[2] or 1)
            if named <= len(op.results):
                self._define(found[1], op.results[start:named], found.start())
        if names and named != len(op.results):
            raise Error(f"`{op.name}` has {len(op.results)} results, but {named} are named", op.location)
        return op

    def _fail(self, what: str) -> re.Match[str]:
        raise self.expected(what)

    def _generic(self) -> Operation:
        location, name = self.location, self.string()
        refs = self.listed("(", self.ref, ")")
        successors = self.listed("[", self.successor, "]") if self.at("[") else []
        properties = None
        if self.accept("<"):
            properties = self.attribute()
            self.expect(">")
        state = State(DEFINITIONS[name], location.offset) if name in DEFINITIONS else None
        regions = self.listed("(", lambda: self.region((), state), ")") if self.at("(") else []
        attributes = self.dictionary() if self.at("{") else {}
        self.expect(":")
        type = self.function_type()
        if len(refs) != len(type.inputs):
            raise Error(f"`{name}` has {len(refs)} operands, but {len(type.inputs)} operand types", location)
        if state is not None and isinstance(properties, DictionaryAttr):
            attributes, properties = dict(properties.entries) | attributes, None
        if state is not None and state.definition.segmented and not refs:
            attributes.setdefault(SEGMENT_SIZES, shared_array((0,) * len(state.definition.operands), I32))
        operands = map(self._resolve, refs, type.inputs)
        return Operation(name, operands, type.results, attributes, regions, successors, location, properties)

    def _custom(self) -> Operation:
        start, line = self.position, LINE.match(self.text, self.position)
        if line is None:
            return self._read_custom()[0]
        parts = VALUE_NAME.split(line[1])
        key = self._dialect, line[2], *parts[::2]
        if (template := self._templates.get(key)) and (operands := self._known(template, parts[1::2])) is not None:
            if template.expanded:
                self._count_expansion(template.expanded, start)
            self.position, attributes = line.end(), dict(template.attributes)
            return Operation(
                template.name, operands, template.results, attributes, (), (), Location(self.source, start)
            )
        expanded = self._expanded
        op, refs = self._read_custom()
        is_plain = not op.regions and cast("CustomForm", op.definition.syntax).finish is None
        if is_plain and self.position == line.end() and len(self._templates) < MOST_TEMPLATES:
            self._templates[key] = Template.of(
                op, line, [(r.position, r.number) for r in refs], self._expanded - expanded
            )
        return op

    def _known(self, template: Template, names: Sequence[str]) -> list[Value] | None:
        """The operands, if each is defined already and has its type. Reading the line in full deals with the rest."""
        operands = []
        for place, number, type in template.operands:
            values = self._values.get(names[place], ())
            if number >= len(values) or values[number].type is not type:
                return None
            operands.append(values[number])
        return operands

    def _read_custom(self) -> tuple[Operation, list[Ref]]:
        start, word = self.position, self.word("an op")
        definition = DEFINITIONS.get(word)
        if definition is None:
            names = (f"{dialect}.{word}" for dialect in (self._dialect, "builtin", "func"))
            definition = next((DEFINITIONS[name] for name in names if name in DEFINITIONS), None)
        if definition is None or definition.syntax is None:
            places = [(word, Location(self.source, start)), *unknown_custom_ops(self.source, self.position)]
            raise not_supported(missing_ops(places))
        form, state = cast("CustomForm", definition.syntax), State(definition, start)
        form.read(self, state)
        form.infer_types(state)
        operands: list[Value] = []
        named: list[Ref] = []
        for group in definition.operands:
            if refs := state.operands.get(group.name):
                types = state.types.get(group.name, ())
                if len(refs) != len(types):
                    raise self.error(f"`{word}` has {len(refs)} `{group.name}`, but {len(types)} types for them", start)
                operands += map(self._resolve, refs, types)
                named += refs
        if definition.segmented:
            sizes = tuple([len(state.operands.get(group.name, ())) for group in definition.operands])
            state.attributes[SEGMENT_SIZES] = shared_array(sizes, I32)
        regions, successors = definition.regions, definition.successors
        op = Operation(
            definition.name,
            operands,
            [type for group in definition.results for type in state.types.get(group.name, ())],
            state.attributes,
            [r for g in regions for r in state.regions.get(g.name, [Region()] * (g.arity == "1"))] if regions else (),
            [block for group in successors for block in state.successors.get(group.name, ())] if successors else (),
            Location(self.source, start),
        )
        if form.finish is not None:
            form.finish(op)
        return op, named
