"""An order for vector instructions in which few values wait in registers. LLVM mostly keeps the order it is given.

Three sums over the same nine loads, each computed in turn, hold all the loads at once. Load by load they hold three
sums, whose additions also overlap in time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from payload_ir.native.codegen.llvm.operands import Register

_MOST_SEARCHED = 800  # instructions: the search takes quadratic time

Needs = Mapping[Register, Sequence[Register]]
"""The distinct vectors that each is computed from, all of which come before it."""


def thrifty_order(needs: Needs, results: Sequence[Register], registers: int) -> list[Register] | None:
    """None if the results can be computed and stored in turn without spills, or if no better order is found."""
    if not registers < len(needs) <= _MOST_SEARCHED:
        return None
    in_turn = _by_demand(needs, results)
    crowd = _most_held(in_turn, needs, ())
    if crowd <= registers:
        return None
    order = _greedy(in_turn, needs, results)
    return order if _most_held(order, needs, results) < crowd else None


def _by_demand(needs: Needs, results: Sequence[Register]) -> list[Register]:
    """Each after what it needs, the longest chain first: a sum's terms then come in the order that it adds them."""
    depth: dict[Register, int] = {}
    for value, operands in needs.items():
        depth[value] = 1 + max((depth[operand] for operand in operands), default=0)
    found: dict[Register, None] = {}
    pending = list(reversed(results))
    while pending:
        if missing := [operand for operand in needs[pending[-1]] if operand not in found]:
            pending.append(max(missing, key=depth.__getitem__))
        else:
            found[pending.pop()] = None
    return list(found)


def _users(needs: Needs, kept: Sequence[Register]) -> Counter[Register]:
    return Counter([*kept, *(operand for operands in needs.values() for operand in operands)])


def _most_held(order: Sequence[Register], needs: Needs, kept: Sequence[Register]) -> int:
    users, held, most = _users(needs, kept), 0, 0
    for value in order:
        users.subtract(needs[value])
        held += bool(users[value]) - sum(not users[operand] for operand in needs[value])
        most = max(most, held)
    return most


def _greedy(in_turn: Sequence[Register], needs: Needs, kept: Sequence[Register]) -> list[Register]:
    """Always take the first instruction that leaves the fewest values held. A load comes with its first user."""
    users = _users(needs, kept)
    done: dict[Register, None] = {}

    def growth(value: Register) -> int:
        return sum((operand not in done) - (users[operand] == 1) for operand in needs[value])

    left = [value for value in in_turn if needs[value]]
    while left:
        ready = (value for value in left if all(operand in done or not needs[operand] for operand in needs[value]))
        left.remove(best := min(ready, key=growth))
        done.update(dict.fromkeys([*needs[best], best]))
        users.subtract(needs[best])
    return list(done | dict.fromkeys(in_turn))
