"""What a fuzzer starts from: the project's own files, the examples in its docs, and the texts in its tests."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import payload_ir

ROOT = Path(__file__).parents[1]
MAX_BYTES = 6000
_FOLDERS = ("workloads", "schedules", "examples", "docs", "tests", "transform_script/library")
_SUFFIXES = (".mlir", ".tfs", ".yaml", ".yml")
_FENCE = re.compile(r"^```.*?\n(.*?)^```$", re.M | re.S)


def _texts() -> Iterator[str]:
    for path in sorted(path for folder in _FOLDERS for path in (ROOT / folder).rglob("*")):
        if path.suffix in _SUFFIXES:
            yield path.read_text()
        elif path.suffix == ".md":
            yield from _FENCE.findall(path.read_text())
        elif path.suffix == ".py":
            nodes = ast.walk(ast.parse(path.read_text()))
            yield from (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def seeds(read: Callable[[str], object], forms: Callable[[str], list[str]]) -> list[str]:
    """Those texts, in any of their `forms`, that the reader accepts."""
    accepted = []
    for text in dict.fromkeys(form for found in _texts() if 8 < len(found) < MAX_BYTES for form in forms(found)):
        try:
            read(text)
        except payload_ir.Error:
            continue
        accepted.append(text)
    return accepted
