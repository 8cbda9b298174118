"""Decide, in one pass in program order, which writes happen in place.

Every view aliases its source. A write goes in place unless a tensor that lives there is read later.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from payload_ir.analysis.call_graph import returns_of
from payload_ir.core.attributes import UnitAttr
from payload_ir.core.ir import Block, Operation, Region, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.buffer_types import is_row_major
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.views import shown_by, viewed
from payload_ir.rewrites.bufferize.bufferizable import Role, TensorUse, is_insertion, moves_in_step, tensor_positions
from payload_ir.rewrites.bufferize.conflicts import Residents
from payload_ir.rewrites.bufferize.reports import Cause
from payload_ir.rewrites.bufferize.storage import Home, Storage, absorb, any_of, one_of
from payload_ir.rewrites.bufferize.summaries import Returned, Summary
from payload_ir.rewrites.bufferize.timeline import Moment
from payload_ir.rewrites.bufferize.usage import Usage


class _Rotation:
    """The tensors that a loop carries in buffers that change from trip to trip."""

    def __init__(self, owned: bool) -> None:
        self.owned = owned  # whether the loop has the buffers to itself, and so may write them
        self.inits: list[Home] = []
        self.yielded: list[Home] = []


class Plan:
    def __init__(self, usage: Usage, calls: Mapping[Operation, Summary], writable: Collection[int]) -> None:
        """`writable` holds the positions of the function's arguments that it may write."""
        self.usage = usage
        self.copies: dict[Use, Cause] = {}
        """Operands that get a buffer of their own."""
        self.reuses: dict[Use, int] = {}
        """Destinations that give way to the dying input at that position."""
        self.given: dict[Use, Home] = {}
        """The buffer that each op gets for the operands that it writes or passes on."""
        self.written_arguments: set[int] = set()
        self.residents = Residents(usage, self.copies)
        self.homes = self.residents.homes
        self._calls, self._writable = calls, writable
        self._taken: list[Home] = []  # what the current op writes
        self._rotations: dict[Operation, _Rotation] = {}
        self._lent: dict[Operation, list[Storage]] = {}
        self._branched: dict[Region | None, Storage] = {}
        self._now = 0
        for self._now, (moment, op, block) in enumerate(usage.timeline.events):
            if moment is Moment.ENTER:
                self._enter(op)
            elif moment is Moment.BLOCK:
                self._open(op, block)
            else:
                self._leave(op)

    def summary(self) -> Summary:
        function = self.usage.timeline.unit
        arguments = [value for value in function.body.arguments if is_tensor(value.type)]
        roles = {}
        for argument in arguments:
            read, written = argument in self.usage.reads, argument.position in self.written_arguments
            roles[argument.position] = [[Role.SHAPE, Role.READ], [Role.OVERWRITE, Role.UPDATE]][written][read]
        returns = returns_of(function)
        homes = {
            position: one_of([self.homes[op.operands[position]] for op in returns], self._now)
            for position in (tensor_positions(returns[0]) if returns else ())
        }
        results = {}
        for position, home in homes.items():
            storage = home.storage
            same = next((a.position for a in arguments if self.homes[a].place.is_identical(home.place)), None)
            writable = storage.writable and not storage.aliases.loans
            results[position] = Returned(same, storage.arguments, storage.aliases, writable, home.is_strided)
        return Summary(roles, results)

    # Single writes

    def _fresh(self, cause: Cause | None = None) -> Home:
        return Home.whole(Storage(self._now, self._now, cause=cause))

    def _copy(self, use: Use, cause: Cause) -> Home:
        self.copies[use] = cause
        self.given[use] = self._fresh(cause)
        return self.given[use]

    def _obstacle(self, use: Use, target: Home) -> Cause | None:
        if any(map(target.may_overlap, self._taken)):
            return Cause(f"`{use.op.name}` writes two results into one buffer", use.op.location)
        return self.residents.obstacle(use, target)

    def _take(self, use: Use, home: Home) -> Home:
        self._taken.append(home)
        self.written_arguments |= home.storage.arguments
        self.given[use] = home
        return home

    def _claim(self, use: Use, target: Home | None = None) -> Home:
        """The buffer through which the op writes `target`, which is all of the operand unless given."""
        home = self.homes[use.value]
        cause = self._obstacle(use, target or home)
        return self._take(use, home) if cause is None else self._copy(use, cause)

    def _claim_destination(self, use: Use, role: Role) -> Home:
        if role is Role.OVERWRITE and (is_blank_tensor(use.value.op) or self._obstacle(use, self.homes[use.value])):
            for position, value in enumerate(use.op.operands[: use.position]):
                if value.type == use.value.type and self._can_reuse(use, position, self.homes[value]):
                    self.reuses[use] = position
                    return self._take(use, self.homes[value])
        return self._claim(use)

    def _can_reuse(self, use: Use, position: int, home: Home) -> bool:
        # Writing an argument would cost its caller a copy, and a slice would keep its whole buffer alive.
        is_temporary = not home.storage.arguments and not home.is_strided and home.storage.born == home.storage.claimed
        return is_temporary and moves_in_step(use.op, position, use.position) and not self._obstacle(use, home)

    def _claim_for_insert(self, use: Use) -> Home:
        op, whole = use.op, self.homes[use.value]
        tile = use_of(op, "source")
        source, target = self.homes[tile.value], self.residents.part(op, use.value) if op.definition.subset else whole
        if source.is_same(target):
            return whole
        if source.may_overlap(target):  # copying the tile is cheaper than copying the whole
            self._copy(tile, Cause(f"`{op.name}` reads and writes overlapping parts", op.location, op.location))
        home = self._claim(use, target)
        if use in self.copies:
            self.copies.pop(tile, None)
        return home

    # Ops

    def _enter(self, op: Operation) -> None:
        self._taken = []
        if op in self.usage.accesses:
            self._enter_tensor_op(op, self.usage.accesses[op])
        if op.name == "scf.forall.in_parallel":
            self._order_parallel_inserts(op)
        passed = [use for position in tensor_positions(op) if (use := Use(op, position)) in self.usage.receivers]
        for use in passed:
            self.given[use] = self.homes[use.value]
        if op.successors:
            for use in passed:
                absorb(self._branch_storage(op.block), self.given[use])
        elif op.regions and op not in self.usage.branching:
            self._enter_loop(op, passed)
        elif passed and op.parent in self._rotations and op.parent is not None:
            self._end_trip(op.parent, passed)

    def _enter_tensor_op(self, op: Operation, accesses: list[TensorUse]) -> None:
        homes: dict[Value, Home] = {}
        for position, role, result in accesses:
            use = Use(op, position)
            if role.writes:
                home = self._claim_for_insert(use) if is_insertion(op) else self._claim_destination(use, role)
            else:
                home = self.given[use] = self.homes[use.value]
            if result is not None:
                homes[result] = self._view(op) if role is Role.VIEW else home
        if op in self._calls:
            homes |= self._call_results(op, self._calls[op])
        elif op.name == "bufferization.to_buffer":
            self.given[use_of(op, "tensor")].storage.aliases.loans += 1
        for result in op.results:
            if is_tensor(result.type) and result not in self.usage.senders:
                self.residents.settle(result, homes.get(result) or self._untied(op))

    def _view(self, op: Operation) -> Home:
        source = viewed(op.result)
        if source is None:  # it is one of several, as with a select
            return one_of([self.homes[op.operands[position]] for position in tensor_positions(op)], self._now)
        if shown_by(op) is Shows.SLICE:
            return self.residents.part(op, source)
        home = self.homes[source]
        return home if shown_by(op) is Shows.SAME else Home(home.storage, home.place.reshaped_by(op))

    def _untied(self, op: Operation) -> Home:
        """The home of a result that lives in no operand's buffer."""
        if op in self.usage.opaque:
            return self._unknown([self.homes[op.operands[position]] for position in tensor_positions(op)])
        if op.name == "arith.constant":
            return Home.whole(Storage(-1, -1, writable=False))
        if op.name == "bufferization.to_tensor" and op.find("restrict", UnitAttr):
            strided = not is_row_major(op.operand("buffer").type)
            return Home.whole(Storage(-1, self._now, op.find("writable", UnitAttr) is not None, strided=strided))
        return self._fresh()

    def _unknown(self, aliased: list[Home]) -> Home:
        home = any_of(aliased, -1, writable=False)
        home.storage.strided = True
        return home

    def _call_results(self, call: Operation, summary: Summary) -> dict[Value, Home]:
        homes: dict[Value, Home] = {}
        shared: dict[object, Home] = {}
        for position, returned in summary.results.items():
            if returned.argument is not None:
                home = self.given[Use(call, returned.argument)]
            else:
                aliased = [self.given[Use(call, argument)] for argument in sorted(returned.may_alias)]
                home = any_of(aliased, self._now if returned.writable else -1, returned.writable)
                home.storage.strided |= returned.strided
            home.storage.aliases.merge(shared.setdefault(returned.sharing, home).storage.aliases)
            homes[call.results[position]] = home
        return homes

    def _order_parallel_inserts(self, in_parallel: Operation) -> None:
        """They cannot go out of place, so a tile that one of them would destroy is set aside first."""
        written: list[tuple[Home, Operation]] = []
        for insert in in_parallel.body:
            if insert.name == "tensor.parallel_insert_slice":
                tile = use_of(insert, "source")
                source, target = self.homes[tile.value], self.residents.part(insert, insert.operand("dest"))
                own = [] if source.is_same(target) else [(target, insert)]
                threats = written if source.place.is_aligned_with(target.place) else [*written, *own]
                writer = next((op for home, op in threats if source.may_overlap(home)), None)
                if writer is not None:
                    reason = f"`{writer.name}` would overwrite a tile that is still to be inserted"
                    self._copy(tile, Cause(reason, writer.location, insert.location))
                    own = [(target, insert)]
                written += own

    # Regions

    def _branch_storage(self, block: Block | None) -> Storage:
        """Stands for whatever the branches of a region pass to its blocks."""
        region = block.region if block else None
        if region not in self._branched:
            self._branched[region] = self._unknown([]).storage
        return self._branched[region]

    def _open(self, op: Operation, block: Block) -> None:
        for argument in block.arguments:
            if is_tensor(argument.type):
                self.residents.settle(argument, self._argument_home(op, argument))

    def _argument_home(self, op: Operation, argument: Value) -> Home:
        if argument.block.region and argument.block is not argument.block.region.blocks[0]:
            return Home.whole(self._branch_storage(argument.block))
        if op is self.usage.timeline.unit:
            position = argument.position
            return Home.whole(Storage(-1, -1, position in self._writable, frozenset([position])))
        if argument not in self.usage.senders:
            return self._unknown([self.homes[op.operands[position]] for position in tensor_positions(op)])
        if argument in self.usage.steady:
            init = self.given[self.usage.senders[argument][0]]
            if not self.usage.steady[argument]:
                return init
            # Nothing else touches this part of the buffer during the loop, so inside it is a buffer of its own.
            storage = init.storage
            return Home.whole(Storage(storage.born, self._now, True, storage.arguments, init.is_strided))
        rotation = self._rotations[op]
        home = self._fresh() if rotation.owned else any_of(rotation.inits, self._now, writable=False)
        home.storage.born = self._now
        home.storage.strided = any(init.is_strided for init in rotation.inits)
        return home

    def _is_steady(self, use: Use) -> bool:
        return self.usage.receivers[use][0] in self.usage.steady

    def _enter_loop(self, op: Operation, inits: list[Use]) -> None:
        usage = self.usage
        carried = [
            a for region in op.regions if region.blocks for a in region.blocks[0].arguments if a in usage.senders
        ]
        if not carried and not any(result in usage.senders for result in op.results):
            return
        rotation = self._rotations[op] = _Rotation(any(a in usage.written and a not in usage.steady for a in carried))
        lent = self._lent[op] = []
        for use in inits:
            if usage.steady.get(usage.receivers[use][0], rotation.owned):
                lent.append(self._claim(use).storage)
            if not self._is_steady(use):
                rotation.inits.append(self.given[use])
        for storage in lent:
            storage.aliases.loans += 1

    def _end_trip(self, loop: Operation, yields: list[Use]) -> None:
        """A steady tensor is copied back to its buffer if it strayed. Any other takes its buffer along."""
        rotation, start = self._rotations[loop], self.usage.timeline.start[loop]
        arguments = {use: self.homes[self.usage.receivers[use][0]] for use in yields if self._is_steady(use)}
        strayed = [use for use, home in arguments.items() if not home.is_same(self.given[use])]
        rewritten = {arguments[use].storage.aliases for use in strayed}
        for use in strayed:
            if self.given[use].storage.aliases in rewritten:
                self._copy(use, Cause("the loop yields one carried buffer in place of another", use.op.location))
        seen = set()
        for use in yields:
            if use not in arguments:
                storage = self.given[use].storage
                shared = rotation.owned and (not storage.writable or storage.aliases.loans or storage.aliases in seen)
                if storage.born <= start or shared:
                    self._copy(use, Cause("the next trip needs a buffer of its own for this value", use.op.location))
                seen.add(self.given[use].storage.aliases)
                rotation.yielded.append(self.given[use])

    def _leave(self, op: Operation) -> None:
        for storage in self._lent.pop(op, ()):
            storage.aliases.loans -= 1
        rotation = self._rotations.pop(op, None)
        rotated: Home | None = None
        for result in op.results:
            if result not in self.usage.senders:
                continue
            if rotation is None:
                home = one_of([self.given[use] for use in self.usage.senders[result]], self._now)
            elif is_loop(op) and (argument := Loop(op).carried[result.position]) in self.usage.steady:
                home = self.given[self.usage.senders[argument][0]]
            else:
                rotated = rotated or any_of([*rotation.inits, *rotation.yielded], self._now, rotation.owned)
                home = any_of([rotated], self._now)
            self.residents.settle(result, home)
