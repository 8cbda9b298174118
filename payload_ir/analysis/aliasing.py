"""Which buffers may share memory. Two buffers overlap unless they are shown not to.

Any function can be run as an entry, on any arrays. So a step that needs two of its arguments apart proves that for each
call in the module, and marks them. From then on the mark is a fact, and the engines refuse arrays that break it.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Set
from itertools import product

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.call_graph import CallGraph
from payload_ir.analysis.origins import Global, Origins, Tracer, global_of
from payload_ir.analysis.places import Frame, Place
from payload_ir.core import symbols
from payload_ir.core.definition import Effect, EffectKind, Resource, Token, Trait
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, is_memref
from payload_ir.interfaces.arguments import (
    SAME_OR_APART_FROM,
    are_marked_apart,
    are_marked_same_or_apart,
    copied_on_entry,
    function_taking,
    is_marked_unique,
    mark_apart,
)
from payload_ir.interfaces.boxes import box_of, extent_of, form_of, whole_box
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.views import base_of, shown_by, viewed
from payload_ir.support.errors import Refusal

_CLAIMS = 256  # that one proof may rest on
_WITHIN_SOURCE = (Shows.SAME, Shows.SLICE, Shows.RESHAPED, Shows.REARRANGED)

_Claim = tuple[Value, Value | Global, bool]
"""That two buffers share no element or, with the flag, not even an allocation."""


class _Memory(Token):
    UNKNOWN = enum.auto()
    ARGUMENTS = enum.auto()  # a caller may pass one buffer twice, or a global
    SOME_GLOBAL = enum.auto()
    SOMETHING = enum.auto()


class Aliasing:
    """It remembers what it has found, so make a new one once buffers come from elsewhere."""

    def __init__(self) -> None:
        self._tracer = Tracer()
        self._places: dict[Value | Global, Place] = {}
        self._graph: CallGraph | None = None
        self._written: dict[Value | None, set[Hashable]] = {}
        self._read: dict[Value | None, set[Hashable]] = {}
        self._assumed: set[tuple[Value, Value]] = set()

    # Pairs of buffers

    def may_overlap(self, a: Value, b: Value, across: Operation | None = None) -> bool:
        """Whether they may share an element at one moment or, `across` a loop, in any two of its trips."""
        return self._conditions(a, b, across) != set()

    def assume_apart(self, a: Value, b: Value, across: Operation | None = None) -> bool:
        """Whether they share no element once `mark` has been called, which a step that acts on the answer must do."""
        conditions = self._conditions(a, b, across)
        self._assumed |= conditions or set()
        return conditions is not None

    def mark(self, rewriter: Rewriter) -> None:
        """Mark the pairs of arguments that `assume_apart` relied on."""
        for first, second in self._assumed:
            mark_apart(rewriter, first, second)
        self._assumed.clear()

    def are_identical(self, a: Value, b: Value) -> bool:
        """Whether the same subscripts give the same element in both."""
        return self._place(a).is_identical(self._place(b))

    def arguments_in_step(self, a: Value, b: Value) -> tuple[Value, Value] | None:
        """Two arguments that can be kept the same or apart, if these would be identical were those one array."""
        first, second = base_of(a, *_WITHIN_SOURCE), base_of(b, *_WITHIN_SOURCE)
        function = function_taking(first)
        if function is None or function is not function_taking(second) or first is second or first.type != second.type:
            return None
        if copied_on_entry(function) & {first.position, second.position}:
            return None
        if not are_marked_same_or_apart(first, second) and self._calls_to(function) != []:
            return None
        as_one = Aliasing()
        as_one._places[first] = as_one._place(second)
        return (first, second) if as_one.are_identical(a, b) else None

    def mark_in_step(self, rewriter: Rewriter, a: Value, b: Value, may_be_same: bool) -> None:
        """Mark two `arguments_in_step`, once a step knows whether it is right for one array too."""
        if may_be_same:
            mark_apart(rewriter, a, b, SAME_OR_APART_FROM)
        elif self.assume_apart(a, b):
            self.mark(rewriter)
        else:
            message = f"`%{a.name or '?'}` and `%{b.name or '?'}` must be apart, but a call may pass one buffer twice"
            raise Refusal(message, _holder(a).location, help="`inline` that call, or pass it a copy")

    def _conditions(self, a: Value, b: Value, across: Operation | None) -> set[tuple[Value, Value]] | None:
        """The pairs of arguments that must be apart for these two to be. None if that would not do."""
        conditions: set[tuple[Value, Value]] = set()
        a, b = _fixed_during(a, across), _fixed_during(b, across)
        varies = across is not None and (across.contains(a) or across.contains(b))
        pending = self._by_origin((a, b, False), conditions) if varies else [(a, b, False)]
        seen: set[_Claim] = set()
        while pending:
            claim = pending.pop()
            if claim not in seen:  # around a loop or a recursion, a claim may rest on itself
                seen.add(claim)
                premises = self._by_structure(claim)
                premises = self._by_origin(claim, conditions) if premises is None else premises
                if premises is None or len(seen) > _CLAIMS:
                    return None
                pending += premises
        return None if pending is None else conditions

    def _by_structure(self, claim: _Claim) -> list[_Claim] | None:
        """The claims that this one follows from, by how the two values stand to each other."""
        a, b, wholly = claim
        if isinstance(b, Global):
            return None
        bases = base_of(a), base_of(b)
        inner = base_of(a, *_WITHIN_SOURCE), base_of(b, *_WITHIN_SOURCE)
        if (global_of(bases[0]) or bases[0]) == (global_of(bases[1]) or bases[1]):
            is_apart = not wholly and self._place(a).is_apart(self._place(b)) and not self.may_repeat(inner[0])
            return [] if is_apart else None
        if _is_allocated_after(*bases) or _is_allocated_after(*bases[::-1]):
            return []
        edges = self._tracer.arrivals(*bases) if bases[0].owner is bases[1].owner else None
        return None if edges is None else [(first, second, wholly or inner != bases) for first, second in edges]

    def _by_origin(self, claim: _Claim, conditions: set[tuple[Value, Value]]) -> list[_Claim] | None:
        """The claims about its callers that this one follows from. It adds the conditions that it needs."""
        a, b, wholly = claim
        ours = self._tracer.origins(a)
        theirs = Origins(frozenset([b])) if isinstance(b, Global) else self._tracer.origins(b)
        if ours is None or theirs is None or not ours.roots.isdisjoint(theirs.roots):
            return None
        wholly |= ours.strays or theirs.strays
        premises: list[_Claim] = []
        for pair in product(ours.roots, theirs.roots):
            first, second = pair[::-1] if isinstance(pair[0], Global) else pair
            if isinstance(first, Global) or (function := function_taking(first)) is None:
                continue
            if isinstance(second, Global):
                is_known = is_marked_unique(first)
            elif function_taking(second) is None:
                continue
            elif not (is_known := are_marked_apart(first, second)):
                conditions.add((first, second))
            if wholly or not is_known:
                if (calls := self._calls_to(function)) is None:
                    return None
                for call in calls:
                    other = second if isinstance(second, Global) else call.operands[second.position]
                    premises.append((call.operands[first.position], other, wholly))
        return premises

    def _calls_to(self, function: Operation) -> list[Operation] | None:
        """None if the module may call it in other ways too."""
        if self._graph is None:
            self._graph = CallGraph([function, *function.ancestors()][-1])
        return None if function in self._graph.passed_around else self._graph.calls_to[function]

    def _place(self, buffer: Value) -> Place:
        views = []
        while buffer not in self._places and (source := viewed(buffer, *_WITHIN_SOURCE)) is not None:
            views.append((buffer, source))
            buffer = source
        place = self._places.setdefault(global_of(buffer) or buffer, Place(Frame()))
        for view, source in reversed(views):
            place = self._places[view] = _place_of_view(view, source, place)
        return place

    # One buffer

    def is_from_outside(self, buffer: Value) -> bool:
        """Whether it may be memory that its function's callers can reach."""
        roots = self._roots(buffer)
        return roots is None or any(isinstance(root, Global) or root.op is None for root in roots)

    def may_be_constant(self, buffer: Value) -> bool:
        """Whether it may be a constant global, so that even writing back what it holds would fail."""
        seen, pending = {buffer}, [buffer]
        while pending:
            roots = self._roots(value := pending.pop())
            if roots is None:
                return _has_constants(value)
            for root in roots:
                if isinstance(root, Global):
                    if _is_constant(symbols.lookup(_holder(value), root.name)):
                        return True
                elif (function := function_taking(root)) is not None:
                    if (calls := self._calls_to(function)) is None:
                        return _has_constants(value)
                    passed = {call.operands[root.position] for call in calls} - seen
                    pending += passed
                    seen |= passed
        return False

    def may_repeat(self, buffer: Value) -> bool:
        """Whether two subscripts may give the same element, as they do along a stride of 0."""
        seen, pending = {buffer}, [buffer]
        while pending:
            value = pending.pop()
            repeats = _repeats(value)
            sources = None if repeats else [] if repeats is False else self._laid_out_by(value)
            if sources is None or len(seen) > _CLAIMS:
                return True
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        return False

    def _laid_out_by(self, buffer: Value) -> list[Value] | None:
        """The buffers that give this one its strides. The engines give an entry's arguments strides that are sound."""
        if (function := function_taking(buffer)) is not None:
            calls = self._calls_to(function)
            return None if calls is None else [call.operands[buffer.position] for call in calls]
        sources = self._tracer.sources(buffer)
        return None if sources is None else [source for source in sources if is_memref(source.type)]

    # Many accesses at once. A write can change what a read gives only if their keys meet.

    def keys_written(self, effects: Iterable[Effect] | None) -> set[Hashable]:
        """Of all that these effects write or free. None stands for unknown effects."""
        keys: set[Hashable] = set()
        for effect in [Effect(EffectKind.WRITE)] if effects is None else effects:
            if effect.on is Resource.MEMORY and effect.kind in (EffectKind.WRITE, EffectKind.FREE):
                if effect.buffer not in self._written:
                    self._written[effect.buffer] = self._keys_of_write(effect.buffer)
                keys |= self._written[effect.buffer]
        return keys

    def keys_read(self, buffer: Value | None) -> Set[Hashable]:
        """None stands for any memory."""
        if buffer not in self._read:
            self._read[buffer] = self._keys_of_read(buffer)
        return self._read[buffer]

    def _keys_of_write(self, buffer: Value | None) -> set[Hashable]:
        if (roots := self._roots(buffer)) is None:
            return {_Memory.SOMETHING, _Memory.UNKNOWN}
        keys: set[Hashable] = {_Memory.SOMETHING, *roots}
        for root in roots:
            if isinstance(root, Global):
                keys.add(_Memory.SOME_GLOBAL)
            elif function_taking(root) is not None and not is_marked_unique(root):
                keys.add(_Memory.ARGUMENTS)
        return keys

    def _keys_of_read(self, buffer: Value | None) -> set[Hashable]:
        if (roots := self._roots(buffer)) is None:
            return {_Memory.SOMETHING}
        keys: set[Hashable] = {_Memory.UNKNOWN, *roots}
        for root in roots:
            if isinstance(root, Global):
                keys.add(_Memory.ARGUMENTS)
            elif function_taking(root) is not None and not is_marked_unique(root):
                others = [value for value in root.block.arguments if is_memref(value.type)]
                keys.update([_Memory.SOME_GLOBAL], (value for value in others if not are_marked_apart(root, value)))
        return keys

    def _roots(self, buffer: Value | None) -> frozenset[Value | Global] | None:
        origins = None if buffer is None else self._tracer.origins(buffer)
        if origins is None or (origins.strays and any(isinstance(r, Value) and r.op is None for r in origins.roots)):
            return None
        return origins.roots


