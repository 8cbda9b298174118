"""torch-mlir's lowering, in a child process: some programs make it crash or run for ever."""

from __future__ import annotations

import importlib.util
import re
import subprocess
from pathlib import Path
from typing import Any

from payload_ir.core.ir import Operation
from payload_ir.support.errors import Source
from payload_ir.syntax import read_module

TIME_LIMIT = 60
"""In seconds, for one run."""

_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
_ERROR = re.compile(r"^.*?: error: (?:loc\(.*?\): )?(?P<message>.*)$", re.M)


class LoweringFailure(Exception):
    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.place = place
        """Text that holds the location of the op at fault, if that is known."""


def torch_context() -> Any:
    """For torch-mlir's importers, which run in this process."""
    from torch_mlir import ir
    from torch_mlir.dialects import torch

    context = ir.Context()
    torch.register_dialect(context)
    return context


def lower(text: str, *passes: str) -> Operation:
    """A module of the torch dialect as linalg on tensors. `passes` bring it to the backend contract."""
    package = importlib.util.find_spec("torch_mlir")
    assert package is not None and package.submodule_search_locations
    program = Path(next(iter(package.submodule_search_locations)), "_mlir_libs", "torch-mlir-opt")
    options = [
        "--mlir-disable-threading",
        "--mlir-print-op-generic",
        "--mlir-print-debuginfo",
        "--mlir-print-local-scope",
    ]
    command = [str(program), f"--pass-pipeline=builtin.module({','.join((*passes, _TO_LINALG))})", *options]
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise LoweringFailure(f"torch-mlir did not finish in {TIME_LIMIT} seconds") from None
    if done.returncode == 0:
        return read_module(Source("<torch-mlir>", done.stdout))
    if found := _ERROR.search(done.stderr):
        is_unknown = found["message"].startswith("failed to legalize")
        reason = "torch-mlir cannot lower it" if is_unknown else f"torch-mlir says: {found['message'][:300]}"
        raise LoweringFailure(reason, found[0])
    raise LoweringFailure("torch-mlir crashed")
