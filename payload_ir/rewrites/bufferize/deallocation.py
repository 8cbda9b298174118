"""Free each allocation once, right after its last use.

A block owns what it allocates. It frees that, or hands it on with a value that it yields, branches with or returns.
Where the owner depends on the path taken, an `i1` flag goes with the value, and addresses say which buffer it is.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from payload_ir.analysis.call_graph import CallGraph
from payload_ir.analysis.origins import global_of
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Region, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, is_memref
from payload_ir.interfaces.arguments import function_type
from payload_ir.rewrites.bufferize.flags import Flag, as_condition, both, either, negated, same_allocation
from payload_ir.rewrites.bufferize.ownership import AliasGroup, Custody, Outcome, Ownership, distinct_globals, rivals
from payload_ir.rewrites.bufferize.summaries import is_external
from payload_ir.rewrites.bufferize.timeline import Moment, Timeline, all_edges, is_branching

Owned = dict[Value, Flag]
"""Buffers that a block must free or hand on, if their flags hold. Those whose flags hold are distinct."""


def insert_deallocations(rewriter: Rewriter, *roots: Operation) -> None:
    """Buffers that the payload already frees, stores or gives to unknown ops are left to it."""
    if not roots:
        return
    module = [roots[0], *roots[0].ancestors()][-1]
    graph, inside = CallGraph(module), {op for root in roots for op in root.walk() if op.has(Trait.FUNCTION)}
    globals_used = distinct_globals([op for op in module.walk() if op.results and global_of(op.results[0])])
    calls: dict[Operation, Custody] = {}

    def assume(component: list[Operation], manual: bool) -> None:
        for function in component:
            calls.update(dict.fromkeys(graph.calls_to[function], _assumed(function, globals_used, manual)))

    for component in graph.components():
        recursive = graph.is_recursive(component)
        if recursive or is_external(component[0]):
            assume(component, manual=False)
        found = [Ownership(Timeline(function), calls) for function in component if not is_external(function)]
        custodies = [ownership.custody() for ownership in found]
        if recursive and any(i.manual_arguments or any(o.manual for o in i.results.values()) for i in custodies):
            assume(component, manual=True)
            found = [Ownership(ownership.timeline, calls) for ownership in found]
        elif found and not recursive:
            calls.update(dict.fromkeys(graph.calls_to[component[0]], custodies[0]))
        for ownership in found:
            if ownership.timeline.unit in inside and any(map(ownership.is_managed, ownership.users)):
                _Deallocator(rewriter, ownership).run()


def _assumed(function: Operation, globals_used: tuple[Operation, ...], manual: bool) -> Custody:
    """For an external or a recursive function: a result may be anything. An external one's are never freed."""
    type = function_type(function)
    arguments, results = ([i for i, t in enumerate(types) if is_memref(t)] for types in (type.inputs, type.results))
    outcomes = {
        position: Outcome(False, not is_external(function), (*arguments,), (*results[:count],), globals_used, manual)
        for count, position in enumerate(results)
    }
    return Custody(frozenset(arguments if manual else ()), outcomes)


