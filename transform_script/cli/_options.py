"""Arguments and options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, NamedTuple

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_SHAPE = re.compile(r"(?:arg(\d{1,6})=)?(\d{1,12}(?:[x,]\d{1,12})*)", re.ASCII)


class Shapes(NamedTuple):
    sizes: list[int]  # for the dynamic dimensions, in order
    by_argument: dict[int, list[int]]


class Request(NamedTuple):
    """What a command line says of the payload and its schedule, before anything is read."""

    payload: str
    schedule: str | None
    settings: dict[str, str]
    cpu: str | None
    libraries: tuple[str, ...]


def _as_request(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def gathering(**given: Any) -> Any:
        request = Request(*map(given.pop, Request._fields))
        return command(request, **given)

    return gathering


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _settings(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [setting.partition("=") for setting in given]
    for name, equals, value in pairs:
        if not (name.strip() and value.strip()):
            raise click.BadParameter(f"`{name}{equals}{value}` is not NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _shapes(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Shapes:
    shapes = Shapes([], {})
    for text in given:
        found = _SHAPE.fullmatch(text.replace(" ", ""))
        if found is None:
            raise click.BadParameter(f"`{text}` is not like `9`, `9,16` or `arg0=9x16`")
        sizes = [int(size) for size in re.split("[x,]", found[2])]
        if found[1] is None:
            shapes.sizes.extend(sizes)
        else:
            shapes.by_argument[int(found[1])] = sizes
    return shapes


cpu = click.option("--cpu", metavar="NAME", help="An LLVM processor name, such as haswell.  [default: this machine]")

libraries = click.option(
    "--library", "libraries", metavar="FILE", multiple=True, help="Include this file first, for its named sequences."
)

scheduling = _together(
    click.argument("payload"),
    click.option(
        "-s", "--schedule", metavar="FILE", help="A schedule, or `auto`.  [default: a script embedded in the payload]"
    ),
    click.option(
        "--set", "settings", metavar="NAME=VALUE", multiple=True, callback=_settings, help="Give a param a value."
    ),
    cpu,
    libraries,
    _as_request,
)
"""Passes a `Request`, as the first argument."""

entry = click.option("--entry", metavar="NAME", help="The function.  [default: main, or the only public one]")

compiling = _together(
    entry,
    click.option("--threads", type=click.IntRange(1), metavar="N", help="For parallel loops.  [default: all cores]"),
)

link = click.option(
    "--link", metavar="FILE.so", multiple=True, help="A shared library with functions that the payload only declares."
)

seconds = click.option(
    "--seconds",
    type=click.IntRange(0, 3600),
    metavar="N",
    default=1,
    show_default=True,
    help="How long to keep calling each kernel.",
)

inputs = _together(
    click.option("--input", metavar="ARGS.npz", help="Arguments arg0, arg1, ...  [default: random]"),
    click.option("--seed", type=click.IntRange(0), metavar="N", default=0, show_default=True, help="For randomness."),
    click.option(
        "--shape",
        metavar="SIZES",
        multiple=True,
        callback=_shapes,
        help="Dynamic sizes of random arguments: 9 for all, 9,16 in order, or arg0=9x16.",
    ),
)
"""Passes `input`, `seed` and `shape`: the arguments of `arguments_for`."""


def output(help: str, metavar: str = "FILE", **settings: Any) -> Decorator:
    return click.option("-o", "--output", metavar=metavar, help=help, **settings)
