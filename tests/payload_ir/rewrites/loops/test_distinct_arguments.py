import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.cleaning import checked, main, outline
from tests.support.scheduling import scheduled

BODY = """
%pad = arith.constant 0.0 : f32
scf.for %i = %c0 to %c4 step %c1 {
  %sum = vector.transfer_read %m[%c0], %pad {in_bounds = [true]} : M8, V4
  %part = vector.transfer_read %o[%i], %pad {in_bounds = [true]} : M8, V4
  %new = arith.addf %sum, %part : V4
  vector.transfer_write %new, %m[%c0] {in_bounds = [true]} : V4, M8
}"""
HOIST = "hoist_subsets(distinct_arguments=true)"


def test_the_marks_let_a_transfer_leave_its_loop():
    assert outline(checked(main(BODY), "hoist_subsets()")) == "for{transfer_read transfer_read addf transfer_write}"
    module = checked(main(BODY), HOIST)
    assert outline(module) == "transfer_read for{transfer_read addf} transfer_write"
    assert str(module).count("payload.apart_from") == 1


@pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile])
def test_arrays_that_overlap_are_refused(engine):
    kernel, memory = engine(scheduled(main(BODY), HOIST)), np.ones(16, np.float32)
    for other in (memory[:8], memory[7:15]):
        with pytest.raises(payload_ir.Error, match="overlaps arg"):
            kernel(memory[:8], other)
    kernel(memory[:8], memory[8:])
    assert memory.tolist() == [5] * 4 + [1] * 12


@pytest.mark.parametrize("use", ["call @main(%v, %v) : (M8, M8) -> ()", "%f = func.constant @main : (M8, M8) -> ()"])
def test_a_function_that_the_payload_may_pass_one_buffer_twice_is_not_marked(use):
    assert "apart_from" not in str(
        scheduled(main(BODY, others=f"func.func @caller(%v: M8) {{ {use}\nreturn }}"), HOIST)
    )
