"""The loop nest as short pseudo-code: loops, and what each computes. Views and index arithmetic are left out."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce

from payload_ir.analysis.bounds import choices_of, upper_bound
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import OPPOSITE, Linear, Nonlinear
from payload_ir.core.symbols import name_of
from payload_ir.core.types import INDEX, ShapedType, Type, VectorType, element_of
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.symbolic.indices import AFFINE_EXTREMES, Index, linear
from transform_script.report.carried import carried_in
from transform_script.report.stages import Stages, names_in

_COUNTERS = "ijklmn"
_MOST_LISTED = 6
_SILENT = (
    "empty", "dim", "cast", "extract_slice", "insert_slice", "parallel_insert_slice", "subview", "expand_shape",
    "collapse_shape", "reinterpret_cast", "extract_strided_metadata", "shape_cast", "get_global", "global", "dealloc",
    "to_tensor", "to_buffer", "poison", "create_mask", "constant_mask",
)  # fmt: skip
_WORDS = {
    "transfer_read": "load",
    "transfer_write": "store",
    "maskedload": "load",
    "maskedstore": "store",
    "vector_load": "load",
    "vector_store": "store",
}
_OPERATORS = {"floordiv": "/", "mod": "%"}


def heading(op: Operation) -> str:
    """Of a function or a module."""
    arguments = [shape_text(value.type) for block in op.regions[0].blocks[:1] for value in block.arguments]
    name = f" {name_of(op)}" if name_of(op) else ""
    return f"{_word(op)}{name}({_listed(arguments)}):" if op.name != "builtin.module" else f"module{name}:"


def shape_text(type: Type) -> str:
    if not isinstance(type, ShapedType):
        return str(type)
    return f"{type.element}[{', '.join('?' if size is None else str(size) for size in type.shape)}]"


def nest_lines(
    ops: Iterable[Operation],
    stages: Stages,
    counters: Mapping[Hashable, str] | None = None,
    notes: Mapping[Operation, str] | None = None,
) -> list[str]:
    counters, lines = counters or {}, []
    for is_small, group in itertools.groupby((op for op in ops if not _is_silent(op)), _is_small):
        if is_small:
            small = list(group)
            lines.append(_tally(small) + _named(small, stages))
        else:
            lines += [
                line
                for op in group
                for line in _lines(op, stages, counters, carried_in(op) if notes is None else notes)
            ]
    return lines


def _word(op: Operation) -> str:
    word = op.name.partition(".")[2] or op.name
    return _WORDS.get(word, word)


def _listed(items: Sequence[str]) -> str:
    return ", ".join([*items[:_MOST_LISTED], *["..."] * (len(items) > _MOST_LISTED)])


def _named(ops: Sequence[Operation], stages: Stages) -> str:
    names = names_in(ops, stages)
    return f"  # {_listed(names)}" if names else ""


def _is_silent(op: Operation) -> bool:
    is_index = bool(op.results) and not op.regions and all(result.type == INDEX for result in op.results)
    is_bookkeeping = op.has(Trait.CONSTANT) or (op.has(Trait.TERMINATOR) and not op.successors)
    return is_index or is_bookkeeping or _word(op) in _SILENT


def _is_small(op: Operation) -> bool:
    """Whether it works on scalars or vectors."""
    if op.name.startswith("vector.") or _word(op) in ("load", "store", "extract", "insert", "prefetch"):
        return True
    values = (*op.operands, *op.results)
    is_whole = any(isinstance(v.type, ShapedType) and not isinstance(v.type, VectorType) for v in values)
    return not (is_whole or op.regions or op.successors or op.name == "func.call")


def _tally(ops: Sequence[Operation]) -> str:
    """As in "vector f32[16]: 4 load, 24 fma"."""
    vectors = Counter(v.type for op in ops for v in (*op.results, *op.operands) if isinstance(v.type, VectorType))
    kind = f"vector {shape_text(vectors.most_common(1)[0][0])}" if vectors else "scalar"
    counts = Counter(map(_word, ops))
    commonest = [word for word, _ in counts.most_common(_MOST_LISTED)]
    words = sorted(counts, key=lambda word: word not in commonest)
    return f"{kind}: {_listed([f'{counts[word]} {word}' for word in words])}"


def _lines(
    op: Operation, stages: Stages, counters: Mapping[Hashable, str], notes: Mapping[Operation, str]
) -> list[str]:
    if is_structured(op):
        return [structured_text(op) + _named([op], stages)]
    if op.name == "func.call":
        return [f"call {op.attribute('callee', SymbolRefAttr).name}"]
    if not op.regions or op.name.startswith("tensor."):
        arrays = [value for value in (*op.results, *op.operands) if isinstance(value.type, ShapedType)]
        return [f"{_word(op)} {array_text(arrays[0])}" if arrays else _word(op)]
    titles = [f"{_word(op)}:", *["else:" if op.name.endswith(".if") else "then:"] * (len(op.regions) - 1)]
    if is_loop(op):
        counters = _with_counters(counters, op)
        titles = [f"{_loop_text(op, counters)}:{notes.get(op, '')}"]
    elif (guard := guard_of(op)) is not None and guard.is_complete and _are_named(guard.facts):
        titles[0] = f"if {' and '.join(_inequality(fact, counters) for fact in guard.facts) or 'true'}:"
    lines: list[str] = []
    for title, region in zip(titles, op.regions, strict=True):
        inner = nest_lines((inner for block in region.blocks for inner in block), stages, counters, notes)
        if inner or not lines:
            lines += [title, *(f"  {line}" for line in inner or ["pass"])]
    return lines


def _with_counters(counters: Mapping[Hashable, str], loop: Operation) -> Mapping[Hashable, str]:
    """The payload's own names, by which a schedule finds the loops, or else unused letters."""
    named = dict(counters)
    for value in Loop(loop).counters:
        letters = itertools.chain(_COUNTERS, (f"i{n}" for n in itertools.count(len(_COUNTERS))))
        named[value] = value.name or next(name for name in letters if name not in named.values())
    return named


