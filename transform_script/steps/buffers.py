"""Steps that turn tensors into buffers."""

from __future__ import annotations

from typing import Annotated

from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites import bufferize as rewrites
from transform_script.steps.declaration import Flag, Log, Scope, one_of, step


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
    copy_op: Annotated[str, one_of("memref.copy", "linalg.copy")] = "memref.copy",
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
def eliminate_empty_tensors(rewriter: Rewriter, target: Scope) -> None:
    """Compute a tile that starts as an empty tensor in the slice that it is inserted into. `bufferize` does this too.

    t = f(into=empty); c[0:4] = t   ->   t = f(into=c[0:4]); c[0:4] = t
    """
    for root in target:
        rewrites.eliminate_empty_tensors(rewriter, root)
