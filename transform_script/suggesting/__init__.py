"""A first schedule for any payload, from its structure and the processor's description."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from payload_ir.core.clone import clone
from payload_ir.core.ir import Block, Operation
from payload_ir.core.types import F32
from payload_ir.interfaces.structured import is_structured
from payload_ir.native.targets import named
from payload_ir.support.errors import Error, Source
from transform_script.interpreter.statements import Interpreter
from transform_script.language.files import read_schedule
from transform_script.language.tree import Schedule
from transform_script.suggesting.classify import classify
from transform_script.suggesting.groups import form_groups
from transform_script.suggesting.recipes import Recipes, Section

_MOST_UNPACKED = 8
_DECOMPOSED = "linalg.softmax"


def suggest(module: Operation, cpu: str | None = None) -> Schedule:
    """Each part is tried on a copy of the module as it is written, so the whole is certain to apply."""
    target, trial = named(cpu), Interpreter(clone(module), cpu=cpu)
    header = f"Suggested for {target.cpu}: {target.vector_registers} registers of {target.lanes(F32)} floats."
    sections = [_tried(trial, section) for section in _preparation(module)]
    names = _Names(trial.module)
    recipes = Recipes(target, names.of)
    groups = [recipes.section(group) for block in _blocks(trial.module) for group in form_groups(block, target)]
    groups = [section for section in groups if section.steps]
    strange = sorted({op.name for op in trial.module.walk() if not op.definition.name})
    if bindings := names.bindings():
        sections.append(_tried(trial, Section("The ops, in program order", steps=bindings)))
    sections += [_tried(trial, section) for section in groups]
    if strange:
        sections.append(Section(f"Left alone, since nothing is known of them: {', '.join(map(ascii, strange))}"))
    sections.append(_tried(trial, Section("All the rest", steps=["vectorize()"])))
    parts = [_comment(header), *("\n".join([_comment(s.comment), *s.params, *s.steps]) for s in sections)]
    return _read(parts, "\n\n")


def _comment(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 110, initial_indent="# ", subsequent_indent="# ")


def _read(lines: Iterable[str], separator: str = "\n") -> Schedule:
    return read_schedule(Source("<suggested>", separator.join(lines) + "\n"))


def _tried(trial: Interpreter, section: Section) -> Section:
    try:
        with trial.transaction():
            trial.run(_read([*section.params, *section.steps]).body)
    except Error as error:
        cause = error.notes[0].message if error.notes else error.message
        return Section(f"{section.comment}. Left alone: {cause}")
    return section


def _preparation(module: Operation) -> Iterator[Section]:
    present = {op.name for op in module.walk()}
    steps = ["inline()"] if "func.call" in present else []
    steps += [f'decompose(match("{_DECOMPOSED}"))'] if _DECOMPOSED in present else []
    steps += ["canonicalize()", "fuse_elementwise()", "canonicalize()"]
    yield Section("Drop unused results, and merge elementwise ops into those that read them", steps=steps)


def _blocks(module: Operation) -> list[Block]:
    """Those that hold structured ops, but for their bodies."""
    outermost = (op for op in module.walk() if is_structured(op) and not any(map(is_structured, op.ancestors())))
    return list(dict.fromkeys(op.block for op in outermost if op.block))


class _Names:
    """A handle for each op that a recipe mentions, named for its kind."""

    def __init__(self, module: Operation) -> None:
        self.ops: dict[str, list[Operation]] = {}
        self.names: dict[Operation, str] = {}
        self.used: set[Operation] = set()
        works = [work for op in module.walk() if (work := classify(op))]
        totals, seen = Counter(work.kind for work in works), Counter[object]()
        for work in works:
            seen[work.kind] += 1
            self.names[work.op] = f"{work.kind.value}{seen[work.kind] if totals[work.kind] > 1 else ''}"
            self.ops.setdefault(work.op.name, []).append(work.op)

    def of(self, op: Operation) -> str:
        self.used.add(op)
        return self.names[op]

    def bindings(self) -> list[str]:
        return [line for name, ops in self.ops.items() for line in self._bind(name, ops)]

    def _bind(self, name: str, ops: Sequence[Operation]) -> list[str]:
        if self.used.issuperset(ops) and len(ops) <= _MOST_UNPACKED:
            return [f'{", ".join(self.names[op] for op in ops)} = match("{name}")']
        handle = f"all_{name.partition('.')[2]}"
        picks = [f"{self.names[op]} = {handle}[{i}]" for i, op in enumerate(ops) if op in self.used]
        return [f'{handle} = match("{name}")', *picks] if picks else []
