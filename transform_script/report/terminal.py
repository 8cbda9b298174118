"""`explain` as plain text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from transform_script.language.text_writer import expression_text
from transform_script.report.findings import Finding
from transform_script.report.outline import Piece
from transform_script.report.places import place
from transform_script.report.profile import Profile
from transform_script.report.profile_views import table
from transform_script.report.trace import Trace


def explanation(trace: Trace, findings: Mapping[str, Sequence[Finding]], profile: Profile | None) -> str:
    """What each step made of the nest, the whole nest at the end, and the findings."""
    sections = []
    for record in trace.records:
        if record.changed and not record.is_undone:
            old, new = map(_nest, record.edited())
            title = f"After {expression_text(record.call)} at {place(record.call.location)}"
            sections.append([f"{title}:", *new] if new and new != old else [f"{title}: no new loops or work"])
    sections.append(["Loop nest:", *(f"  {line}" for line in _nest(trace.end))])
    for heading, items in findings.items():
        sections.append([f"{heading}:", *(f"  {item}" for item in items)] if items else [f"{heading}: none"])
    if profile is not None:
        sections.append(["Profile:", *(f"  {line}" for line in table(profile).splitlines() if line)])
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _nest(pieces: Iterable[Piece]) -> list[str]:
    return [line for piece in pieces for line in piece.nest]
