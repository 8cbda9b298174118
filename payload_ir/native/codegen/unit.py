"""One LLVM module: its functions, its data, and the failures that its code can report."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence

from payload_ir.core.ir import Operation
from payload_ir.native.codegen.externals import External
from payload_ir.native.codegen.llvm.code import Code, Declarations
from payload_ir.native.codegen.llvm.operands import Operand, Symbol, global_symbol
from payload_ir.native.codegen.support import FULL_BACK_END, source
from payload_ir.native.executable import ALIGNMENT, Data, Failure
from payload_ir.native.targets import ARCHITECTURES
from payload_ir.target import Target

# LLVM's optimiser takes more than linear time on functions that are longer or deeper, so they go without it.
_MAX_OPTIMISED_LINES = 20_000
_MAX_OPTIMISED_DEPTH = 32
_LINES_BETWEEN_FENCES = 300

RECURSION_BYTES = 8 << 20
_SMALL_FRAMES = 128 << 10  # by a bound that is many times their real size
_MOST_KEPT_BYTES, _CALLS_BEFORE_SHRINKING = 256 << 20, 64
_LIBRARY_BYTES = 256 << 10  # for the C library and signal handlers
_LONGEST_CHAIN = 4  # of frames with no test of the stack between them: a function, its nest, a task and its body


class Unit:
    def __init__(self, target: Target, threads: int, runs_once: bool = False) -> None:
        self.target, self.threads = target, threads
        self.runs_once = runs_once
        """Then weights are read where they lie, since aligning them would take a copy."""
        self.declarations: Declarations = {}
        self.failures: list[Failure] = []
        self.globals: dict[Operation, Data] = {}
        """Those that the code has named so far."""
        self.has_variables = False
        """Whether the payload has a global that may be written."""
        self.callees: dict[Operation, Symbol] = {}
        self.unwritten: list[Operation] = []
        """Those of `callees` that have no code yet."""
        self.externals: dict[Operation, External] = {}
        """The functions without a body that the code calls."""
        self.is_parallel = self.uses_heap = False
        self._frames: list[int] = []
        self._functions: dict[str, Symbol] = {}

    @property
    def data(self) -> list[Data]:
        return list(self.globals.values())

    @property
    def _frame_bytes(self) -> int:
        return sum(heapq.nlargest(_LONGEST_CHAIN, self._frames))

    @property
    def stack_bytes(self) -> int:
        """Of the stack that each thread moves to, or 0 if it needs none."""
        if not self.callees and self._frame_bytes <= _SMALL_FRAMES:
            return 0
        needed = self._frame_bytes + _LIBRARY_BYTES + RECURSION_BYTES * bool(self.callees or self.externals)
        return -(-needed // ALIGNMENT) * ALIGNMENT

    def code(self) -> Code:
        return Code(self.target, self.declarations)

    def define(
        self,
        parameters: Sequence[Operand],
        code: Code,
        function: Symbol | None = None,
        attributes: Mapping[Operand, str] | None = None,
    ) -> Symbol:
        """Add a function that returns a status. Without a name, it is shared with any that has the same text."""
        self._frames.append(code.frame_bytes)
        plain = len(code) > _MAX_OPTIMISED_LINES or code.deepest > _MAX_OPTIMISED_DEPTH
        group = "#0" if not plain else "#3" if code.has_vectors else "#1"
        if group == "#3":
            code.fence_every(_LINES_BETWEEN_FENCES)
        listed = ", ".join(f"{each.type.name} {(attributes or {}).get(each, '')} {each.name}" for each in parameters)
        text = f"({listed}) {group} {{\n{code}\n}}"
        if function is None:
            return self._functions.setdefault(text, global_symbol(f"ts.nest{len(self._functions)}"))
        self._functions[f"{text} ; {function.name}"] = function
        return function

    def __str__(self) -> str:
        """All but the data, the thread pool and the exported functions."""
        bits, architecture = 8 * self.target.vector_bytes, ARCHITECTURES[self.target.architecture]
        common = f'noinline nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" "no-builtins"'
        common += f' "tune-cpu"="{self.target.cpu}"'
        return "\n\n".join(
            [
                *(f"define internal i32 {function.name}{text}" for text, function in self._functions.items()),
                source("heap.ll", most_kept=_MOST_KEPT_BYTES, patience=_CALLS_BEFORE_SHRINKING),
                source("runtime.ll"),
                source("stacks.ll", stack_bytes=self.stack_bytes, reserve=self._frame_bytes + _LIBRARY_BYTES),
                "\n".join(
                    f"declare {result.name} @{name}({', '.join(type.name for type in parameters)}) nounwind"
                    for name, (result, parameters) in self.declarations.items()
                ),
                f"attributes #0 = {{ {common} }}\nattributes #1 = {{ optnone {common} }}",
                f'attributes #2 = {{ nounwind "target-features"="+{next(iter(architecture.features))}" }}',
                f"attributes #3 = {{ optnone {FULL_BACK_END} {common} }}",
            ]
        )