def may_alias(a: Value, b: Value) -> bool:
    """Whether two buffers may share memory. Two arguments of a function may; an allocation is apart from the rest."""
    aliasing = Aliasing()
    return not aliasing.keys_written([Effect(EffectKind.WRITE, a)]).isdisjoint(aliasing.keys_read(b))


def _holder(value: Value) -> Operation:
    assert value.block.op is not None
    return value.block.op


def _is_constant(symbol: Operation | None) -> bool:
    return symbol is not None and symbol.has(Trait.SYMBOL) and "constant" in symbol.attributes


def _has_constants(value: Value) -> bool:
    """Whether its module has any."""
    return any(map(_is_constant, [_holder(value), *_holder(value).ancestors()][-1].walk()))


def _fixed_during(buffer: Value, loop: Operation | None) -> Value:
    """The buffer without the views that differ from trip to trip."""
    while loop is not None and loop.contains(buffer) and (source := viewed(buffer, *_WITHIN_SOURCE)) is not None:
        buffer = source
    return buffer


def _is_allocated_after(new: Value, old: Value) -> bool:
    op = new.op
    return op is not None and op.definition.allocation is not None and not global_of(new) and dominates(old, op)


def _place_of_view(view: Value, source: Value, place: Place) -> Place:
    op = view.op
    assert op is not None
    shows, is_ranked = shown_by(op), isinstance(view.type, MemRefType) and isinstance(source.type, MemRefType)
    if shows is Shows.SAME and is_ranked:
        return place
    if shows is Shows.SLICE:
        return place.sliced(source, box_of(op), dropped_dims(op))
    if shows is Shows.REARRANGED:
        return Place(Frame(place), whole_box(view), tuple(range(view.shaped.rank)))
    return place.reshaped_by(op)


