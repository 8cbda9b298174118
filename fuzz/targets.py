"""What is fuzzed. Each `read` may raise `payload_ir.Error`, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from op_mutation import generic_text

import payload_ir
from payload_ir.core.definition import DEFINITIONS
from payload_ir.support.errors import Source
from transform_script.language.files import read_schedule, write_schedule


class Target(NamedTuple):
    read: Callable[[str], object]
    forms: Callable[[str], list[str]] = lambda text: [text]
    """The seeds that may be made of a text."""
    words: Iterable[str] = ()
    has_ops: bool = False


def _read_payload(text: str) -> None:
    printed = str(payload_ir.parse(text))
    try:
        payload_ir.parse(printed)
    except payload_ir.Error as error:
        raise AssertionError(f"what was printed cannot be read: {error}") from None


def _payload_forms(text: str) -> list[str]:
    """The generic form reaches the verifier with ops that no custom form can spell."""
    forms = [text, f'"my.op"() {{held = {text}}} : () -> ()']
    with suppress(payload_ir.Error):
        forms.append(generic_text(payload_ir.parse(text)))
    return forms


def _read_schedule(spelling: str, text: str) -> None:
    read_schedule(Source("<fuzz>", text), spelling)


def _yaml_forms(text: str) -> list[str]:
    """Most of the project's schedules are text."""
    with suppress(payload_ir.Error):
        return [text, write_schedule(read_schedule(Source("<fuzz>", text)), "yaml")]
    return [text]


_YAML_WORDS = ["&a ", "*a", "<<: ", "---\n", "!!str ", "? ", "|\n", "~"]
_PAYLOAD_WORDS = [
    *DEFINITIONS,
    *(f'"{name}"' for name in DEFINITIONS),
    *(each.name for definition in DEFINITIONS.values() for each in definition.properties),
]
TARGETS = {
    "payload": Target(_read_payload, _payload_forms, _PAYLOAD_WORDS, has_ops=True),
    "text": Target(partial(_read_schedule, "text")),
    "yaml": Target(partial(_read_schedule, "yaml"), _yaml_forms, _YAML_WORDS),
    "upstream": Target(partial(_read_schedule, "mlir"), words=_PAYLOAD_WORDS, has_ops=True),
}
