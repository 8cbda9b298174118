"""The shipped and the suggested schedule of each workload give its results, as NumPy computes them in float64."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import payload_ir
import transform_script
from payload_ir.core.types import byte_size, element_of
from payload_ir.native.targets import named

ROOT = Path(__file__).parents[1]


def linear_gelu(x, weight, bias):
    y = x @ weight.T + bias
    return y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def conv_relu(x, weight, bias):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
    return np.maximum(np.einsum("nchwij,fcij->nfhw", windows, weight, optimize=True) + bias[:, None, None], 0)


def harris(image):
    weights = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    across, down = (np.einsum("hwij,ij->hw", sliding_window_view(image, (3, 3)), w) for w in (weights, weights.T))
    a, b, c = (sliding_window_view(p, (3, 3)).sum((2, 3)) for p in (across * across, down * down, across * down))
    return a * b - c * c - (a + b) ** 2 / 16


WORKLOADS = {
    "matmul_1024": np.matmul,
    "matmul_ragged": np.matmul,
    "linear_gelu": linear_gelu,
    "ffn": lambda x, w1, b1, w2, b2: x + linear_gelu(x, w1, b1) @ w2.T + b2,
    "softmax": softmax,
    "layernorm": lambda x, w, b: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b,
    "attention": lambda q, k, v: softmax(q @ k.transpose(0, 2, 1) / 8) @ v,
    "conv_relu": conv_relu,
    "blur": lambda image: sliding_window_view(image, (3, 3)).mean((2, 3)),
    "harris": harris,
}


def load(name):
    return payload_ir.load(ROOT / f"workloads/{name}.mlir")


def shipped(name):
    (path,) = (ROOT / "schedules").glob(f"{name}.*")
    assert len(path.read_text().splitlines()) < 40
    return transform_script.load(path)


@cache
def example(name):
    random, (function,) = np.random.default_rng(0), (op for op in load(name).walk() if op.name == "func.func")
    arguments = [random.standard_normal(value.type.shape, np.float32) for value in function.body.arguments]
    arguments[1:] = [array / math.sqrt(array.shape[-1]) for array in arguments[1:]]
    return arguments, WORKLOADS[name](*(array.astype(np.float64) for array in arguments))


@pytest.mark.parametrize("kind", ["shipped", "shipped for AVX2", "suggested"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_results(name, kind):
    module, cpu = load(name), "haswell" if "AVX2" in kind else None
    if cpu and named(None).vector_bytes < 32:
        pytest.skip("this processor has no AVX2")
    schedule = transform_script.suggest(module) if kind == "suggested" else shipped(name)
    kernel = payload_ir.compile(transform_script.apply(module, schedule, cpu=cpu), threads=2, cpu=cpu)
    arguments, wanted = example(name)
    np.testing.assert_allclose(kernel(*arguments), wanted, rtol=1e-4, atol=0 if name == "softmax" else 1e-4)


def test_winograd_stays_within_its_tolerance():
    random, shapes = np.random.default_rng(0), [(1, 128, 56, 56), (128, 128, 3, 3), (128,)]
    x, weight, bias = (random.standard_normal(shape, np.float32) for shape in shapes)
    weight /= math.sqrt(weight[0].size)
    module = transform_script.apply(load("conv_deep"), shipped("conv_deep"))
    assert [op.name for op in module.walk() if op.name.startswith("linalg.")] == []
    wanted = conv_relu(x.astype(np.float64), weight, bias)
    np.testing.assert_allclose(payload_ir.compile(module, threads=2)(x, weight, bias), wanted, rtol=0, atol=2e-4)


@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512", "neoverse-n1"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_nothing_stays_scalar_and_no_fused_tensor_is_stored(name, cpu):
    module = transform_script.apply(load(name), shipped(name), cpu=cpu)
    assert [op.name for op in module.walk() if op.name.startswith("linalg.")] == []
    buffers = transform_script.apply(module, transform_script.parse("bufferize()"))
    types = [op.result.type for op in buffers.walk() if op.name in ("memref.alloc", "memref.alloca")]
    large = [type for type in types if type.is_static and type.count * byte_size(element_of(type)) >= 1 << 19]
    whole = [type.shape for type in large if type.rank == example(name)[1].ndim]
    assert whole == [(512, 3072)] * (name == "ffn") + [example(name)[1].shape]
