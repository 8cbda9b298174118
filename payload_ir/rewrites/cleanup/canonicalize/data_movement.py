"""Rules that spare a reshape, a transpose, a copy or a buffer."""

from __future__ import annotations

import math

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.failures import can_fail
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.core.attributes import DenseArrayAttr
from payload_ir.core.ir import Operation, Use
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, is_memref, is_tensor
from payload_ir.interfaces.accesses import BUFFER_COPIES, use_of
from payload_ir.interfaces.reshapes import is_regrouping, reassociation_attribute, reassociation_of, regroups_tensor
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.cleanup.canonicalize.rules import edit_if_valid, rule
from payload_ir.rewrites.driver import Replacement


@rule("tensor.collapse_shape", "tensor.expand_shape", "memref.collapse_shape", "memref.expand_shape")
def reshape_once(rewriter: Rewriter, op: Operation) -> None:
    inner = op.operand("src").defined_by(op.name)
    if inner is None:
        return
    merges = op.result.shaped.rank < inner.operand("src").shaped.rank
    coarse, fine = map(reassociation_of, (op, inner) if merges else (inner, op))
    groups = [[dimension for middle in group for dimension in fine[middle]] for group in coarse]

    def edit(rewriter: Rewriter) -> None:
        rewriter.set_operand(*use_of(op, "src"), inner.operand("src"))
        rewriter.set_attribute(op, "reassociation", reassociation_attribute(groups))

    edit_if_valid(rewriter, op, edit)


def _groups_between(fine: tuple[int, ...], coarse: tuple[int, ...]) -> list[list[int]] | None:
    """Runs of `fine` whose products are `coarse`, if there are such."""
    groups: list[list[int]] = []
    position = 0
    for size in coarse:
        groups.append([])
        while position < len(fine) and (not groups[-1] or math.prod(fine[d] for d in groups[-1]) < size):
            groups[-1].append(position)
            position += 1
        if not groups[-1] or math.prod(fine[d] for d in groups[-1]) != size:
            return None
    if groups:
        groups[-1] += range(position, len(fine))
    return groups if all(size == 1 for size in fine[position:]) else None


@rule(regroups_tensor)
def reshape_one_way(rewriter: Rewriter, op: Operation) -> Replacement:
    inner = op.operand("src").op
    source = inner.operand("src") if inner and is_regrouping(inner) else None
    if source is None or not source.shaped.is_static or not op.result.shaped.is_static:
        return None
    before, after = source.shaped.static_shape, op.result.shaped.static_shape
    if len(before) > len(after) and (groups := _groups_between(before, after)) is not None:
        return collapse_shape(rewriter, source, groups)
    if len(before) < len(after) and (groups := _groups_between(after, before)) is not None:
        return expand_shape(rewriter, source, groups, after)
    return None


@rule("linalg.transpose")
def transpose_once(rewriter: Rewriter, op: Operation) -> None:
    inner = op.operand("input").defined_by(op.name)
    if inner is not None and op.results:
        first = inner.integers("permutation")
        rewriter.set_operand(*use_of(op, "input"), inner.operand("input"))
        rewriter.set_attribute(op, "permutation", DenseArrayAttr(tuple(first[d] for d in op.integers("permutation"))))


@rule("tensor.insert_slice")
def skip_an_overwritten_insertion(rewriter: Rewriter, op: Operation) -> None:
    earlier = op.operand("dest").defined_by(op.name)
    if earlier is not None and Slice.of(earlier).same_as(Slice.of(op)):
        rewriter.set_operand(*use_of(op, "dest"), earlier.operand("dest"))


@rule(*BUFFER_COPIES)
def drop_a_copy_onto_itself(rewriter: Rewriter, op: Operation) -> Replacement:
    source, target = op.operands
    is_same = source is target or (isinstance(source.type, MemRefType) and Aliasing().are_identical(source, target))
    return None if not is_same else [source] if is_tensor(source.type) else []


def _makes_blank_buffer(op: Operation) -> bool:
    allocation = op.definition.allocation
    return allocation is not None and allocation.is_blank and is_memref(op.result.type)


@rule(_makes_blank_buffer)
def drop_a_buffer_that_is_never_read(rewriter: Rewriter, op: Operation) -> None:
    def only_writes(use: Use) -> bool:
        return use.op.name == "memref.dealloc" or (use.op.name == "memref.store" and use == use_of(use.op, "memref"))

    if all(map(only_writes, op.result.uses)):
        users = op.result.users
        for user in () if any(map(can_fail, users)) else users:
            rewriter.erase(user)
