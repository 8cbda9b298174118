"""Image pipelines from PyTorch are computed strip by strip, with no whole image between their stages."""

import pytest

import payload_ir
import transform_script
from tests.support.pytorch import assert_same, torch

F = torch.nn.functional
TAPS = torch.tensor([1.0, 4, 6, 4, 1]) / 16


def blur_by_convolutions(x):
    across = F.conv2d(F.pad(x, (2, 2, 2, 2), mode="reflect"), TAPS.view(1, 1, 1, 5))
    return x + 2 * (x - F.conv2d(across, TAPS.view(1, 1, 5, 1)))


def opening(x):
    return F.max_pool2d(-F.max_pool2d(-x, 3, 1, 1), 3, 1, 1)


def interleaved(x):
    x = F.pad(x, (0, 0, 1, 1, 1, 1))
    across = x[:, :-2] + x[:, 2:]
    return across[:-2] - across[1:-1] * across[2:]


@pytest.mark.parametrize(
    ("pipeline", "shape"),
    [(blur_by_convolutions, (1, 1, 301, 517)), (opening, (1, 1, 301, 517)), (interleaved, (301, 171, 3))],
)
def test_no_stage_is_stored_whole(pipeline, shape):
    module, image = payload_ir.from_torch(pipeline, torch.zeros(shape)), torch.randn(shape)
    module = transform_script.apply(module, transform_script.suggest(module, cpu="haswell"), cpu="haswell")
    kernel = payload_ir.compile(module, threads=1)
    assert kernel.flat.arena_bytes < image.nbytes / 2
    assert all(op.result.shaped.shape[-1] != 3 for op in module.walk() if op.name == "vector.transfer_read")
    assert_same(kernel(image), pipeline(image))
