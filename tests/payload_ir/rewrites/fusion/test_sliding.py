"""Producers that keep their last rows from one trip to the next."""

import random

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.support.errors import Error
from tests.support.bits import assert_same_bits
from tests.support.fusing import ops_named, results_of, scheduled
from tests.support.scheduling import check
from tests.support.stencils import BOX, COLUMN, STAGES, pipeline

SLIDE = STAGES + "loops = tile(last, sizes={sizes})\nfuse_producer(before, into=loops[0], slide=true)\n"


def rows_computed(module):
    """By each op: on the first trip alone, and on every trip."""
    ops = ops_named(module, "linalg.generic")
    return [[op.result.shaped.shape[0] for op in ops if op.parent.name == name] for name in ("scf.if", "scf.for")]


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("schedule", [SLIDE, STAGES + "tile_and_fuse(last, sizes={sizes}, slide=true)"])
def test_each_trip_computes_only_its_new_rows_of_every_stage(schedule, rows):
    module = scheduled(pipeline([BOX, COLUMN, BOX, BOX], 8, 5), schedule.format(sizes=[rows]))
    assert len(ops_named(module, "linalg.generic")) == 7
    assert rows_computed(module) == [[6, 4, 2], [rows] * 4]
    assert len(ops_named(module, "scf.if")) == 1


def test_single_rows_go_round_a_ring_without_a_copy():
    schedule = SLIDE.format(sizes=[1]) + "tile_and_fuse(last, sizes=[0, 4])\nbufferize()"
    module = scheduled(pipeline([BOX, COLUMN], 7, 8), schedule)
    assert sorted(op.result.shaped.shape for op in ops_named(module, "memref.alloc")) == [(3, 8), (7, 8)]
    assert not ops_named(module, "memref.copy")
    assert len(ops_named(module, "linalg.generic")) == 3


def test_rows_that_are_skipped_are_kept_too():
    module = scheduled(pipeline([BOX, [(0, 0), (4, 0)]], 6, 3), SLIDE.format(sizes=[1]))
    assert rows_computed(module) == [[4], [1, 1]]


@pytest.mark.parametrize("size", [4, 5, 11])
@pytest.mark.parametrize("rows", [1, 3])
def test_dynamic_sizes_and_a_loop_that_never_runs(rows, size):
    module = scheduled(pipeline([BOX, BOX], None, None), SLIDE.format(sizes=[rows]), dynamic_size=size)
    assert rows_computed(module)[0] == [2]


def test_a_product_and_a_pad_slide_under_a_strided_window():
    payload = """
    func.func @main(%a: tensor<11x4xf32>, %b: tensor<4x6xf32>, %c: tensor<11x6xf32>, %w: tensor<3x3xf32>,
                    %d: tensor<6x6xf32>) -> tensor<6x6xf32> {
      %one = arith.constant 1.0 : f32
      %p = linalg.matmul ins(%a, %b : tensor<11x4xf32>, tensor<4x6xf32>) outs(%c : tensor<11x6xf32>) -> tensor<11x6xf32>
      %q = tensor.pad %p low[1, 1] high[1, 1] { ^bb0(%i: index, %j: index): tensor.yield %one : f32
      } : tensor<11x6xf32> to tensor<13x8xf32>
      %r = linalg.generic {indexing_maps = [affine_map<(i, j, k, l) -> (2 * i + k, j + l)>,
          affine_map<(i, j, k, l) -> (k, l)>, affine_map<(i, j, k, l) -> (i, j)>],
          iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
          ins(%q, %w : tensor<13x8xf32>, tensor<3x3xf32>) outs(%d : tensor<6x6xf32>) {
      ^bb0(%x: f32, %y: f32, %s: f32):
        %t = arith.mulf %x, %y : f32
        %u = arith.addf %s, %t : f32
        linalg.yield %u : f32
      } -> tensor<6x6xf32>
      return %r : tensor<6x6xf32>
    }"""
    schedule = 'tile_and_fuse(match("linalg.generic"), sizes=[1], slide=true)'
    assert [op.result.shaped.shape for op in ops_named(scheduled(payload, schedule), "tensor.pad")] == [(1, 8), (2, 8)]
    unpadded = payload.replace("11x6", "13x8").replace("11x4", "13x4").replace("4x6", "4x8")
    unpadded = unpadded.replace("low[1, 1] high[1, 1]", "low[0, 0] high[0, 0]")
    module = scheduled(unpadded, "canonicalize()\n" + schedule)
    assert [op.result.shaped.shape for op in ops_named(module, "linalg.matmul")] == [(1, 8), (2, 8)]


@pytest.mark.parametrize("seed", range(8))
def test_random_pipelines_keep_every_bit_in_native_code(seed):
    draw = random.Random(seed)
    taps = [(row, column) for row in range(4) for column in range(3)]
    stages = [[(0, 0), (3, 1), *draw.sample(taps, draw.randint(0, 9))] for _ in range(draw.randint(2, 3))]
    before = payload_ir.parse(pipeline(stages, draw.randint(7, 14), draw.randint(9, 40)))
    sizes = draw.choice([[1], [1], [2], [3], [5], [0, 4]])
    strips = f"tile_and_fuse(last, sizes={draw.choice([[6], [7, 8], [14]])}, parallel=true)\n"
    schedule = f"{STAGES}{strips}tile_and_fuse(last, sizes={sizes}, slide=true)\nvectorize()"
    after = transform_script.apply(before, transform_script.parse(schedule))
    assert any(op.results for op in ops_named(after, "scf.if"))
    image = np.random.default_rng(seed).standard_normal(before.body.first.body.arguments[0].type.shape, np.float32)
    assert_same_bits(payload_ir.compile(after, threads=2)(image), results_of(before, [image])[0])


@pytest.mark.parametrize(
    ("stages", "schedule", "message"),
    [
        ([BOX, BOX], SLIDE.format(sizes="[2], parallel=true"), "do not run in order"),
        ([BOX, [(0, 0), (0, 1)]], SLIDE.format(sizes=[2]), "no trip of this loop reads a part of these tensors again"),
        ([BOX, BOX], "bufferize()\n" + SLIDE.format(sizes=[2]), "writes a buffer, which cannot slide"),
    ],
)
def test_refusals(stages, schedule, message):
    with pytest.raises(Error, match=message):
        scheduled(pipeline(stages, 6, 4), schedule)


@pytest.mark.parametrize(("stride", "window", "stored"), [(1, 5, 12), (2, 5, 11), (2, 3, 3)])
def test_the_window_of_a_pooling_is_not_copied_on_every_trip(stride, window, stored):
    image, result = f"tensor<1x2x{18 * stride + window}x6xf32>", "tensor<1x2x19x5xf32>"
    payload = f"""func.func @main(%x: {image}, %y: {result}) -> {result} {{
      %e = tensor.empty() : {image}
      %w = tensor.empty() : tensor<{window}x2xf32>
      %a = linalg.mul ins(%x, %x : {image}, {image}) outs(%e : {image}) -> {image}
      %r = linalg.pooling_nchw_max {{strides = dense<[{stride}, 1]> : tensor<2xi64>}}
          ins(%a, %w : {image}, tensor<{window}x2xf32>) outs(%y : {result}) -> {result}
      return %r : {result}
    }}"""
    module = check(payload, 'tile_and_fuse(match(kind="pooling"), sizes=[0, 0, 1], slide=true)')
    (loop,) = ops_named(module, "scf.for")
    assert loop.results[-1].shaped.shape == (1, 2, stored, 6)
