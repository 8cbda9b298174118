"""Upstream's transform scripts, as schedules. The files in this folder say what each op becomes."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Collection

import payload_ir
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import name_of
from payload_ir.support.errors import Error, Location, Source
from transform_script.language import tree as t
from transform_script.language.upstream.named import translate_entry, translate_library
from transform_script.language.upstream.translator import Translator

ENTRY = "__transform_main"
HOLDS_SEQUENCES = "transform.with_named_sequence"


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def read_upstream(source: Source, included: Collection[str] = (), may_be_library: bool = False) -> t.Block:
    body = translate(payload_ir.parse(source.text, source.name), included, may_be_library)
    if body is None:
        remedy = f"add a `transform.named_sequence @{ENTRY}`; a payload goes before `-s`, and a script after it"
        raise Error("there is no transform script in this file", Location(source), help=remedy)
    return body


def script_ops(module: Operation) -> list[Operation]:
    """The outermost transform ops of a module, and of the modules in it."""
    found, pending = [], [module]
    while pending:
        op = pending.pop()
        if op.name == "builtin.module":
            pending += reversed(op.body)
        elif op.name.startswith("transform."):
            found.append(op)
    return found


def translate(module: Operation, included: Collection[str] = (), may_be_library: bool = False) -> t.Block | None:
    """The script in a module, if there is one. A library has no entry, and gives a `def` for each named sequence."""
    ops, out = script_ops(module), Translator(included)
    if not ops:
        return None
    entry = next((op for op in ops if name_of(op) == ENTRY), None) or next((op for op in ops if not name_of(op)), None)
    if entry is not None:
        translate_entry(out, entry)
    elif may_be_library:
        translate_library(out, ops)
    else:
        remedy = "give that name to the sequence to start from, or `include` this file in a schedule that calls it"
        raise Error(f"this script has no `@{ENTRY}`", ops[0].location, help=remedy)
    return out.finish()


def erase_script(module: Operation) -> None:
    """Leave just the payload."""
    rewriter = Rewriter()
    for op in script_ops(module)[::-1]:
        holder = op.parent
        assert holder is not None
        if not any(result.uses for result in op.results):
            rewriter.erase(op)
        rewriter.set_attribute(holder, HOLDS_SEQUENCES, None)
        if holder is not module and holder.body.first is None:
            rewriter.erase(holder)
