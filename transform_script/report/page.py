"""`explain` as one self-contained page. Each step is stored as its edits, so that a whole model stays small."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from transform_script.language.text_writer import expression_text
from transform_script.report.findings import Finding
from transform_script.report.outline import Piece
from transform_script.report.places import place
from transform_script.report.profile import Profile
from transform_script.report.profile_views import HEADINGS, headline, roofline, rows_of
from transform_script.report.trace import Trace

_CONTEXT = 2
_MOST_PAIRS_COMPARED = 4_000_000  # difflib takes quadratic time at worst


class _Splice(NamedTuple):
    position: int
    """Among the pieces afterwards."""
    old: Sequence[Piece]
    new: Sequence[Piece]


def page(trace: Trace, findings: Mapping[str, Sequence[Finding]], profile: Profile | None) -> str:
    numbers: dict[Piece, int] = {}
    handle_numbers: dict[tuple[Any, ...], int] = {}

    def numbered(pieces: Sequence[Piece]) -> list[int]:
        return [numbers.setdefault(piece, len(numbers)) for piece in pieces]

    start, steps = numbered(trace.start), []
    states = {id(trace.start): -1}  # the step that made each list of pieces
    for number, record in enumerate(trace.records):
        splices = list(_splices(record.before, record.after)) if record.changed else []
        handles = [(name, *held) for name, held in record.handles.items()]
        steps.append(
            {
                "base": states[id(record.before)],
                "splices": [(position, len(old), numbered(new)) for position, old, new in splices],
                "diff": [line for splice in splices for line in _hunk(splice, record.after)],
                "handles": [handle_numbers.setdefault(handle, len(handle_numbers)) for handle in handles],
            }
        )
        states.setdefault(id(record.after), number)
    data = {
        "start": start,
        "end": states[id(trace.end)],
        "ir": _lines(trace.start),
        "nests": [piece.nest for piece in numbers],
        "handles": list(handle_numbers),
        "steps": steps,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(place=place, code=expression_text)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template("explain.html")
    shown = profile and {
        "headline": headline(profile),
        "plot": roofline(profile),
        "headings": HEADINGS,
        "rows": rows_of(profile),
    }
    return template.render(trace=trace, profile=shown, findings=findings, data=data, title=trace.module.location.file)


def _splices(before: Sequence[Piece], after: Sequence[Piece]) -> Iterator[_Splice]:
    """The runs that differ. A piece that moves is made anew, so the others keep their order."""
    same, i, j = set(before).intersection(after), 0, 0
    while i < len(before) or j < len(after):
        first, position = i, j
        while i < len(before) and before[i] not in same:
            i += 1
        while j < len(after) and (i == len(before) or after[j] is not before[i]):
            j += 1
        if i > first or j > position:
            yield _Splice(position, before[first:i], after[position:j])
        i, j = i + 1, j + 1


def _lines(pieces: Sequence[Piece]) -> list[str]:
    return [line for piece in pieces for line in piece.ir]


def _hunk(splice: _Splice, after: Sequence[Piece]) -> list[str]:
    """Lines of a diff that ignores indentation. One that starts with `@` stands for lines left out."""
    old, new = _lines(splice.old), _lines(splice.new)
    above = _lines(after[max(0, splice.position - 1) : splice.position])[-1:]
    old, new = above + old, above + new
    if len(old) * len(new) > _MOST_PAIRS_COMPARED:
        return ["@", *(f"-{line}" for line in old[len(above) :]), *(f"+{line}" for line in new[len(above) :])]
    matcher, lines = difflib.SequenceMatcher(None, list(map(str.strip, old)), list(map(str.strip, new))), []
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        lines.append("@")
        for tag, old_start, old_end, new_start, new_end in group:
            lines += [f"-{line}" for line in old[old_start:old_end] if tag != "equal"]
            lines += [f"{' ' if tag == 'equal' else '+'}{line}" for line in new[new_start:new_end]]
    return lines
