"""The cost of each op that is not just one operation without floats."""

from __future__ import annotations

import math

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import FloatType, MemRefType, TensorType, VectorType, element_of
from payload_ir.dialects.linalg import winograd
from payload_ir.dialects.vector.reductions import REDUCTION_OPS, contraction_loops
from payload_ir.interfaces.costs import COSTS, Cost
from payload_ir.interfaces.padding import GENERATING_OPS
from payload_ir.interfaces.structured import Structured


def _elements(op: Operation) -> list[tuple[Value, int]]:
    """The dimensions of the op's first tensor or buffer, be it a result or an operand."""
    array = next(
        (value for value in (*op.results, *op.operands) if isinstance(value.type, TensorType | MemRefType)), None
    )
    return [(array, dimension) for dimension in range(array.shaped.rank)] if array else []


def _float_lanes(value: Value) -> int:
    """How many floats one operation on it handles."""
    if not isinstance(element_of(value.type), FloatType):
        return 0
    return value.type.count if isinstance(value.type, VectorType) else 1


@COSTS.of(lambda record: Trait.CONSTANT in record.traits or Trait.ISOLATED in record.traits)
def _free(op: Operation) -> Cost:
    return Cost(ops=0)


@COSTS.of(lambda record: record.indexing is not None)
def _structured(op: Operation) -> Cost:
    view = Structured(op)
    extents = [view.extent_sources(loop)[0] for loop in range(view.rank)]
    return Cost(extents, max(1, len(op.body.without_terminator())), covers_regions=True, runs_body=True)


@COSTS.of(
    *(
        f"arith.{name}f"
        for name in ("add", "sub", "mul", "div", "rem", "neg", "maximum", "minimum", "maxnum", "minnum")
    ),
    lambda record: record.name.startswith("math."),
)
def _float_function(op: Operation) -> Cost:
    return Cost(_elements(op), flops=_float_lanes(op.results[0]))


@COSTS.of("math.fma", "vector.fma")
def _multiply_add(op: Operation) -> Cost:
    return Cost(_elements(op), flops=2 * _float_lanes(op.result))


@COSTS.of(
    lambda record: Trait.ELEMENTWISE in record.traits,
    "tensor.concat", "tensor.splat", "memref.copy", "linalg.pack", "linalg.unpack",
)  # fmt: skip
def _per_element(op: Operation) -> Cost:
    return Cost(_elements(op))


@COSTS.of("linalg.softmax", winograd.FILTER, winograd.INPUT, winograd.OUTPUT)
def _several_passes(op: Operation) -> Cost:
    return Cost(_elements(op), flops=None)


@COSTS.of(*GENERATING_OPS)
def _computed_elements(op: Operation) -> Cost:
    return Cost(_elements(op), covers_regions=True, runs_body=op.name == "tensor.generate")


@COSTS.of("vector.mask", "memref.generic_atomic_rmw")
def _one_operation(op: Operation) -> Cost:
    return Cost(covers_regions=True, runs_body=True)


@COSTS.of("vector.contract")
def _contraction(op: Operation) -> Cost:
    return Cost(flops=2 * math.prod(contraction_loops(op)[1].values()) if _float_lanes(op.result) else 0)


@COSTS.of("vector.outerproduct")
def _outer_product(op: Operation) -> Cost:
    return Cost(flops=(1 + len(op.group("acc"))) * _float_lanes(op.result))


@COSTS.of(*REDUCTION_OPS)
def _reduction(op: Operation) -> Cost:
    return Cost(flops=_float_lanes(op.operands[0]))


@COSTS.of(lambda record: Trait.CALL in record.traits, "func.call_indirect")
def _call(op: Operation) -> Cost:
    return Cost(flops=None, is_predictable=False)


@COSTS.of("memref.realloc", "bufferization.clone", "bufferization.dealloc")
def _memory_by_data(op: Operation) -> Cost:
    return Cost(is_predictable=False)
