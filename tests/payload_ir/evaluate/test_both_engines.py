"""Both engines run what the verifier accepts, and agree, or they name the op that they cannot run."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.call_convention import random_arguments
from tests.support.native import assert_matches_reference, function

ENGINES = pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile], ids=["reference", "native"])

CANNOT_RUN = {
    "my.op": function("%x: f32", '%r = "my.op"(%x) : (f32) -> f32', {"%r": "f32"}),
    "memref.alloc": function(
        "%x: memref<f32>, %i: index",
        """%c0 = arith.constant 0 : index
        %table = memref.alloc() : memref<2xmemref<f32>>
        memref.store %x, %table[%i] : memref<2xmemref<f32>>
        %found = memref.load %table[%c0] : memref<2xmemref<f32>>
        %r = memref.load %found[] : memref<f32>""",
        {"%r": "f32"},
    ),
    "vector.maskedstore": function(
        "%x: memref<f32>, %on: vector<1xi1>, %v: vector<1xf32>",
        "vector.maskedstore %x[], %on, %v : memref<f32>, vector<1xi1>, vector<1xf32>",
        {},
    ),
    "vector.mask": function(
        "%on: vector<1xi1>, %a: i32, %b: i32",
        "%r = vector.mask %on, %a { vector.yield %b : i32 } : vector<1xi1> -> i32",
        {"%r": "i32"},
    ),
    "arith.truncf": function(
        "%x: f32", "%small = arith.truncf %x : f32 to f8E5M2\n%r = arith.bitcast %small : f8E5M2 to i8", {"%r": "i8"}
    ),
}


@ENGINES
@pytest.mark.parametrize("name", CANNOT_RUN)
def test_an_op_that_cannot_run_is_named(engine, name):
    module = payload_ir.parse(CANNOT_RUN[name])
    with pytest.raises(payload_ir.Error, match="cannot run") as raised:
        kernel = engine(module)
        kernel(*random_arguments(kernel.signature))
    assert f"`{name}`" in raised.value.message


@ENGINES
def test_a_generic_atomic_gives_the_old_value(engine):
    body = """
      %old = memref.generic_atomic_rmw %m[%i] : memref<2xf32> {
      ^bb0(%current: f32):
        %twice = arith.addf %current, %current : f32
        memref.atomic_yield %twice : f32
      }"""
    kernel = engine(payload_ir.parse(function("%m: memref<2xf32>, %i: index", body, {"%old": "f32"})))
    buffer = np.array([1, 3], "f4")
    assert kernel(buffer, 1) == 3
    assert buffer.tolist() == [1, 6]


def test_a_padded_pack_of_dynamic_size():
    body = """
      %r = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [4] into %out
          : tensor<?xf32> -> tensor<?x4xf32>"""
    text = function("%x: tensor<?xf32>, %out: tensor<?x4xf32>, %pad: f32", body, {"%r": "tensor<?x4xf32>"})
    assert_matches_reference(text, np.arange(6, dtype="f4"), np.zeros((2, 4), "f4"), -1.0)


@ENGINES
def test_a_block_that_never_runs_may_use_its_own_results(engine):
    text = """
    func.func @main(%x: i32) -> i32 {
      return %x : i32
    ^never:
      %one = arith.constant 1 : i32
      %more = arith.addi %more, %one : i32
      return %more : i32
    }"""
    assert engine(payload_ir.parse(text))(4) == 4


@pytest.mark.parametrize("engine", [payload_ir.compile, evaluate.prepare])
def test_a_power_of_a_half_is_not_a_square_root(engine):
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %half = arith.constant 0.5 : f32
      %r = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%a: f32, %old: f32) {
        %p = math.powf %a, %half : f32
        linalg.yield %p : f32
      }
      return %r : tensor<4xf32>
    }"""
    result = engine(payload_ir.parse(text))(np.float32([-np.inf, -0.0, np.inf, 9]))
    assert result.tobytes() == np.float32([np.inf, 0, np.inf, 3]).tobytes()
