"""From a candidate to the text of the scheduled payload."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.verify import verify
from payload_ir.support.errors import Error
from payload_ir.target import Target
from transform_script.tuning.prefix import PrefixRunner
from transform_script.tuning.space import Candidate, Space
from transform_script.tuning.trials import Outcome

_STRING_OR_NAME = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(%[\w$.-]+)')


class Scheduled(NamedTuple):
    text: str
    digest: str


def digest_of(text: str) -> str:
    """Equal for payloads that differ only in the names of values."""
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        return f"%{numbers.setdefault(found[1], len(numbers))}" if found[1] else found[0]

    return hashlib.sha256(_STRING_OR_NAME.sub(numbered, text).encode(errors="surrogateescape")).hexdigest()


class Applier:
    def __init__(self, module: Operation, space: Space, cpu: Target | None) -> None:
        self._space, self._runner = space, PrefixRunner(clone(module), cpu)

    def apply(self, candidate: Candidate) -> Scheduled | Outcome:
        try:
            module = self._runner.apply(self._space.plain(candidate))
            verify(module)
        except Error as error:
            detail = "".join(f": {note.message}" for note in error.notes[:1])
            return Outcome("refused", reason=f"{error.location}: {error.message}{detail}")
        text = str(module)
        return Scheduled(text, digest_of(text))
