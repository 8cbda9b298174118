"""Says which tensor a value is computed in, and so where `bufferize` will put it."""

from __future__ import annotations

from itertools import product

from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.builders.sizes import size_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.attributes import Attribute, UnitAttr
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType
from payload_ir.dialects.linalg.named import build_named
from payload_ir.interfaces.boxes import is_blank_tensor, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.slices import Slice, dropped_dims, part_of, whole_of
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.bufferize.bufferizable import is_insertion
from payload_ir.rewrites.bufferize.timeline import anchor
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.rewrites.tiling.tileable import is_overwritten
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear

COPY_OPS = ("bufferization.materialize_in_destination", "linalg.copy")


def to_destination_style(rewriter: Rewriter, op: Operation) -> None:
    """Have a new tensor written into an empty one. An op that has a destination is left as it is."""
    if op.name == "tensor.from_elements":
        with rewriter.before(op):
            whole = rewriter.value("tensor.empty", [], op.result.type)
            for element, at in zip(op.operands, product(*map(range, whole.shaped.static_shape)), strict=True):
                whole = rewriter.value(
                    "tensor.insert", [element, whole, *(as_value(rewriter, i) for i in at)], whole.type
                )
        replace_with_cast(rewriter, op, [whole])
    elif _adds_nothing(op) and op.find("nofold", UnitAttr):
        with rewriter.before(op):
            source = Pad(op).source
            copy = build_named(rewriter, "linalg.copy", [source], _room_for(rewriter, source, None))
        replace_with_cast(rewriter, op, [copy.result])
    elif not op.destinations:
        decompose(rewriter, op)


def _adds_nothing(op: Operation) -> bool:
    return op.name == "tensor.pad" and all(linear(amount) == 0 for amount in (*Pad(op).low, *Pad(op).high))


def copy_explicitly(rewriter: Rewriter, op: Operation) -> Operation:
    """The `linalg.copy` into its slice that an insertion stands for, or the `memref.copy` that such a copy does."""
    if op.name == "linalg.copy":
        source, target = (operand.type for operand in op.operands)
        if not (isinstance(source, MemRefType) and isinstance(target, MemRefType)) or source.element != target.element:
            raise Refusal("only a copy between buffers of one element type is a `memref.copy`", op.location)
        mark_operands_apart(rewriter, op)
        StructuredTiler(op).check_buffers()
        with rewriter.before(op):
            copy = rewriter.create("memref.copy", op.operands)
        rewriter.replace(op, copy)
        return copy
    if not is_insertion(op) or op.definition.subset is None:
        raise Refusal(f"`{op.name}` is neither an insertion of a slice nor a `linalg.copy`", op.location)
    tile = part_of(op)
    if existing := tile.defined_by("linalg.copy"):
        return existing
    with rewriter.before(anchor(op)):
        slot = cast(rewriter, extract_slice(rewriter, whole_of(op), Slice.of(op), dropped_dims(op)), tile.type)
        copy = build_named(rewriter, "linalg.copy", [tile], slot)
    rewriter.set_operands(op, {"source": copy.result})
    return copy


def _room_for(rewriter: Rewriter, tensor: Value, space: Attribute | None) -> Value:
    dynamic = [at for at, size in enumerate(tensor.shaped.shape) if size is None]
    sizes = [as_value(rewriter, size_of(rewriter, tensor, dimension)) for dimension in dynamic]
    attributes = {} if space is None else {"memory_space": space}
    return rewriter.value("bufferization.alloc_tensor", {"dynamic_sizes": sizes}, tensor.type, **attributes)


def _move(rewriter: Rewriter, uses: list[Use], tensor: Value, space: Attribute | None, copy_op: str) -> list[Value]:
    """Give these uses a tensor of their own. Returns the new one and, if its elements matter, the filled one."""
    made = [room := _room_for(rewriter, tensor, space)]
    if not is_blank_tensor(tensor.op) and not all(map(is_overwritten, uses)):
        if copy_op == "linalg.copy":
            made.append(build_named(rewriter, copy_op, [tensor], room).result)
        else:
            made.append(rewriter.value(copy_op, [tensor, room], tensor.type))
    for use in uses:
        rewriter.set_operand(*use, made[-1])
    return made


