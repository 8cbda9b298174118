"""The other ways to run a workload: PyTorch, PyTorch on OpenBLAS, torch.compile and IREE."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import threadpoolctl
import torch
import torch.nn.functional as F
from iree import compiler, runtime

Contender = Callable[[], object]
IREE_FLAGS = ["--iree-opt-level=O3", "--iree-opt-data-tiling", "--iree-llvmcpu-target-cpu=host"]


def limit_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)


class OnOpenBlas(torch.overrides.TorchFunctionMode):
    """Sends matrix products to NumPy, whose OpenBLAS is faster than PyTorch's library on some processors."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is F.linear:
            x, weight, *bias = args
            y = torch.from_numpy(np.matmul(x.numpy(), weight.numpy().T))
            return y.add_(*bias) if bias else y
        if "matmul" in function.__name__:
            return torch.from_numpy(np.matmul(*(tensor.numpy() for tensor in args)))
        return function(*args, **kwargs or {})


def torch_peers(function: Callable[..., torch.Tensor], arrays: Sequence[np.ndarray]) -> dict[str, Contender]:
    tensors = list(map(torch.from_numpy, arrays))

    def on_openblas() -> object:
        with OnOpenBlas():
            return function(*tensors)

    torch.compiler.reset()
    compiled = torch.compile(function, dynamic=False)
    return {"PyTorch": lambda: function(*tensors), "OpenBLAS": on_openblas, "torch.compile": lambda: compiled(*tensors)}


def fused_attention(arrays: Sequence[np.ndarray]) -> Contender:
    batched = [torch.from_numpy(array).unsqueeze(0) for array in arrays]
    return lambda: F.scaled_dot_product_attention(*batched)


def iree_peer(payload: Path, arrays: Sequence[np.ndarray], threads: int) -> Contender:
    flatbuffer = compiler.compile_str(payload.read_text(), target_backends=["llvm-cpu"], extra_args=IREE_FLAGS)
    module = runtime.load_vm_flatbuffer(flatbuffer, driver="local-task" if threads > 1 else "local-sync")
    device = module._context.config.device
    resident = [runtime.asdevicearray(device, array) for array in arrays]
    return lambda: module.main(*resident)