def _are_named(forms: Iterable[Linear]) -> bool:
    return all(isinstance(leaf, Value) and leaf.op is None and leaf.name for form in forms for leaf in form.leaves())


def _inequality(fact: Linear, counters: Mapping[Hashable, str]) -> str:
    """With the innermost counter on the left."""
    subject = next((counter for counter in reversed(list(counters)) if counter in fact.terms), None)
    weight = fact.terms.get(subject, 0)
    left = Linear.atom(subject) * abs(weight) if weight else fact
    sign, right = ("<=", left + fact) if weight < 0 else (">=", left - fact)
    return f"{_index(left, counters)} {sign} {_index(right, counters)}"


def _loop_text(op: Operation, counters: Mapping[Hashable, str]) -> str:
    loop, spans = Loop(op), []
    for counter, span in zip(loop.counters, loop.ranges, strict=True):
        step = "" if span.step == 1 else f" step {_index(span.step, counters)}"
        spans.append(f"{counters[counter]} in {_index(span.lower, counters)}..{_index(span.upper, counters)}{step}")
    return f"{'parallel ' * loop.is_parallel}for {', '.join(spans)}"


def loop_text(op: Operation) -> str:
    """A loop's first line, as the nest has it."""
    return _loop_text(op, reduce(_with_counters, filter(is_loop, reversed([op, *op.ancestors()])), {}))


def structured_text(op: Operation) -> str:
    """As in "matmul 6 x 64 x 1024": the extent of each loop. A `generic` goes by the ops of its body."""
    view, name = Structured(op), _word(op)
    if name in ("generic", "map", "reduce"):
        words = [_word(inner) for inner in op.body if not _is_silent(inner)]
        name = f"{'reduce' if any(view.reductions) else 'map'}({_listed(list(dict.fromkeys(words))) or 'copy'})"
    return f"{name} {' x '.join(_size(*view.extent_sources(loop)[0]) for loop in range(view.rank))}".rstrip()


def array_text(value: Value) -> str:
    if not isinstance(value.type, ShapedType):
        return str(value.type)
    return f"{element_of(value.type)}[{', '.join(_size(value, axis) for axis in range(value.type.rank))}]"


def _size(value: Value, dimension: int) -> str:
    static = value.shaped.shape[dimension]
    if static is not None:
        return str(static)
    most = upper_bound(extent_of(value, dimension))
    return "?" if most is None or most >= 1 << 62 else f"<={most}"


def _index(index: Index | Linear, counters: Mapping[Hashable, str], depth: int = 0) -> str:
    form = linear(index)
    terms = [
        f"{'-' if weight < 0 else '+'} {f'{abs(weight)} * ' * (abs(weight) != 1)}{_atom(atom, counters, depth)}"
        for atom, weight in sorted(form.terms.items(), key=lambda term: term[1] < 0)
    ]
    if form.constant or not terms:
        number = f"{'-' if form.constant < 0 else '+'} {abs(form.constant)}"
        terms.insert(0 if terms and terms[0][0] == "-" else len(terms), number)
    text = " ".join(terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _atom(atom: Hashable, counters: Mapping[Hashable, str], depth: int) -> str:
    if isinstance(atom, Nonlinear) and atom.kind in OPPOSITE:
        return (
            f"{atom.kind}({', '.join(_index(each, counters, depth) for each in Linear.atom(atom).choices(atom.kind))})"
        )
    if isinstance(atom, Nonlinear) and depth < 2:
        left, right = (
            f"({text})" if " " in (text := _index(side, counters, depth + 1)) and side.as_atom is None else text
            for side in (atom.left, atom.right)
        )
        return f"({left} {_OPERATORS.get(atom.kind, atom.kind)} {right})"
    if isinstance(atom, Value) and depth < 2 and (op := atom.defined_by(*AFFINE_EXTREMES)):
        return f"{_word(op)}({', '.join(_index(choice, counters, depth + 1) for choice in choices_of(op))})"
    return counters.get(atom) or (isinstance(atom, Value) and atom.op is None and atom.name) or "?"
