import gc

import pytest

import payload_ir
import transform_script
from tests.support.commands import PAYLOAD


@pytest.mark.parametrize("function", [transform_script.apply, transform_script.tune])
def test_a_path_or_swapped_arguments_are_refused_with_the_remedy(function):
    module, schedule = payload_ir.parse(PAYLOAD), transform_script.parse("cse()")
    with pytest.raises(payload_ir.Error, match=r"transform_script\.load"):
        function(module, "s.tfs")
    with pytest.raises(payload_ir.Error, match=r"payload_ir\.load"):
        function(schedule, module)


@pytest.mark.parametrize("function", [transform_script.suggest, payload_ir.compile])
def test_a_path_is_no_module(function):
    with pytest.raises(payload_ir.Error, match="expected a module"):
        function("p.mlir")


def test_a_refused_schedule_leaves_the_collector_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(payload_ir.Error):
        transform_script.apply(payload_ir.parse(PAYLOAD), transform_script.parse("cse()"), {"nowhere": 1})
    assert gc.isenabled() and gc.get_threshold() == before


@pytest.mark.parametrize("parse", [transform_script.parse, payload_ir.parse])
def test_bytes_are_no_text(parse):
    with pytest.raises(payload_ir.Error, match="expected a string, but got a value of type `bytes`"):
        parse(b"")


def test_compiling_an_unknown_op_on_tensors_does_not_advise_a_step_that_cannot_help():
    module = payload_ir.parse("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = "my.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    with pytest.raises(payload_ir.Error, match=r"`my\.op`") as refusal:
        payload_ir.compile(module)
    assert "it cannot run" in refusal.value.help and "bufferize" not in str(refusal.value)
