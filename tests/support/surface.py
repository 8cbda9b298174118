"""The public surface, a line for each part. `python -m tests.support.surface` pins it in tests/released/surface.txt."""

import inspect
import typing

import click

import payload_ir
import transform_script
from payload_ir.core.ir import Block, Region, Value
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.support.errors import Location
from tests.support.commands import ROOT
from transform_script import plugin
from transform_script.cli import main
from transform_script.steps import all_steps
from transform_script.steps.declaration import REQUIRED
from transform_script.tuning.result import Result

PINNED = ROOT / "tests" / "released" / "surface.txt"
MEMBERS = {
    payload_ir.Operation: "name operands results attributes regions parent location walk",
    Value: "type users op",
    Region: "blocks",
    Block: "arguments __iter__",
    Location: "file line column",
    Kernel: "__call__ llvm assembly reset save",
    Result: "schedule best written gain choices to_json",
    payload_ir.Error: "__init__",
    plugin.Rewriter: "before after create clone move replace erase replace_uses set_operand set_attribute succeed",
    plugin.Target: "cpu vector_bytes vector_registers l1_bytes l2_bytes",
    plugin.Steps: "run",
    plugin.Log: "write",
}


def shape(thing):
    """How it is called. Annotations are left out, since they name internal classes."""
    if typing.get_origin(thing) is typing.Annotated:
        return f": {thing.__metadata__[0].description}"
    if not inspect.isfunction(thing):
        return ""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
    return str(inspect.Signature(parameters))


def api():
    for module in (payload_ir, payload_ir.analysis, transform_script, plugin):
        yield from (f"{module.__name__}.{name}{shape(getattr(module, name))}" for name in module.__all__)
    for owner, names in MEMBERS.items():
        yield from (f"{owner.__name__}.{name}{shape(getattr(owner, name))}" for name in names.split())


def commands():
    for name, command in [("", main), *((name, main.get_command(None, name)) for name in main.list_commands(None))]:
        for parameter in command.params:
            facts = parameter.to_info_dict()
            words = [
                name,
                *parameter.opts,
                *(f"[{fact}]" for fact in ("required", "multiple", "is_flag") if facts.get(fact)),
            ]
            words += ["|".join(parameter.type.choices)] if isinstance(parameter.type, click.Choice) else []
            words += [f"= {parameter.default}"] if type(parameter.default) in (int, float, str) else []
            yield " ".join(["transform-script", *filter(None, words)])


def steps():
    ours = {
        name: step for name, step in all_steps().items() if step.function.__module__.startswith("transform_script.")
    }
    for name, step in sorted(ours.items()):
        yield f"step {name}"
        for position, (parameter, kind, default) in enumerate(step.parameters):
            yield f"step {name} {position} {parameter}: {kind.description}{'' if default is REQUIRED else f' = {default!r}'}"


def surface():
    return [*api(), *commands(), *steps()]


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
