"""The other ways to run a workload: PyTorch, PyTorch on OpenBLAS, torch.compile, IREE and ONNX Runtime."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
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
    """Sends f32 matrix products to NumPy, whose OpenBLAS is faster than PyTorch's library on some processors."""

    was_used = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if not (function is F.linear or "matmul" in function.__name__) or args[0].dtype != torch.float32:
            return function(*args, **kwargs or {})
        self.was_used = True
        x, weight, *bias = args
        y = torch.from_numpy(np.matmul(x.numpy(), weight.numpy().T if function is F.linear else weight.numpy()))
        return y.add_(*bias) if bias else y


class OnOnnxRuntime(torch.overrides.TorchFunctionMode):
    """Sends int8 products to ONNX Runtime. With signed weights it saturates, unless the processor has VNNI."""

    def __init__(self, is_signed: bool, threads: int) -> None:
        super().__init__()
        weights, zero = ("int8", 0) if is_signed else ("uint8", 128)
        model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 17]>
            product (uint8[M, K] a, {weights}[K, N] b) => (int32[M, N] c)
            <uint8 za = {{128}}, {weights} zb = {{{zero}}}>
            {{ c = MatMulInteger(a, b, za, zb) }}""")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session, self.is_signed = onnxruntime.InferenceSession(model.SerializeToString(), options), is_signed

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not torch._int_mm:
            return function(*args, **kwargs or {})
        a, b = (tensor.numpy() for tensor in args)
        given = {"a": a.view(np.uint8) ^ 128, "b": b if self.is_signed else b.view(np.uint8) ^ 128}
        return torch.from_numpy(self.session.run(None, given)[0])


def under(mode: torch.overrides.TorchFunctionMode, work: Contender) -> Contender:
    def run() -> object:
        with mode:
            return work()

    return run


def torch_peers(function: Callable[..., torch.Tensor], arrays: Sequence[object]) -> dict[str, Contender]:
    """OpenBLAS is among them only if the function has a product for it."""
    tensors, openblas = list(map(torch.as_tensor, arrays)), OnOpenBlas()
    torch.compiler.reset()
    eager, compiled = (partial(each, *tensors) for each in (function, torch.compile(function, dynamic=False)))
    under(openblas, eager)()
    return {"PyTorch": eager, "torch.compile": compiled} | (
        {"OpenBLAS": under(openblas, eager)} if openblas.was_used else {}
    )


def iree_peer(payload: Path, arrays: Sequence[np.ndarray], threads: int) -> Contender:
    flatbuffer = compiler.compile_str(payload.read_text(), target_backends=["llvm-cpu"], extra_args=IREE_FLAGS)
    module = runtime.load_vm_flatbuffer(flatbuffer, driver="local-task" if threads > 1 else "local-sync")
    device = module._context.config.device
    resident = [runtime.asdevicearray(device, array) for array in arrays]
    return lambda: module.main(*resident)
