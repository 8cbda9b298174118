"""From the affine dialect to `scf`, `memref` and `arith`, which take any index."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from payload_ir.analysis.combiners import first_total
from payload_ir.builders.loops import build_for, build_parallel, carry_over_marks, combined, compare
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.memory import Access
from payload_ir.core.models import Models
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.core.types import I1, INDEX
from payload_ir.dialects.affine.control import reductions_of
from payload_ir.dialects.affine.memory import subscripts_of
from payload_ir.dialects.affine.operands import dimension_sources, misused_operand
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.guards import constraints_of
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value

_LOWERINGS = Models[Callable[[Rewriter, Operation], Operation]]()
_ACCESSES = {
    "affine.load": "memref.load", "affine.store": "memref.store", "affine.prefetch": "memref.prefetch",
    "affine.vector_load": "vector.load", "affine.vector_store": "vector.store",
}  # fmt: skip


def has_affine_ops(root: Operation) -> bool:
    """Index arithmetic alone does not count."""
    return any(map(_LOWERINGS.find, root.walk()))


def lower_affine(rewriter: Rewriter, root: Operation) -> Operation:
    """Lower the loops, branches, loads and stores in `root`, and return what is then the root."""
    return [lowered(rewriter, op) for op in root.walk_post_order()][-1]


def lowered(rewriter: Rewriter, op: Operation) -> Operation:
    """The op that takes the place and the handles of an affine one, but not of those inside it. Others stay."""
    lowering = _LOWERINGS.find(op)
    if lowering is None:
        return op
    with rewriter.before(op):
        new = lowering(rewriter, op)
    carry_over_marks(rewriter, op, new)
    rewriter.replace(op, new)
    return new


@_LOWERINGS.of("affine.for")
def _for(rewriter: Rewriter, op: Operation) -> Operation:
    new = build_for(rewriter, Loop(op).span, Loop(op).inits)
    new.set_yielded(rewriter, _take_body(rewriter, op, new.op))
    return new.op


@_LOWERINGS.of("affine.parallel")
def _parallel(rewriter: Rewriter, op: Operation) -> Operation:
    names = reductions_of(op)
    inits = [
        constant(rewriter, first_total(name, result.type), result.type)
        for name, result in zip(names, op.results, strict=True)
    ]
    combiners = [partial(combined, rewriter, name) for name in names]
    new = build_parallel(rewriter, Loop(op).ranges or [Range(0, 1)], inits, combiners)
    new.set_yielded(rewriter, _take_body(rewriter, op, new.op))
    return new.op


def _take_body(rewriter: Rewriter, old: Operation, new: Operation) -> Sequence[Value]:
    arguments = new.body.arguments[: len(old.body.arguments)]
    for argument, original in zip(arguments, old.body.arguments, strict=True):
        argument.name = original.name
    with rewriter.before(new.body.terminator):
        return rewriter.inline_block(old.body, arguments)


@_LOWERINGS.of("affine.if")
def _if(rewriter: Rewriter, op: Operation) -> Operation:
    tests = [
        compare(rewriter, "eq" if is_equation else "sge", form, 0) for form, is_equation in constraints_of(op) or ()
    ]
    condition = reduce(lambda a, b: rewriter.value("arith.andi", [a, b], I1), tests)
    new = rewriter.create("scf.if", [condition], [result.type for result in op.results], regions=2)
    for source, target in zip(op.regions, new.regions, strict=True):
        rewriter.move_blocks(source, target)
        for end in [block.terminator for block in target.blocks]:
            with rewriter.before(end):
                rewriter.replace(end, rewriter.create("scf.yield", end.operands))
    return new


@_LOWERINGS.of(*_ACCESSES)
def _access(rewriter: Rewriter, op: Operation) -> Operation:
    access, layout = access_of(op), strided_layout(op.operand("memref").shaped)
    if access and access.dims and (layout is None or layout.strides[-1] != 1):  # which `vector.load` needs
        return _as_transfer(rewriter, access)
    leading = op.operands[: op.group_range("indices").start]
    indices = [as_value(rewriter, form) for form in subscripts_of(op)]
    hints = {name: attribute for name, attribute in op.attributes.items() if name != "map"}
    return rewriter.create(_ACCESSES[op.name], [*leading, *indices], [result.type for result in op.results], hints)


def _as_transfer(rewriter: Rewriter, access: Access) -> Operation:
    buffer, in_bounds = access.array.value, [True] * len(access.dims)
    if access.is_write:
        return build_write(rewriter, access.value, buffer, access.subscripts, access.dims, in_bounds)
    read = build_read(rewriter, buffer, access.subscripts, access.value.shaped.shape, access.dims, in_bounds).op
    assert read is not None
    return read


class _Touched(Listener):
    def __init__(self) -> None:
        self.ops: dict[Operation, None] = {}

    def inserted(self, op: Operation) -> None:
        self.ops.update(dict.fromkeys(op.walk()))

    def modified(self, op: Operation) -> None:
        self.ops[op] = None


@contextmanager
def keeping_affine_valid(rewriter: Rewriter, root: Operation) -> Iterator[None]:
    """Afterwards, lower each affine op whose operands the edits made inside have left no longer affine."""
    touched = _Touched()
    with rewriter.listening(touched):
        yield
        while touched.ops:
            pending, seen = list(touched.ops), set(touched.ops)
            touched.ops.clear()
            for op in pending:
                if root.contains(op):  # it may have been erased, or its insertion undone
                    users = {user: None for value in op.results if value.type == INDEX for user in value.users}
                    pending += [user for user in users if user not in seen]
                    seen.update(users)
                    _lower_if_misused(rewriter, op)


def _lower_if_misused(rewriter: Rewriter, op: Operation) -> None:
    if (misused := misused_operand(op)) and lowered(rewriter, op) is op:
        # An `affine.apply` may multiply or divide by any counter but that of an affine loop.
        for loop in {source.block.op: None for source in dimension_sources(misused[0])}:
            assert loop is not None
            lowered(rewriter, loop)
