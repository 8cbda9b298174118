"""Carry out a plan: go through a function in program order, and give each tensor's uses its buffer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from payload_ir.builders.structured import build_fill
from payload_ir.core.attributes import UNIT, FloatAttr, IntegerAttr
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.core.types import Type, is_tensor
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.arguments import function_type
from payload_ir.interfaces.buffer_types import is_row_major, space_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.bufferize.bufferizable import BUFFER_FORMS, Role
from payload_ir.rewrites.bufferize.buffers import Buffers, buffer_type
from payload_ir.rewrites.bufferize.plan import Plan
from payload_ir.rewrites.bufferize.reports import Cause
from payload_ir.rewrites.bufferize.summaries import Summary
from payload_ir.rewrites.bufferize.tensor_ops import common_type
from payload_ir.rewrites.bufferize.timeline import Moment, anchor
from payload_ir.symbolic.constants import constant, splat_of

_LOOK_BACK = 16


class Lowering:
    def __init__(
        self, buffers: Buffers, plan: Plan, calls: Mapping[Operation, Summary], callees: Mapping[Operation, Operation]
    ) -> None:
        self.buffers, self.rewriter, self.plan, self.usage = buffers, buffers.rewriter, plan, plan.usage
        self._calls, self._callees = calls, callees
        self._uniform = {use: _uniform_source(use.value) for use in plan.copies}
        self._affected = {
            *self.usage.accesses,
            *(use.op for use in plan.given),
            *(anchor(use.op) for use in plan.copies),
        }
        self._carried_in: dict[Value, Value] = {}  # the one buffer of each steady loop argument

    def run(self) -> None:
        for moment, op, block in self.usage.timeline.events:
            if moment is Moment.BLOCK:
                self._open(block)
            elif moment is Moment.LEAVE:
                self._leave(op)
            elif op in self._affected:
                with self.rewriter.before(anchor(op)):
                    self.rewriter.location = op.location
                    self._enter(op)

    def _enter(self, op: Operation) -> None:
        uses = [Use(op, position) for position in range(len(op.operands))]
        if op.name == "scf.forall.in_parallel":  # all tiles are set aside before any is inserted
            self._separate([use_of(insert, "source") for insert in op.body])
        elif op.name != "tensor.parallel_insert_slice":
            self._separate(uses)
        self._pass_on([use for use in uses if use in self.usage.receivers])
        if op in self.usage.opaque:
            self._keep_on_tensors(op)
        elif op in self._calls:
            self._call(op)
        elif (form := BUFFER_FORMS.find(op)) is not None:
            form.rule(self.buffers, self.plan, op)

    def _separate(self, uses: Sequence[Use]) -> None:
        """Give the operands that are not to be written in place their other buffers."""
        for use in uses:
            if use in self.plan.reuses:
                self.rewriter.set_operand(*use, use.op.operands[self.plan.reuses[use]])
            elif use in self.plan.copies:
                fresh = self.buffers.allocate_like(use.value, space_of(use.value.type))
                if use in self.usage.reading:
                    self._initialize(fresh, use)
                self.rewriter.set_operand(*use, fresh)

    def _initialize(self, fresh: Value, use: Use) -> None:
        uniform = self._uniform[use]
        if uniform is None:
            self.buffers.copy(use.value, fresh, self.plan.copies[use])
        elif isinstance(uniform, Operation):
            self.rewriter.set_operands(self.rewriter.clone(uniform), {"outputs": fresh})
        else:
            build_fill(self.rewriter, constant(self.rewriter, uniform, uniform.type), fresh)

    def _call(self, call: Operation) -> None:
        callee, summary, rewriter = self._callees[call], self._calls[call], self.rewriter
        type, originals = function_type(callee), call.operands
        for position in summary.arguments:
            rewriter.set_operand(
                call, position, self.buffers.conform(originals[position], type.inputs[position], "the callee")
            )
        for position, returned in summary.results.items():
            result, argument = call.results[position], returned.argument
            tensor, uses = result.type, list(result.uses)
            rewriter.set_type(result, type.results[position])
            buffer = result
            if argument is not None:
                unchanged = summary.arguments[argument] in (Role.SHAPE, Role.READ)
                buffer = originals[argument] if unchanged else call.operands[argument]
            with rewriter.after(call):
                buffer = self.buffers.with_shape_of(buffer, tensor)
            for use in uses:
                rewriter.set_operand(*use, buffer)

    # Ops that stay on tensors

    def _keep_on_tensors(self, op: Operation) -> None:
        for access in self.usage.accesses[op]:
            buffer = op.operands[access.position]
            type = self.usage.opaque[op][access.position]
            tensor = self.rewriter.value("bufferization.to_tensor", [buffer], type, restrict=UNIT)
            self.rewriter.set_operand(op, access.position, tensor)
        with self.rewriter.after(anchor(op)):
            self._to_buffers(op.results)

    def _open(self, block: Block) -> None:
        if any(is_tensor(argument.type) for argument in block.arguments):
            with self.rewriter.at_start(block):
                self._to_buffers(block.arguments)

    def _to_buffers(self, values: Sequence[Value]) -> None:
        for value in values:
            if is_tensor(value.type) and value.uses and value not in self.usage.senders:
                uses, type = list(value.uses), buffer_type(value.type, self.buffers.options.layout != "identity")
                buffer = self.buffers.made(
                    self.rewriter.value("bufferization.to_buffer", [value], type, read_only=UNIT)
                )
                for use in uses:
                    self.rewriter.set_operand(*use, buffer)

    # Control flow

    def _pass_on(self, uses: Sequence[Use]) -> None:
        for use in uses:
            receivers = self.usage.receivers[use]
            first = receivers[0]
            if first in self._carried_in:
                self._copy_back(use, first)
            elif first in self.usage.steady:
                self._carried_in[first] = use.value
                self.rewriter.replace_uses(first, use.value)
            elif first.op not in self.usage.branching:
                type = self._receiving_type(first, use.value) if is_tensor(first.type) else first.type
                self.rewriter.set_operand(*use, self.buffers.conform(use.value, type, f"`{use.op.name}`"))
                for receiver in receivers:
                    self.rewriter.set_type(receiver, type)

    def _copy_back(self, use: Use, argument: Value) -> None:
        buffer, place_of = self._carried_in[argument], self.buffers.place_of
        if (
            self.usage.steady[argument]
            and use in self.usage.reading
            and not place_of(use.value).is_same(place_of(buffer))
        ):
            reason = "the loop keeps this value in one buffer, and a trip computed it in another"
            self.buffers.copy(use.value, buffer, self.plan.given[use].storage.cause or Cause(reason, use.op.location))

    def _receiving_type(self, receiver: Value, first: Value) -> Type:
        """The type of a block argument, chosen when only the first buffer passed to it is known."""
        homes = [self.plan.given[use] for use in self.usage.senders[receiver]]
        parameters = self.usage.timeline.unit.body.arguments
        types = [first.type, *(parameters[position].type for home in homes for position in home.storage.arguments)]
        dense = all(map(is_row_major, types))
        return buffer_type(receiver.type, not dense or any(home.is_strided for home in homes), space_of(first.type))

    def _leave(self, op: Operation) -> None:
        results = [result for result in op.results if result in self.usage.senders]
        if results and is_loop(op):
            self._drop_steady(Loop(op))
        elif results and op in self.usage.branching:
            self._join(op, results)

    def _drop_steady(self, loop: Loop) -> None:
        steady = {i: argument for i, argument in enumerate(loop.carried) if argument in self._carried_in}
        for i, argument in steady.items():
            self.rewriter.replace_uses(loop.results[i], self._carried_in[argument])
        loop.stop_carrying(self.rewriter, steady)

    def _join(self, op: Operation, results: list[Value]) -> None:
        """Type the results of an op that runs one region, and drop those that are always one outer buffer."""
        rewriter, buffers = self.rewriter, self.buffers
        dropped: dict[Operation, set[int]] = {}
        for result in results:
            senders = self.usage.senders[result]
            values = [use.value for use in senders]
            if len(set(values)) == 1 and not op.contains(values[0]):
                rewriter.replace_uses(result, values[0])
                for use in senders:
                    dropped.setdefault(use.op, set()).add(use.position)
                continue
            type = common_type(result.type, values)
            for use in senders:
                with rewriter.before(use.op):
                    rewriter.set_operand(*use, buffers.conform(use.value, type, f"`{op.name}`"))
            rewriter.set_type(result, type)
            places = [buffers.place_of(use.value) for use in senders]
            if all(place.is_identical(places[0]) for place in places):
                buffers.places[result] = places[0]
        for terminator, positions in dropped.items():
            rewriter.set_operands(terminator, [v for i, v in enumerate(terminator.operands) if i not in positions])
        rewriter.erase_values([result for result in results if is_tensor(result.type)])


def _uniform_source(tensor: Value) -> Operation | IntegerAttr | FloatAttr | None:
    """The fill or the number that all of a tensor's elements come from. Filling again beats copying."""
    for _ in range(_LOOK_BACK):
        tensor = viewed(tensor) or tensor
    fill = tensor.defined_by("linalg.fill")
    return fill if fill and not is_tensor(fill.operand("inputs").type) else splat_of(tensor)
