"""A first schedule for any payload, from its structure and the processor's description."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress

from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.types import F32
from payload_ir.native.targets import named
from payload_ir.rewrites.algebra.fold_repeats import repeats_of
from payload_ir.rewrites.algebra.skip_zeros import can_skip_zeros
from payload_ir.rewrites.size_checks import sizes_checked
from payload_ir.support.collector import collector_slowed
from payload_ir.support.errors import UNKNOWN, Error, Source
from payload_ir.support.progress import showing_progress
from payload_ir.target import Target
from transform_script.interpreter.statements import Interpreter
from transform_script.language import tree as t
from transform_script.language.files import read_schedule
from transform_script.steps.filters import is_of_kind
from transform_script.suggesting.alike import Alike, detail_of, sort_groups
from transform_script.suggesting.layouts import gains_from_channels_last
from transform_script.suggesting.locating import Locator, globs_of
from transform_script.suggesting.nodes import call, item, items, under
from transform_script.suggesting.recipe import groups_in
from transform_script.suggesting.recipes.attention import products_with_many_rows
from transform_script.suggesting.section import OPS, Section
from transform_script.suggesting.winners import Winners

SUGGESTED = "<suggested>"
"""The file that the statements of a suggested schedule are in."""
_DECOMPOSED = "linalg.softmax"
_BATCHED = "linalg.batch_matmul"
_CONVOLUTION = "convolution"
_MOST_SOURCES = 4


@showing_progress("choosing a schedule")
@collector_slowed()
def suggest(module: Operation, cpu: str | None = None, winners: Winners | None = None) -> t.Schedule:
    """Each distinct group is tried on a copy of the module, and left alone if a step refuses it."""
    target, trial = named(cpu), Interpreter(clone(module), cpu=cpu)
    notes: list[str] = []
    with sizes_checked(trial.module):
        preparation = _preparation(module, target)
        if cause := _refusal(trial, preparation):
            notes.append(f"The ops are not merged: {cause}")
            preparation = ()
        if strange := sorted({op.name for op in trial.module.walk() if not op.definition.name}):
            notes.append(f"Left alone, since nothing is known of them: {', '.join(map(ascii, strange))}")
        locator = Locator(trial.module)
        kinds = sort_groups(groups_in(trial.module, target), locator, target)
        for kind in kinds:
            if winners and (values := winners.of(kind.section)):
                _start_from(values, trial, kind, notes)
        # Packing takes over the copy or cast that feeds it, unless that has been tiled, so those go first.
        kinds.sort(key=lambda kind: _packs(kind.section))
        with suppress(_Undo), trial.transaction():
            kinds = [kind for kind in (_accepted(trial, kind, notes) for kind in kinds) if kind.groups]
            raise _Undo
        body = under(["Drop unused results, and merge elementwise ops into those that read them"], preparation)
        body += _alone(kinds[0], locator) if [len(kind.groups) for kind in kinds] == [1] else _parts(kinds, locator)
    body += under([*notes, "All the rest"], [t.Run(call("vectorize"))])
    header = f"Suggested for {target.cpu}: {target.vector_registers} registers of {target.lanes(F32)} floats."
    # Read back, each statement has the line and column by which messages name it.
    return read_schedule(Source(SUGGESTED, str(t.Schedule(tuple(under([header], body))))))


def sections_of(module: Operation, target: Target) -> list[Section]:
    """One for each kind of layer that `suggest` writes a part for, under the name that it gives it."""
    trial = Interpreter(clone(module), cpu=target)
    with sizes_checked(trial.module):
        _refusal(trial, _preparation(module, target))
        return [kind.section for kind in sort_groups(groups_in(trial.module, target), Locator(trial.module), target)]


class _Undo(Exception):
    pass


def _preparation(module: Operation, target: Target) -> t.Block:
    present = {op.name for op in module.walk()}
    products = [op for op in module.walk() if op.name == _BATCHED]
    repeating = set(filter(repeats_of, products))
    repeating -= products_with_many_rows(repeating)
    repeated = [at for at, op in enumerate(products) if op in repeating]
    steps = [call("fold_repeats", items(call("match", _BATCHED), repeated))] if repeated else []
    convolutions = [op for op in module.walk() if is_of_kind(op, _CONVOLUTION)]
    spread = [at for at, op in enumerate(convolutions) if can_skip_zeros(op)]
    steps += [call("skip_zeros", items(call("match", kind=_CONVOLUTION), spread))] if spread else []
    steps += [call("inline")] if "func.call" in present else []
    steps += [call("decompose", call("match", _DECOMPOSED))] if _DECOMPOSED in present else []
    steps += [call("channels_last")] if gains_from_channels_last(module, target) else []
    return tuple(map(t.Run, [*steps, call("canonicalize"), call("fuse_elementwise"), call("canonicalize")]))


def _packs(section: Section) -> bool:
    return any(isinstance(node, t.Call) and node.name == "pack_operand" for node in t.nodes_in(section.steps))


def _refusal(trial: Interpreter, block: t.Block) -> str | None:
    """Why the statements do not apply. If they do, they have been."""
    try:
        with trial.transaction():
            trial.run(block)
    except Error as error:
        return error.notes[0].message if error.notes else error.message
    return None


def _start_from(values: Mapping[str, int], trial: Interpreter, kind: Alike, notes: list[str]) -> None:
    """Unless a step refuses them: they may be of another release's recipe, or of a layer that only looks the same."""
    section, own = kind.section, dict(kind.section.params)
    section.start_from(values)
    with suppress(_Undo), trial.transaction():
        accepted = _accepted(trial, kind, [])
        raise _Undo
    if len(accepted.groups) < len(kind.groups):
        section.params = own
        notes.append(f"{section.name}: the winners' params do not apply, and are not used")


