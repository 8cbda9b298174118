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


def test_suggest_refuses_a_path():
    with pytest.raises(payload_ir.Error, match="expected a module"):
        transform_script.suggest("p.mlir")
