import ml_dtypes
import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate

PAYLOAD = """
func.func @main(%x: tensor<4xbf16>, %y: memref<4xbf16>) -> tensor<4xbf16> {
  %c1 = arith.constant 1 : index
  %twice = arith.addf %x, %x : tensor<4xbf16>
  %one = tensor.extract %twice[%c1] : tensor<4xbf16>
  memref.store %one, %y[%c1] : memref<4xbf16>
  return %twice : tensor<4xbf16>
}"""


@pytest.fixture(scope="module", params=[evaluate.prepare, payload_ir.compile], ids=["reference", "native"])
def kernel(request):
    return request.param(payload_ir.parse(PAYLOAD))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("step", [1, 2])
def test_bf16_comes_back_as_it_was_given(kernel, dtype, step):
    x, y = (np.arange(4 * step).astype(dtype)[::step] for _ in range(2))
    result = kernel(x, y)
    assert result.dtype == dtype
    assert result.tolist() == [0, 2 * step, 4 * step, 6 * step]
    assert y.tolist() == [0, 2 * step, 2 * step, 3 * step]


def test_torch_tensors_give_torch_tensors(kernel):
    torch = pytest.importorskip("torch")
    x, y = torch.arange(4).bfloat16(), torch.zeros(4).bfloat16()
    torch.testing.assert_close(kernel(x, y), 2 * x)
    assert y.tolist() == [0, 2, 0, 0]
    with pytest.raises(payload_ir.Error, match="cannot be read"):
        kernel(x.to("meta"), y)
