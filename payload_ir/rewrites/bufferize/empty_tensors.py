"""Give each user of a `tensor.empty` its own, or better, the place where its result is going."""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.analysis.effects import is_pure, is_speculatable
from payload_ir.analysis.footprints import needed_before
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, ShapedType, TensorType, is_tensor
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.reshapes import is_regrouping, reassociation_of
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.bufferize.bufferizable import is_insertion
from payload_ir.rewrites.bufferize.timeline import anchor
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, as_value, emit, linear

_PATIENCE = 64  # inserts looked back through


def eliminate_empty_tensors(rewriter: Rewriter, root: Operation) -> set[Value]:
    """Returns the values that now stand for empty tensors: their contents do not matter."""
    for op in list(root.walk()):
        if op.name == "tensor.empty":
            _split(rewriter, op)
    eliminator = _Eliminator(rewriter)
    for op in reversed(list(root.walk())):  # last first, so that a tile of a tile goes all the way
        if is_insertion(op) and is_tensor(op.operand("dest").type):
            eliminator.compute_in_place(op)
        elif is_serial_loop(op):
            eliminator.compute_in_carried(Loop(op))
    return eliminator.blanks


def _is_sized_view(op: Operation) -> bool:
    """Whether it is a view whose sizes can be told without reading memory."""
    return shown_by(op) in (Shows.SAME, Shows.SLICE) or is_regrouping(op)


def _split(rewriter: Rewriter, empty: Operation) -> None:
    """Put an empty tensor right before each user of this one, and of its views. A slice becomes a small one."""
    uses = list(empty.result.uses)
    if len(uses) == 1 and not _is_sized_view(uses[0].op) and not uses[0].op.has(Trait.SIZE_QUERY):
        with rewriter.before(anchor(uses[0].op)):
            rewriter.move(empty)
        return
    pending, emptied, successors = [(empty.result, sizes_of(rewriter, empty.result))], [empty], []
    while pending:
        value, sizes = pending.pop()
        for use in list(value.uses):
            op = use.op
            with rewriter.before(anchor(op)):
                if _is_sized_view(op) and isinstance(op.result.type, ShapedType):
                    pending.append((op.result, _sizes_of_view(rewriter, op, sizes)))
                    emptied.append(op)
                elif op.has(Trait.SIZE_QUERY) and (dimension := integer_of(op.operand("index"))) in range(len(sizes)):
                    size = as_value(rewriter, sizes[dimension or 0])
                    pending = [(view, [size if s is op.result else s for s in known]) for view, known in pending]
                    rewriter.replace(op, [size])
                else:
                    fresh = empty_tensor(rewriter, sizes, value.shaped.element)
                    successors += [fresh.op] if fresh.op else []
                    rewriter.set_operand(*use, cast(rewriter, fresh, value.type))
    rewriter.succeed(empty, successors)
    for op in reversed(emptied):
        rewriter.erase(op)


def _sizes_of_view(rewriter: Rewriter, view: Operation, sizes: Sequence[Index]) -> list[Index]:
    if view.name == "tensor.collapse_shape":
        groups = reassociation_of(view)
        sizes = [emit(rewriter, math.prod((linear(sizes[d]) for d in group), start=Linear(1))) for group in groups]
    elif shown_by(view) is not Shows.SAME:
        return sizes_of(rewriter, view.result)
    return [size if static is None else static for size, static in zip(sizes, view.result.shaped.shape, strict=True)]


class _Eliminator:
    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.blanks: set[Value] = set()
        self._followed: set[Value] = set()

    def compute_in_place(self, insert: Operation) -> None:
        """Compute what is inserted in the slice that it goes to."""
        rewriter, end = self.rewriter, anchor(insert)
        found = self._trace(insert.operand("source"), end)
        if found is None:
            return
        use, reshapes = found
        start, position = anchor(use.op), [value for value in insert.operands if value.type == INDEX]
        for whole in _states_of(insert.operand("dest")):
            if whole is use.value:  # both sides grew from one empty tensor, which cannot become a slice of itself
                continue
            late = needed_before([whole, *position], start, _is_cheap_to_move)
            if late is not None and use.value.op not in late:
                with rewriter.before(start):
                    for op in late:
                        rewriter.move(op)
                    if insert.definition.subset:
                        target = extract_slice(rewriter, whole, Slice.of(insert), dropped_dims(insert))
                    else:
                        target = rewriter.value("tensor.cast", [whole], whole.type)
                    self._redirect(use, target, reshapes)
                return

    def compute_in_carried(self, loop: Loop) -> None:
        """Compute what a loop yields in the tensor that it replaces, if the two have the same size."""
        terminator = loop.body.terminator
        for yielded, argument in zip(terminator.operands, loop.carried, strict=True):
            is_static = isinstance(argument.type, TensorType) and argument.type.is_static
            if is_static and (found := self._trace(yielded, terminator)):
                with self.rewriter.before(anchor(found[0].op)):
                    self._redirect(found[0], self.rewriter.value("tensor.cast", [argument], argument.type), found[1])

    def _trace(self, value: Value, end: Operation) -> tuple[Use, list[Operation]] | None:
        """The use of an empty tensor, in the block of `end`, that `value` was computed in; and the reshapes since."""
        reshapes: list[Operation] = []
        writer_seen = False
        while value.op is not None and value.op.block is end.block and value not in self._followed:
            self._followed.add(value)
            op = value.op
            if op.name == "tensor.empty":
                return (next(iter(value.uses)), reshapes) if writer_seen and len(value.uses) == 1 else None
            writer_seen |= not _is_sized_view(op)
            if is_regrouping(op) and op.operand("src").shaped.is_static:
                reshapes.append(op)
                value = op.operand("src")
            elif source := same_shape_source(value):
                value = source
            else:
                break
        return None

    def _redirect(self, use: Use, target: Value, reshapes: Sequence[Operation]) -> None:
        rewriter, empty = self.rewriter, use.value
        self.blanks.add(target)
        for reshape in reshapes:
            target, groups = cast(rewriter, target, reshape.result.type), reassociation_of(reshape)
            if reshape.name == "tensor.expand_shape":
                target = collapse_shape(rewriter, target, groups)
            else:
                target = expand_shape(rewriter, target, groups, reshape.operand("src").shaped.static_shape)
        assert empty.op is not None
        rewriter.replace(empty.op, [cast(rewriter, target, empty.type)])


def _is_cheap_to_move(op: Operation) -> bool:
    is_scalar = not op.regions and not any(is_tensor(result.type) for result in op.results)
    is_light = is_blank_tensor(op) or op.name == "linalg.fill" or _is_sized_view(op)
    return (is_light and is_pure(op)) or (is_scalar and is_speculatable(op))


def _states_of(destination: Value) -> list[Value]:
    """The tensor and, if it is built by inserts alone, the empty one that it started as."""
    first = destination
    for _ in range(_PATIENCE):
        if insert := first.defined_by("tensor.insert_slice"):
            first = insert.operand("dest")
    return [destination, first] if first is not destination and first.defined_by("tensor.empty") else [destination]
