"""`expand_shape` and `collapse_shape`, of tensors and of buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from payload_ir.core.attributes import ArrayAttr, integer_array, integers_of
from payload_ir.core.ir import Operation
from payload_ir.core.types import Shape, is_tensor
from payload_ir.symbolic.indices import Index, merge_mixed

Groups = Sequence[Sequence[int]]
"""For each collapsed dimension, the run of expanded ones that it stands for."""


def is_regrouping(op: Operation) -> bool:
    """Whether it is one of these ops: a view of `src` that splits or merges its dimensions."""
    return op.definition.view is not None and "reassociation" in op.attributes


def regroups_tensor(op: Operation) -> bool:
    return is_regrouping(op) and is_tensor(op.result.type)


def reassociation_of(op: Operation) -> list[tuple[int, ...]]:
    return [integers_of(group) for group in op.attribute("reassociation", ArrayAttr).items]


def reassociation_attribute(groups: Groups) -> ArrayAttr:
    return ArrayAttr(tuple(map(integer_array, groups)))


def consecutive_groups(lengths: Iterable[int]) -> list[tuple[int, ...]]:
    """Groups of these lengths: `[2, 1]` gives `[(0, 1), (2,)]`."""
    groups, start = [], 0
    for length in lengths:
        groups.append(tuple(range(start, start + length)))
        start += length
    return groups


def output_sizes(expand: Operation) -> list[Index]:
    return merge_mixed(expand.integers("static_output_shape"), expand.group("output_shape"))


def collapsed_shape(expanded: Shape, groups: Groups) -> Shape:
    runs = ([expanded[dimension] for dimension in group] for group in groups)
    return tuple(None if None in run else math.prod(size or 0 for size in run) for run in runs)
