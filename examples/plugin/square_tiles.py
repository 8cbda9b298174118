"""One more step. Importing this module declares it."""

import transform_script
from payload_ir import Error
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.tile import tile
from payload_ir.views.structured import Structured, is_structured
from transform_script.steps.declaration import Op, Positive


@transform_script.step(example="loops = tile_square(matmul, size=32)")
def tile_square(rewriter: Rewriter, target: Op, size: Positive = 32) -> list[Operation]:
    """Tile each of an op's loops that is no reduction by the same size, and return the new loops.

    c = a @ b   ->   for i in 0..M step 32:
                       for j in 0..N step 32:
                         c[i:+32, j:+32] = a[i:+32, :] @ b[:, j:+32]
    """
    if not is_structured(target):
        raise Error(f"`{target.name}` has no loops", target.location, help="give it a linalg op")
    sizes = [0 if is_reduction else size for is_reduction in Structured(target).reductions]
    return list(tile(rewriter, target, sizes).loops)
