"""An op's record: all that the rest of the program knows about it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from attrs import field, frozen

if TYPE_CHECKING:
    from payload_ir.core.affine import AffineMap
    from payload_ir.core.attributes import Attribute
    from payload_ir.core.ir import Operation, Region, Use, Value
    from payload_ir.core.linear import Linear
    from payload_ir.core.looping import Looping
    from payload_ir.core.memory import Access, Allocation, Subset, View
    from payload_ir.core.types import Type


class Token(enum.Enum):
    """An enum for what is looked up for every op. The hash of a plain one is written in Python, and slow."""

    __hash__ = object.__hash__


class Trait(Token):
    TERMINATOR = enum.auto()
    COMMUTATIVE = enum.auto()
    CONSTANT = enum.auto()  # its result is its `value` attribute
    ELEMENTWISE = enum.auto()  # on vectors and tensors, it works on each element alone
    ISOLATED = enum.auto()  # its regions use no outside value
    SYMBOL = enum.auto()
    SYMBOL_TABLE = enum.auto()
    RECURSIVE_EFFECTS = enum.auto()  # it also has the effects, and the traps, of the ops in its regions
    SINGLE_BLOCK = enum.auto()
    NO_TERMINATOR = enum.auto()
    SIZE_QUERY = enum.auto()  # it gives the size of its `source` along dimension `index`, and reads no element
    WRAPPER = enum.auto()  # the ops in its region say what it does, and do not run by themselves
    FUNCTION = enum.auto()  # calls pass the arguments of its body
    CALL = enum.auto()  # it passes its operands to the function that its `callee` names
    RETURN = enum.auto()  # its operands are the results of the function around it


class EffectKind(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    ALLOCATE = enum.auto()
    FREE = enum.auto()


class Resource(enum.Enum):
    """What an effect is on."""

    MEMORY = enum.auto()
    RUN = enum.auto()  # it may end the run with an error
    OUTPUT = enum.auto()
    CACHE = enum.auto()


class Effect(NamedTuple):
    kind: EffectKind
    buffer: Value | None = None  # None is any memory
    on: Resource = Resource.MEMORY


class Edge(NamedTuple):
    """Control passes from `source` to `target`; None is the op itself, on entry or on exit.

    `operands[i]` flows to `inputs[i]`: block arguments of the target, or the op's results.
    """

    source: Region | None
    target: Region | None
    operands: Sequence[Use]
    inputs: Sequence[Value]


class Flow(Protocol):
    def __call__(self, op: Operation, prune: bool = True) -> Sequence[Edge]:
        """With `prune`, the edges that constants rule out are left out."""


class Indexing(NamedTuple):
    """A structured op's loops: a map per operand, and whether each loop is a reduction."""

    maps: tuple[AffineMap, ...]
    reductions: tuple[bool, ...]


class Constraint(NamedTuple):
    """A condition on a type or an attribute, and how to say it: "a ranked tensor"."""

    description: str
    holds: Callable[[Any], bool]
    only: Type | None = None  # the one type that it allows, which the text then leaves out


ANY = Constraint("anything", lambda _: True)


class Group(NamedTuple):
    """A named run of operands or results. `arity` is "1", "?" or "*"."""

    name: str
    constraint: Constraint = ANY
    arity: str = "1"


class Property(NamedTuple):
    """An attribute that belongs to the op. One that equals its default is left out of `op.attributes`."""

    name: str
    constraint: Constraint = ANY
    required: bool = True
    default: Attribute | None = None


def no_effects(op: Operation) -> Sequence[Effect]:
    return ()


def always(op: Operation) -> bool:
    return True


def never(op: Operation) -> bool:
    return False


@frozen(eq=False, kw_only=True)
class OpDefinition:
    """Groups and properties have upstream's names and order, so an op in memory is its generic form."""

    name: str
    operands: tuple[Group, ...] = ()
    results: tuple[Group, ...] = ()
    properties: tuple[Property, ...] = ()
    regions: tuple[Group, ...] = ()
    successors: tuple[Group, ...] = ()
    traits: frozenset[Trait] = field(default=frozenset(), converter=frozenset)
    segmented: bool = False
    """Whether `operandSegmentSizes` says where the operand groups end."""
    syntax: object = None
    """The custom form, as `payload_ir.syntax` understands it."""
    check_types: Callable[[Operation], None] | None = None
    """Raises Error for what the op's types and attributes alone show."""
    verify: Callable[[Operation], None] | None = None
    """Raises Error for what the groups and properties cannot say."""
    effects: Callable[[Operation], Sequence[Effect] | None] = no_effects
    """The op's own effects on memory; None if they are unknown."""
    may_trap: Callable[[Operation], bool] = never
    """Whether running it where it was not going to run could fail, hang or be undefined."""
    fold: Callable[[Operation], Sequence[Value | Attribute] | None] | None = None
    """An existing value or a constant for each result. It changes nothing."""
    flow: Flow | None = None
    """Every edge that control may take between the op and its regions."""
    loop: Looping | None = None
    """Set on counted loops: see `interfaces.loops`."""
    successor_operands: Callable[[Operation, int], Sequence[Use]] | None = None
    """The operands that a branch passes to its successor of that number."""
    destinations: str | None = None
    """The operand group whose tensors the results update, in order."""
    result_size: Callable[[Operation, int], Linear] | None = None
    """One size of the result, as a sum of operands and their sizes, where `interfaces.shapes` cannot derive it."""
    indexing: Callable[[Operation], Indexing] | None = None
    """Set on structured ops: see `interfaces.structured`."""
    view: View | None = None
    """See `interfaces.views`."""
    subset: Subset | None = None
    """See `interfaces.slices`."""
    allocation: Allocation | None = None
    access: Callable[[Operation], Access | None] | None = None
    """See `interfaces.accesses`."""
    defaults: Mapping[str, Attribute] = field(init=False)
    """Of the properties that have one."""
    positions: Mapping[str, int] = field(init=False)
    """Of the single operands that only single ones come before."""

    @positions.default
    def _positions(self) -> Mapping[str, int]:
        leading = takewhile(lambda group: group.arity == "1", self.operands)
        return {group.name: position for position, group in enumerate(leading)}

    @defaults.default
    def _defaults(self) -> Mapping[str, Attribute]:
        return {each.name: each.default for each in self.properties if each.default is not None}


_DEFINITIONS: dict[str, OpDefinition] = {}
DEFINITIONS: Mapping[str, OpDefinition] = _DEFINITIONS


def register(definition: OpDefinition) -> OpDefinition:
    assert definition.name not in _DEFINITIONS, f"{definition.name} is declared twice"
    _DEFINITIONS[definition.name] = definition
    return definition


UNKNOWN_OP = OpDefinition(name="", effects=lambda op: None, may_trap=always)
"""The record of every op that no dialect declares."""
