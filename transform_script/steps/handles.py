"""Steps that filter handles and take them apart. Upstream's scripts need these; few written by hand do."""

from __future__ import annotations

from typing import Any

from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error
from transform_script.steps.declaration import (
    Anything,
    Count,
    Flag,
    Integers,
    Name,
    Names,
    Ops,
    Positive,
    Scope,
    step,
)
from transform_script.steps.filters import Kinds, listed, tests_for
from transform_script.steps.values import check_length


@step(example="root = module()")
def module(within: Scope) -> list[Operation]:
    """The whole payload, as a handle."""
    return [[op, *op.ancestors()][-1] for op in within]


@step(example="everything = walk(matmul)")
def walk(target: Scope, inside: Flag = False) -> list[Operation]:
    """The ops and all inside them, each after those that it holds. That is the order of upstream's matches.

    With `inside`, the given ops themselves are left out.
    """
    return [op for root in target for op in root.walk_post_order() if not (inside and op is root)]


@step(example='products = select(walk(), "linalg.matmul", result_type="tensor<8x8xf32>")')
def select(
    target: Ops,
    name: Names | None = None,
    *,
    kind: Kinds | None = None,
    attributes: Names | None = None,
    result_type: Name | None = None,
    operand_types: Names | None = None,
    rank: Count | None = None,
    sizes: Integers | None = None,
    element: Name | None = None,
    source: Names | None = None,
) -> list[Operation]:
    """Those of the ops that pass every test given, which may be none of them.

    `kind`, `rank`, `sizes`, `element` and `source` are as in `match`. Each of `attributes` is a name, or
    `name = value`. Values and types are written as they print. A single operand type stands for all the operands.
    """

    tests = [test for _, test, _ in tests_for(kind=kind, rank=rank, sizes=sizes, element=element, source=source)]

    def has(op: Operation, attribute: str) -> bool:
        key, _, value = attribute.partition(" = ")
        found = op.find(key, Attribute)
        return found is not None and value in ("", str(found))

    def passes(op: Operation) -> bool:
        wanted = listed(operand_types)
        return (
            (name is None or op.name in listed(name))
            and all(test(op) for test in tests)
            and all(has(op, attribute) for attribute in listed(attributes))
            and (result_type is None or [str(result.type) for result in op.results] == [result_type])
            and (
                operand_types is None
                or [str(value.type) for value in op.operands]
                == list(wanted) * (len(op.operands) if len(wanted) == 1 else 1)
            )
        )

    return list(filter(passes, target))


@step(example="rows, columns = deal(tile(matmul, sizes=[6, 16]), 2)")
def deal(target: Ops, count: Positive) -> tuple[list[Operation], ...]:
    """Deal the ops into `count` handles in turn. After tiling several ops, that gives a handle for each depth."""
    check_length(count)
    return tuple(target[start::count] for start in range(count))


@step(example='first, others = split_handle(match("linalg.generic"), 2, overflow=1)')
def split_handle(
    items: Anything, count: Positive, overflow: Count | None = None, allow_empty: Flag = True, allow_fewer: Flag = False
) -> tuple[list[Any], ...]:
    """`count` handles of one op each, or lists of one item. Number `overflow` also takes any that are left over."""
    check_length(count)
    if not isinstance(items, list) or (overflow is not None and overflow >= count):
        raise Error("`split_handle` needs a handle or a list, and an `overflow` below `count`")
    is_short = len(items) < count and not allow_fewer and not (allow_empty and not items)
    if is_short or (len(items) > count and overflow is None):
        raise Error(
            f"there are {len(items)} items for {count} handles", help="match fewer or more ops, or give `overflow`"
        )
    return tuple(items[part : part + 1] + (items[count:] if part == overflow else []) for part in range(count))