def promote_tensor(rewriter: Rewriter, tensor: Value, space: Attribute | None) -> Value:
    """Returns the value that its users then have."""
    owner = tensor.op or tensor.block.op
    assert owner is not None
    if not isinstance(tensor.type, TensorType):
        raise Refusal(f"a `{tensor.type}` is not a ranked tensor", owner.location, help="for a buffer, use `promote`")
    if not tensor.op and is_loop(owner) and Loop(owner).is_parallel:
        raise Refusal("the trips of a parallel loop share this tensor", owner.location, help="give a slice of it")
    with rewriter.after_definition(tensor):
        return _move(rewriter, list(tensor.uses), tensor, space, COPY_OPS[0])[-1]


def allocate(rewriter: Rewriter, op: Operation, space: Attribute | None, copy_op: str) -> list[Operation]:
    """Have an op compute its tensors in new allocations. Returns the new ops."""
    if not any(isinstance(result.type, TensorType) for result in op.results):
        raise Refusal(f"`{op.name}` gives no tensor", op.location, help="for a buffer, use `promote`")
    block = op.block
    assert block is not None
    known = set(block)
    if _adds_nothing(op):
        with rewriter.before(op):
            source = Pad(op).source
            room = _room_for(rewriter, source, space)
            replace_with_cast(rewriter, op, [rewriter.value(COPY_OPS[0], [source, room], room.type)])
    elif op.definition.allocation is not None and "memory_space" in {each.name for each in op.definition.properties}:
        rewriter.set_attribute(op, "memory_space", space)
        return [op]
    elif is_blank_tensor(op):
        promote_tensor(rewriter, op.result, space)
    elif uses := _destination_uses(op):
        with rewriter.before(op):
            for use in uses:
                _move(rewriter, [use], use.value, space, copy_op)
    elif can_decompose(op) or op.name == "tensor.from_elements":
        to_destination_style(rewriter, op)
        for blank in [new for new in block if new not in known and is_blank_tensor(new)]:
            with rewriter.before(blank):
                rewriter.replace(blank, [_room_for(rewriter, blank.result, space)])
    else:
        raise Refusal(f"`{op.name}` writes no tensor of its own", op.location, help="`promote_tensor` copies any")
    return [new for new in block if new not in known]


def _destination_uses(op: Operation) -> list[Use]:
    if op.name == "vector.mask":
        op = next(iter(op.body))
    group = op.definition.destinations
    uses = Loop(op).init_uses if is_loop(op) else [Use(op, at) for at in (op.group_range(group) if group else ())]
    return [use for use in uses if isinstance(use.value.type, TensorType)]


def compute_inputs_in_outputs(rewriter: Rewriter, root: Operation) -> None:
    """An input that starts as an empty tensor starts instead as the tensor that its reader overwrites in step."""
    for view in [Structured(op) for op in root.walk() if is_structured(op) and op.results]:
        op, free = view.op, list(range(len(view.inputs), len(view.op.operands)))
        for tensor, map in zip(view.inputs, view.input_maps, strict=True):
            start = tensor
            while (earlier := same_shape_source(start)) is not None:
                start = earlier
            if start.op is None or start.op.name != "tensor.empty" or not map.is_permutation:
                continue
            for position in free:
                init = op.operands[position]
                is_alike = init.type == tensor.type == start.type and view.maps[position] == map
                is_free = is_overwritten(Use(op, position)) and dominates(init, start.op)
                if is_alike and is_free and whole_box(init) == whole_box(start):
                    rewriter.replace_uses(start, init)
                    rewriter.set_operand(op, position, init if tensor is start else tensor)
                    free.remove(position)
                    break
