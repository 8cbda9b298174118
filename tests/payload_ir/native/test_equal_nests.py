import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.native.lowering import equal_nests
from payload_ir.native.runtime.compiling import lower_module
from tests.support.native import function

TYPE = "tensor<5x19xi32>"
SCHEDULE = 'tile(match("linalg.generic"), [2, 8])\nvectorize()'


def layer(result, source, constant):
    return (
        f"{result} = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],"
        f' iterator_types = ["parallel", "parallel"]}} ins({source} : {TYPE}) outs(%e : {TYPE}) {{'
        f" ^bb0(%in: i32, %out: i32): %q = arith.divsi {constant}, %in : i32  linalg.yield %q : i32 }} -> {TYPE}"
    )


@pytest.fixture
def module(monkeypatch):
    """Lines 3 to 6 are layers. The last differs from the others only in a constant."""
    monkeypatch.setattr(equal_nests, "_LEAST_OPS_SPARED", 1)
    start = f"%e = tensor.empty() : {TYPE}  %k = arith.constant 1000 : i32  %l = arith.constant 7000 : i32"
    layers = [layer("%a", "%x", "%k"), layer("%b", "%a", "%k"), layer("%c", "%y", "%k"), layer("%d", "%c", "%l")]
    text = function(f"%x: {TYPE}, %y: {TYPE}", "\n".join([start, *layers]), {"%b": TYPE, "%d": TYPE})
    return transform_script.apply(payload_ir.parse(text), transform_script.parse(SCHEDULE))


def test_slow_passes_see_one_nest_of_each_kind(module):
    seen = {}
    lowered = lower_module(module, None, None, lambda name, module: seen.update({name: str(module)}))
    assert (seen["specialize_edges"].count("func.func"), seen["specialize_edges"].count("call @")) == (2, 3)
    assert "call @" not in str(lowered) and str(lowered).count("func.func") == 1


def test_each_nest_keeps_its_own_operands_and_failures(module):
    kernel, (x, y) = payload_ir.compile(module), np.arange(1, 191, dtype="i4").reshape(2, 5, 19)
    np.testing.assert_array_equal(kernel(x, y), evaluate.prepare(module)(x, y))
    for line, arguments in {3: (x - 1, y), 4: (x + 1000, y), 5: (x, y * 0), 6: (x, y + 1000)}.items():
        with pytest.raises(payload_ir.Error, match="division by zero") as caught:
            kernel(*arguments)
        assert caught.value.location.line == line
