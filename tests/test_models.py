"""Exported models give PyTorch's results, as they are and under their suggested schedules."""

from pathlib import Path

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate

MODELS = sorted((Path(__file__).parent / "data/models").glob("*.mlir"))
TOLERANCES = {"transformer_block": 1e-4}  # torch-mlir rounds a constant of the tanh form of GELU


def assert_pytorchs_results(kernel, path):
    with np.load(path.with_suffix(".npz")) as stored:
        arguments, wanted = (
            [stored[key] for key in sorted(stored) if key.startswith(kind)] for kind in ("arg", "result")
        )
    tolerance = TOLERANCES.get(path.stem, 2e-5)
    for actual, result in zip(kernel.signature.observe(kernel, arguments), wanted, strict=True):
        np.testing.assert_allclose(actual, result, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile], ids=["reference", "native"])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_unscheduled(path, engine):
    assert_pytorchs_results(engine(payload_ir.load(path)), path)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_suggested(path):
    module = payload_ir.load(path)
    scheduled = transform_script.apply(module, transform_script.suggest(module))
    assert "vector." in str(scheduled)
    assert_pytorchs_results(payload_ir.compile(scheduled, threads=2), path)


def test_from_torch():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch_mlir")

    class Shifted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(7, 5)
            self.register_buffer("shift", torch.arange(5.0), persistent=False)

        def forward(self, x):
            return self.linear(x).relu() + self.shift

    torch.manual_seed(0)
    model, x = Shifted().eval(), torch.randn(3, 7)
    kernel = payload_ir.compile(payload_ir.from_torch(model, x))
    np.testing.assert_allclose(kernel(x.numpy()), model(x).detach().numpy(), rtol=1e-5, atol=1e-5)
    assert "shift" not in model.state_dict()
    summed = payload_ir.from_torch(torch.sum, x, dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert payload_ir.compile(summed)(np.ones((5, 7), np.float32)) == 35
