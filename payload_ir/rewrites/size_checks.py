"""Keeping the errors that sizes cause.

Steps take for granted that sizes agree: a tile takes its extents from one operand, and a cast is looked through. So
what the payload's ops require of their sizes, and nothing proves, is first written down as `cf.assert`s.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from attrs import evolve

from payload_ir.analysis.bounds import PayloadProver
from payload_ir.analysis.effects import is_dead
from payload_ir.analysis.failures import holds, traced
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Listener, Rewriter, is_erased
from payload_ir.core.types import INDEX
from payload_ir.interfaces.boxes import form_of, values_in
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.requirements import Requirement, size_requirements
from payload_ir.rewrites.assertions import assert_requirement
from payload_ir.rewrites.driver import editable_ops, has_fixed_body
from payload_ir.rewrites.wrapping_maps import spell_out_wrapping_maps


class _Check(NamedTuple):
    op: Operation
    requirement: Requirement


class _Known:
    """The requirements that have been met on the way to a place."""

    def __init__(self, outer: _Known | None = None) -> None:
        self._equal_to: ChainMap[Hashable, Linear] = outer._equal_to.new_child() if outer else ChainMap()
        self._met: ChainMap[Hashable, None] = outer._met.new_child() if outer else ChainMap()
        self._prover: PayloadProver = outer._prover if outer else PayloadProver()

    def _reduced(self, form: Linear) -> Linear:
        while any(leaf in self._equal_to for leaf in form.leaves()):
            form = form.substitute(lambda leaf: self._equal_to.get(leaf, Linear.atom(leaf)))
        return form

    def learn(self, requirement: Requirement) -> bool:
        """Returns whether it is news."""
        given, simplest = _normalized(requirement, lambda form: form), _normalized(requirement, self._reduced)
        is_news = not any(each in self._met or holds(each, self._prover) for each in dict.fromkeys([given, simplest]))
        self._met.update({given: None, simplest: None})
        if not is_news:
            return False
        gap = simplest.right
        leaves = list(gap.leaves())
        solvable = [atom for atom, weight in gap.terms.items() if abs(weight) == 1 and leaves.count(atom) == 1]
        if requirement.predicate == "eq" and solvable and not simplest.waived_by:
            atom = max(solvable, key=self._prover.age)
            self._equal_to[atom] = Linear.atom(atom) - gap * gap.terms[atom]
        return True


def _normalized(requirement: Requirement, simplified: Callable[[Linear], Linear]) -> Requirement:
    sizes = dict.fromkeys(size for size in map(simplified, requirement.waived_by) if size.terms or size == 0)
    gap = simplified(requirement.right - requirement.left)
    return Requirement(Linear(), gap, "", requirement.predicate, tuple(sizes))


def _compared(condition: Value) -> Requirement | None:
    test = condition.defined_by("arith.cmpi")
    if test is None or test.operand("lhs").type != INDEX or (predicate := predicate_of(test)) not in ("eq", "sle"):
        return None
    return Requirement(
        form_of(test.operand("lhs")), form_of(test.operand("rhs")), "", "eq" if predicate == "eq" else "sle"
    )


def _asserted(op: Operation) -> Requirement | None:
    """What an assertion like those of `assert_requirement` says. PyTorch's exports are full of them too."""
    if op.name != "cf.assert":
        return None
    condition, waived_by = op.operand("arg"), list[Linear]()
    while either := condition.defined_by("arith.ori"):
        condition, empty = either.operand("lhs"), _compared(either.operand("rhs"))
        if empty is None or empty.predicate != "eq" or empty.right != 0:
            return None
        waived_by.insert(0, empty.left)
    found = _compared(condition)
    return found and evolve(found, waived_by=tuple(waived_by))


def _doubtful(op: Operation) -> Sequence[Requirement]:
    requirements = size_requirements(op)
    return [each for each in requirements if each.predicate is not None and not each.is_evident] if requirements else ()


def _news(op: Operation, known: _Known) -> list[Requirement]:
    return [requirement for requirement in map(traced, _doubtful(op)) if known.learn(requirement)]


def _required_in(block: Block) -> _Known:
    """What its ops check by themselves."""
    known = _Known()
    for op in block:
        _news(op, known)
    return known


