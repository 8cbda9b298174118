"""One error for all that a file uses and we lack, with what to use instead."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from payload_ir.core.definition import DEFINITIONS
from payload_ir.support.errors import Error, Location, Note, Source

_MOST_LISTED = 40
_MOST_LINES = 5
_CUSTOM_OP = re.compile(r"^[ \t]*+(?:%[^=\n]*+=[ \t]*+)?([A-Za-z_]\w*+\.[\w$.]++)(?![ \t]*+[=,}])", re.M)
_FOR_ACCELERATORS = "we make code for CPUs: leave it out, and use `scf.forall` for threads"
_UNSAFE = "it could change the results: edit the payload"

INSTEAD = {
    "transform.*gpu.*": _FOR_ACCELERATORS,
    "transform.*pdl*": "match with `transform.structured.match` or `transform.foreach_match`",
    "transform.irdl.*": "match with `transform.collect_matching`",
    "transform.tune.*": "`convert` the rest, and add a `param` or a `choose` for `tune` to search",
    "transform.smt.*": "`convert` the rest, and add a `require`",
    "transform.dlti.*": "`convert` the rest, and use `vector_lanes`, `l1_bytes` or `l2_bytes`",
    "transform.*arm_sve.*": "we have no scalable vectors: give fixed sizes",
    "transform.structured.replace": _UNSAFE,
    "transform.scf.take_assumed_branch": _UNSAFE,
    "transform.test*": "it exists only in MLIR's own tests; `fuse_consumer` is a step of ours",
    "*sparse_tensor.*": "we have no sparse tensors",
    "transform.*": "docs/coming-from-mlir.md lists the transform ops that are",
    "*gpu.*": _FOR_ACCELERATORS,
    "tosa.*": "lower it to linalg with `mlir-opt`",
    "stablehlo.*": "lower it to linalg with `stablehlo-opt`",
    "torch.*": "export with `payload_ir.from_torch`, or to torch-mlir's `linalg-on-tensors`",
    "llvm.*": "give the payload as it was before it was lowered to LLVM",
    "index.*": "use the `arith` op on `index`",
    "*": "in generic form (`mlir-opt --mlir-print-op-generic`) it is kept as it is, but cannot run",
}
"""By a glob of the op's name; the first that fits counts."""


class Missing(NamedTuple):
    what: str
    location: Location
    instead: str


def missing_op(name: str, location: Location) -> Missing:
    glob = next(glob for glob in INSTEAD if fnmatchcase(name, glob))
    close = difflib.get_close_matches(name.lower(), DEFINITIONS, 1, 0.9) if glob in ("*", "transform.*") else []
    return Missing(f"`{name}`", location, f"did you mean `{close[0]}`?" if close else INSTEAD[glob])


def unknown_custom_ops(source: Source, start: int) -> Iterator[tuple[str, Location]]:
    """Nothing says where an unknown op's text ends, so the rest of the file is searched line by line, not parsed."""
    for found in _CUSTOM_OP.finditer(source.text, start):
        if found[1] not in DEFINITIONS:
            yield found[1], Location(source, found.start(1))


def missing_ops(places: Iterable[tuple[str, Location]]) -> list[Missing]:
    """The first few places of each of the first few names."""
    by_name: dict[str, dict[Location, None]] = {}
    for name, location in places:
        by_name.setdefault(name, {})[location] = None
    missing = []
    for name, locations in islice(by_name.items(), _MOST_LISTED):
        first = missing_op(name, next(iter(locations)))
        missing += [first._replace(location=location) for location in islice(locations, _MOST_LINES)]
    return missing


def not_supported(missing: Iterable[Missing]) -> Error:
    by_what: dict[str, list[Missing]] = {}
    for each in dict.fromkeys(missing):
        by_what.setdefault(each.what, []).append(each)
    entries = []
    for first, *others in by_what.values():
        lines = ", ".join(str(other.location.line) for other in others[: _MOST_LINES - 1])
        also = f" (also on line{'s' * (len(others) > 1)} {lines})" if others else ""
        entries.append((first, f"{first.what} is not supported{also}"))
    (first, message), *rest = entries
    if not rest:
        return Error(message, first.location, help=first.instead)
    notes = [Note(each.location, f"{text}: {each.instead}") for each, text in entries]
    return Error(f"{first.what} and {len(rest)} more are not supported", first.location, notes)


def cannot_run(places: Iterable[tuple[str, Location]]) -> Error:
    """For ops that were read in generic form."""
    remedy = "it cannot run: say it with the ops in docs/coming-from-mlir.md, or call a C function"
    missing = missing_ops(places)
    return not_supported(each._replace(instead=remedy) if each.instead == INSTEAD["*"] else each for each in missing)
