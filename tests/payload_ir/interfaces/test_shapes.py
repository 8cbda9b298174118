"""The sizes that records give are those that running the op gives."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.interfaces.boxes import extent_of

T = "tensor<?x?xf32>"
PADDING = "{ ^bb0(%i: index, %j: index): tensor.yield %x : f32 }"


def function(op, type):
    module = payload_ir.parse(f"""
    func.func @main(%a: {T}, %b: {T}, %at: tensor<?x1xindex>, %n: index, %x: f32, %flag: i1) -> {type} {{
      %r = {op}
      return %r : {type}
    }}""")
    return module, module.body.first.body


@pytest.mark.parametrize(
    ("op", "type"),
    [
        (f"tensor.pad %a low[%n, 0] high[2, 0] {PADDING} : {T} to {T}", T),
        (f"tensor.concat dim(1) %a, %b, %a : ({T}, {T}, {T}) -> {T}", T),
        (f"tensor.collapse_shape %b [[0, 1]] : {T} into tensor<?xf32>", "tensor<?xf32>"),
        (f"tensor.extract_slice %b[1, 0] [1, %n] [1, 2] : {T} to tensor<?xf32>", "tensor<?xf32>"),
        (f"tensor.gather %b[%at] gather_dims([0]) : ({T}, tensor<?x1xindex>) -> {T}", T),
        ("tensor.splat %x[%n] : tensor<4x?xf32>", "tensor<4x?xf32>"),
        (f"arith.negf %b : {T}", T),
    ],
)
def test_a_result_has_sizes_in_terms_of_the_arguments(op, type):
    module, body = function(op, type)
    arguments = [np.ones((3, 5), np.float32), np.ones((3, 7), np.float32), np.zeros((6, 1), np.int64), 2, 1.0, True]
    given = dict(zip(body.arguments, arguments, strict=True))
    sizes = [
        extent_of(body.first.result, dimension).substitute(
            lambda leaf: given[leaf[0]].shape[leaf[1]] if isinstance(leaf, tuple) else given[leaf]
        )
        for dimension in range(body.first.result.type.rank)
    ]
    assert sizes == list(evaluate.prepare(module)(*arguments).shape)


def test_a_choice_between_two_tensors_has_the_sizes_of_neither():
    _, body = function(f"arith.select %flag, %a, %b : {T}", T)
    assert extent_of(body.first.result, 1).as_atom == (body.first.result, 1)
