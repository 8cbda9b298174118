"""The buffers that the analysis imagines, and the tensors that live in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import define, field

from payload_ir.analysis.places import Frame, Place
from payload_ir.core.ir import Value
from payload_ir.rewrites.bufferize.reports import Cause


@define(eq=False)
class AliasSet:
    """Buffers that may be one and the same. A union-find node."""

    residents: list[Value] = field(factory=list)  # tensors whose contents may still be read
    loans: int = 0  # while it is lent, to a loop or to code on buffers, nothing else may write it
    merged_into: AliasSet | None = None

    def find(self) -> AliasSet:
        leader = self
        while leader.merged_into is not None:
            if leader.merged_into.merged_into is not None:
                leader.merged_into = leader.merged_into.merged_into
            leader = leader.merged_into
        return leader

    def merge(self, other: AliasSet) -> None:
        small, large = sorted((self.find(), other.find()), key=lambda aliases: len(aliases.residents))
        if small is not large:
            large.residents += small.residents
            large.loans += small.loans
            small.residents, small.merged_into = [], large


@define(eq=False)
class Storage:
    born: int  # the earliest time at which it may have been allocated
    claimed: int  # since when the code here has had it to itself
    writable: bool = True
    arguments: frozenset[int] = frozenset()  # the function's arguments that it may be
    strided: bool = False
    cause: Cause | None = None  # why it exists, if it replaces another
    _aliases: AliasSet = field(factory=AliasSet)

    @property
    def aliases(self) -> AliasSet:
        return self._aliases.find()


class Home(NamedTuple):
    """Where a tensor lives."""

    storage: Storage
    place: Place

    @staticmethod
    def whole(storage: Storage) -> Home:
        return Home(storage, Place(Frame()))

    @property
    def is_strided(self) -> bool:
        return self.storage.strided or not self.place.is_whole

    def is_same(self, other: Home) -> bool:
        return self.place.is_same(other.place)

    def may_overlap(self, other: Home) -> bool:
        return self.storage.aliases is other.storage.aliases and not self.place.is_apart(other.place)


def any_of(homes: Iterable[Home], time: int, writable: bool = True) -> Home:
    """A home that may turn out to be part of any of these, or else to be new."""
    joint = Storage(time, time, writable)
    for home in homes:
        absorb(joint, home)
    return Home.whole(joint)


def absorb(joint: Storage, home: Home) -> None:
    storage = home.storage
    joint.born, joint.claimed = min(joint.born, storage.born), min(joint.claimed, storage.claimed)
    joint.writable &= storage.writable
    joint.arguments |= storage.arguments
    joint.strided |= home.is_strided
    joint.aliases.merge(storage.aliases)


def one_of(homes: Sequence[Home], time: int) -> Home:
    """The home of a value that is one of several."""
    if homes and all(home.place.is_identical(homes[0].place) for home in homes):
        return homes[0]
    return any_of(homes, time)
