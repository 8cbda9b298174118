"""The table of lowerings."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}
"""Each takes a `Builder`, then the op's arguments as its schema has them, and gives its result or results."""


def overload(name: str) -> Any:
    """From `relu`, `add.Tensor` or `prims::iota`."""
    namespace, _, rest = name.rpartition("::")
    return attrgetter(f"{namespace or 'aten'}.{rest if '.' in rest else f'{rest}.default'}")(torch.ops)


def lowers(names: str) -> Callable[[F], F]:
    def declare(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(map(overload, names.split()), lowering))
        return lowering

    return declare
