"""A whole schedule on a copy of a payload."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.verify import verify
from payload_ir.rewrites.size_checks import sizes_checked
from payload_ir.support.collector import collector_slowed
from payload_ir.support.errors import Error
from payload_ir.support.progress import showing_progress
from transform_script.interpreter.statements import Applied, Interpreter, located
from transform_script.interpreter.steps import Around, Invocation
from transform_script.language import tree as t
from transform_script.language.files import Libraries, after_libraries
from transform_script.steps.navigation import near


def check_params(schedule: t.Schedule, module: Operation, params: Mapping[str, Any]) -> None:
    declared = [statement.name for statement in t.walk(schedule.body) if isinstance(statement, t.Param)]
    for name in sorted(params.keys() - set(declared)):
        remedy = near(name, declared) or f"its params are: {', '.join(declared) or 'none'}"
        raise Error(
            f"the schedule has no param `{name}`", (schedule.body[0] if schedule.body else module).location, help=remedy
        )


def _plain(name: str, value: object) -> Any:
    """A param's value from Python, where a list may be a tuple or an array, and a number NumPy's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return [_plain(name, item) for item in value]
    if not isinstance(value, int | float | str):
        raise Error(f"the param `{name}` must be a number, a string, true, false or a list, not {value!r}")
    return value


def may_hold_a_script(module: Operation) -> bool:
    """Spares most payloads the loading of upstream's front end."""
    return any(op.name == "builtin.module" or op.name.startswith("transform.") for op in module.body)


def embedded_schedule(module: Operation, libraries: Libraries = ()) -> t.Schedule:
    """The upstream script in a payload; an empty schedule if there is none."""
    if not libraries and not may_hold_a_script(module):
        return t.Schedule(())
    from transform_script.language.upstream import translate

    body = after_libraries(module.location.source, libraries, lambda included: translate(module, included) or ())
    return t.Schedule(body, "mlir")


@showing_progress("applying the schedule")
@collector_slowed()
def apply_schedule(
    module: Operation,
    schedule: t.Schedule | None,
    params: Mapping[str, Any] | None = None,
    cpu: str | None = None,
    observer: Callable[[Interpreter, Applied], None] | None = None,
    around: Around = Invocation.run,
) -> Operation:
    result = clone(module)
    schedule = schedule or embedded_schedule(module)
    if may_hold_a_script(module):
        from transform_script.language.upstream import erase_script

        erase_script(result)
    check_params(schedule, module, params or {})
    with located(schedule.body[0].location if schedule.body else module.location):
        params = {name: _plain(name, value) for name, value in (params or {}).items()}
    with sizes_checked(result):
        Interpreter(result, params, cpu, observer, around=around).run(schedule.body)
    verify(result)
    return result
