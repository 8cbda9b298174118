"""A changing payload as IR and as a loop nest. Only the top-level ops that were edited are written again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from attrs import frozen

from payload_ir.core.attributes import DenseElementsAttr
from payload_ir.core.ir import Operation, Region, Value
from payload_ir.core.rewriter import Listener
from payload_ir.evaluate.work import predict_work
from payload_ir.interfaces.structured import is_structured
from payload_ir.support.errors import Location
from payload_ir.syntax.printer import Printer
from transform_script.report.nest import heading, nest_lines
from transform_script.report.stages import stages_of

_MOST_BYTES_SHOWN = 128
_LONGEST_LINE = 600


@frozen(eq=False)
class Piece:
    """One top-level op of a function or module, or the line that opens or closes one."""

    ir: list[str]
    nest: list[str]
    work: Counter[Location]
    """The float operations in its structured ops, by where the payload has them."""


class _Writer(Printer):
    """A value keeps its name from one call to the next. Weights are left out."""

    def __init__(self) -> None:
        super().__init__()
        self.is_heading = False
        self._everywhere = self._names

    def operation(self, op: Operation) -> None:
        large = [
            a for a in op.attributes.values() if isinstance(a, DenseElementsAttr) and len(a.data) > _MOST_BYTES_SHOWN
        ]
        if large:
            results = f"{self.names(op.results)} = " if op.results else ""
            self.write(f"{results}{op.name} {', '.join(f'dense<...> : {value.type}' for value in large)}")
        else:
            super().operation(op)

    def name(self, value: Value) -> str:
        self._names = self._everywhere  # a function's body is written apart from its arguments
        return super().name(value)

    def region(self, region: Region, arguments: bool = True, terminators: bool = True) -> None:
        if self.is_heading:
            self.token("{")
        else:
            super().region(region, arguments, terminators)

    def lines(self, op: Operation, is_heading: bool = False) -> list[str]:
        self.is_heading = is_heading
        self.parts.clear()
        self.operation(op)
        lines = "".join(self.parts).split("\n")
        return [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..." for line in lines]


def _is_container(op: Operation) -> bool:
    return op.name in ("builtin.module", "func.func") and len(op.regions[0].blocks) == 1


class Outline(Listener):
    def __init__(self, module: Operation) -> None:
        self.module = module
        self._writer = _Writer()
        stages = stages_of(module)
        self._stages = stages if len(set(stages.values())) > 1 else {}  # one alone needs no name
        self._pieces: dict[Operation, Piece] = {}
        self._top_of: dict[Operation, Operation] = {}
        self._moves: list[tuple[Operation, Operation]] = []  # each with the top-level op that it left
        self._edited: set[Operation] = set()
        self._closers: dict[int, Piece] = {}

    def inserted(self, op: Operation) -> None:
        self._edited.add(op)

    modified = erasing = inserted

    def restorer(self) -> Callable[[], None]:
        """Goes back to how things were at the last `pieces`, for when the edits since are undone."""
        pieces, mark = dict(self._pieces), len(self._moves)

        def restore() -> None:
            self._pieces = pieces
            self._edited.clear()
            while len(self._moves) > mark:
                op, top = self._moves.pop()
                self._top_of[op] = top

        return restore

    def pieces(self) -> list[Piece]:
        """A piece that has not changed is the same object as last time."""
        for op in self._edited:
            self._pieces.pop(self._top_of.get(op, op), None)  # where it was
            for outer in (op, *op.ancestors()):  # and where it is
                if outer is op or not _is_container(outer):
                    self._pieces.pop(outer, None)
        self._edited.clear()
        return list(self._visit(self.module, 0, 0))

    def _visit(self, container: Operation, depth: int, nest_depth: int) -> Iterator[Piece]:
        if container not in self._pieces:
            nest = [heading(container)] if depth else []
            self._pieces[container] = _piece(self._writer.lines(container, True), depth, nest, nest_depth, Counter())
        yield self._pieces[container]
        nest_depth += depth > 0
        for op in container.body:
            if _is_container(op):
                yield from self._visit(op, depth + 1, nest_depth)
            elif op in self._pieces:
                yield self._pieces[op]
            else:
                inside = list(op.walk())
                self._moves += [(inner, top) for inner in inside if (top := self._top_of.get(inner, op)) is not op]
                self._top_of.update(dict.fromkeys(inside, op))
                piece = _piece(self._writer.lines(op), depth + 1, nest_lines([op], self._stages), nest_depth, _work(op))
                yield self._pieces.setdefault(op, piece)
        yield self._closers.setdefault(depth, _piece(["}"], depth, [], 0, Counter()))


def _piece(ir: list[str], depth: int, nest: list[str], nest_depth: int, work: Counter[Location]) -> Piece:
    return Piece(["  " * depth + line for line in ir], ["  " * nest_depth + line for line in nest], work)


def _work(root: Operation) -> Counter[Location]:
    work: Counter[Location] = Counter()
    predicted = predict_work(root)
    for holder in filter(is_structured, root.walk()):
        for op in holder.body if not holder.results or any(result.uses for result in holder.results) else ():
            if flops := predicted.flops_of(op):
                work[op.location] += flops
    return work