def _repeats(buffer: Value) -> bool | None:
    """Whether two subscripts may give one element. None if that is up to the buffers that it comes from."""
    type, op, shows = buffer.type, buffer.op, shown_by(buffer.op)
    if not isinstance(type, MemRefType):
        return True if shows is Shows.ANYTHING else None
    layout = strided_layout(type)
    if type.layout is None or layout is None:
        return False
    known = [(extent_of(buffer, at), Linear(stride)) for at, stride in enumerate(layout.strides) if stride is not None]
    if len(known) == type.rank and _are_nested(known):
        return False
    if op is not None and shows is Shows.SLICE:
        return None if all(is_nonnegative(s.stride - 1) or is_nonnegative(-s.stride - 1) for s in box_of(op)) else True
    if op is not None and shows is Shows.ANYTHING:
        part = Slice.of(op) if "static_strides" in op.attributes else None
        return not part or not _are_nested(list(zip(map(form_of, part.sizes), map(form_of, part.strides), strict=True)))
    return None if shows is not None or _are_nested(known) else True


def _are_nested(dimensions: list[tuple[Linear, Linear]]) -> bool:
    """Whether each stride steps over all that the smaller ones reach. Each dimension is a size and a stride."""
    moving = [(size, stride if stride.terms else Linear(abs(stride.constant))) for size, stride in dimensions]
    moving.reverse()  # strides that are not numbers are tried in row-major order
    reach = Linear()
    for size, stride in sorted(moving, key=lambda pair: (bool(pair[1].terms), pair[1].as_constant or 0)):
        if size != 1 and size != 0:
            if not is_nonnegative(stride - reach - 1):
                return False
            reach += (size - 1) * stride
    return True
