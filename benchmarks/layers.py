"""Time layers for which no schedule is shipped, under their suggested schedules, beside PyTorch."""

import argparse
import statistics

import numpy as np
import torch
import torch.nn.functional as F
from peers import limit_threads, torch_peers
from timing import keep_freed_memory, race

import payload_ir
import transform_script


def rms_norm(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def causal_attention(q, k, v):
    later = torch.arange(q.shape[-2])[:, None] < torch.arange(q.shape[-2])
    return (q @ k.transpose(-2, -1) / 8).masked_fill(later, -torch.inf).softmax(-1) @ v


LAYERS = {
    "batched product": (torch.matmul, (16, 200, 96), (16, 96, 200)),
    "one row": (F.linear, (1, 2048), (2048, 2048)),
    "skinny product": (F.linear, (8, 1024), (4096, 1024), (4096,)),
    "tall product": (torch.matmul, (8192, 128), (128, 40)),
    "deep product": (torch.matmul, (96, 8192), (8192, 96)),
    "odd linear": (lambda x, w, b: F.linear(x, w, b).relu(), (301, 517), (1031, 517), (1031,)),
    "gated MLP": (
        lambda x, g, u, d: F.linear(F.silu(F.linear(x, g)) * F.linear(x, u), d),
        (256, 512),
        (1376, 512),
        (1376, 512),
        (512, 1376),
    ),
    "RMS norm": (rms_norm, (2048, 1024), (1024,)),
    "log softmax": (lambda x: x.log_softmax(-1), (1000, 3001)),
    "short softmax": (lambda x: x.softmax(-1), (8, 12, 128, 77)),
    "group norm": (lambda x, w, b: F.silu(F.group_norm(x, 8, w, b)), (4, 64, 56, 56), (64,), (64,)),
    "column sums": (lambda x: x.sum(0), (2048, 2048)),
    "transpose and add": (lambda x, y: x.T + y, (1500, 1000), (1000, 1500)),
    "causal attention": (causal_attention, *[(2, 8, 256, 64)] * 3),
    "strided conv": (lambda x, w, b: F.conv2d(x, w, b, 2, 1).relu(), (1, 64, 56, 56), (128, 64, 3, 3), (128,)),
    "stem conv": (lambda x, w: F.conv2d(x, w, None, 2, 3), (1, 3, 224, 224), (64, 3, 7, 7)),
    "deep conv": (lambda x, w: F.conv2d(x, w, None, 1, 1), (1, 256, 14, 14), (256, 256, 3, 3)),
    "dilated conv": (lambda x, w: F.conv2d(x, w, None, 1, 2, 2), (2, 32, 45, 45), (48, 32, 3, 3)),
    "pointwise conv": (lambda x, w, b: F.conv2d(x, w, b), (1, 128, 28, 28), (256, 128, 1, 1), (256,)),
    "depthwise conv": (lambda x, w, b: F.conv2d(x, w, b, 1, 1, 1, 96).relu(), (1, 96, 56, 56), (96, 1, 3, 3), (96,)),
    "strided depthwise": (lambda x, w: F.conv2d(x, w, None, 2, 1, 1, 96), (1, 96, 112, 112), (96, 1, 3, 3)),
    "max pool": (lambda x: F.max_pool2d(x, 3, 2, 1), (1, 64, 112, 112)),
}


def measure(name: str, threads: int) -> tuple[float, dict[str, float]]:
    function, *shapes = LAYERS[name]
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) / (16 if place else 1) for place, shape in enumerate(shapes)]
    module = payload_ir.from_torch(function, *map(torch.from_numpy, arrays))
    kernel = payload_ir.compile(transform_script.apply(module, transform_script.suggest(module)), threads=threads)
    peers = torch_peers(function, arrays)
    np.testing.assert_allclose(kernel(*arrays), peers["PyTorch"]().numpy(), rtol=1e-3, atol=1e-3)
    times = race(peers | {"ours": lambda: kernel(*arrays)})
    return times.pop("ours"), times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LAYERS))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    keep_freed_memory()
    limit_threads(options.threads)
    print("| Layer | Best peer | Its ms | Our ms | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    ratios = []
    for name in options.names:
        ours, peers = measure(name, options.threads)
        best = min(peers, key=peers.get)
        ratios.append(peers[best] / ours)
        print(f"| {name} | {best} | {peers[best]:.2f} | {ours:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
