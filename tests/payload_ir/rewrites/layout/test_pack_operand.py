import pytest

from payload_ir.interfaces.structured import is_structured
from tests.support.fusing import HANDLES, depths, matmul, ops_named, scheduled, small_workload
from tests.support.scheduling import refusal

NEST = "blocks = tile(matmul, sizes=[0, 8], parallel=true)\ntiles = tile(matmul, sizes=[4, 4])\n"


def empty_shapes(module):
    return [op.result.type.shape for op in ops_named(module, "tensor.empty")]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("operand=1, at=blocks", (2, 6, 4)),
        ("operand=1", (2, 2, 6, 4)),
        ("operand=1, at=tiles[1]", (6, 4)),
        ("operand=1, at=blocks, order=[1, 0]", (2, 4, 6)),
        ("operand=0, at=blocks", (3, 6, 4)),
    ],
)
def test_the_packed_tensor_has_a_slot_per_trip_that_the_tile_moves_with(options, shape):
    assert empty_shapes(scheduled(matmul(n=13), HANDLES + NEST + f"pack_operand(matmul, {options})")) == [shape]


@pytest.mark.parametrize("size", [0, 9])
@pytest.mark.parametrize("options", ["operand=1, at=blocks", "operand=0"])
def test_dynamic_sizes(options, size):
    module = scheduled(matmul("?", "?", "?"), HANDLES + NEST + f"pack_operand(matmul, {options})", size)
    assert [shape[1:] for shape in empty_shapes(module)] == [(None, 4)]


def test_with_no_loop_given_it_packs_in_parallel_before_the_nest():
    module = scheduled(matmul(), HANDLES + NEST + "pack_operand(matmul, operand=1)")
    assert depths(module, "scf.forall") == [0, 0]


def test_a_permuted_op_becomes_generic_and_keeps_its_handle():
    module = scheduled(
        matmul(), HANDLES + NEST + "pack_operand(matmul, operand=0, at=blocks)\ntile(matmul, sizes=[0, 0, 2])"
    )
    assert not ops_named(module, "linalg.matmul") and depths(module, "linalg.generic") == [2, 4]


LINEAR = small_workload("linear_gelu", {512: 8, 768: 3, 3072: 13})


@pytest.mark.parametrize(
    "fusion", ["", "fuse_producer(transpose, into=blocks[0])", "fuse_producer(transpose, into=tiles[1])"]
)
def test_the_packing_absorbs_a_transpose(fusion):
    handles = 'matmul = match("linalg.matmul")\ntranspose = match("linalg.transpose")\n'
    module = scheduled(LINEAR, f"{handles}{NEST}{fusion}\npack_operand(matmul, operand=1, at=blocks)")
    assert not ops_named(module, "linalg.transpose") and depths(module, "linalg.generic") == [2, 0, 0]


SCALED = """
func.func @main(%a: tensor<10x6xf32>, %w: tensor<12x6xi32>, %scale: tensor<12xf32>, %c: tensor<10x12xf32>) -> tensor<10x12xf32> {
  %e = tensor.empty() : tensor<12x6xf32>
  %cast = linalg.copy ins(%w : tensor<12x6xi32>) outs(%e : tensor<12x6xf32>) -> tensor<12x6xf32>
  %wide = linalg.broadcast ins(%scale : tensor<12xf32>) outs(%e : tensor<12x6xf32>) dimensions = [1]
  %scaled = linalg.mul ins(%cast, %wide : tensor<12x6xf32>, tensor<12x6xf32>) outs(%e : tensor<12x6xf32>) -> tensor<12x6xf32>
  %f = tensor.empty() : tensor<6x12xf32>
  %b = linalg.transpose ins(%scaled : tensor<12x6xf32>) outs(%f : tensor<6x12xf32>) permutation = [1, 0]
  %r = linalg.matmul ins(%a, %b : tensor<10x6xf32>, tensor<6x12xf32>) outs(%c : tensor<10x12xf32>) -> tensor<10x12xf32>
  return %r : tensor<10x12xf32>
}"""


def test_a_cast_a_broadcast_a_scale_and_a_transpose_become_one_copy():
    module = scheduled(SCALED, f'matmul = match("linalg.matmul")\n{NEST}pack_operand(matmul, operand=1, at=blocks)')
    assert [op.name for op in module.walk() if is_structured(op)] == ["linalg.generic", "linalg.matmul"]


def test_a_convolution_packs_its_filters_and_its_padded_image():
    steps = """
    conv = match("linalg.conv_2d_nchw_fchw")
    loops = tile(conv, sizes=[0, 2, 4])
    pack_operand(conv, operand=1)
    fill, copy = pack_operand(conv, operand=0, at=loops[1])"""
    module = scheduled(small_workload("conv_relu", {64: 5, 56: 6, 58: 8}), steps)
    assert not ops_named(module, "tensor.pad")
    assert {(3, 5, 3, 3, 2), (5, 1, 6, 8)} <= set(empty_shapes(module))


def test_the_packed_tensor_is_filled_in_place():
    module = scheduled(matmul(n=13), HANDLES + NEST + "pack_operand(matmul, operand=1, at=blocks)\nbufferize()")
    assert depths(module, "memref.alloc").count(1) + depths(module, "memref.alloca").count(1) == 1
    assert not any(depths(module, "memref.copy"))


RECURRENT = """
func.func @main(%a: tensor<4x4xf32>, %n: index) -> tensor<4x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> tensor<4x4xf32> {
    %next = linalg.matmul ins(%a, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
    scf.yield %next : tensor<4x4xf32>
  }
  return %r : tensor<4x4xf32>
}"""


@pytest.mark.parametrize(
    ("payload", "schedule", "message"),
    [
        (matmul(), HANDLES + "pack_operand(matmul, operand=2)", "give one of [0, 1]"),
        (matmul(), HANDLES + "pack_operand(matmul, order=[0, 2])", "is no order of them"),
        (matmul(), HANDLES + NEST + "pack_operand(negate, operand=0, at=blocks)", "not inside this loop"),
        (RECURRENT, 'pack_operand(match("linalg.matmul"))', "earlier trips"),
    ],
)
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)