def _accepted(trial: Interpreter, kind: Alike, notes: list[str]) -> Alike:
    section, details = kind.section, [detail_of(group) for group in kind.groups]
    causes: dict[Hashable, str | None] = {}
    for group, detail in zip(kind.groups, details, strict=True):
        if detail not in causes:
            trial.scope[OPS.name] = trial.tracker.handle(group, UNKNOWN)
            causes[detail] = _refusal(trial, (*section.preamble, *section.bindings(), *section.steps))
    notes += (
        f"{section.name}: {section.comment}. Left alone: {cause}" for cause in dict.fromkeys(causes.values()) if cause
    )
    return Alike(section, [group for group, detail in zip(kind.groups, details, strict=True) if not causes[detail]])


def _alone(kind: Alike, locator: Locator) -> Sequence[t.Statement]:
    """The only group needs no `def`."""
    section = kind.section
    *finding, found = locator.bind(OPS.name, kind.groups, is_alone=True)
    assert isinstance(found, t.Run)
    group = found.value.items[0] if isinstance(found.value, t.ListOf) else item(found.value, 0)
    block = [*section.preamble, *finding, *section.bindings(group), *section.steps]
    return under([f"{section.name}: {section.comment}"], block)


def _parts(kinds: Sequence[Alike], locator: Locator) -> Iterator[t.Statement]:
    """Steps change what a search would find, so all searches come first."""
    longest_first = sorted(kinds, key=lambda kind: -len(kind.section.ops))
    searches = [s for kind in longest_first for s in locator.bind(f"all_{kind.section.name}", kind.groups, False)]
    yield from under(["Where each kind of layer is"], searches)
    for section, groups in kinds:
        sources = globs_of(groups)
        where = ", ".join(sources[:_MOST_SOURCES] + ["..."] * (len(sources) > _MOST_SOURCES))
        name = f"schedule_{section.name}"
        given, bindings = (OPS, section.bindings()) if section.ops[1:] else (section.handle(section.ops[0]), ())
        definition = t.Def(name, ((given.name, None),), (*bindings, *section.steps))
        loop = t.For(OPS.name, t.Variable(f"all_{section.name}"), (t.Run(call(name, OPS)),))
        comment = f"{section.name}: {section.comment}" + f". From {where}" * bool(where)
        yield from under([comment], [*section.preamble, definition, loop])
