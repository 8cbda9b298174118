"""How to bufferize."""

from __future__ import annotations

from typing import Literal

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.interfaces.accesses import BUFFER_COPIES

Layout = Literal["infer", "identity", "dynamic"]


@frozen(kw_only=True)
class Options:
    function_boundaries: bool = True
    """Whether signatures change too. If not, functions convert their tensors on entry and on return."""
    layout: Layout = "infer"
    """Of arguments and results: as tight as calls and returns allow, row-major, or with any strides."""
    allow_unknown_ops: bool = False
    """Whether ops with no buffer form stay on tensors. If not, they are refused."""
    copy_op: str = BUFFER_COPIES[0]
    entry: Operation | None = None
    """A function that must not write its tensor arguments, and whose buffers are row-major."""
