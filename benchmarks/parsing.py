"""Read, verify and print a large payload, beside `mlir-opt` on the same file.

    python benchmarks/parsing.py [--ops 100000] [--mlir-opt mlir-opt-22]

Each runs as a process of its own, start-up included. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MOST_TIMES_SLOWER = 8
MOST_MEGABYTES = 400

HEADER = """
#same = affine_map<(d0, d1) -> (d0, d1)>
#row = affine_map<(d0, d1) -> (d1)>
#edge = affine_map<(d0) -> (8, 60 - d0)>
"""
# A tiled layer, as a schedule leaves it: ops on tensors, index arithmetic, and regions.
LAYER = """
  %empty{n} = tensor.empty() : tensor<60x64xf32>
  %zeros{n} = linalg.fill ins(%zero : f32) outs(%empty{n} : tensor<60x64xf32>) -> tensor<60x64xf32>
  %product{n} = scf.for %i = %c0 to %c60 step %c8 iter_args(%out = %zeros{n}) -> (tensor<60x64xf32>) {{
    %rows = affine.min #edge(%i)
    %a = tensor.extract_slice %x{n}[%i, 0] [%rows, 64] [1, 1] : tensor<60x64xf32> to tensor<?x64xf32>
    %c = tensor.extract_slice %out[%i, 0] [%rows, 64] [1, 1] : tensor<60x64xf32> to tensor<?x64xf32>
    %tile = linalg.matmul ins(%a, %w : tensor<?x64xf32>, tensor<64x64xf32>)
                          outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
    %whole = tensor.insert_slice %tile into %out[%i, 0] [%rows, 64] [1, 1] : tensor<?x64xf32> into tensor<60x64xf32>
    scf.yield %whole : tensor<60x64xf32>
  }}
  %scale{n} = arith.constant {n}.5 : f32
  %x{next} = linalg.generic {{indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}}
      ins(%product{n}, %bias : tensor<60x64xf32>, tensor<64xf32>) outs(%empty{n} : tensor<60x64xf32>) {{
  ^bb0(%p: f32, %b: f32, %old: f32):
    %sum = arith.addf %p, %b : f32
    %scaled = arith.mulf %sum, %scale{n} : f32
    %negated = arith.negf %scaled : f32
    %power = math.exp %negated : f32
    %below = arith.addf %power, %one : f32
    %sigmoid = arith.divf %one, %below : f32
    %positive = arith.cmpf ogt, %sum, %zero : f32
    %y = arith.select %positive, %sum, %sigmoid : f32
    linalg.yield %y : f32
  }} -> tensor<60x64xf32>
"""
FUNCTION = """
func.func @f{number}(%x0: tensor<60x64xf32>, %w: tensor<64x64xf32>, %bias: tensor<64xf32>) -> tensor<60x64xf32> {{
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c60 = arith.constant 60 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  {layers}
  return %x{last} : tensor<60x64xf32>
}}
"""
OPS_PER_LAYER = 20  # as written; the bodies that named linalg ops imply come on top
LAYERS_PER_FUNCTION = 50


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def payload(ops: int) -> str:
    layers = "".join(LAYER.format(n=n, next=n + 1) for n in range(LAYERS_PER_FUNCTION))
    functions = range(max(1, ops // (OPS_PER_LAYER * LAYERS_PER_FUNCTION)))
    return HEADER + "".join(FUNCTION.format(number=i, layers=layers, last=LAYERS_PER_FUNCTION) for i in functions)


def cost_of(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--mlir-opt", default="mlir-opt-22")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.mlir")
        path.write_text(payload(options.ops))
        print(f"{options.ops:,} ops, {path.stat().st_size / 1e6:.1f} MB of text")
        commands = [sys.executable, "-m", "transform_script", "apply", str(path)], [options.mlir_opt, str(path)]
        rounds = [[cost_of(command) for command in commands] for _ in range(options.repeats)]
    ours, theirs = (min(costs) for costs in zip(*rounds, strict=True))
    for name, cost in (("apply", ours), (options.mlir_opt, theirs)):
        print(f"{name:<12} {cost.seconds:6.2f} s {cost.megabytes:6.0f} MB")
    ratio = ours.seconds / theirs.seconds
    print(f"{ratio:.1f} times the time; the targets are under {MOST_TIMES_SLOWER} times and {MOST_MEGABYTES} MB")
    sys.exit(ratio >= MOST_TIMES_SLOWER or ours.megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    main()
