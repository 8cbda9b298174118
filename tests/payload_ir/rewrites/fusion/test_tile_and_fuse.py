from collections import Counter

import pytest

import payload_ir
from payload_ir.interfaces.structured import is_structured
from tests.support.fusing import HANDLES, depth_of, depths, matmul, ops_named, scheduled, small_workload

LAST = 'last = producer(match("func.return"), operand=0)\n'


def census(module):
    return Counter(op.name for op in module.walk() if is_structured(op))


@pytest.mark.parametrize("parallel", ["true", "false"])
@pytest.mark.parametrize(
    ("name", "sizes", "rows"),
    [
        ("softmax", {4096: 10, 1024: 6}, [4]),
        ("layernorm", {4096: 10, 768: 6}, [4]),
        ("attention", {12: 2, 512: 6}, [1, 4]),
        ("blur", {2048: 10, 2050: 12}, [4]),
        ("conv_relu", {64: 3, 56: 6, 58: 8}, [0, 0, 4]),
    ],
)
def test_workloads_fuse_by_rows_with_each_producer_once(name, sizes, rows, parallel):
    payload = small_workload(name, sizes)
    module = scheduled(payload, LAST + f"tile_and_fuse(last, sizes={rows}, parallel={parallel})")
    assert census(module) == census(payload_ir.parse(payload))
    assert all(depth_of(op) for op in module.walk() if is_structured(op) or op.name == "tensor.pad")
    assert depths(module, "tensor.empty").count(0) == 1


def test_each_producer_goes_as_far_out_as_its_tile_is_fixed():
    payload = small_workload("softmax", {4096: 8, 1024: 6})
    module = scheduled(payload, LAST + "tile_and_fuse(last, sizes=[4, 2])")
    assert depths(module, "linalg.generic") == [1, 1, 1, 1, 2]


def test_what_is_the_same_on_every_trip_stays_outside():
    module = scheduled(
        small_workload("linear_gelu", {512: 8, 768: 3, 3072: 5}), LAST + "tile_and_fuse(last, sizes=[4])"
    )
    assert (depths(module, "linalg.transpose"), depths(module, "linalg.matmul")) == ([0], [1])


@pytest.mark.parametrize(("options", "depth"), [("sizes=[5, 4, 2]", 2), ("sizes=[5, 4, 2], order=[2]", 0)])
def test_a_fill_stops_outside_the_reduction(options, depth):
    assert depths(scheduled(matmul(), HANDLES + f"tile_and_fuse(matmul, {options})"), "linalg.fill") == [depth]


@pytest.mark.parametrize(
    ("option", "wanted"), [("only=matmul", [0, 1]), ("skip=fill", [0, 1]), ("skip=matmul", [0, 0])]
)
def test_only_and_skip(option, wanted):
    module = scheduled(matmul(), HANDLES + f"tile_and_fuse(negate, sizes=[5], {option})")
    assert depths(module, "linalg.fill") + depths(module, "linalg.matmul") == wanted


def test_it_reaches_through_the_loops_of_an_earlier_tiling():
    steps = LAST + "tile_and_fuse(last, sizes=[1], parallel=true)\ntile_and_fuse(last, sizes=[0, 4])"
    module = scheduled(small_workload("attention", {12: 2, 512: 6}), steps)
    assert depths(module, "linalg.transpose") == [1]
    assert depths(module, "linalg.batch_matmul") == [2, 2] and set(depths(module, "linalg.fill")) == {2}


def test_a_producer_that_is_also_returned_is_yielded():
    payload = matmul().replace(
        "return %negated : tensor<10x12xf32>", "return %negated, %product : tensor<10x12xf32>, tensor<10x12xf32>"
    )
    payload = payload.replace("-> tensor<10x12xf32> {", "-> (tensor<10x12xf32>, tensor<10x12xf32>) {")
    module = scheduled(payload, HANDLES + "tile_and_fuse(negate, sizes=[4, 5])")
    assert depths(module, "linalg.fill") == depths(module, "linalg.matmul") == [2]
    assert len(ops_named(module, "scf.for")[0].results) == 2


def test_two_products_that_share_a_fill_each_get_their_own_tiles_of_it():
    tensor = "tensor<6x6xf32>"
    payload = f"""func.func @main(%a: {tensor}, %b: {tensor}) -> {tensor} {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {tensor}
      %start = linalg.fill ins(%zero : f32) outs(%empty : {tensor}) -> {tensor}
      %first = linalg.matmul ins(%a, %b : {tensor}, {tensor}) outs(%start : {tensor}) -> {tensor}
      %second = linalg.matmul ins(%first, %b : {tensor}, {tensor}) outs(%start : {tensor}) -> {tensor}
      return %second : {tensor}
    }}"""
    steps = (
        'for product in match("linalg.matmul") { tile_and_fuse(product, sizes=[2], only=producer(product, operand=2)) }'
    )
    module = scheduled(payload, steps)
    assert depths(module, "linalg.fill") == [1, 1]
    assert [len(loop.results) for loop in ops_named(module, "scf.for")] == [1, 1]
