"""Matching a call's arguments to parameters."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from transform_script.language import tree as t
from transform_script.steps.errors import DefiniteError
from transform_script.steps.navigation import near


def bind(call: t.Call, names: Sequence[str], required: Collection[str]) -> dict[str, t.Expression]:
    """The expression that the call gives for each parameter."""
    takes = f"it takes {', '.join(f'`{name}`' for name in names) or 'nothing'}"
    if len(call.positional) > len(names):
        raise DefiniteError(
            f"`{call.name}` is given too many arguments", call.positional[len(names)].location, help=takes
        )
    bound = dict(zip(names, call.positional, strict=False))
    for name, value in call.named:
        if name not in names:
            raise DefiniteError(
                f"`{call.name}` has no argument `{name}`", value.location, help=near(name, names) or takes
            )
        if name in bound:
            raise DefiniteError(f"`{call.name}` is given `{name}` twice", value.location, help="keep one")
        bound[name] = value
    if missing := [name for name in names if name in required and name not in bound]:
        raise DefiniteError(f"`{call.name}` needs `{'` and `'.join(missing)}`", call.location, help=takes)
    return bound
