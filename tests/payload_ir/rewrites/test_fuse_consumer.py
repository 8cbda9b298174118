import pytest

from tests.support.fusing import HANDLES, depths, matmul, ops_named, scheduled, small_workload
from tests.support.scheduling import refusal


@pytest.mark.parametrize("sizes", [(10, 12, 6), ("?", "?", "?")])
@pytest.mark.parametrize(
    ("steps", "depth"),
    [
        ("loops = tile(matmul, sizes=[4, 5], parallel=true)\nfuse_consumer(negate, into=loops[0])", 1),
        ("loops = tile(matmul, sizes=[4, 5])\nfuse_consumer(negate, into=loops[0])", 1),
        ("loops = tile(matmul, sizes=[4, 5, 2])\nfuse_consumer(negate, into=loops[1])", 2),
        (
            "tile(matmul, sizes=[4], parallel=true)\nloops = tile(matmul, sizes=[2, 5])\nfuse_consumer(negate, into=loops[1])",
            3,
        ),
    ],
)
def test_the_consumer_runs_on_each_finished_tile(steps, depth, sizes):
    module = scheduled(matmul(*sizes), HANDLES + steps)
    assert depths(module, "linalg.negf") == [depth]
    assert len(ops_named(module, "func.return")[0].operands[0].op.results) == 1  # the product is not built up


def test_a_chain_of_consumers_that_reduce_and_share_a_tile():
    steps = """
    ops = match("linalg.generic")
    rows = tile(ops[2], sizes=[4])
    fuse_consumer(ops[3], into=rows[0])
    fuse_consumer(ops[4], into=rows[0])"""
    module = scheduled(small_workload("softmax", {4096: 10, 1024: 6}), steps)
    assert depths(module, "linalg.generic") == [0, 0, 1, 1, 1]
    assert len(ops_named(module, "scf.for")[0].results) == 1


SOFTMAX = small_workload("softmax", {4096: 10, 1024: 6})
OPS = 'ops = match("linalg.generic")\n'


@pytest.mark.parametrize(
    ("payload", "schedule", "message"),
    [
        (
            matmul(),
            HANDLES + "loops = tile(matmul, sizes=[4, 5, 2])\nfuse_consumer(negate, into=loops[2])",
            "not final yet",
        ),
        (matmul(), HANDLES + "loops = tile(fill, sizes=[4])\nfuse_consumer(negate, into=loops[0])", "reads no result"),
        (matmul(), HANDLES + "loops = tile(fill, sizes=[4])\nfuse_consumer(fill, into=loops[0])", "does not follow"),
        (
            matmul(),
            HANDLES + 'loops = tile(negate, sizes=[4])\nfuse_consumer(match("func.return"), into=loops[0])',
            "tile by tile",
        ),
        (SOFTMAX, OPS + "loops = tile(ops[2], sizes=[4, 2])\nfuse_consumer(ops[3], into=loops[1])", "needs more of"),
        (SOFTMAX, OPS + "loops = tile(ops[2], sizes=[4])\nfuse_consumer(ops[4], into=loops[0])", "another operand"),
    ],
)
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)
