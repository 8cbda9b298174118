"""The params that `tune` found best for each kind of layer, kept in a file so that `suggest` can use them again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from payload_ir.support.drafts import draft_of
from payload_ir.support.errors import Error, Location
from payload_ir.support.files import read_source
from transform_script.steps.chains import largest_of
from transform_script.steps.filters import work_of
from transform_script.suggesting.section import Section

FORMAT_VERSION = 1
_MOST_BYTES = 16 << 20


class _Layer(NamedTuple):
    processor: str
    ops: tuple[str, ...]
    operands: tuple[str, ...]
    """The types of those of its largest op."""

    @staticmethod
    def of(section: Section) -> _Layer:
        kinds = tuple(work_of(op) or op.name for op in section.ops)
        largest = largest_of(section.ops)
        return _Layer(section.target.cpu, kinds, tuple(str(v.type) for v in (*largest.operands, *largest.captured())))


class Winners:
    def __init__(self, path: str | os.PathLike[str], may_be_new: bool = False) -> None:
        self._path = os.fspath(path)
        self._params = {} if may_be_new and not os.path.exists(path) else self._read()

    def _read(self) -> dict[_Layer, dict[str, int]]:
        source = read_source(self._path, _MOST_BYTES)
        remedy = "`tune --winners FILE` writes one"
        try:
            data = json.loads(source.text)
            if data["version"] != FORMAT_VERSION:
                message = f"these winners have format version {data['version']}, and only {FORMAT_VERSION} can be read"
                raise Error(message, Location(source), help="upgrade transform-script")
            found = {
                _Layer(each["processor"], tuple(each["ops"]), tuple(each["operands"])): dict(each["params"])
                for each in data["winners"]
            }
        except json.JSONDecodeError as failure:
            raise Error(f"this is not JSON: {failure.msg}", Location(source, failure.pos), help=remedy) from None
        except (KeyError, TypeError, ValueError, RecursionError):
            raise Error("this is not a file of winners", Location(source), help=remedy) from None
        if not all(
            type(value) is int and 0 <= value < 1 << 31 for params in found.values() for value in params.values()
        ):
            raise Error("a winner's params must be whole numbers, 0 or more", Location(source))
        return found

    def of(self, section: Section) -> Mapping[str, int]:
        """By the words that its recipe gives its params."""
        return self._params.get(_Layer.of(section), {})

    def update(self, sections: Sequence[Section], values: Mapping[str, Any]) -> None:
        """`values` are by the params' full names. What the file has by now of other layers stays."""
        params = self._read() if os.path.exists(self._path) else {}
        for section in sections:
            found = {word: values[p.name] for word, p in section.params.items() if type(values.get(p.name)) is int}
            params |= {_Layer.of(section): found} if found else {}
        lines = ",\n".join(f"  {json.dumps(layer._asdict() | {'params': own})}" for layer, own in params.items())
        try:
            with draft_of(self._path) as draft:
                draft.write_text(f'{{"version": {FORMAT_VERSION}, "winners": [\n{lines}\n]}}\n')
                draft.replace(os.path.realpath(self._path))
        except OSError as failure:
            raise Error(f"cannot write this file: {failure.strerror}", Location.of_file(self._path)) from None
