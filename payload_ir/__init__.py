"""Tensor programs as MLIR text: read them, look into them and run them.

Each function loads what it needs, so that a saved kernel starts without the compiler.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from payload_ir.support.errors import Error

if TYPE_CHECKING:
    from payload_ir import analysis
    from payload_ir.call_convention.model_kernel import ModelKernel
    from payload_ir.core.ir import Operation
    from payload_ir.native.runtime.imports import Links
    from payload_ir.native.runtime.kernel import Kernel

__all__ = ["Error", "Operation", "analysis", "compile", "from_torch", "load", "load_kernel", "parse"]


def parse(text: str, name: str = "<payload>") -> Operation:
    """The verified module that MLIR text describes. Errors call the text `name`."""
    from payload_ir import api_checks, dialects, syntax  # noqa: F401 (importing the dialects declares their ops)
    from payload_ir.core.verify import verify

    module = syntax.read_module(api_checks.source_of(text, name))
    verify(module)
    return module


def load(path: str | os.PathLike[str]) -> Operation:
    """`parse` the text of a file; `-` is standard input. A file that ends in `.onnx` is imported."""
    from payload_ir.api_checks import needing_extra
    from payload_ir.support.files import read_source
    from payload_ir.syntax import MAX_PAYLOAD_BYTES

    if os.fspath(path).lower().endswith(".onnx"):
        with needing_extra("onnx"):
            from payload_ir.importers.onnx.models import import_onnx

        return import_onnx(path)
    source = read_source(path, MAX_PAYLOAD_BYTES)
    return parse(source.text, source.name)


def compile(
    module: Operation, threads: int | None = None, *, entry: str | None = None, cpu: str | None = None, link: Links = ()
) -> Kernel | ModelKernel:
    """Native code for a function, called with NumPy arrays. By default: `@main`, on all cores of this processor.

    `link` has the functions that the payload only declares: a shared library's path, a dict from names to addresses or
    ctypes functions, or a list of those.
    """
    from payload_ir.api_checks import check_module
    from payload_ir.call_convention.model_kernel import as_model
    from payload_ir.native.runtime.compiling import compile_module

    check_module(module)
    return as_model(compile_module(module, entry, threads, cpu).linked(link))


def load_kernel(path: str | os.PathLike[str], *, link: Links = ()) -> Kernel | ModelKernel:
    """What `kernel.save` wrote. The file is machine code, so load only one that you would run as a program."""
    from payload_ir.call_convention.model_kernel import as_model
    from payload_ir.native.runtime.kernel import Kernel

    return as_model(Kernel.load(path).linked(link))


def from_torch(
    model: Any, *example_args: Any, kwargs: Mapping[str, Any] | None = None, dynamic_shapes: Any = None
) -> Operation:
    """A PyTorch module, function or `ExportedProgram` as a payload. It needs the extra `[torch]`."""
    from payload_ir.api_checks import needing_extra
    from payload_ir.support.progress import showing_progress

    with showing_progress("importing the model"):
        with needing_extra("torch"):
            from payload_ir.importers.pytorch.programs import import_model

        return import_model(model, example_args, kwargs or {}, dynamic_shapes)


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return importlib.import_module(f"{__name__}.analysis")
    if name == "Operation":
        return importlib.import_module(f"{__name__}.core.ir").Operation
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
