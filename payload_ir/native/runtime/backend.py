"""LLVM's compiler: optimising text, and turning it into assembly or an object file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding
from llvmlite.binding.newpassmanagers import NewPassManager

from payload_ir.native.codegen.support import FULL_BACK_END
from payload_ir.native.targets import ARCHITECTURES
from payload_ir.target import Target


@cache
def initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


class LlvmModule(NamedTuple):
    """Each method compiles anew, so nothing of LLVM's is kept in memory."""

    text: str
    target: Target

    def llvm(self) -> str:
        with self._optimised() as (module, _):
            return str(module)

    def assembly(self) -> str:
        with self._optimised() as (module, machine):
            return str(machine.emit_assembly(module))

    def object(self) -> bytes:
        with self._optimised() as (module, machine):
            return bytes(machine.emit_object(module))

    @contextmanager
    def _optimised(self) -> Iterator[tuple[Any, Any]]:
        """LLVM is given features and no processor, whose name would imply others."""
        initialise()
        target = self.target
        triple = f"{target.architecture}-{binding.get_process_triple().partition('-')[2]}"
        features = ",".join(f"+{feature}" for feature in sorted(target.features))
        machine = binding.Target.from_triple(triple).create_target_machine(
            ARCHITECTURES[target.architecture].baseline, features, opt=2, reloc="pic", codemodel="small"
        )
        # The global context would keep every module's types and constants for good.
        with machine, binding.create_context() as context, binding.parse_assembly(self.text, context) as module:
            module.triple, module.data_layout = triple, str(machine.target_data)
            module.verify()
            options = binding.create_pipeline_tuning_options(speed_level=2)
            options.loop_unrolling = options.slp_vectorization = False  # the schedule has chosen, and they take long
            with binding.create_pass_builder(machine, options) as builder:
                passes = builder.getModulePassManager()
                passes.run(module, builder)
                NewPassManager._dispose(passes)  # llvmlite's `close` finds an empty `_dispose` first, and leaks 80 KB
                passes.detach()
            if not any(FULL_BACK_END.encode() in b" ".join(function.attributes) for function in module.functions):
                yield module, machine
                return
            # llvmlite can remove an attribute only by way of the text.
            text = re.sub(rf"^(attributes .*) optnone(?=.*{FULL_BACK_END})", r"\1", str(module), flags=re.MULTILINE)
            with binding.parse_assembly(text, context) as unmarked:
                yield unmarked, machine