class _Deallocator:
    def __init__(self, rewriter: Rewriter, ownership: Ownership) -> None:
        self.rewriter, self.ownership, self.timeline = rewriter, ownership, ownership.timeline
        self.owned: dict[Block, Owned] = defaultdict(dict)
        self.ops: dict[Block, list[Operation]] = defaultdict(list)  # as they were before any was added
        self.handed: dict[Operation, list[Use]] = {}
        """For each terminator of a region, the operands that a flag goes with."""
        self.yielded: dict[Operation, list[Flag]] = {}
        self.branching: set[Operation] = set()
        self.received: dict[Block, list[Value]] = {}
        """For each block that is branched to, the arguments and earlier values that it gets a flag for."""

    def run(self) -> None:
        if any(op.successors and op.definition.successor_operands is None for op in self.timeline.ops()):
            return  # an unknown branch cannot be given flags
        last_ops = {block.last for moment, _, block in self.timeline.events if moment is Moment.BLOCK}
        for moment, op, block in self.timeline.events:
            if moment is Moment.BLOCK:
                if block.region and len(block.region.blocks) > 1 and block is block.region.blocks[0]:
                    self._flag_blocks(block.region)
            elif moment is Moment.LEAVE:
                self._leave(op, block)
            else:
                self.ops[block].append(op)
                self._enter(op, block)
                if op in last_ops:
                    self._close(block, op)

    def _may_own(self, buffer: Value, op: Operation) -> bool:
        """Whether `buffer` may be something that is allocated inside `op`."""
        if not self.ownership.is_managed(buffer):
            return False
        times = self.ownership.of(buffer).allocated_at
        return op is self.timeline.unit or bisect_left(times, self.timeline.start[op]) < bisect_left(
            times, self.timeline.end[op]
        )

    def _enter(self, op: Operation, block: Block) -> None:
        for result in op.results:
            if result in self.ownership.new and self.ownership.is_managed(result):
                self.owned[block][result] = True
        if op in self.ownership.calls:
            self._own_results(op, block, self.ownership.calls[op].results)
        elif op in self.timeline.end:
            self._flag_regions(op)

    def _own_results(self, call: Operation, block: Block, outcomes: Mapping[int, Outcome]) -> None:
        rewriter = self.rewriter
        with rewriter.after(call):
            for position, outcome in outcomes.items():
                result = call.results[position]
                if outcome.may_be_new and not outcome.is_new and self.ownership.is_managed(result):
                    seen: Flag = False
                    for rival in [*rivals(call, outcome), *(rewriter.clone(op).result for op in outcome.globals)]:
                        seen = either(rewriter, seen, same_allocation(rewriter, result, rival))
                    self.owned[block][result] = negated(rewriter, seen)

    # Regions

    def _flag_regions(self, op: Operation) -> None:
        """Add a flag for each buffer that may cross an edge with its ownership. What enters the op is only lent."""
        edges, rewriter = all_edges(op), self.rewriter
        flagged: set[Region] = set()
        lent = 0
        if is_branching(op):
            self.branching.add(op)
        for edge in edges:
            pairs = [pair for pair in zip(edge.operands, edge.inputs, strict=True) if self._may_own(pair[1], op)]
            if pairs and edge.source is None:
                lent = len(pairs)
            elif pairs:
                self.handed[pairs[0][0].op] = [use for use, _ in pairs]
            if edge.target is not None and edge.target not in flagged:
                flagged.add(edge.target)
                for _, argument in pairs:
                    self.owned[argument.block][argument] = rewriter.add_argument(argument.block, I1)
        if lent:
            with rewriter.before(op):
                last = op.definition.operands[-1].name  # the group that starts what the op carries
                rewriter.set_operands(op, {last: [*op.group(last), *[as_condition(rewriter, False)] * lent]})

    def _leave(self, op: Operation, block: Block) -> None:
        rewriter = self.rewriter
        terminators = [b.last for region in op.regions for b in region.blocks if b.last and b.last in self.yielded]
        if not terminators:
            return
        results = [result for result in op.results if self._may_own(result, op)]
        passed = {terminator: self.yielded[terminator] for terminator in terminators}
        if op in self.branching:  # a flag on which all regions agree need not be passed
            columns = list(zip(*passed.values(), strict=True))
            varying = [i for i, column in enumerate(columns) if set(column) not in ({True}, {False})]
            self.owned[block].update(
                {r: True for r, column in zip(results, columns, strict=True) if set(column) == {True}}
            )
            results = [results[i] for i in varying]
            passed = {terminator: [flags[i] for i in varying] for terminator, flags in passed.items()}
        for terminator, flags in passed.items():
            with rewriter.before(terminator):
                rewriter.set_operands(terminator, [*terminator.operands, *(as_condition(rewriter, f) for f in flags)])
        for result in results:
            self.owned[block][result] = rewriter.add_result(op, I1)

    # Branches

    def _flag_blocks(self, region: Region) -> None:
        assert region.op is not None
        live: dict[Block, dict[Value, None]] = {block: {} for block in region.blocks}
        predecessors: dict[Block, list[Block]] = {block: [] for block in region.blocks}
        for block in region.blocks:
            for successor in block.terminator.successors:
                predecessors[successor].append(block)
        for block in region.blocks:
            for base in [*block.arguments, *(result for op in block for result in op.results)]:
                if base in self.ownership.users and self._may_own(base, region.op):
                    pending = [_block_in(region, user) for user in self.ownership.users[base]]
                    while pending:
                        reached = pending.pop()
                        if reached is not block and base not in live[reached]:
                            live[reached][base] = None
                            pending += predecessors[reached]
        for block in region.blocks[1:]:
            self.received[block] = [*(a for a in block.arguments if self._may_own(a, region.op)), *live[block]]
            for value in self.received[block]:
                self.owned[block][value] = self.rewriter.add_argument(block, I1)

    def _branch(self, branch: Operation, owned: Owned, kept: Sequence[Sequence[Value]]) -> None:
        """Each edge gets a block of its own, to free what its successor does not take."""
        rewriter, successors = self.rewriter, list(branch.successors)
        assert branch.block is not None and branch.block.region is not None
        for number, successor in enumerate(branch.successors):
            jump = branch
            if branch.name != "cf.br" and (owned or kept[number]):
                types = [argument.type for argument in successor.arguments]
                successors[number] = rewriter.add_block(branch.block.region, types[: len(types) - len(kept[number])])
                with rewriter.at_end(successors[number]):
                    jump = rewriter.create("cf.br", successors[number].arguments, successors=[successor])
            with rewriter.before(jump):
                if flags := self._hand_on(owned, kept[number]):
                    rewriter.set_operands(jump, [*jump.operands, *(as_condition(rewriter, flag) for flag in flags)])
        rewriter.set_successors(branch, successors)

    def _kept_along(self, branch: Operation, number: int) -> list[Value]:
        assert branch.definition.successor_operands is not None
        successor, passed = branch.successors[number], branch.definition.successor_operands(branch, number)
        return [passed[v.position].value if v.owner is successor else v for v in self.received.get(successor, ())]

    # The end of a block

    def _close(self, block: Block, terminator: Operation) -> None:
        ownership = self.ownership
        if terminator.successors:
            kept = [self._kept_along(terminator, number) for number in range(len(terminator.successors))]
        elif terminator.has(Trait.RETURN):
            kept = [[value for value in terminator.operands if ownership.is_managed(value)]]
        else:
            kept = [[use.value for use in self.handed.get(terminator, ())]]
        owned = self._free_early(block, {ownership.base[value] for values in kept for value in values})
        if terminator.successors:
            self._branch(terminator, owned, kept)
            return
        with self.rewriter.before(terminator):
            flags = self._hand_on(owned, kept[0])
        if terminator in self.handed:
            self.yielded[terminator] = flags

    def _free_early(self, block: Block, kept: set[Value]) -> Owned:
        """Free what can be none of the kept buffers, after its last use. Returns the rest."""
        ownership, start = self.ownership, self.timeline.start
        ops, owned = self.ops.pop(block), self.owned.pop(block, {})
        in_doubt = {ownership.of(base) for base in kept if base in ownership.indirect and owned.get(base) is not True}
        leaving = {ownership.of(base) for base in kept if owned.get(base) is not True}
        rest: Owned = {}
        for buffer, flag in owned.items():
            group, users = ownership.of(buffer), ownership.users[buffer]
            if buffer in kept or group in (in_doubt if flag is True else leaving):
                rest[buffer] = flag
                continue
            last = max(start[users[-1]] if users else -1, group.last_indirect_use if flag is True else group.last_use)
            if buffer.op is not None and buffer.op.block is block:
                last = max(last, start[buffer.op])
            following = bisect_right(ops, last, key=start.__getitem__)
            with self.rewriter.before(ops[min(following, len(ops) - 1)]):
                self._free(buffer, flag)
        return rest

    def _hand_on(self, owned: Owned, kept: Sequence[Value]) -> list[Flag]:
        """Whether each kept value takes an allocation along. Those that none takes are freed."""
        ownership, rewriter = self.ownership, self.rewriter
        flags: list[Flag] = [False] * len(kept)
        first: dict[Value, int] = {}
        for position, value in enumerate(kept):
            first.setdefault(ownership.base[value], position)
        candidates: dict[AliasGroup, list[int]] = defaultdict(list)
        for base, position in first.items():
            if owned.get(base) is not True and base.block.region is rewriter.block.region:
                candidates[ownership.of(base)].append(position)
        for buffer, flag in owned.items():
            if buffer in first:
                flags[first[buffer]] = either(rewriter, flags[first[buffer]], flag)
                continue
            for position in candidates[ownership.of(buffer)]:
                same = same_allocation(rewriter, buffer, kept[position])
                flags[position] = either(rewriter, flags[position], both(rewriter, flag, same))
                flag = both(rewriter, flag, negated(rewriter, same))
            self._free(buffer, flag)
        return flags

    def _free(self, buffer: Value, flag: Flag) -> None:
        rewriter = self.rewriter
        if flag is True:
            rewriter.create("memref.dealloc", [buffer])
        elif flag is not False:
            guard = rewriter.create("scf.if", [flag], regions=2)
            with rewriter.at_end(rewriter.add_block(guard.regions[0])):
                rewriter.create("memref.dealloc", [buffer])
                rewriter.create("scf.yield")


def _block_in(region: Region, op: Operation) -> Block:
    """The block of `region` that holds `op`, at any depth."""
    return next(o.block for o in (op, *op.ancestors()) if o.block is not None and o.block.region is region)
