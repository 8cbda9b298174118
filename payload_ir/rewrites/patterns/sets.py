"""Declaring a set of patterns."""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.rewrites.driver import Patterns


class PatternSet(NamedTuple):
    summary: str
    patterns: Patterns


SETS: dict[str, PatternSet] = {}


def pattern_set(name: str, summary: str) -> Patterns:
    SETS[name] = PatternSet(summary, Patterns())
    return SETS[name].patterns
