"""Schedule `linear_gelu`, check its result, and time it beside the unscheduled payload and NumPy."""

import math
from pathlib import Path

import numpy as np
import threadpoolctl
from timing import keep_freed_memory, race

import payload_ir
import transform_script

ROOT = Path(__file__).parents[1]


def numpy_tanh_gelu(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """NumPy has no erf, so it is timed on the cheaper tanh form of GELU."""
    y = x @ weight.T + bias
    return 0.5 * y * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))


def main() -> None:
    keep_freed_memory()
    threadpoolctl.threadpool_limits(1)
    random = np.random.default_rng(0)
    x, weight, bias = (random.standard_normal(shape, np.float32) for shape in [(512, 768), (3072, 768), 3072])
    weight /= math.sqrt(768)

    schedule = ROOT / "schedules/linear_gelu.tfs"
    print(schedule.read_text())
    module = payload_ir.load(ROOT / "workloads/linear_gelu.mlir")
    plain = payload_ir.compile(module, threads=1)
    scheduled = payload_ir.compile(transform_script.apply(module, transform_script.load(schedule)), threads=1)

    y = x.astype(np.float64) @ weight.T + bias
    error = np.abs(scheduled(x, weight, bias) - 0.5 * y * (1 + np.vectorize(math.erf)(y / math.sqrt(2)))).max()
    if not error < 1e-4:
        raise SystemExit(f"the result is wrong by {error}")
    print(f"The result is right: it is within {error:.1e} of a float64 evaluation.\n\nOn one thread:")

    times = race({"unscheduled": lambda: plain(x, weight, bias)}, turns=1, calls=2) | race(
        {
            "NumPy": lambda: numpy_tanh_gelu(x, weight, bias),
            "NumPy, product only": lambda: x @ weight.T,
            "scheduled": lambda: scheduled(x, weight, bias),
        }
    )
    for name, milliseconds in times.items():
        print(f"  {name:20} {milliseconds:8.1f} ms {2 * x.size * len(weight) / milliseconds / 1e6:7.1f} GFLOP/s")


if __name__ == "__main__":
    main()
