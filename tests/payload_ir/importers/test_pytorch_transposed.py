"""Transposed convolutions multiply no zeros."""

import pytest

import payload_ir
import transform_script
from tests.support.pytorch import assert_same, check, kernel_of, torch

F, nn = torch.nn.functional, torch.nn
LAYERS = {
    "doubling": (lambda: nn.ConvTranspose2d(5, 6, 4, 2, 1), (2, 5, 7, 9)),
    "strips": (lambda: nn.Sequential(nn.ConvTranspose2d(3, 4, 3, 2, 1, 1), nn.ReLU()), (1, 3, 37, 70)),
    "no overlap, no bias": (lambda: nn.ConvTranspose2d(4, 3, 2, 2, bias=False), (1, 4, 5, 5)),
    "groups": (lambda: nn.ConvTranspose1d(6, 4, 5, 3, 4, 2, groups=2), (2, 6, 11)),
    "depthwise": (lambda: nn.ConvTranspose3d(2, 2, (1, 3, 2), (2, 1, 3), (0, 1, 0), groups=2), (1, 2, 3, 4, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_under_suggest(name):
    torch.manual_seed(0)
    layer, shape = LAYERS[name]
    check(layer().eval(), torch.randn(shape), scheduled=True)


def test_an_infinite_weight_spoils_only_its_own_results():
    x, weights = torch.rand(1, 2, 4, 4) + 1, torch.ones(2, 3, 3, 3)
    weights[0, 1, 0, 2] = torch.inf
    got = kernel_of(lambda x, w: F.conv_transpose2d(x, w, stride=2), x, weights)(x, weights)
    assert not got.isnan().any() and got.isinf().sum() == 16 and got[0, 1, 0:8:2, 2::2].isinf().all()


@torch.no_grad()
def test_dynamic_sizes():
    layer, free = nn.ConvTranspose2d(3, 2, 3, 2, 1, 1).eval(), torch.export.Dim.DYNAMIC
    module = payload_ir.from_torch(layer, torch.randn(2, 3, 5, 6), dynamic_shapes=[{0: free, 2: free, 3: free}])
    x = torch.randn(3, 3, 9, 4)
    assert_same(payload_ir.compile(module)(x), layer(x))
    schedule = transform_script.suggest(module)
    assert "pack_operand(" in str(schedule) and "Left alone" not in str(schedule)
    assert_same(payload_ir.compile(transform_script.apply(module, schedule))(x), layer(x))
