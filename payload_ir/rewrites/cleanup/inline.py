"""Replaces calls by the bodies of their functions."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.call_graph import CallGraph
from payload_ir.core.attributes import StringAttr
from payload_ir.core.clone import clone
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import names_in
from payload_ir.interfaces.arguments import copied_on_entry

MAX_INLINED_OPS = 200_000


def inline(rewriter: Rewriter, *roots: Operation) -> bool:
    """Inline the calls in `roots`, themselves included, and erase the private functions that this leaves unused.

    Calls to recursive and external functions stay, and so does what is marked `no_inline`. If more than
    `MAX_INLINED_OPS` ops would be copied, nothing changes and the answer is False.
    """
    if not roots:
        return True
    module, targets = [roots[0], *roots[0].ancestors()][-1], set(roots)
    graph = CallGraph(module)
    sizes = _expanded_sizes(graph)
    named = _names_used_otherwise(module)
    in_scope = {op for root in roots for op in root.walk() if _may_be_inlined(op)}
    doomed = {
        function
        for function in sizes
        if function.find("sym_visibility", StringAttr) == StringAttr("private")
        and function.attribute("sym_name", StringAttr).value not in named
        and graph.calls_to[function]
        and function not in targets
        and in_scope.issuperset(graph.calls_to[function])
    }
    # Going from the callers down copies each op once, where going up would copy it once a level.
    pending = [
        (call, callee)
        for call, callee in graph.callee.items()
        if call in in_scope and callee in sizes and doomed.isdisjoint(call.ancestors())
    ]
    if sum(sizes[callee] for _, callee in pending) > MAX_INLINED_OPS + sum(1 for _ in module.walk()):
        return False
    callees = dict(graph.callee)
    copies_of: dict[Operation, list[Operation]] = {}
    while pending:
        call, callee = pending.pop()
        for original, copy in _inline_call(rewriter, call, callee).items():
            copies_of.setdefault(original, []).append(copy)
            if original in callees:
                callees[copy] = callees[original]
                pending += [(copy, callees[copy])] if callees[copy] in sizes and _may_be_inlined(copy) else []
    for original, copies in copies_of.items():
        if survivors := [copy for copy in copies if copy.block is not None]:
            rewriter.succeed(original, [original, *survivors] if doomed.isdisjoint(original.ancestors()) else survivors)
    for function in graph.functions:
        if function in doomed:
            rewriter.erase(function)
    return True


def _may_be_inlined(op: Operation) -> bool:
    return op.name == "func.call" and "no_inline" not in op.attributes


def _expanded_sizes(graph: CallGraph) -> dict[Operation, int]:
    """For each function that can be inlined, how many ops that makes."""
    sizes: dict[Operation, int] = {}
    for component in graph.components():
        function = component[0]
        is_plain = function.regions[0].blocks and "no_inline" not in function.attributes
        if not is_plain or graph.is_recursive(component) or copied_on_entry(function):
            continue
        ops = list(function.walk())
        calls = [op for op in ops if _may_be_inlined(op)]
        ends = [block.terminator for block in function.regions[0].blocks]
        if all(end.name == "func.return" or end.successors for end in ends):
            sizes[function] = len(ops) + sum(sizes.get(graph.callee[call], 0) for call in calls)
    return sizes


def _names_used_otherwise(module: Operation) -> set[str]:
    """The symbols that something other than a direct call refers to."""
    return {name for op in module.walk() for name in names_in(op, but="callee" if op.has(Trait.CALL) else None)}


def _inline_call(rewriter: Rewriter, call: Operation, callee: Operation) -> dict[Operation, Operation]:
    """Returns the copy of each op of the callee's body."""
    copies: dict[Operation, Operation] = {}
    results: Sequence[Value]
    with rewriter.before(call):
        if len(callee.regions[0].blocks) == 1:
            values = dict(zip(callee.body.arguments, call.operands, strict=True))
            for op in callee.body.without_terminator():
                rewriter.clone(op, values, copies)
            results = [values[value] for value in callee.body.terminator.operands]
        else:
            wrapper = rewriter.create("scf.execute_region", (), [result.type for result in call.results], regions=1)
            rewriter.move_blocks(clone(callee, None, copies).regions[0], wrapper.regions[0])
            del copies[callee]
            _take_over_body(rewriter, wrapper, call.operands)
            results = wrapper.results
    rewriter.replace(call, results)
    return copies


def _take_over_body(rewriter: Rewriter, wrapper: Operation, arguments: Sequence[Value]) -> None:
    for parameter, argument in zip(wrapper.body.arguments, arguments, strict=True):
        rewriter.replace_uses(parameter, argument)
    rewriter.erase_values(wrapper.body.arguments)
    for end in [block.terminator for block in wrapper.regions[0].blocks]:
        if end.name == "func.return":
            with rewriter.before(end):
                rewriter.create("scf.yield", end.operands)
            rewriter.erase(end)
