"""What a recipe is. Each file in `recipes/` declares one, and nothing else need know of it."""

from __future__ import annotations

import importlib
import inspect
import itertools
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import ClassVar, Self

from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation
from payload_ir.interfaces.structured import is_structured
from payload_ir.target import Target
from transform_script.suggesting import recipes
from transform_script.suggesting.section import Section
from transform_script.suggesting.work import Work, classify

Free = Mapping[Operation, Work]
"""The structured ops of a block that have work to do and are in no group yet. Fills are in none."""


class Recipe(ABC):
    """An instance is a group of ops that are scheduled together."""

    rank: ClassVar[int]
    """Each op, from the end of its block, is offered to the recipes in rising rank."""
    goes_first: ClassVar[bool] = False
    """Whether it is offered all ops before the others are offered any, so that no later op's group takes its own."""

    @classmethod
    @abstractmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        """The group that ends in this op, if this recipe is for it. The op need not be structured."""

    @property
    @abstractmethod
    def ops(self) -> Sequence[Operation]:
        """In program order. All but the last are structured ops that it depends on. Steps may name any of them."""

    @property
    def claimed(self) -> Sequence[Operation]:
        """The ops that no other group may have, with all that is inside them."""
        return self.ops

    @property
    @abstractmethod
    def noun(self) -> str:
        """Names the group, and so its params."""

    @abstractmethod
    def write(self, section: Section) -> None:
        """Add the steps, if any are worth it. It does not change the payload."""


@cache
def all_recipes() -> list[type[Recipe]]:
    modules = [importlib.import_module(f"{recipes.__name__}.{m.name}") for m in pkgutil.iter_modules(recipes.__path__)]
    classes = dict.fromkeys(found for module in modules for _, found in inspect.getmembers(module, inspect.isclass))
    return sorted((c for c in classes if issubclass(c, Recipe) and not inspect.isabstract(c)), key=lambda c: c.rank)


def groups_in(module: Operation, target: Target) -> Iterator[Recipe]:
    """Block by block from the outermost, and in program order in each."""
    blocks = [module.body]
    for block in blocks:
        free = {op: work for op in block if (work := classify(op)) and work.kind is not Kind.FILL and work.iterations}
        groups: list[Recipe] = []
        claimed: set[Operation] = set()
        rounds = ([recipe for recipe in all_recipes() if recipe.goes_first == first] for first in (True, False))
        for offered, op in itertools.product(rounds, reversed(block)):
            offers = () if op in claimed else (recipe.find(op, free, target) for recipe in offered)
            if group := next(filter(None, offers), None):
                groups.append(group)
                claimed.update(group.claimed)
                for each in group.claimed:
                    free.pop(each, None)
        yield from sorted(groups, key=lambda group: group.ops[-1].order)
        around = (op for op in block if op not in claimed and not is_structured(op))
        blocks += [inner for op in around for region in op.regions for inner in region.blocks]
