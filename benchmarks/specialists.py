"""The fastest other ways that we know to run particular workloads, each given the workload's arguments."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from peers import Contender, OnOnnxRuntime, OnOpenBlas, under
from torch import Tensor

from workloads import corners, dequantize

Function = Callable[..., Tensor]


def fused_attention(_: Function, tensors: Sequence[Tensor], threads: int) -> dict[str, Contender]:
    batched = [tensor[None] for tensor in tensors]
    return {"PyTorch SDPA": lambda: F.scaled_dot_product_attention(*batched)[0]}


def integer_products(function: Function, tensors: Sequence[Tensor], threads: int) -> dict[str, Contender]:
    work = partial(function, *tensors)
    kinds = {"ONNX Runtime, u8s8": True, "ONNX Runtime, u8u8": False}
    return {name: under(OnOnnxRuntime(is_signed, threads), work) for name, is_signed in kinds.items()}


def widened(function: Function, tensors: Sequence[Tensor], threads: int) -> dict[str, Contender]:
    return {"OpenBLAS in f32": under(OnOpenBlas(), lambda: function(*(each.float() for each in tensors)).bfloat16())}


def dequantized_beforehand(_: Function, tensors: Sequence[Tensor], threads: int) -> dict[str, Contender]:
    x, weight = tensors[0], dequantize(*tensors[1:])
    return {"PyTorch in f32": lambda: x @ weight.T, "OpenBLAS in f32": lambda: x.numpy() @ weight.numpy().T}


def halide_corners(_: Function, tensors: Sequence[Tensor], threads: int) -> dict[str, Contender]:
    """Strips of 32 rows, in which both gradients slide down a few stored rows."""
    import halide

    os.environ["HL_NUM_THREADS"] = str(threads)
    (x, y, row), stages = map(halide.Var, "xyr"), []

    def stage(value: halide.Expr) -> halide.Func:
        stages.append(halide.Func())
        stages[-1][x, y] = value
        return stages[-1]

    image = halide.Buffer(tensors[0].numpy())
    response = stage(corners(image, lambda f, down, across: f[x + across, y + down], stage))
    response.split(y, y, row, 32).parallel(y).vectorize(x, 16)
    for gradient in stages[:-1]:
        gradient.store_at(response, y).compute_at(response, row).vectorize(x, 16)
    result = np.empty([size - 4 for size in tensors[0].shape], np.float32)

    def run() -> Tensor:
        response.realize(halide.Buffer(result))
        return torch.from_numpy(result)

    return {"Halide": run}


SPECIALISTS = {
    "attention": fused_attention,
    "matmul_int8": integer_products,
    "linear_int8": integer_products,
    "matmul_bf16": widened,
    "decode_int8": dequantized_beforehand,
    "harris": halide_corners,
}
