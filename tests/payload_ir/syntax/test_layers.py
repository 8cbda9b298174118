"""A location that is a name is the op's layer."""

import pytest

import payload_ir
import transform_script

TEXT = """
func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.exp ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32> loc("blocks.0.\\22act\\22")
  %1 = arith.negf %0 : tensor<8xf32> loc("head"("model.py":3:4))
  %2 = arith.negf %1 : tensor<8xf32> loc("model.py":5:6)
  return %2 : tensor<8xf32>
}
"""


def layers(module, name):
    return [op.location.layer for op in module.walk() if op.name == name]


def test_layers_survive_printing_and_reading():
    module = payload_ir.parse(str(payload_ir.parse(TEXT)))
    assert layers(module, "arith.negf") == ["head", ""]
    assert layers(module, "linalg.exp") == layers(module, "math.exp") == ['blocks.0."act"']


def test_new_ops_take_the_layer_of_the_op_that_they_replace():
    schedule = transform_script.parse('op = match("linalg.exp")\ntile(op, sizes=[4])')
    text = str(transform_script.apply(payload_ir.parse(TEXT), schedule))
    assert layers(payload_ir.parse(text), "tensor.insert_slice") == ['blocks.0."act"']


def test_an_error_names_the_layer():
    with pytest.raises(payload_ir.Error, match="in the layer 'head'"):
        payload_ir.parse(TEXT.replace("arith.negf %0", "math.ctlz %0"))
