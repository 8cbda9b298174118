"""One more step. Importing this module declares it."""

import transform_script
from payload_ir import Error, Operation
from transform_script.plugin import Op, Positive, Steps, iterator_types


@transform_script.step(example="loops = tile_square(matmul, size=32)")
def tile_square(steps: Steps, target: Op, size: Positive = 32) -> list[Operation]:
    """Tile each of an op's loops that is no reduction by the same size, and return the new loops.

    c = a @ b   ->   for i in 0..M step 32:
                       for j in 0..N step 32:
                         c[i:+32, j:+32] = a[i:+32, :] @ b[:, j:+32]
    """
    kinds = iterator_types(target)
    if not kinds:
        raise Error(f"`{target.name}` has no loops", target.location, help="give it a linalg op")
    return steps.run("tile", target, sizes=[size if kind == "parallel" else 0 for kind in kinds])
