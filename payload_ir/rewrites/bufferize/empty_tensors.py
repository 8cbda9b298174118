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
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, TensorType, is_tensor
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.rewrites.bufferize.timeline import anchor
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, as_value, emit, linear

_INSERTS = ("tensor.insert_slice", "tensor.parallel_insert_slice")
_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
_VIEWS = ("tensor.cast", "tensor.extract_slice", *_RESHAPES)
_HOISTED = ("tensor.empty", "linalg.fill", *_VIEWS)
_PATIENCE = 64  # inserts looked back through


def eliminate_empty_tensors(rewriter: Rewriter, root: Operation) -> set[Value]:
    """Returns the values that now stand for empty tensors: their contents do not matter."""
    for op in list(root.walk()):
        if op.name == "tensor.empty":
            _split(rewriter, op)
    eliminator = _Eliminator(rewriter)
    for op in reversed(list(root.walk())):  # last first, so that a tile of a tile goes all the way
        if op.name in _INSERTS or (op.name == "bufferization.materialize_in_destination" and op.results):
            eliminator.compute_in_place(op)
        elif is_serial_loop(op):
            eliminator.compute_in_carried(Loop(op))
    return eliminator.blanks


def _split(rewriter: Rewriter, empty: Operation) -> None:
    """Put an empty tensor right before each user of this one, and of its views. A slice becomes a small one."""
    uses = list(empty.result.uses)
    if len(uses) == 1 and uses[0].op.name not in (*_VIEWS, "tensor.dim"):
        with rewriter.before(anchor(uses[0].op)):
            rewriter.move(empty)
        return
    pending, emptied, successors = [(empty.result, sizes_of(rewriter, empty.result))], [empty], []
    while pending:
        value, sizes = pending.pop()
        for use in list(value.uses):
            op = use.op
            with rewriter.before(anchor(op)):
                if op.name in _VIEWS and isinstance(op.result.type, ShapedType):
                    pending.append((op.result, _sizes_of_view(rewriter, op, sizes)))
                    emptied.append(op)
                elif op.name == "tensor.dim" and (dimension := integer_of(op.operands[1])) in range(len(sizes)):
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
    elif view.name != "tensor.cast":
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
        found = self._trace(insert.operands[0], end)
        if found is None:
            return
        use, reshapes = found
        start = anchor(use.op)
        for whole in _states_of(insert.operands[1]):
            if whole is use.value:  # both sides grew from one empty tensor, which cannot become a slice of itself
                continue
            late = needed_before([whole, *insert.operands[2:]], start, _is_cheap_to_move)
            if late is not None and use.value.op not in late:
                with rewriter.before(start):
                    for op in late:
                        rewriter.move(op)
                    if insert.name in _INSERTS:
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
            writer_seen |= op.name not in _VIEWS
            if op.name in _RESHAPES and op.operands[0].shaped.is_static:
                reshapes.append(op)
                value = op.operands[0]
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
                target = expand_shape(rewriter, target, groups, reshape.operands[0].shaped.static_shape)
        assert empty.op is not None
        rewriter.replace(empty.op, [cast(rewriter, target, empty.type)])


def _is_cheap_to_move(op: Operation) -> bool:
    is_scalar = not op.regions and not any(is_tensor(result.type) for result in op.results)
    return op.name in _HOISTED or (is_scalar and is_pure(op) and is_speculatable(op))


def _states_of(destination: Value) -> list[Value]:
    """The tensor and, if it is built by inserts alone, the empty one that it started as."""
    first = destination
    for _ in range(_PATIENCE):
        if insert := first.defined_by("tensor.insert_slice"):
            first = insert.operands[1]
    return [destination, first] if first is not destination and first.defined_by("tensor.empty") else [destination]
