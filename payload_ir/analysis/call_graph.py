"""Which functions call which."""

from __future__ import annotations

from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.symbols import lookup
from payload_ir.core.types import FunctionType
from payload_ir.support.errors import Refusal
from payload_ir.support.graphs import components


def callee_of(op: Operation) -> Operation | None:
    """The function that a direct call runs, if it has a body."""
    callee = lookup(op, op.attribute("callee", SymbolRefAttr).name) if op.has(Trait.CALL) else None
    return callee if callee is not None and callee.has(Trait.FUNCTION) and callee.regions[0].blocks else None


def returns_of(function: Operation) -> list[Operation]:
    return [block.terminator for block in function.regions[0].blocks if block.terminator.has(Trait.RETURN)]


def _gives_a_function(op: Operation) -> bool:
    return any(isinstance(result.type, FunctionType) for result in op.results)


class CallGraph:
    """The functions under a root, and the direct calls between them. A snapshot."""

    def __init__(self, root: Operation) -> None:
        ops = list(root.walk())
        self.functions = [op for op in ops if op.has(Trait.FUNCTION)]
        self.callee: dict[Operation, Operation] = {}
        """The function that each direct call runs."""
        self.calls_to: dict[Operation, list[Operation]] = {function: [] for function in self.functions}
        self.callees: dict[Operation, dict[Operation, None]] = {function: {} for function in self.functions}
        self.passed_around: set[Operation | None] = set()
        """Holds the functions that become values or that an unknown op names, which may have any caller."""
        for op in ops:
            if op.has(Trait.CALL):
                self._add(op)
            elif op.attributes and (not op.definition.name or _gives_a_function(op)):
                names = (item.name for item in op.attributes.values() if isinstance(item, SymbolRefAttr))
                self.passed_around.update(lookup(op, name) for name in names)

    def _add(self, call: Operation) -> None:
        name = call.attribute("callee", SymbolRefAttr).name
        callee = lookup(call, name)
        if callee is None or not callee.has(Trait.FUNCTION):
            raise Refusal(f"there is no function `@{name}` to call", call.location, help="define it, or declare it")
        self.callee[call] = callee
        self.calls_to.setdefault(callee, []).append(call)
        caller = next((op for op in call.ancestors() if op.has(Trait.FUNCTION)), None)
        if caller in self.callees and callee in self.callees:
            self.callees[caller][callee] = None

    def components(self) -> list[list[Operation]]:
        """Groups of functions that call each other in a cycle, callees before their callers."""
        return components(self.callees)

    def is_recursive(self, component: list[Operation]) -> bool:
        return len(component) > 1 or component[0] in self.callees[component[0]]
