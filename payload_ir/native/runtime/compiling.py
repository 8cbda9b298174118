"""From a payload to a kernel."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.call_convention import Signature, find_entry
from payload_ir.core.ir import Operation
from payload_ir.native import targets
from payload_ir.native.codegen.entry import Program, write_program
from payload_ir.native.codegen.launch import python_module
from payload_ir.native.codegen.unit import Unit
from payload_ir.native.lowering import pipeline
from payload_ir.native.runtime.backend import LlvmModule
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.native.runtime.memory import kept
from payload_ir.support.cgroups import usable_cores
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Error
from payload_ir.support.progress import showing_progress
from payload_ir.target import Target

MAX_THREADS = 1024


@showing_progress("compiling")
def compile_module(
    module: Operation, entry: str | None = None, threads: int | None = None, cpu: str | None = None
) -> Kernel:
    """Native code for `@main`, the only public function, or the function named `entry`.

    `threads` is how many run a parallel loop: by default, one for each core that this process may use. `cpu` is an LLVM
    processor name, by default this machine's.
    """
    signature, program = translate(find_entry(module, entry), threads, cpu)
    needs = program.needs._replace(data=list(map(kept, program.unit.data)))
    return Kernel(signature.detached(), needs, _module_of(signature, program))


@collector_paused()
def translate(
    function: Operation, threads: int | None, cpu: str | None, standalone: bool = False
) -> tuple[Signature, Program]:
    signature, target = Signature(function), targets.named(cpu)
    if threads is None:
        threads = usable_cores()
    elif not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise Error(f"cannot run on {threads!r} threads", function.location, help=f"use 1 to {MAX_THREADS}")
    if any(parameter.shape is None for parameter in (*signature.parameters, *signature.results)):
        message = f"the native engine cannot run `@{signature.name}`, which passes an unranked type"
        raise Error(message, function.location, help="give each argument and result a rank")
    entry = pipeline.lower(function, target, _evaluate)
    return signature, write_program(Unit(target, threads), entry, signature, standalone)


def lower_module(
    module: Operation, entry: str | None, cpu: str | None, watch: Callable[[str, Operation], object]
) -> Operation:
    """What code would be generated from. `watch` sees it after each pass that changes it, with the pass's name."""
    lowered = pipeline.lower(find_entry(module, entry), targets.named(cpu), _evaluate, watch).parent
    assert lowered is not None
    return lowered


def _evaluate(function: Operation, target: Target) -> list[memoryview]:
    signature = Signature(function)
    unit = Unit(target, threads=1, runs_once=True)
    program = write_program(unit, pipeline.lower(function, target, None), signature, standalone=False)
    return Kernel(signature, program.needs, _module_of(signature, program)).constant_results()


def _module_of(signature: Signature, program: Program) -> LlvmModule:
    return LlvmModule(python_module(program, len(signature.parameters)), program.unit.target)
