"""Making masks, and applying one to an op."""

from __future__ import annotations

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import ANY, Constraint, Trait
from payload_ir.core.ir import Operation
from payload_ir.core.types import I1, Type, VectorType
from payload_ir.dialects.declare import INDEX_TYPE, INTEGERS, op, require, terminate
from payload_ir.dialects.vector import folds
from payload_ir.dialects.vector.checks import MASK, dimensions, require_type, vector_of
from payload_ir.dialects.vector.memory import transfer_mask_type
from payload_ir.dialects.vector.reductions import REDUCTION_OPS, contraction_dimensions, reduced_by
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import result_types_text, type_text

_FLAGS = Constraint("a vector of `i1`", lambda type: isinstance(type, VectorType) and type.element == I1)


def _verify_counts(op: Operation) -> None:
    sizes = dimensions(op.result.type) or [(1, False)]
    counts = op.integers("mask_dim_sizes")
    require(op, len(op.operands or counts) == len(sizes), f"needs {len(sizes)} sizes")
    for count, (size, scalable) in zip(counts, sizes, strict=False):
        require(op, count in (0, size) if scalable else 0 <= count <= size, f"cannot set {count} of {size} positions")
    require(op, all(counts) or not any(counts), "needs all sizes to be 0 if one is")


op(
    "vector.create_mask",
    "$operands attr-dict `:` type($result)",
    operands={"operands*": INDEX_TYPE},
    results={"result": _FLAGS},
    verify=_verify_counts,
    fold=folds.mask,
)
op(
    "vector.constant_mask",
    "` ` $mask_dim_sizes attr-dict `:` type($result)",
    results={"result": _FLAGS},
    properties={"mask_dim_sizes": INTEGERS},
    verify=_verify_counts,
    fold=folds.mask,
)


def _mask_type(inner: Operation) -> Type | None:
    """None if the op cannot be masked."""
    if inner.name in (READ, WRITE):
        return transfer_mask_type(Transfer(inner).vector.type, inner.attribute("permutation_map", AffineMapAttr).value)
    if inner.name == "vector.contract":
        extents = contraction_dimensions(inner)[1]
        return vector_of((extents[loop] for loop in sorted(extents)), I1)
    if inner.name in REDUCTION_OPS:
        return vector_of(dimensions(reduced_by(inner)[0].type), I1)
    if inner.name in ("vector.outerproduct", "vector.gather"):
        return vector_of(dimensions(inner.result.type), I1)
    return None


def _read_mask(parser: Parser, state: State) -> None:
    state.operands["mask"] = [parser.ref()]
    state.operands["passthru"] = [parser.ref()] if parser.accept(",") else []
    state.regions["maskRegion"] = [parser.region((), state)]
    parser.attr_dict(state)
    parser.expect(":")
    state.types["mask"] = [parser.type()]
    state.types["results"] = parser.result_types() if parser.accept("->") else []
    state.types["passthru"] = state.types["results"][:1]


def _yield_results(op: Operation) -> None:
    last = op.body.last if op.regions[0].blocks else None
    terminate(op.regions[0], "vector.yield", op)
    if last is not None and last is not op.body.terminator:
        op.body.terminator.assign_operands(last.results)


def _write_mask(printer: Printer, op: Operation) -> None:
    printer.token(f"{printer.names(op.operands)} {{ ")
    printer.operation(next(iter(op.body)))
    printer.write(" }")
    printer.attr_dict(op)
    results = f" -> {result_types_text(result.type for result in op.results)}" if op.results else ""
    printer.token(f": {type_text(op.operand('mask').type)}{results}")


def _verify_mask(op: Operation) -> None:
    blocks = op.regions[0].blocks
    ops = list(blocks[0]) if len(blocks) == 1 and not blocks[0].arguments else []
    require(op, len(ops) in (1, 2) and ops[-1].name == "vector.yield", "needs one op to mask")
    types = [result.type for result in op.results]
    require(op, [value.type for value in ops[-1].operands] == types, "needs the result types of what it masks")
    for inner in ops[:-1]:
        require(op, ops[-1].operands == inner.results, "must yield the results of the op that it masks")
        wanted = _mask_type(inner)
        require(op, wanted, f"cannot mask `{inner.name}`")
        assert wanted is not None
        require_type(op, op.operand("mask"), wanted, "mask")
    for passthru in op.group("passthru"):
        require(op, [passthru.type] == types, "needs a pass-through value of its one result's type")


op(
    "vector.mask",
    (_read_mask, _write_mask),
    operands={"mask": MASK, "passthru?": ANY},
    results={"results*": ANY},
    regions=["maskRegion"],
    finish=_yield_results,
    verify=_verify_mask,
    traits=[Trait.RECURSIVE_EFFECTS, Trait.SINGLE_BLOCK, Trait.WRAPPER],
)
op(
    "vector.yield",
    "attr-dict ($operands^ `:` type($operands))?",
    operands={"operands*": ANY},
    traits=[Trait.TERMINATOR],
)
