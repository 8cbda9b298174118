"""Steps that turn tensors into buffers, and that place buffers."""

from __future__ import annotations

from typing import Annotated

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import BUFFER_COPIES
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites import bufferize as rewrites
from payload_ir.rewrites.layout.destinations import compute_inputs_in_outputs
from payload_ir.rewrites.layout.promote import promote_in_loop, promote_operands
from payload_ir.support.errors import Refusal
from transform_script.steps.declaration import Counts, Flag, Kind, Log, Names, Ops, Scope, one_of, step

_CopyOp = Annotated[str, one_of(*BUFFER_COPIES)]
_Padded = Annotated[
    bool | list[int],
    Kind(
        "true, false or a list of operands",
        lambda value: isinstance(value, bool) or (isinstance(value, list) and all(type(x) is int for x in value)),
    ),
]


@step(example="bufferize(explain=true)")
def bufferize(
    rewriter: Rewriter,
    log: Log,
    target: Scope,
    deallocate: Flag = True,
    explain: Flag = False,
    layout: Annotated[str, one_of("infer", "identity", "dynamic")] = "infer",
    function_boundaries: Flag = True,
    allow_unknown_ops: Flag = False,
    copy_op: _CopyOp = "memref.copy",
) -> None:
    """Turn the tensors of modules or functions into buffers, writing in place wherever that keeps the results.

    `deallocate` frees each buffer after its last use. `explain` prints each copy with the write and the read that
    forced it. `layout` is that of arguments and results, which stay tensors without `function_boundaries`.
    `allow_unknown_ops` leaves ops with no buffer form on tensors. Compiling does all this by itself.

        t = fill(0, empty); u = add(t, x, into=t)   ->   m = alloc(); fill(0, m); add(m, x, into=m)
    """
    options = {"function_boundaries": function_boundaries, "allow_unknown_ops": allow_unknown_ops, "copy_op": copy_op}
    for copy in rewrites.bufferize(rewriter, *target, deallocate=deallocate, layout=layout, **options):
        if explain:
            log.write(str(copy))


@step(example="deallocate()")
def deallocate(rewriter: Rewriter, target: Scope) -> None:
    """Free each buffer of the functions in the target after its last use, unless the payload frees it itself.

    m = alloc(); f(m); g()   ->   m = alloc(); f(m); dealloc(m); g()
    """
    rewrites.insert_deallocations(rewriter, *target)


@step(example="eliminate_empty_tensors()")
def eliminate_empty_tensors(rewriter: Rewriter, target: Scope, into_outputs: Flag = False) -> None:
    """Compute a tile that starts as an empty tensor in the slice that it is inserted into. `bufferize` does this too.

    With `into_outputs`, an input of an elementwise op is computed instead in the tensor that the op overwrites.

        t = f(into=empty); c[0:4] = t   ->   t = f(into=c[0:4]); c[0:4] = t
    """
    for root in target:
        (compute_inputs_in_outputs if into_outputs else rewrites.eliminate_empty_tensors)(rewriter, root)


@step(example='promote(loops[0], buffers=["b"])')
def promote(
    rewriter: Rewriter,
    target: Ops,
    operands: Counts | None = None,
    buffers: Names | None = None,
    *,
    padded: _Padded = False,
    only_slices: Flag = False,
    copy_op: _CopyOp = "memref.copy",
) -> list[Operation]:
    """Have a loop or a linalg op work on dense local copies of its buffers, and return the ops that copy.

    For a loop, the part that it touches of each of `buffers` is copied before it, and back after it if it is written.
    They are named as in the payload; by default, all that can be are promoted. For a linalg op, `operands` counts
    inputs and then outputs, and is by default all of them, or with `only_slices` those that are subviews. Those in
    `padded` grow to the size of a full tile, as far as the others allow. On tensors, use `pack_operand`.

        for k in 0..64: f(b[k, j:j + 8])   ->   local = b[0:64, j:j + 8]
                                                for k in 0..64: f(local[k, 0:8])
    """
    listed = [buffers] if isinstance(buffers, str) else buffers
    names = None if listed is None else [name.removeprefix("%") for name in listed]
    copies = []
    for op in target:
        if is_loop(op) and (operands, padded, only_slices, copy_op) == (None, False, False, "memref.copy"):
            copies += promote_in_loop(rewriter, op, names)
        elif is_structured(op) and names is None:
            grown = padded if isinstance(padded, list) else range(len(op.operands) * padded)
            copies += promote_operands(rewriter, op, operands, copy_op, grown, only_slices)
        else:
            remedy = "give a loop and its `buffers`, or a linalg op and its `operands`"
            raise Refusal(f"`promote` cannot take `{op.name}` with these arguments", op.location, help=remedy)
    return copies
