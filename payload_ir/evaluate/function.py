"""Calling a payload's entry on the reference engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from payload_ir.call_convention import Signature
from payload_ir.call_convention.arrays import Array, bfloat16, is_bfloat16
from payload_ir.call_convention.overlap import address_of, overlapping_runs
from payload_ir.call_convention.tensors import is_torch_tensor
from payload_ir.call_convention.turns import Turns
from payload_ir.core.ir import Operation
from payload_ir.core.types import I8, MemRefType, is_memref
from payload_ir.evaluate.evaluator import Evaluator
from payload_ir.evaluate.faults import Fault, located
from payload_ir.evaluate.memory import Buffer, contents
from payload_ir.interfaces.buffer_types import accepts_row_major
from payload_ir.support import trampoline
from payload_ir.support.errors import Error


class ReferenceFunction:
    """Called like a compiled kernel."""

    def __init__(self, signature: Signature, check_leaks: bool) -> None:
        self.signature = signature
        self._check_leaks = check_leaks
        self._globals: dict[Operation, Buffer] = {}
        self._turns = Turns()

    def reset(self) -> None:
        """Give each mutable global its initial value again."""
        with self._turns:
            self._globals.clear()

    def __call__(self, *arguments: object) -> Any:
        if any(map(is_torch_tensor, arguments)):
            return self.signature.call_with_tensors(self, arguments)
        with self._turns:
            return self._call(arguments)

    def _call(self, arguments: Sequence[object]) -> Any:
        evaluator, checked = Evaluator(), self.signature.check_arguments(arguments)
        evaluator.globals = self._globals
        for buffer in self._globals.values():
            evaluator.heap.adopt(buffer.allocation)
        passed, returned = run_entry(evaluator, self.signature, checked)
        try:
            results = [np.array(contents(value), order="C") for value in returned]
        except Fault as fault:
            raise Error(f"the result of `@{self.signature.name}` {fault}", self.signature.function.location) from None
        for position in self.signature.sharing.written:
            checked[position][...] = passed[position].array
        if self._check_leaks:
            kept = {value.allocation for value in returned if isinstance(value, Buffer)}
            for allocation in evaluator.heap.live:
                if allocation not in kept:
                    raise located(Fault("leaks: its buffer is neither freed nor returned"), allocation.origin)
        if any(map(is_bfloat16, arguments)):
            kinds = zip(self.signature.results, results, strict=True)
            results = [array.astype(bfloat16()) if result.is_bf16 else array for result, array in kinds]
        return self.signature.pack_results(results, arguments, checked)


def run_entry(evaluator: Evaluator, signature: Signature, checked: Sequence[Array]) -> tuple[list[Any], list[Any]]:
    """The values that the function was passed, and those that it returned."""
    function = signature.function
    try:
        shared = _overlapping_buffers(evaluator, signature, checked)
        passed: list[Any] = []
        for position, (type, array) in enumerate(zip(signature.type.inputs, checked, strict=True)):
            if is_memref(type):
                passed.append(shared.get(position) or evaluator.heap.holding(function, type, array, "argument"))
            else:
                passed.append(array[()])
        with np.errstate(all="ignore"):  # floats overflow and integers wrap by definition
            return passed, trampoline.run(evaluator.call(function, passed))
    except Fault as fault:
        raise located(fault, function) from None


def _overlapping_buffers(evaluator: Evaluator, signature: Signature, arrays: Sequence[Array]) -> dict[int, Buffer]:
    """Arrays that share memory become views of one allocation."""
    types = {at: signature.type.inputs[at] for at in signature.buffers}
    buffers = {}
    for run in overlapping_runs([(at, arrays[at]) for at, type in types.items() if accepts_row_major(type)]):
        if len(run) > 1:
            starts = {at: address_of(arrays[at]) - address_of(arrays[run[0]]) for at in run}
            size = max(starts[at] + arrays[at].nbytes for at in run)
            whole = evaluator.heap.allocate(signature.function, MemRefType((size,), I8), [size], "argument")
            buffers.update({at: whole.holding(types[at], arrays[at], starts[at]) for at in run})
    return buffers
