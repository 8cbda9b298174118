"""A script may end by converting to the LLVM dialect, which our back end does by itself."""

import pytest

import payload_ir
from tests.support.scheduling import count
from tests.support.scripts import applied, embedded

CONVERSIONS = """transform.apply_conversion_patterns to %root {
  transform.apply_conversion_patterns.dialect_to_llvm "arith"
  transform.apply_conversion_patterns.vector.vector_to_llvm {reassociate_fp_reductions = true}
} with type_converter {
  transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter {index_bitwidth = 64}
} {legal_dialects = ["llvm"], partial_conversion} : !op
transform.apply_conversion_patterns to %root {
  transform.apply_conversion_patterns.scf.scf_to_control_flow
} : !op"""


def test_conversions_to_llvm_are_left_to_the_back_end(capsys):
    text = str(embedded(CONVERSIONS))
    assert "with type_converter {" in text and str(payload_ir.parse(text)) == text
    assert count(applied(CONVERSIONS), "linalg.matmul") == 1
    assert "lowers by itself: apply_conversion_patterns" in capsys.readouterr().err


@pytest.mark.parametrize("other", ["transform.apply_conversion_patterns.gpu.gpu_to_nvvm", "transform.print"])
def test_any_other_op_among_conversions_is_refused(other):
    with pytest.raises(payload_ir.Error, match=f"`{other}` is not supported"):
        applied(f"transform.apply_conversion_patterns to %root {{\n{other}\n}} : !op")
