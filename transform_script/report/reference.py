"""The step reference, made from the steps' declarations."""

from __future__ import annotations

import itertools
import json
import textwrap
from collections.abc import Iterable

from transform_script.steps.declaration import REQUIRED, Parameter, Step

_WIDTH = 120


def signature(step: Step) -> str:
    def shown(parameter: Parameter) -> str:
        if parameter.is_required:
            return parameter.name
        has_value = parameter.default is not REQUIRED and parameter.default is not None
        return f"{parameter.name}={json.dumps(parameter.default, default=str)}" if has_value else f"{parameter.name}?"

    return f"{step.name}({', '.join(map(shown, step.parameters))})"


def summary(step: Step) -> str:
    return " ".join(step.doc.partition("\n\n")[0].split())


def listing(steps: Iterable[Step]) -> str:
    """A line for each step, by topic."""
    topics = _by_topic(steps)
    width = max(len(step.name) for members in topics.values() for step in members)
    lines = []
    for topic, members in topics.items():
        lines += ["", f"{topic}:"]
        lines += [
            f"  {s.name:{width}}  {textwrap.shorten(summary(s), _WIDTH - 4 - width, placeholder=' ...')}"
            for s in members
        ]
    return "\n".join(lines[1:]) + "\n"


def description(step: Step) -> str:
    width = max((len(parameter.name) for parameter in step.parameters), default=0)
    arguments = "\n".join(f"  {p.name:{width}}  {p.kind.description}" for p in step.parameters)
    parts = [f"{signature(step)}\n{arguments}".rstrip(), step.doc, step.example and f"Example: {step.example}"]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown(steps: Iterable[Step]) -> str:
    topics = _by_topic(steps)
    parts = [
        "# Steps",
        "<!-- Generated: transform-script steps --format markdown -o docs/steps.md -->",
        "`transform-script steps NAME` shows one of these. An argument with `?` or a value may be left out.",
        "\n".join(
            [
                "| Topic | Steps |",
                "| --- | --- |",
                *(f"| {t} | {', '.join(f'[{s.name}](#{s.name})' for s in ss)} |" for t, ss in topics.items()),
            ]
        ),
    ]
    for topic, members in topics.items():
        parts += [f"## {topic}", *itertools.chain.from_iterable(map(_section, members))]
    return "\n\n".join(parts) + "\n"


def _section(step: Step) -> list[str]:
    parts = [f"### {step.name}", f"`{signature(step)}`"]
    for paragraph in filter(None, step.doc.split("\n\n")):
        is_picture = paragraph.startswith(" ") or "  ->  " in paragraph
        parts.append(f"```\n{textwrap.dedent(paragraph)}\n```" if is_picture else paragraph)
    if step.parameters:
        parts.append("\n".join(f"- `{p.name}`: {p.kind.description}" for p in step.parameters))
    return parts + ([f"```tfs\n{step.example}\n```"] if step.example else [])


def _by_topic(steps: Iterable[Step]) -> dict[str, list[Step]]:
    """A step's topic is the last name of the module that declares it."""
    topics: dict[str, list[Step]] = {}
    for step in steps:
        topics.setdefault(step.function.__module__.rpartition(".")[2].replace("_", " ").capitalize(), []).append(step)
    # A module's steps are declared in one order, however the modules were imported.
    return dict(sorted(topics.items()))
