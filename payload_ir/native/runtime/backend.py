"""LLVM itself: optimising text, and turning it into assembly, an object file or code in this process."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

from llvmlite import binding

from payload_ir.native import targets
from payload_ir.native.codegen.unit import pool_source
from payload_ir.native.targets import Machine

_POOL_LOCK = threading.Lock()


@cache
def _initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


class Compiled:
    """An optimised module."""

    def __init__(self, text: str, machine: Machine) -> None:
        _initialise()
        system = binding.get_process_triple().partition("-")[2]
        triple = f"{machine.vectors.architecture}-{system}"
        self._machine = binding.Target.from_triple(triple).create_target_machine(
            machine.target.cpu, machine.features, opt=2, reloc="pic", codemodel="small"
        )
        self._module = binding.parse_assembly(text)
        self._module.triple, self._module.data_layout = triple, str(self._machine.target_data)
        self._module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.slp_vectorization = False  # the schedule has chosen, and they take long
        builder = binding.create_pass_builder(self._machine, options)
        builder.getModulePassManager().run(self._module, builder)

    def llvm(self) -> str:
        return str(self._module)

    def assembly(self) -> str:
        return str(self._machine.emit_assembly(self._module))

    def object(self) -> bytes:
        return bytes(self._machine.emit_object(self._module))

    def load(self, addresses: Mapping[str, int]) -> Any:
        """An engine that holds the code for as long as it lives. `addresses` are those of external globals."""
        engine = binding.create_mcjit_compiler(self._module, self._machine)
        for value in (*self._module.global_variables, *self._module.functions):
            if value.name in addresses:
                engine.add_global_mapping(value, addresses[value.name])
        engine.finalize_object()
        return engine


def pool_address() -> int:
    """Of `ts.parallel`. All kernels of a process share the one pool, which is never freed."""
    with _POOL_LOCK:
        return _start_pool()


@cache
def _start_pool() -> int:
    machine = targets.machine(None)
    no_atfork = "define internal i32 @pthread_atfork(ptr, ptr, ptr) { ret i32 0 }"  # the JIT cannot find libc's
    engine = Compiled(pool_source(machine, "") + no_atfork, machine).load({})
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(engine.get_function_address("ts.after_fork")))
    address = int(engine.get_function_address("ts.parallel"))
    engine.detach()
    return address
