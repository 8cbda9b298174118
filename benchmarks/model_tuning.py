"""Tune ResNet-50 from its suggested schedule: the candidates that each distinct layer gets, and the gain.

The gain is the tuner's own last step, in which both schedules are compiled whole, checked and timed in turns.
"""

import argparse
import sys
import time

import payload_ir
import transform_script
from payload_ir.core.ir import Operation

LEAST_SHARE, LEAST_CANDIDATES = 0.02, 10


def resnet_50() -> Operation:
    """With random weights, which take as long as trained ones."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.ResNetModel(transformers.ResNetConfig()).eval().requires_grad_(False)
    return payload_ir.from_torch(model, torch.randn(1, 3, 224, 224))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("payload", nargs="?", help="another model, as .mlir or .onnx")
    parser.add_argument("--timeout", type=float, default=300, help="seconds, for suggesting and tuning")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    module = payload_ir.load(options.payload) if options.payload else resnet_50()

    started = time.monotonic()
    schedule = transform_script.suggest(module)
    left = max(1, options.timeout - (time.monotonic() - started))
    result = transform_script.tune(module, schedule, trials=10_000, timeout=left, threads=options.threads)
    seconds = time.monotonic() - started

    print("| Share | Candidates | Chosen |\n| ---: | ---: | --- |")
    for part in sorted(result.parts, key=lambda part: -part.share):
        chosen = ", ".join(f"{name} {result.choices[name]}" for name in part.choices)
        print(f"| {part.share:.1%} | {part.measured} | {chosen} |")
    print(f"| {1 - sum(part.share for part in result.parts):.1%} | | Nests that have no params |\n")
    large = [part.measured for part in result.parts if part.share >= LEAST_SHARE]
    print(f"{len(result.trials)} trials in {seconds:.0f} s, on {options.threads} thread(s) of {result.cpu}.")
    print(f"The {len(large)} layers that take {LEAST_SHARE:.0%} or more had at least {min(large)} candidates each.")
    print(f"Whole and in turns: {result.written * 1e3:.1f} ms as suggested, {result.best * 1e3:.1f} ms tuned, ", end="")
    print(f"a gain of {result.gain:.3f}.")
    sys.exit(min(large) < LEAST_CANDIDATES)


if __name__ == "__main__":
    main()
