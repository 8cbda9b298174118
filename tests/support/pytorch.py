"""Comparing imported functions with eager PyTorch. A test module that imports this is skipped without PyTorch."""

import pytest

import payload_ir
import transform_script

torch = pytest.importorskip("torch")
pytree = pytest.importorskip("torch.utils._pytree")

TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def kernel_of(model, *examples, scheduled=False, **options):
    module = payload_ir.from_torch(model, *examples, **options)
    return payload_ir.compile(transform_script.apply(module, transform_script.suggest(module)) if scheduled else module)


def assert_same(got, wanted, what=""):
    """Integers exactly. Floats to a few units in the last place, of each element or of a typical one."""
    for actual, expected in zip(pytree.tree_leaves(got), pytree.tree_leaves(wanted), strict=True):
        tolerance = scale = 0
        if isinstance(expected, torch.Tensor) and expected.is_floating_point() and expected.numel():
            tolerance, scale = TOLERANCES[expected.dtype], expected.double().nan_to_num(0, 0, 0).abs().mean().item()
        torch.testing.assert_close(
            actual, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True, msg=lambda text: f"{what}: {text}"
        )


@torch.no_grad()
def check(model, *arguments, scheduled=False, **keywords):
    kernel = kernel_of(model, *arguments, kwargs=keywords, scheduled=scheduled)
    assert_same(kernel(*arguments, **keywords), model(*arguments, **keywords))