def _unproved(module: Operation) -> list[_Check]:
    checks: list[_Check] = []
    if not any(map(_doubtful, editable_ops(module))):
        return checks
    pending = [(iter(module.body), _Known())]
    while pending:
        ops, known = pending[-1]
        if (op := next(ops, None)) is None:
            pending.pop()
            continue
        if requirement := _asserted(op):
            known.learn(requirement)
        checks += (_Check(op, requirement) for requirement in _news(op, known))
        if op.regions and not has_fixed_body(op):
            pending += ((iter(block), _Known(known)) for region in op.regions for block in region.blocks)
    return checks


def assert_sizes(rewriter: Rewriter, module: Operation) -> None:
    """Write each check just before its op."""
    for check in _unproved(module):
        with rewriter.before(check.op):
            assert_requirement(BoxBuilder(rewriter), *check)


class _Recorder(Listener):
    def __init__(self) -> None:
        self.ops: list[Operation] = []

    def inserted(self, op: Operation) -> None:
        self.ops.append(op)


@contextmanager
def sizes_checked(module: Operation) -> Iterator[None]:
    """Whatever is done to the module inside, it fails on the sizes that it failed on, with no check that it can spare.

    A check of an entry's arguments is written afterwards, so that a schedule does not see it.
    """
    rewriter = Rewriter()
    spell_out_wrapping_maps(rewriter, module)  # nothing is proved of a map until then
    postponed: dict[Operation, list[_Check]] = {}
    written: list[list[Operation]] = []
    unproved = _unproved(module)
    entries = _entries(module) if unproved else set()
    for check in unproved:
        function = check.op.parent
        if function in entries and _is_about_arguments(check):
            postponed.setdefault(function, []).append(check)
            continue
        with rewriter.before(check.op), rewriter.listening(recorder := _Recorder()):
            assert_requirement(BoxBuilder(rewriter), *check)
        written.append(recorder.ops)
    yield
    _erase_needless(rewriter, written, module)
    for function, checks in postponed.items():
        if not is_erased(function, module):
            _write_on_entry(rewriter, function.body, checks)


def _entries(module: Operation) -> set[Operation]:
    """The functions of one block that nothing in the module names, so that no step copies their ops elsewhere."""
    ops = list(module.walk())
    named = {item.name for op in ops for item in op.attributes.values() if isinstance(item, SymbolRefAttr)}
    functions = (op for op in ops if op.has(Trait.SYMBOL) and op.regions and len(op.regions[0].blocks) == 1)
    return {function for function in functions if symbols.name_of(function) not in named}


def _is_about_arguments(check: _Check) -> bool:
    requirement = check.requirement
    values = values_in([requirement.left, requirement.right, *requirement.waived_by])
    return all(value.owner is check.op.block for value in values)


def _erase_needless(rewriter: Rewriter, checks: Sequence[Sequence[Operation]], module: Operation) -> None:
    """Those that an op beside them still makes. Each is given as the ops that were written for it."""
    required_in = cache(_required_in)
    for *helpers, assertion in reversed(checks):
        requirement = None if is_erased(assertion, module) else _asserted(assertion)
        if requirement and assertion.block and not _Known(required_in(assertion.block)).learn(requirement):
            rewriter.erase(assertion)
            for op in reversed(helpers):
                if not is_erased(op, module) and is_dead(op):
                    rewriter.erase(op)


def _write_on_entry(rewriter: Rewriter, body: Block, checks: Sequence[_Check]) -> None:
    """Those that the function's ops no longer make."""
    known = _required_in(body)
    for requirement in filter(None, map(_asserted, body)):
        known.learn(requirement)
    after_constants = next(op for op in body if not op.has(Trait.CONSTANT))
    with rewriter.before(after_constants), rewriter.listening(recorder := _Recorder()):
        sums = BoxBuilder(rewriter)
        for check in checks:
            if known.learn(check.requirement):
                assert_requirement(sums, *check)
    for new in (op for op in recorder.ops if op.has(Trait.CONSTANT)):  # a cleaned payload stays clean
        first = next(op for op in body if op.has(Trait.CONSTANT) and op.attributes == new.attributes)
        if first is not new and first.result.type == new.result.type:
            rewriter.replace(new, [first.result])
