"""The names that statements read and set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from transform_script.language import tree as t
from transform_script.steps import all_steps


def flattened(block: t.Block) -> Iterator[t.Statement]:
    for statement in block:
        yield from flattened(statement.body) if isinstance(statement, t.Include) else [statement]


def names_in(statement: t.Statement) -> tuple[set[str], set[str]]:
    """The variables that a statement reads, and the steps and `def`s that it calls."""
    nodes = t.nodes_in((statement,))
    return {n.name for n in nodes if isinstance(n, t.Variable)}, {n.name for n in nodes if isinstance(n, t.Call)}


def bound_in(statement: t.Statement) -> set[str]:
    """The variables and `def`s that the statement may set."""
    inner = list(t.walk((statement,)))
    named = {each.name for each in inner if isinstance(each, t.Param | t.For | t.Def)}
    return named.union(*(each.names for each in inner if isinstance(each, t.Run)))


def reached_from(statement: t.Statement, definitions: Mapping[str, t.Def]) -> list[t.Statement]:
    """It, and the `def`s that it may call."""
    reached, called = [statement], set[str]()
    for each in reached:
        new = (names_in(each)[1] & definitions.keys()) - called
        reached += (definitions[name] for name in new)
        called |= new
    return reached


def handles_given(statement: t.Statement) -> set[str]:
    """The variables that it always passes to a step where that declares ops, and so needs them not to be erased."""
    if not isinstance(statement, t.Run) or not isinstance(call := statement.value, t.Call):
        return set()
    parameters = step.parameters if (step := all_steps().get(call.name)) else []
    given = dict(zip((parameter.name for parameter in parameters), call.positional, strict=False)) | dict(call.named)
    return {value.name for p in parameters if p.kind.ops and isinstance(value := given.get(p.name), t.Variable)}


def touches_payload(call: str) -> bool:
    step = all_steps().get(call)
    return step is None or not step.is_pure or any(parameter.kind.ops for parameter in step.parameters)
