"""The handlers of ops. Importing this registers them."""

from payload_ir.native.codegen.ops import (  # noqa: F401
    affine,
    allocation,
    arith,
    clock,
    control,
    functions,
    loops,
    math,
    memref,
    movement,
    reductions,
    transfers,
)
