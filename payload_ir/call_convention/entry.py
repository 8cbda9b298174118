"""Which function of a payload is run."""

from __future__ import annotations

from payload_ir.core.attributes import StringAttr
from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error

_MOST_LISTED = 8


def name_of(function: Operation) -> str:
    return function.attribute("sym_name", StringAttr).value


def find_entry(module: Operation, name: str | None = None) -> Operation:
    """The function of that name or, without one, `@main` or else the only public function."""
    functions = _functions(module)
    defined = [function for function in functions if function.regions[0].blocks]
    wanted = "main" if name is None else name.removeprefix("@")
    for function in functions:
        if name_of(function) == wanted:
            if not function.regions[0].blocks:
                raise Error(f"`@{wanted}` has no body to run", function.location, help="define it in the payload")
            return function
    if not defined:
        raise Error("the payload has no function to run", module.location, help="put its ops in a `func.func @main`")
    candidates = [function for function in defined if _is_public(function)] or defined
    if name is None and len(candidates) == 1:
        return candidates[0]
    listed = ", ".join(name_of(function) for function in defined[:_MOST_LISTED])
    listed += ", ..." if len(defined) > _MOST_LISTED else ""
    problem = f"the payload has no function `@{wanted}`"
    if name is None:
        problem += f", and {len(candidates)} others that could be the entry"
    raise Error(problem, candidates[0].location, help=f"choose with `--entry` (`entry=` in Python): {listed}")


def _functions(module: Operation) -> list[Operation]:
    """Those of the module itself, then those of the modules inside it."""
    modules, functions = [module], []
    for outer in modules:
        members = [op for block in outer.regions[0].blocks for op in block]
        functions += [op for op in members if op.name == "func.func"]
        modules += [op for op in members if op.name == "builtin.module"]
    return functions


def _is_public(function: Operation) -> bool:
    visibility = function.find("sym_visibility", StringAttr)
    return visibility is None or visibility.value == "public"
