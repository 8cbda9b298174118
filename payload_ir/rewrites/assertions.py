"""Writing an op's requirements down as `cf.assert`s, so that the op can go and its errors stay."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from payload_ir.analysis.effects import is_pinned
from payload_ir.analysis.failures import open_requirements
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import compare
from payload_ir.core.attributes import StringAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1
from payload_ir.interfaces.requirements import Requirement
from payload_ir.symbolic.constants import constant


def assert_requirement(sums: BoxBuilder, op: Operation, requirement: Requirement) -> None:
    rewriter = sums.rewriter
    rewriter.location = op.location
    left, right = sums.index(requirement.left), sums.index(requirement.right)
    if isinstance(left, int) and isinstance(right, Value):  # a divisor may be of any integer type
        left = constant(rewriter, left, right.type)
    assert requirement.predicate is not None
    met = compare(rewriter, requirement.predicate, left, right)
    empty = (
        compare(rewriter, "eq", sums.index(size), 0) for size in dict.fromkeys(requirement.waived_by) if size.terms
    )
    fine = reduce(lambda a, b: rewriter.value("arith.ori", [a, b], I1), empty, met)
    rewriter.create("cf.assert", [fine], (), {"msg": StringAttr(f"`{op.name}` {requirement.problem}")})


def assert_before(rewriter: Rewriter, op: Operation, requirements: Sequence[Requirement]) -> None:
    with rewriter.before(op):
        sums = BoxBuilder(rewriter)
        for requirement in requirements:
            assert_requirement(sums, op, requirement)


def replace_by_checks(rewriter: Rewriter, op: Operation, is_unread: bool = False) -> bool:
    """Of an unused load or division, or a store that `is_unread`, keep only the checks. Returns whether it was one."""
    if op.regions or not (op.results or is_unread) or any(result.uses for result in op.results) or is_pinned(op):
        return False
    requirements = open_requirements(op)
    if not requirements or any(each.predicate is None or not (each.right - each.left).terms for each in requirements):
        return False
    assert_before(rewriter, op, requirements)
    rewriter.erase(op)
    return True
