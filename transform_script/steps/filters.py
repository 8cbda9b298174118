"""The tests by which `match` and its kin pick ops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from payload_ir.analysis import kinds
from payload_ir.analysis.control_flow import has_loop
from payload_ir.core.ir import Operation
from payload_ir.core.types import ShapedType, element_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.tiling import tiler_of
from transform_script.steps.declaration import Kind

ANY_SIZE = -1
OTHER = "other"
Test = Callable[[Operation], bool]

_FAMILIES: dict[str, Test] = {
    "structured": is_structured,
    "tileable": lambda op: (op.name.startswith("linalg.") or op.name == "tensor.pad") and tiler_of(op) is not None,
    "loop": lambda op: is_loop(op) or op.name == "scf.while" or has_loop(op),
    "innermost_loop": lambda op: is_loop(op) and not any(is_loop(inner) for inner in op.walk() if inner is not op),
    "outermost_loop": lambda op: is_loop(op) and not any(map(is_loop, op.ancestors())),
}
_WORKS = [kind.value for kind in kinds.Kind]


def listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or []


def _some_of(words: Sequence[str]) -> Kind:
    def holds(value: object) -> bool:
        return all(item in words for item in (value if isinstance(value, list) and value else [value]))

    quoted = ", ".join(f'"{word}"' for word in words)
    return Kind(f"one of {quoted}, or a list of them", holds, is_text=True)


Kinds = Annotated[str | list[str], _some_of([*_WORKS, *_FAMILIES])]
Works = Annotated[str | list[str], _some_of([*_WORKS, OTHER])]


def work_of(op: Operation) -> str | None:
    return kinds.kind_of(Structured(op)).value if is_structured(op) else None


def is_of_kind(op: Operation, wanted: str | Sequence[str]) -> bool:
    return any(_FAMILIES[kind](op) if kind in _FAMILIES else work_of(op) == kind for kind in listed(wanted))


def sizes_of(op: Operation) -> list[int]:
    """The extents of a structured op's loops, or else the shape of the first result."""
    if is_structured(op):
        sizes: Sequence[int | None] = Structured(op).static_extents
    else:
        sizes = op.results[0].type.shape if op.results and isinstance(op.results[0].type, ShapedType) else ()
    return [ANY_SIZE if size is None else size for size in sizes]


def elements_of(op: Operation) -> list[str]:
    return list(dict.fromkeys(str(element_of(value.type)) for value in (*op.operands, *op.results)))


def comes_from(op: Operation, globs: str | Sequence[str]) -> bool:
    """An op of a layer is of the layers around that one too."""
    parts = op.location.layer.split(".") if op.location.layer else []
    layers = (".".join(parts[:depth]) for depth in range(len(parts), 0, -1))
    return any(fnmatchcase(layer, glob) for layer in layers for glob in listed(globs))


def tests_for(
    *,
    kind: str | Sequence[str] | None = None,
    rank: int | None = None,
    sizes: Sequence[int] | None = None,
    element: str | None = None,
    source: str | Sequence[str] | None = None,
) -> Iterator[tuple[str, Test, Callable[[Operation], object]]]:
    """For each that is given: its name, its test, and what an op has in its place."""
    if kind is not None:
        yield "kind", lambda op: is_of_kind(op, kind), work_of
    if rank is not None:
        yield "rank", lambda op: len(sizes_of(op)) == rank, lambda op: len(sizes_of(op))
    if sizes is not None:
        yield "sizes", lambda op: _fit(sizes_of(op), sizes), sizes_of
    if element is not None:
        yield "element", lambda op: element in elements_of(op), lambda op: next(iter(elements_of(op)), None)
    if source is not None:
        yield "source", lambda op: comes_from(op, source), lambda op: op.location.layer or None


def _fit(sizes: Sequence[int], wanted: Sequence[int]) -> bool:
    return len(sizes) == len(wanted) and all(w in (size, ANY_SIZE) for size, w in zip(sizes, wanted, strict=True))
