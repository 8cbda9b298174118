"""A kernel is called as its model is, or refuses."""

import copy
import dataclasses

import numpy as np
import pytest

import payload_ir
from tests.support.pytorch import assert_same, check, kernel_of, torch

Dim = torch.export.Dim


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        return self.total.add_(x) * 2


class Through(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def refusal(call, *arguments, **keywords):
    with pytest.raises(payload_ir.Error) as caught:
        call(*arguments, **keywords)
    return caught.value.message


def test_arguments_and_results_keep_their_structure():
    def function(x, scale, extra=None, *, parts):
        return {
            "sum": x * scale + parts["a"][1],
            "best": x.max(0),
            "pair": Pair(x, None),
            "scale": scale,
            "shape": x.shape,
        }

    x, parts = torch.arange(3.0), {"a": [torch.zeros(3), torch.ones(3)]}
    module = payload_ir.from_torch(function, x, 2.0, kwargs={"extra": None, "parts": parts})
    kernel = payload_ir.compile(payload_ir.parse(str(module)))
    result = kernel(parts=parts, x=x)
    assert (result["sum"].tolist(), result["shape"]) == ([1, 3, 5], (3,))
    assert (result["best"].indices, result["pair"].second, result["scale"]) == (2, None, 2.0)
    assert isinstance(kernel(x.numpy(), 2.0, None, parts={"a": [x.numpy()] * 2})["sum"], np.ndarray)
    assert refusal(kernel, x, 3.0, parts=parts) == "`scale` was fixed as 2.0 at import, but got 3.0"
    assert refusal(kernel, x, 2.0, x, parts=parts) == "`extra` was fixed as None at import, but got a `Tensor`"
    assert refusal(kernel, x) == "`parts` is missing"
    assert refusal(kernel, x, x=x) == "`x` is given twice"
    assert refusal(kernel, x, parts=parts, mask=x) == "the model was imported without `mask`"
    assert refusal(kernel, x, parts={"b": x}) == "`parts` is not like its example"
    assert refusal(kernel, x.double(), parts=parts) == "`x` was imported as float32, but got float64"
    assert refusal(kernel, x.to("meta"), parts=parts).startswith("`x` cannot be read")


def test_one_example_given_twice():
    x = torch.zeros(2)
    assert kernel_of(lambda a, b: a - 2 * b, x, x)(x + 10, x + 1).tolist() == [8, 8]
    merged = torch.export.export(torch.nn.CosineSimilarity(0), (x, x))
    assert "one tensor for two arguments" in refusal(payload_ir.from_torch, merged)


def test_unsigned_arrays():
    result = kernel_of(lambda x: x // 2 + 100, torch.zeros(2, dtype=torch.uint8))(np.array([200, 7], np.uint8))
    assert (result.dtype, result.tolist()) == (np.uint8, [200, 103])


def test_an_argument_changed_in_place():
    kernel, x = kernel_of(lambda x, y: x.add_(1) * y, torch.zeros(2), torch.zeros(2)), torch.ones(2)
    assert (kernel(x, torch.full((2,), 3.0)).tolist(), x.tolist()) == ([6, 6], [2, 2])
    assert refusal(copy.copy(kernel), x, x) == "the model changes arg0, which overlaps arg1"


def test_state_lasts_until_it_is_reset_and_is_saved_as_it_began(tmp_path):
    model, x = Total(), torch.ones(3)
    kernel = kernel_of(torch.export.export(model, (x,)))
    assert [kernel(x)[0].item() for _ in range(3)] == [4, 6, 8]
    kernel.save(tmp_path / "total.kernel")
    kernel.reset()
    assert kernel(x)[0] == payload_ir.load_kernel(tmp_path / "total.kernel")(x)[0] == 4
    assert model.total.tolist() == [1, 1, 1]


def test_sizes_are_guarded():
    size = Dim("n", min=5, max=9)
    kernel = kernel_of(
        lambda x, y: x + y[::2], torch.ones(6), torch.ones(12), dynamic_shapes=({0: size}, {0: 2 * size})
    )
    assert kernel(torch.ones(5), torch.ones(10)).tolist() == [2] * 5
    assert "dimension 0 of `x` must be at least 5" in refusal(kernel, torch.ones(3), torch.ones(6))
    assert "dimension 0 of `x` must be at most 9" in refusal(kernel, torch.ones(10), torch.ones(20))
    assert "dimension 0 of `y` must equal" in refusal(kernel, torch.ones(5), torch.ones(12))
    even = kernel_of(lambda x: x if x.shape[0] % 2 else -x, torch.ones(4), dynamic_shapes=({0: Dim.AUTO},))
    assert even(torch.ones(6))[0] == -1
    assert "was exported for sizes with" in refusal(even, torch.ones(5))


def test_borrowed_weights(monkeypatch):
    model, x = torch.nn.Linear(3, 2).requires_grad_(False), torch.ones(1, 3)
    copied, wanted = payload_ir.from_torch(model, x), model(x)
    monkeypatch.setattr("payload_ir.importers.pytorch.weights._MOST_COPIED_BYTES", 0)
    borrowed = payload_ir.from_torch(model, x)
    kernel = payload_ir.compile(borrowed)
    model.bias.data.add_(1)  # which PyTorch does not count as a change
    assert_same([kernel(x), payload_ir.compile(copied)(x)], [wanted, wanted])
    assert "`bias` has changed" in refusal(payload_ir.compile, borrowed)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.fft.rfft, "`aten._fft_r2c` (of `fft_rfft`) in the layer `1`: it works on complex64"),
        (lambda x: x.view(2, 2).inverse(), "in the layer `1`: it has side effects"),
        (torch.rand_like, "in the layer `1`: it draws random numbers"),
        (torch.special.i1, "`aten.special_i1` in the layer `1`: it has no lowering"),
        (lambda x: x if x.sum() > 0 else -x, "PyTorch cannot export this model"),
    ],
)
def test_what_cannot_be_imported_is_named(function, message):
    model = torch.nn.Sequential(torch.nn.ReLU(), Through(function))
    assert message in refusal(payload_ir.from_torch, model, torch.ones(4))


def test_another_op_goes_to_torch_mlir_for_a_limited_time(monkeypatch):
    model, x = torch.nn.Bilinear(3, 3, 2), torch.randn(2, 3)
    check(model, x, x + 1)
    monkeypatch.setattr("payload_ir.importers.torch_mlir_opt.TIME_LIMIT", 0)
    assert "did not finish" in refusal(payload_ir.from_torch, model, x, x)


def test_a_damaged_description_is_refused():
    text = "func.func @main() attributes {payload.model = {result = 3}} { return }"
    assert refusal(payload_ir.compile, payload_ir.parse(text)) == "the attribute `payload.model` is damaged"
