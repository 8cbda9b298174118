"""What a schedule may know about the processor that it is for."""

from __future__ import annotations

from attrs import frozen

from payload_ir.core.types import Type, byte_size


@frozen
class Target:
    """`payload_ir.native.targets` describes the host, or a CPU by name."""

    cpu: str
    vector_bytes: int
    vector_registers: int
    l1_bytes: int
    l2_bytes: int

    def lanes(self, element: Type) -> int:
        return max(1, self.vector_bytes // byte_size(element))
