"""The bufferization dialect: where tensors and buffers meet."""

from __future__ import annotations

from payload_ir.core.attributes import UnitAttr
from payload_ir.core.definition import Constraint, Effect, EffectKind, always
from payload_ir.core.ir import Operation
from payload_ir.core.memory import Allocation, Lifetime
from payload_ir.core.types import I1, ShapedType, element_of, is_memref, is_tensor
from payload_ir.dialects.declare import ATTRIBUTE, BOOL, FLAG, INDEX_TYPE, MEMREF, RANKED_TENSOR, TENSOR, op, require
from payload_ir.dialects.memref import on_operands
from payload_ir.dialects.shape_checks import types_agree
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import State


def _verify_alloc_tensor(op: Operation) -> None:
    wanted = 0 if op.group("copy") else op.result.shaped.shape.count(None)
    require(op, len(op.group("dynamic_sizes")) == wanted, f"needs {wanted} sizes")


def _verify_same_contents(op: Operation) -> None:
    """For two operands, or an operand and a result."""
    first, second = (value.type for value in (*op.operands, *op.results)[:2])
    agree = element_of(first) == element_of(second) and types_agree(first, second)
    require(op, agree, f"needs the same shape and elements in {first} and {second}")


def _verify_conversion(op: Operation) -> None:
    _verify_same_contents(op)
    first, second = (
        type.shape if isinstance(type, ShapedType) else None for type in (op.operands[0].type, op.result.type)
    )
    require(op, first == second, "cannot change the shape")


def _verify_materialize(op: Operation) -> None:
    _verify_same_contents(op)
    type = op.operand("dest").type
    results = [type] if is_tensor(type) else []
    require(op, [result.type for result in op.results] == results, "gives its destination just if that is a tensor")
    require(op, is_memref(type) or not op.find("restrict", UnitAttr), "can say `restrict` only of a buffer")
    require(op, is_memref(type) == bool(op.find("writable", UnitAttr)), "says `writable` just if it writes a buffer")


def _verify_dealloc(op: Operation) -> None:
    require(op, len(op.group("memrefs")) == len(op.group("conditions")), "needs a condition for each buffer")
    require(op, len(op.group("retained")) == len(op.results), "gives a condition for each retained buffer")


def _read_conditions(_: object, state: State) -> None:
    state.types["updatedConditions"] = [I1] * len(state.operands.get("retained", ()))


op(
    "bufferization.alloc_tensor",
    "`(` $dynamic_sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `=` $size_hint^)? attr-dict `:` type($result)",
    operands={"dynamic_sizes*": INDEX_TYPE, "copy?": TENSOR, "size_hint?": INDEX_TYPE},
    results={"result": RANKED_TENSOR},
    properties={"memory_space?": ATTRIBUTE},
    types={"copy": "result"},
    allocation=Allocation(Lifetime.VALUE),
    effects=lambda op: [Effect(EffectKind.ALLOCATE, op.result)],  # two of them are never merged
    verify=_verify_alloc_tensor,
)
op(
    "bufferization.dealloc_tensor",
    "$tensor attr-dict `:` type($tensor)",
    operands={"tensor": TENSOR},
    effects=lambda op: [Effect(EffectKind.FREE, op.operand("tensor"))],
)
op(
    "bufferization.materialize_in_destination",
    "$source `in` (`restrict` $restrict^)? (`writable` $writable^)? $dest attr-dict "
    "`:` functional-type(operands, results)",
    operands={"source": TENSOR, "dest": Constraint("a tensor or a memref", lambda t: is_tensor(t) or is_memref(t))},
    results={"result?": TENSOR},
    properties={"restrict?": FLAG, "writable?": FLAG},
    destinations="dest",
    effects=on_operands(EffectKind.WRITE),
    may_trap=always,
    verify=_verify_materialize,
)
op(
    "bufferization.to_tensor",
    "$buffer (`restrict` $restrict^)? (`writable` $writable^)? attr-dict `:` type($buffer) `to` type($result)",
    operands={"buffer": MEMREF},
    results={"result": TENSOR},
    properties={"restrict?": FLAG, "writable?": FLAG},
    effects=on_operands(EffectKind.READ),
    verify=_verify_conversion,
)
op(
    "bufferization.to_buffer",
    "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($buffer)",
    operands={"tensor": TENSOR},
    results={"buffer": MEMREF},
    properties={"read_only?": FLAG},
    effects=lambda op: [] if op.find("read_only", UnitAttr) else [Effect(EffectKind.ALLOCATE, op.result)],
    verify=_verify_conversion,
)
op(
    "bufferization.clone",
    "$input attr-dict `:` type($input) `to` type($output)",
    operands={"input": MEMREF},
    results={"output": MEMREF},
    allocation=Allocation(Lifetime.HEAP),
    effects=on_operands(EffectKind.READ, allocates=True),
    verify=_verify_same_contents,
)
op(
    "bufferization.dealloc",
    "(` ` `(` $memrefs^ `:` type($memrefs) `)` `if` ` ` `(` $conditions `)`)? "
    "(`retain` ` ` `(` $retained^ `:` type($retained) `)`)? custom<Conditions>() attr-dict",
    operands={"memrefs*": MEMREF, "conditions*": BOOL, "retained*": MEMREF},
    results={"updatedConditions*": BOOL},
    custom={"Conditions": Directive(_read_conditions, lambda printer, op: None)},
    effects=lambda op: [Effect(EffectKind.FREE, buffer) for buffer in op.group("memrefs")],
    verify=_verify_dealloc,
)
