"""Tensor programs as MLIR text: read them, look into them and run them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from payload_ir import analysis, api_checks, dialects, syntax  # noqa: F401 (importing the dialects declares their ops)
from payload_ir.core.ir import Operation
from payload_ir.core.verify import verify
from payload_ir.support.errors import Error
from payload_ir.support.files import read_source

if TYPE_CHECKING:
    from payload_ir.call_convention.model_kernel import ModelKernel
    from payload_ir.native.runtime.kernel import Kernel

__all__ = ["Error", "Operation", "analysis", "compile", "from_torch", "load", "parse"]


def parse(text: str, name: str = "<payload>") -> Operation:
    """The verified module that MLIR text describes. Errors call the text `name`."""
    module = syntax.read_module(api_checks.source_of(text, name))
    verify(module)
    return module


def load(path: str | os.PathLike[str]) -> Operation:
    """`parse` the text of a file; `-` is standard input."""
    source = read_source(path, syntax.MAX_PAYLOAD_BYTES)
    return parse(source.text, source.name)


def compile(
    module: Operation, threads: int | None = None, *, entry: str | None = None, cpu: str | None = None
) -> Kernel | ModelKernel:
    """Native code for a function, called with NumPy arrays. By default: `@main`, on all cores of this processor."""
    from payload_ir.call_convention.model_kernel import ModelKernel
    from payload_ir.call_convention.models import model_data
    from payload_ir.native.runtime.compiling import compile_module

    api_checks.check_module(module)
    kernel = compile_module(module, entry, threads, cpu)
    function = kernel.signature.function
    return kernel if (data := model_data(function)) is None else ModelKernel(kernel, data, function.location)


def from_torch(
    model: Any, *example_args: Any, kwargs: Mapping[str, Any] | None = None, dynamic_shapes: Any = None
) -> Operation:
    """A PyTorch module, function or `ExportedProgram` as a payload. It needs the extra `[torch]`."""
    with api_checks.needing_extra("torch"):
        from payload_ir.importers.pytorch.programs import import_model

    return import_model(model, example_args, kwargs or {}, dynamic_shapes)
