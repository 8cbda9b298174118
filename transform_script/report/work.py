"""How often each op runs, worked out from the loops around it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

from payload_ir.analysis.bounds import choices_of
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import FloatType, ShapedType, element_of
from payload_ir.dialects.vector.reductions import contraction_loops
from payload_ir.interfaces.boxes import extent_of, form_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured

_MOST_EVALUATIONS = 50_000
_MOST_NESTED = 50
_EXTREMES = {"affine.min": min, "affine.max": max}
_TRANSPARENT = ("func.func", "builtin.module", "scf.execute_region", "memref.alloca_scope", "scf.forall.in_parallel")
_UNCOUNTED = ("linalg.softmax", "func.call", "func.call_indirect")
_FLOPS = {
    **{f"arith.{name}f": 1 for name in ("add", "sub", "mul", "div", "rem", "neg")},
    **{f"arith.{name}f": 1 for name in ("maximum", "minimum", "maxnum", "minnum")},
    "math.fma": 2,
    "vector.fma": 2,
}

Sizes = Mapping[Hashable, int]
"""Known integers by value, and known sizes by `(value, dimension)`."""
_Ranges = dict[Value, tuple[Linear, ...]]


class _Unknown(Exception):
    pass


def runs_of(op: Operation, sizes: Sizes | None = None) -> int | None:
    """How many times an op runs in one call of its function. None if that depends on data, or is slow to count."""
    ranges: _Ranges = {}
    extents: list[Linear] = []
    for outer in reversed(list(op.ancestors())):
        if is_loop(outer):
            for counter, span in zip(Loop(outer).counters, Loop(outer).ranges, strict=True):
                ranges[counter] = tuple(map(form_of, (span.lower, span.upper, span.step)))
        elif is_structured(outer):
            view = Structured(outer)
            extents += [extent_of(*view.extent_sources(loop)[0]) for loop in range(view.rank)]
        elif outer.name not in _TRANSPARENT or len(outer.regions[0].blocks) > 1:
            return None
    try:
        return _Counter(ranges, sizes or {}).count(list(ranges), extents)
    except _Unknown:
        return None


class _Counter:
    """Sums a product of extents over loops. It steps through only those counters that a size depends on."""

    def __init__(self, ranges: _Ranges, sizes: Sizes) -> None:
        self.ranges, self.known, self.budget = ranges, dict(sizes), _MOST_EVALUATIONS
        self.choices: dict[Hashable, list[Linear]] = {}

    def count(self, counters: Sequence[Value], extents: Sequence[Linear]) -> int:
        groups: list[tuple[set[Hashable], list[Linear]]] = []  # of counters and extents that depend on each other
        needs = [({counter, *self.needs(self.ranges[counter])}, list[Linear]()) for counter in counters]
        for needed, forms in (*needs, *((self.needs([extent]), [extent]) for extent in extents)):
            needed = needed.intersection(counters)
            for group in [group for group in groups if group[0] & needed]:
                groups.remove(group)
                needed, forms = needed | group[0], forms + group[1]
            groups.append((needed, forms))
        return math.prod(self.total([c for c in counters if c in needed], forms) for needed, forms in groups)

    def total(self, counters: Sequence[Value], extents: Sequence[Linear]) -> int:
        if not counters:
            return math.prod(max(0, self.number(extent)) for extent in extents)
        lower, upper, step = map(self.number, self.ranges[counters[0]])
        if step <= 0 or len(counters) > _MOST_NESTED:
            raise _Unknown
        if len(counters) == 1 and not extents:
            return max(0, -((lower - upper) // step))
        total = 0
        for number in range(lower, upper, step):
            self.known[counters[0]] = number
            total += self.total(counters[1:], extents)
        return total

    def needs(self, forms: Sequence[Linear]) -> set[Hashable]:
        found: set[Hashable] = set()
        pending = list(forms)
        while pending:
            for leaf in set(pending.pop().leaves()) - found:
                found.add(leaf)
                if isinstance(leaf, Value) and (op := leaf.defined_by(*_EXTREMES)):
                    if leaf not in self.choices:
                        self.choices[leaf] = [form_of(choice) for choice in choices_of(op)]
                    pending += self.choices[leaf]
        return found

    def number(self, form: Linear, depth: int = 0) -> int:
        def leaf_number(leaf: Hashable) -> int:
            if leaf in self.known:
                return self.known[leaf]
            if leaf not in self.choices or depth > _MOST_NESTED:
                raise _Unknown
            assert isinstance(leaf, Value) and leaf.op is not None
            return _EXTREMES[leaf.op.name](self.number(choice, depth + 1) for choice in self.choices[leaf])

        self.budget -= 1
        number = form.substitute(leaf_number).as_constant
        if number is None or self.budget < 0:
            raise _Unknown
        return number


def flops_in(op: Operation) -> int | None:
    """The float operations in one run of this op itself. A function such as `exp` counts as one."""
    if op.name in _UNCOUNTED:
        return None
    if op.regions or not op.results or not isinstance(element_of(op.results[0].type), FloatType):
        return 0
    if op.name == "vector.contract":
        return 2 * math.prod(contraction_loops(op)[1].values())
    is_reduction = op.name in ("vector.reduction", "vector.multi_reduction")
    each = _FLOPS.get(op.name, int(is_reduction or op.name.startswith("math.")))
    if op.name == "vector.outerproduct":
        each = len(op.operands) - 1
    type = (op.operands if is_reduction else op.results)[0].type
    if not each or not isinstance(type, ShapedType):
        return each
    return each * type.count if type.is_static else None


def flops_by_op(root: Operation, sizes: Sizes | None = None) -> Iterator[tuple[Operation, int | None]]:
    """Each op that computes on floats, and its float operations in one call of its function."""
    runs: dict[Operation | None, int | None] = {}
    for op in root.walk():
        if (each := flops_in(op)) != 0:
            if op.parent not in runs:
                runs[op.parent] = runs_of(op, sizes)
            times = runs[op.parent]
            yield op, None if each is None or times is None else each * times
