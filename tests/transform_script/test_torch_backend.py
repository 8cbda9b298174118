"""The backend of `torch.compile`."""

import pytest

import transform_script
from tests.support.pytorch import assert_same, torch

STRICT = {"fallback": False}


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, backend="transform_script", options=options)


@torch.no_grad()
def test_it_follows_sizes_and_weights_and_compiles_nothing_twice(monkeypatch):
    model = torch.nn.Linear(4, 3)
    fast = compiled(model, **STRICT)
    for rows in (2, 5, 7):
        model.weight.data.mul_(2)
        x = torch.randn(rows, 4)
        assert_same(fast(x), model(x))
    monkeypatch.delattr(transform_script, "suggest")
    assert_same(compiled(model, **STRICT)(x[:2]), model(x[:2]))


@torch.no_grad()
def test_the_fused_encoder_layer():
    model = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
    assert_same(compiled(model, **STRICT)(x, None, padding), model(x, None, padding))


def test_changes_in_place_and_views_of_results():
    def function(x):
        doubled = x.add_(1).T * 2
        return doubled[1:], doubled[:, 1]

    x, copy = torch.arange(6.0).view(2, 3), torch.arange(6.0).view(2, 3)
    assert_same([compiled(function, **STRICT)(x), x], [function(copy), copy])


def test_a_given_schedule_is_applied(tmp_path):
    (tmp_path / "bad.tfs").write_text('tile(match("linalg.generic"), sizes=[1, 2, 3])')
    with pytest.raises(Exception, match=r"bad\.tfs:1"):
        compiled(lambda x: x + 1, schedule=tmp_path / "bad.tfs", **STRICT)(torch.ones(4))
    with pytest.raises(Exception, match="there is no option `shedule`"):
        compiled(lambda x: x + 1, shedule="auto")(torch.ones(4))


def test_training_is_left_to_pytorch_with_one_warning():
    x = torch.ones(3, requires_grad=True)
    with pytest.warns(UserWarning, match="it needs gradients") as warnings:
        for function in (lambda x: x * 2, lambda x: x * 3):
            compiled(function)(x).sum().backward()
    assert sum("transform_script" in str(warning.message) for warning in warnings) == 1
    assert x.grad.tolist() == [5, 5, 5]
