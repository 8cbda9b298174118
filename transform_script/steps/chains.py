"""Finding ops that feed one another, such as the ops of one layer of a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation
from payload_ir.support.errors import Error
from transform_script.steps.declaration import Flag, Integers, Name, Names, Ops, Scope, step
from transform_script.steps.filters import OTHER, Works, listed, sizes_of, tests_for, work_of

Chain = list[Operation]


def leading_to(last: Operation, work: Callable[[Operation], str | None] = work_of) -> Iterator[Operation]:
    """It, and then the structured ops of its block that it depends on, latest first. Fills do not count."""
    pending = {last}
    while pending:
        op = max(pending, key=lambda op: op.order)
        pending.remove(op)
        if op is last or work(op) not in (None, Kind.FILL.value):
            yield op
        pending.update(value.op for value in op.operands if value.op and value.op.block is last.block)


def largest_of(chain: Sequence[Operation]) -> Operation:
    """The first of those with the most loop iterations. A dynamic size counts as 2, so that it counts."""
    return max(chain, key=lambda op: math.prod(2 if size < 0 else size for size in sizes_of(op)))


def chains_of(
    ops: Iterable[Operation], kinds: Sequence[str], work: Callable[[Operation], str | None] = work_of
) -> Iterator[Chain]:
    """Every chain of these kinds that ends in one of the ops. They may overlap."""
    for last in ops:
        chain: Chain = []
        before = leading_to(last, work)
        for kind in reversed(kinds):
            op = next(before, None)
            if op is None or kind not in (OTHER, work(op)):
                break
            chain += [op] if kind != OTHER else []
        else:
            yield chain[::-1]


def apart(chains: Sequence[Chain], skip: Iterable[Operation] = ()) -> list[Chain]:
    """Those without a skipped op. Of two that overlap, the later stays."""
    taken, kept = set(skip), []
    for chain in reversed(chains):
        if taken.isdisjoint(chain):
            taken.update(chain)
            kept.append(chain)
    return kept[::-1]


@step(example='layers = match_chains(["contraction", "elementwise"], sizes=[-1, 3072, 768])')
def match_chains(
    kinds: Works,
    *,
    sizes: Integers | None = None,
    element: Name | None = None,
    source: Names | None = None,
    skip: Ops | None = None,
    within: Scope,
    allow_empty: Flag = False,
) -> tuple[Chain, ...]:
    """A handle for each run of structured ops of these kinds, such as a product and the op that finishes it.

    A chain is an op and the last few that it depends on, in program order. Fills, reshapes and slices between them do
    not count, and `"other"` stands for an op that is left out. `sizes`, `element` and `source` test the op with the
    most iterations, as in `match`. No chain has an op of another, or one of `skip`. Finding nothing is an error unless
    `allow_empty` is set.
    """
    if listed(kinds)[-1] == OTHER:
        raise Error(f'a chain cannot end in "{OTHER}"', help="give the kind of its last op")
    ops = dict.fromkeys(op for root in within for op in root.walk() if op.regions)
    tests = [test for _, test, _ in tests_for(sizes=sizes, element=element, source=source)]
    chains = list(chains_of(ops, listed(kinds), cache(work_of)))
    found = apart([chain for chain in chains if all(test(largest_of(chain)) for test in tests)], skip or ())
    if not found and not allow_empty:
        seen = dict.fromkeys(str(sizes_of(largest_of(chain))) for chain in chains)
        remedy = f"those of these kinds have the sizes {', '.join(list(seen)[:8])}" if seen else None
        raise Error(f"there is no such chain of {', '.join(listed(kinds))} here", help=remedy)
    return tuple(found)
