"""Bufferize a module: plan every function, callees first, and then rewrite each."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from payload_ir.analysis.call_graph import CallGraph
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.arguments import function_type, mark_apart
from payload_ir.rewrites.bufferize import signatures
from payload_ir.rewrites.bufferize.buffers import Buffers
from payload_ir.rewrites.bufferize.lowering import Lowering
from payload_ir.rewrites.bufferize.options import Options
from payload_ir.rewrites.bufferize.plan import Plan
from payload_ir.rewrites.bufferize.prepare import copy_before_updating
from payload_ir.rewrites.bufferize.reports import Copy
from payload_ir.rewrites.bufferize.summaries import Summary, assumed_summary, is_external
from payload_ir.rewrites.bufferize.timeline import Timeline
from payload_ir.rewrites.bufferize.usage import Usage
from payload_ir.support.errors import Refusal


class OneShot:
    def __init__(
        self, rewriter: Rewriter, roots: Sequence[Operation], options: Options, blanks: Collection[Value]
    ) -> None:
        self.options, self.blanks = options, blanks
        self.buffers = Buffers(rewriter, options)
        module = [roots[0], *roots[0].ancestors()][-1]
        self.graph = CallGraph(module)
        self.units = dict.fromkeys(op for root in roots for op in root.walk() if op.has(Trait.ISOLATED) and op.regions)
        self.converted = self._convertible() if options.function_boundaries else set()
        """The functions whose signatures change."""
        self.calls: dict[Operation, Summary] = {}
        self.plans: dict[Operation, Plan] = {}
        self.assumed: set[Operation] = set()
        """The functions that are called before their bodies are known."""

    def run(self) -> list[Copy]:
        for component in self.graph.components():
            self._plan_functions([f for f in component if f in self.units], self.graph.is_recursive(component))
        for unit in self.units:
            if not unit.has(Trait.FUNCTION):
                self._plan(unit, ())
        lowerings = {
            unit: Lowering(self.buffers, plan, self.calls, self.graph.callee) for unit, plan in self.plans.items()
        }
        results = {f: [i for i, type in enumerate(function_type(f).results) if is_tensor(type)] for f in self.converted}
        unchanging = [pair for f in self.converted for pair in signatures.tensors_and_written_buffers(f)]
        self._declare_signatures()
        for pair in unchanging:
            mark_apart(self.buffers.rewriter, *pair)
        for unit, lowering in lowerings.items():
            lowering.run()
            if unit in self.converted:
                signatures.convert_returns(self.buffers, unit, results[unit])
            self.buffers.erase_unused()
        return self.buffers.copies

    def _convertible(self) -> set[Operation]:
        """A function keeps its tensors if it is called from outside the roots, or by way of a function value."""
        return {
            function
            for function in self.graph.functions
            if function in self.units and function not in self.graph.passed_around
            if all(any(outer in self.units for outer in call.ancestors()) for call in self.graph.calls_to[function])
        }

    def _plan_functions(self, functions: list[Operation], recursive: bool) -> None:
        for function in functions:
            if function in self.converted and (recursive or is_external(function)):
                self.assumed.add(function)
                self.calls.update(dict.fromkeys(self.graph.calls_to[function], assumed_summary(function)))
        for function in functions:
            if not is_external(function):
                known = function in self.converted and not recursive
                may_write = known and function is not self.options.entry
                plan = self._plan(function, signatures.writable_arguments(function) if may_write else ())
                if known and self.graph.calls_to[function]:
                    self.calls.update(dict.fromkeys(self.graph.calls_to[function], plan.summary()))

    def _plan(self, unit: Operation, writable: Collection[int]) -> Plan:
        copy_before_updating(self.buffers.rewriter, unit, writable)
        usage = Usage(Timeline(unit), self.calls, self.blanks, returns=unit in self.converted)
        for op in () if self.options.allow_unknown_ops else usage.opaque:
            if not op.has(Trait.CALL) and not op.has(Trait.RETURN):
                remedy = "`bufferize(allow_unknown_ops=true)` leaves such ops on tensors"
                if self.options.entry is not None:
                    remedy = "it cannot be compiled; write it with linalg, tensor or scf ops"
                raise Refusal(f"`{op.name}` works on tensors, and has no form on buffers", op.location, help=remedy)
        self.plans[unit] = Plan(usage, self.calls, writable)
        return self.plans[unit]

    def _declare_signatures(self) -> None:
        strided = self._strided_arguments()
        for function in self.graph.functions:
            if function in self.converted:
                layout = "identity" if function is self.options.entry else self.options.layout
                every = range(len(function_type(function).inputs))
                free = {"identity": (), "dynamic": every, "infer": strided[function]}[layout]
                written = self.plans[function].written_arguments if function in self.plans else ()
                signatures.convert_arguments(self.buffers, function, free, written)
                if layout != "infer" or function in self.assumed:
                    signatures.declare_results(self.buffers, function, strided=layout != "identity")

    def _strided_arguments(self) -> dict[Operation, Collection[int]]:
        """For each function, the arguments to which some call may pass a buffer that is not row-major."""
        strided = {function: signatures.laid_out_arguments(function) for function in self.graph.functions}
        for function in self.assumed:
            strided[function].update(range(len(function_type(function).inputs)))
        for caller, plan in reversed(self.plans.items()):
            for call in plan.usage.accesses:
                for position in self.calls[call].arguments if call in self.calls else ():
                    home = plan.given[Use(call, position)]
                    if home.is_strided or not home.storage.arguments.isdisjoint(strided.get(caller, ())):
                        strided[self.graph.callee[call]].add(position)
        return dict(strided)
