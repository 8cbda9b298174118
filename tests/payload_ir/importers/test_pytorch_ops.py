"""Imported ops give PyTorch's results on every dtype, with NaN, infinities and empty sizes.

The suite tries each family on float32, and a few random functions. `PROPERTY_CASES` raises their number and, above its
default, tries each family on every dtype.
"""

import os
import random

import pytest

from tests.support.pytorch import assert_same, check, kernel_of, torch
from tests.support.pytorch_ops import DTYPES, FAMILIES, accepted, expressions, function_of, operands, sample

CASES = int(os.environ.get("PROPERTY_CASES", 200))
SHARE = 1 if CASES > 200 else 5
"""One expression in this many is tried."""

STEPS = """
    ({} + y); ({} * y); ({} - 1); ({} // 3); ({} % 5); {}.abs(); {}.clamp(0, 3); {}.maximum(y); ({} > y); ({} != 0); (~{})
    {}.where(y > 0, y); {}.float(); {}.double(); {}.sign(); {}.flip(-1); {}.amax(-1, keepdim=True); {}.cummax(0).values
    {}.argmin(0, keepdim=True); {}.any(-1, keepdim=True); {}.sort(stable=True).indices; {}.roll(1, 0); {}.isnan()
    {}.tril(); torch.cat([{}, y], 0)[::2]; {}.mT.reshape(y.shape); ({} > 0).sum(0, keepdim=True); ({} < 1).cumsum(-1)"""


def assert_each_is_the_same(texts, named, **options):
    function = function_of(texts)
    results = kernel_of(function, kwargs=named, **options)(**named)
    for text, got, wanted in zip(texts, results, function(**named), strict=True):
        assert_same(got, wanted, text)


@pytest.mark.parametrize("dtype", DTYPES if CASES > 200 else DTYPES[:1], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, dtype):
    named = operands(dtype, seed=0)
    texts = accepted(expressions(family)[SHARE // 2 :: SHARE], named)
    assert texts or dtype != torch.float32
    if texts:
        assert_each_is_the_same(texts, named)


@pytest.mark.parametrize("seed", range(CASES // 20))
def test_random_functions(seed):
    """Their steps do not round, or round once, so that no difference can grow."""
    choices, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    steps = [step.strip() for line in STEPS.splitlines() for step in line.split(";") if step.strip()]
    shape = [choices.choice([0, 1, 1, 2, 3, 3, 5, 5, 17]) for _ in range(choices.randint(2, 3))]
    dtypes = DTYPES[seed % len(DTYPES)], choices.choice(DTYPES)
    named = {name: sample(shape, dtype, generator) for name, dtype in zip("xy", dtypes, strict=True)}
    texts = ["x"]
    while len(texts) < 8:
        texts += accepted([choices.choice(steps).format(choices.choice(texts[-3:]))], named)
    assert_each_is_the_same(texts, named, scheduled=seed % 2)


def test_what_torch_mlir_gets_wrong():
    def function(large, odd, ones, image):
        gelu = torch.nn.functional.gelu(image / 100 - 1, approximate="tanh")
        return large // 3, odd.clamp(-1, 2), odd.argmax(0), ones.mean(-1), (image + 100).amax(), gelu

    arguments = torch.tensor([2**60 + 7, -7]), torch.tensor([1.0, 5.0, torch.nan]), torch.ones(4096).bfloat16()
    check(function, *arguments, torch.arange(0, 255, 9, dtype=torch.uint8))


def test_a_long_sum_keeps_its_digits():
    check(torch.sum, torch.full((1 << 20,), 0.1))


def test_the_mean_beside_a_variance_is_nan_after_an_infinity():
    x = torch.tensor([[torch.inf, 1, 2], [1, 2, 4], [1, 2, -torch.inf]])
    check(lambda x: (torch.var_mean(x, 1), torch.std_mean(x, 0), torch.var_mean(x[1:]), torch.var_mean(x[:2])), x)


def test_counts_and_windows():
    check(lambda x, n: (x.repeat_interleave(n), torch.hamming_window(3) * x), torch.randn(3), torch.tensor([2, 0, 3]))


@pytest.mark.filterwarnings("ignore:index_reduce")
def test_what_torch_mlir_lacks():
    texts = """x.lgamma(); x.digamma(); (x / 2.5).erfinv(); x.nextafter(y); rows.bincount(finite[0, :3], 2)
        finite.round().unique(return_inverse=True, return_counts=True); x.index_reduce(0, rows, y[:3], "amax")
        F.interpolate(x[None, None], (3, 7), mode="bicubic", antialias=True)"""
    assert_each_is_the_same(texts.replace("\n", ";").split(";"), operands(torch.float32, seed=0))


def test_recurrent_layers():
    torch.manual_seed(0)
    check(torch.nn.LSTM(3, 4, bidirectional=True).eval(), torch.randn(2, 1, 3))


def test_a_branch_on_data():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.cumsum(0), lambda x: x * 2, (x,))

    kernel = kernel_of(function, torch.ones(3))
    assert [kernel(torch.full((3,), sign)).tolist() for sign in (1.0, -1.0)] == [[1, 2, 3], [-2, -2, -2]]


def test_dynamic_sizes():
    texts = """x.reshape(-1, 2); x.flatten().view(x.shape[1], -1); x[1:, -3:]; x[-1]; x.mean(1); x.sort().values; x @ x.T
        F.pad(x, (1, -1)); torch.cat([x, x], 1); x.repeat(2, 1); x / x.shape[0] ** 0.5; x.shape[1] * 2; x.softmax(0)"""
    function = function_of([text.strip() for line in texts.splitlines() for text in line.split(";")])
    sizes = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
    kernel = kernel_of(function, kwargs={"x": torch.randn(4, 6)}, dynamic_shapes={"x": sizes})
    for shape in ((3, 8), (7, 10)):
        x = torch.randn(shape)
        assert_same(kernel(x=x), function(x=x))
