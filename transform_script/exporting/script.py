"""Building an upstream script, op by op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from payload_ir.core.attributes import (
    UNIT,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    TypeAttr,
)
from payload_ir.core.definition import DEFINITIONS
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, I32, DialectType, FunctionType
from transform_script.language.upstream import ENTRY, HOLDS_SEQUENCES

ANY_OP = DialectType("transform.any_op", None)
_SUPPRESS = IntegerAttr(2, I32)
Setting = Attribute | str | int | Sequence[int] | None


def _attribute(setting: Attribute | str | int | Sequence[int]) -> Attribute:
    if isinstance(setting, Attribute):
        return setting
    if isinstance(setting, str):
        return StringAttr(setting)
    if isinstance(setting, int):
        return IntegerAttr(int(setting), I1) if isinstance(setting, bool) else IntegerAttr(setting)
    return DenseArrayAttr(tuple(setting))


class Script:
    """The entry sequence, in a module of its own. `on_undo` hears how to take each op back."""

    def __init__(self, payload: Operation, on_undo: Callable[[Callable[[], object]], None]) -> None:
        self._rewriter, self._on_undo = Rewriter(), on_undo
        with self._rewriter.at_end(payload.body):
            holder = self._rewriter.create("builtin.module", attributes={HOLDS_SEQUENCES: UNIT}, regions=1)
        with self._rewriter.at_end(self._rewriter.add_block(holder.regions[0])):
            attributes = {"sym_name": StringAttr(ENTRY), "function_type": TypeAttr(FunctionType((ANY_OP,), ()))}
            entry = self._rewriter.create("transform.named_sequence", attributes=attributes, regions=1)
        self._block = self._rewriter.add_block(entry.regions[0], [ANY_OP])
        with self._rewriter.at_end(self._block):
            self._next = self._rewriter.create("transform.yield")
        self.roots = list(self._block.arguments)
        """The handle of the payload, then each that has taken its place."""
        self.roots[0].name = "root"

    @contextmanager
    def before(self, op: Operation) -> Iterator[None]:
        """New ops go there, and not at the end."""
        usual, self._next = self._next, op
        yield
        self._next = usual

    @property
    def root(self) -> Value:
        """The handle of the payload that is valid where new ops go."""
        return next(root for root in reversed(self.roots) if root.op is None or root.op.is_before(self._next))

    def at_start(self) -> AbstractContextManager[None]:
        return self.before(next(iter(self._block)))

    def add(
        self, kind: str, targets: Sequence[Value] = (), results: Sequence[str] = (), /, **settings: Setting
    ) -> Operation:
        """The op `transform.KIND`. `results` names its handles."""
        name = f"transform.{kind}"
        groups = {group.name: [target] for group, target in zip(DEFINITIONS[name].operands, targets, strict=False)}
        attributes = {key: _attribute(setting) for key, setting in settings.items() if setting is not None}
        with self._rewriter.before(self._next):
            op = self._rewriter.create(
                name, groups, [ANY_OP] * len(results), attributes, len(DEFINITIONS[name].regions)
            )
        for result, hint in zip(op.results, results, strict=True):
            result.name = hint
        self._on_undo(lambda: self._rewriter.erase(op))
        return op

    def match(self, name: str) -> Value:
        names = ArrayAttr((StringAttr(name),))
        return self.add("structured.match", [self.root], [stem_of(name)], ops=names).result

    def cast(self, handle: Value, name: str) -> Value:
        """For an op that wants the name of its target in the handle's type."""
        return self.add_typed("cast", handle, [name]).result

    def add_typed(self, kind: str, target: Value, names: Sequence[str]) -> Operation:
        """An op whose handles say in their types which ops they hold."""
        op = self.add(kind, [target], [*map(stem_of, names)])
        for result, name in zip(op.results, names, strict=True):
            self._rewriter.set_type(result, DialectType("transform.op", str(StringAttr(name))))
        return op

    def labelled(self, label: str) -> Value:
        return self.add("structured.match", [self.root], [label], op_attrs=DictionaryAttr(((label, UNIT),))).result

    @contextmanager
    def attempting_each(self, target: Value) -> Iterator[Value]:
        """Gives one of the handle's ops at a time. Those for which the new ops fail are passed over."""
        with self._inside(self.add("foreach", [target])) as each:
            sequence = self.add("sequence", [each], failure_propagation_mode=_SUPPRESS)
        with self._inside(sequence) as same:
            yield same

    @contextmanager
    def _inside(self, holder: Operation) -> Iterator[Value]:
        block = self._rewriter.add_block(holder.regions[0], [ANY_OP])
        with self._rewriter.at_end(block):
            end = self._rewriter.create("transform.yield")
        with self.before(end):
            yield block.arguments[0]

    def apply_patterns(self, target: Value, names: Sequence[str]) -> None:
        holder = self.add("apply_patterns", [target])
        with self._rewriter.at_end(self._rewriter.add_block(holder.regions[0])):
            for name in names:
                self._rewriter.create(f"transform.apply_patterns.{name}")


def stem_of(name: str) -> str:
    return name.rpartition(".")[2]
