import pytest

from tests.support.scheduling import check, refusal

FLATTEN = 'flatten(match("linalg.add"), last=2)'


def shifted(first="[0, 0, 0]", strides="[1, 1, 1]", rows="4"):
    whole, part = f"tensor<{rows}x12x4xf32>", "tensor<2x5x4xf32>"
    return f"""func.func @main(%x: {whole}, %y: {part}) -> {part} {{
      %a = tensor.extract_slice %x{first} [2, 5, 4] {strides} : {whole} to {part}
      %b = tensor.extract_slice %x[1, 3, 0] [2, 5, 4] [1, 1, 1] : {whole} to {part}
      %r = linalg.add ins(%a, %b : {part}, {part}) outs(%y : {part}) -> {part}
      return %r : {part}
    }}"""


@pytest.mark.parametrize(
    ("payload", "reshapes"), [(shifted(), 2), (shifted(rows="?"), 2), (shifted("[0, 1, 0]", "[2, 2, 1]"), 3)]
)
def test_slices_of_whole_pixels_share_one_reshape(payload, reshapes):
    ops = list(check(payload, FLATTEN).walk())
    assert [op.result.shaped.shape for op in ops if op.name == "linalg.generic"] == [(2, 20)]
    assert sum(op.name == "tensor.collapse_shape" for op in ops) == reshapes


def test_more_loops_than_the_op_has_are_refused():
    assert "last 4 loops of `linalg.add` cannot be flattened" in refusal(shifted(), FLATTEN.replace("2", "4"))
