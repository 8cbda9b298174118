"""Which functions call which."""

from __future__ import annotations

from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.ir import Operation
from payload_ir.core.symbols import lookup
from payload_ir.support.errors import Refusal
from payload_ir.support.trampoline import Task, run


class CallGraph:
    """The `func.func` ops under a root, and the direct calls between them. A snapshot."""

    def __init__(self, root: Operation) -> None:
        self.functions = [op for op in root.walk() if op.name == "func.func"]
        self.callee: dict[Operation, Operation] = {}
        """The function that each `func.call` calls."""
        self.calls_to: dict[Operation, list[Operation]] = {function: [] for function in self.functions}
        self.callees: dict[Operation, dict[Operation, None]] = {function: {} for function in self.functions}
        for call in root.walk():
            if call.name == "func.call":
                self._add(call)

    def _add(self, call: Operation) -> None:
        name = call.attribute("callee", SymbolRefAttr).name
        callee = lookup(call, name)
        if callee is None or callee.name != "func.func":
            raise Refusal(f"there is no function `@{name}` to call", call.location, help="define it, or declare it")
        self.callee[call] = callee
        self.calls_to.setdefault(callee, []).append(call)
        caller = next((op for op in call.ancestors() if op.name == "func.func"), None)
        if caller in self.callees and callee in self.callees:
            self.callees[caller][callee] = None

    def components(self) -> list[list[Operation]]:
        """Groups of functions that call each other in a cycle, callees before their callers (Tarjan)."""
        found: list[list[Operation]] = []
        depth_of: dict[Operation, int] = {}
        finished = len(self.functions)
        stack: list[Operation] = []

        def visit(function: Operation) -> Task[int]:
            lowest = depth = depth_of[function] = len(stack)
            stack.append(function)
            for callee in self.callees[function]:
                lowest = min(lowest, depth_of[callee] if callee in depth_of else (yield visit(callee)))
            if lowest == depth:
                found.append(stack[depth:])
                depth_of.update(dict.fromkeys(stack[depth:], finished))
                del stack[depth:]
            return lowest

        for function in self.functions:
            if function not in depth_of:
                run(visit(function))
        return found

    def is_recursive(self, component: list[Operation]) -> bool:
        return len(component) > 1 or component[0] in self.callees[component[0]]
