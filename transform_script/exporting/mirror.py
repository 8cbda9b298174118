"""Which of upstream's handles stand for each of our ops, as a schedule runs.

The two payloads drift apart: where we merge five ops into one, upstream still has five. So each of our ops has any
number of stand-ins, which it hands on as a handle would. All that is recorded here is undone with the step.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from functools import partial
from typing import TypeVar

from attrs import evolve, frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.support.errors import UNKNOWN, Note
from transform_script.exporting.script import Script, stem_of

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
CleanUp = Callable[[Script], object]


@frozen(eq=False)
class StandIn:
    """An op of the unscheduled payload, or a loop that the script has made."""

    name: str
    original: Operation | None = None
    carries: tuple[Value, ...] = ()
    """The initial values of a serial loop, through which upstream cannot fuse."""


Nest = tuple[StandIn, ...]
"""The loops of one tiling, outermost first."""


@frozen
class Place:
    handle: Value | Callable[[], Value]
    """A function writes the ops that find it, when it is first needed."""
    nests: tuple[Nest, ...] = ()
    """The tilings that it lies in, outermost first."""
    is_plain: bool = True
    """Whether it is one op, with the loops of its original, that uses its producers directly."""


def _can_be_named(op: Operation) -> bool:
    return is_loop(op) or tiler_of(op) is not None


class Mirror(Listener):
    def __init__(self, payload: Operation, ours: Operation, rewriter: Rewriter) -> None:
        originals = [op for op in payload.walk_post_order() if _can_be_named(op)]
        twins = [op for op in ours.walk_post_order() if _can_be_named(op)]
        self.ours, self.script, self._rewriter = ours, Script(payload, rewriter.on_undo), rewriter
        self.payload = payload
        self.of_original = {op: StandIn(op.name, op) for op in originals}
        self.places = {each: Place(partial(self._match, each)) for each in self.of_original.values()}
        self.nest_of: dict[StandIn, Nest] = {}
        self.loop_order: dict[StandIn, list[int]] = {}
        """Of an op that was interchanged, the loops of its original in their new order."""
        self.differences: dict[Note, None] = {}
        self.step = Note(UNKNOWN, "")
        self._stand_ins: dict[Operation, tuple[StandIn, ...]] = {
            twin: (self.of_original[op],) for twin, op in zip(twins, originals, strict=True)
        }
        self._matched: dict[str, dict[StandIn, Value]] = {}
        self._clean_ups: list[tuple[CleanUp, ...]] = []
        self._labels = 0
        rewriter.listeners.append(self)

    def put(self, table: MutableMapping[K, V], key: K, value: V | None) -> None:
        """Set an entry, or remove it with None."""

        def assign(item: V | None) -> None:
            if item is None:
                table.pop(key, None)
            else:
                table[key] = item

        self._rewriter.on_undo(partial(assign, table.get(key)))
        assign(value)

    def differs(self, how: str) -> None:
        note = Note(self.step.location, f"`{self.step.message}` {how}")
        if note not in self.differences:
            self.differences[note] = None
            self._rewriter.on_undo(partial(self.differences.pop, note))

    # Our ops and their stand-ins

    def succeeded(self, op: Operation, successors: Sequence[Operation]) -> None:
        for successor in successors:
            self.stand_in(successor, self._stand_ins.get(op, ()))

    def stand_in(self, op: Operation, stand_ins: Iterable[StandIn]) -> None:
        self.put(self._stand_ins, op, tuple(dict.fromkeys([*self._stand_ins.get(op, ()), *stand_ins])))

    def stand_ins(self, op: Operation) -> list[StandIn]:
        return [each for each in self._stand_ins.get(op, ()) if each in self.places]

    def has_twin(self, op: Operation) -> bool:
        """Whether each step so far was written as it was taken, and no copy of our op shares its stand-in."""
        own = {*self.stand_ins(op)}
        sharing = (other for other in self.ours.walk() if other is not op and own & {*self.stand_ins(other)})
        return not self.differences and not self._clean_ups and not any(sharing)

    def reordered(self, stand_in: StandIn, of_each_loop: Sequence[V]) -> list[V]:
        """What is given for the loops of its original, in the order that those have by now."""
        return [of_each_loop[loop] for loop in self.loop_order.get(stand_in, range(len(of_each_loop)))]

    def nests_around(self, op: Operation) -> tuple[Nest, ...]:
        """The tilings of the script that one of our ops lies wholly in."""
        loops = [each for outer in op.ancestors() for each in self._stand_ins.get(outer, ()) if each in self.nest_of]
        return tuple(self.nest_of[loop] for loop in reversed(loops) if loop is self.nest_of[loop][-1])

    # Handles

    def handle(self, stand_in: StandIn) -> Value:
        place = self.places[stand_in]
        if isinstance(place.handle, Value):
            return place.handle
        found = place.handle()
        self.put(self.places, stand_in, evolve(place, handle=found))
        return found

    def _match(self, stand_in: StandIn) -> Value:
        """By its position among its namesakes, before anything has changed."""
        name = stand_in.name
        if name not in self._matched:
            namesakes = [each for each in self.of_original.values() if each.name == name]
            with self.script.at_start():
                handles: Sequence[Value] = [self.script.match(name)]
                if len(namesakes) > 1:
                    hints = [f"{stem_of(name)}{number}" for number in range(len(namesakes))]
                    handles = self.script.add("split_handle", handles, hints).results
            self.put(self._matched, name, dict(zip(namesakes, handles, strict=True)))
        return self._matched[name][stand_in]

    def inside(self, loop: StandIn) -> list[StandIn]:
        nest = self.nest_of.get(loop, (loop,))
        return [
            each
            for each, place in self.places.items()
            if nest in place.nests
            or each in nest[nest.index(loop) + 1 :]
            or (loop.original and each.original and loop.original.contains(each.original))
        ]

    def find_again_after(self, consumer: Operation, stand_ins: Iterable[StandIn]) -> None:
        """An op of the script ends these handles. If one is needed again, its ops are labelled first, and matched."""
        for each in stand_ins:
            found = partial(self._by_label, each, self.places[each], consumer)
            self.put(self.places, each, Place(found, is_plain=False))

    def _by_label(self, stand_in: StandIn, place: Place, consumer: Operation) -> Value:
        self._labels += 1
        label = f"{stem_of(stand_in.name)}_{self._labels}"
        with self.script.before(consumer):
            earlier = place.handle if isinstance(place.handle, Value) else place.handle()
            self.script.add("annotate", [earlier], name=label)
        return self.script.labelled(label)

    # The whole payload

    def replace_root(self, consumer: Operation) -> None:
        self.find_again_after(consumer, list(self.places))
        self.script.roots.append(consumer.result)
        self._rewriter.on_undo(self.script.roots.pop)

    def clean_up_last(self, *clean_ups: CleanUp) -> None:
        """Upstream's clean-ups may erase what a handle holds, so they all wait for the end."""
        self._clean_ups.append(clean_ups)
        self._rewriter.on_undo(self._clean_ups.pop)

    def finish(self) -> None:
        for group in reversed(dict.fromkeys(reversed(self._clean_ups))):
            for clean_up in group:
                clean_up(self.script)
