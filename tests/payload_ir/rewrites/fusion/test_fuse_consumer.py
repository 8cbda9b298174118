import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.support.fusing import HANDLES, depths, matmul, ops_named, scheduled, small_workload
from tests.support.scheduling import check, refusal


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


def relayout(rows, columns):
    """Negate, pack into blocks of 2 by 4 with the columns outermost, square, and unpack."""
    plain = f"tensor<{rows}x{columns}xf32>"
    packed = f"tensor<{'?x?' if rows == '?' else f'{-(-columns // 4)}x{-(-rows // 2)}'}x2x4xf32>"
    layout = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4]"
    padding = "" if (rows, columns) == (12, 24) else "padding_value(%pad : f32)"
    return f"""
    func.func @main(%a: {plain}) -> ({packed}, {plain}) {{
      %pad = arith.constant 7.0 : f32
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rows = tensor.dim %a, %c0 : {plain}
      %columns = tensor.dim %a, %c1 : {plain}
      %m = affine.apply affine_map<(n) -> (n ceildiv 2)>(%rows)
      %n = affine.apply affine_map<(n) -> (n ceildiv 4)>(%columns)
      %room = tensor.empty({"%n, %m" if rows == "?" else ""}) : {packed}
      %negated = linalg.negf ins(%a : {plain}) outs(%a : {plain}) -> {plain}
      %packed = linalg.pack %negated {padding} {layout} into %room : {plain} -> {packed}
      %squared = linalg.square ins(%packed : {packed}) outs(%room : {packed}) -> {packed}
      %unpacked = linalg.unpack %squared {layout} into %a : {packed} -> {plain}
      %r = linalg.abs ins(%unpacked : {plain}) outs(%a : {plain}) -> {plain}
      return %squared, %r : {packed}, {plain}
    }}"""


SHAPES = [(12, 24), (11, 21), ("?", "?")]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("tiling", "depth"),
    [
        ("loops = tile(op, sizes=[4, 8])", 2),
        ("loops = tile(op, sizes=[8, 16], parallel=true)", 1),
        ("tile(op, sizes=[8])\nloops = tile(op, sizes=[2])", 2),
    ],
)
def test_a_pack_and_its_consumer_take_tiles_that_start_on_a_block(tiling, depth, shape):
    steps = f"""op = match("linalg.negf")\n{tiling}
    fuse_consumer(match("linalg.pack"), into=loops[-1])
    fuse_consumer(match("linalg.square"), into=loops[-1])"""
    module = check(relayout(*shape), steps)
    assert depths(module, "linalg.pack") == depths(module, "linalg.square") == [depth]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("tiling", "depth"),
    [
        ("loops = tile(op, sizes=[2, 4])", 2),
        ("loops = tile(op, sizes=[4, 1], parallel=true)", 1),
        ("tile(op, sizes=[0, 4])\nloops = tile(op, sizes=[0, 3])", 2),
    ],
)
def test_an_unpack_leaves_out_the_padding_of_the_last_tile(tiling, depth, shape):
    steps = f'op = match("linalg.square")\n{tiling}\nfuse_consumer(match("linalg.unpack"), into=loops[-1])'
    assert depths(check(relayout(*shape), steps), "linalg.unpack") == [depth]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_consumer_follows_a_pack_and_an_unpack(shape):
    steps = 'loops = tile(match("linalg.negf"), sizes=[4, 8])\n' + "".join(
        f'fuse_consumer(match("linalg.{name}"), into=loops[1])\n' for name in ("pack", "square", "unpack", "abs")
    )
    assert depths(check(relayout(*shape), steps), "linalg.abs") == [2]


def test_a_pack_needs_whole_blocks():
    steps = 'loops = tile(match("linalg.negf"), sizes=[3])\nfuse_consumer(match("linalg.pack"), into=loops[0])'
    assert "needs more of" in refusal(relayout(12, 24), steps)


@pytest.mark.parametrize("schedule", ["", 'fuse_consumer(match("linalg.pack"), into=tile(match("linalg.exp"), [8]))'])
@pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile])
def test_a_tile_of_padding_alone_is_an_error_and_never_left_unfilled(schedule, engine):
    payload = """func.func @main(%x: tensor<?xf32>, %y: tensor<?x4xf32>) -> tensor<?x4xf32> {
      %two = arith.constant 2.0 : f32
      %e = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
      %p = linalg.pack %e padding_value(%two : f32) inner_dims_pos = [0] inner_tiles = [4] into %y : tensor<?xf32> -> tensor<?x4xf32>
      return %p : tensor<?x4xf32>
    }"""
    run = engine(transform_script.apply(payload_ir.parse(payload), transform_script.parse(schedule)))
    assert run(np.zeros(5, np.float32), np.zeros((2, 4), np.float32)).tolist() == [[1] * 4, [1, 2, 2, 2]]
    with pytest.raises(payload_ir.Error, match="a tile of padding alone"):
        run(np.zeros(8, np.float32), np.zeros((3, 4), np.float32))
