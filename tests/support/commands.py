"""Small files for tests of the command line."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "transform_script"]

PAYLOAD = """\
func.func @main(%a: tensor<12x8xf32>, %b: tensor<8x16xf32>) -> tensor<12x16xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<12x16xf32>
  %filled = linalg.fill ins(%zero : f32) outs(%empty : tensor<12x16xf32>) -> tensor<12x16xf32>
  %c = linalg.matmul ins(%a, %b : tensor<12x8xf32>, tensor<8x16xf32>) outs(%filled : tensor<12x16xf32>) -> tensor<12x16xf32>
  return %c : tensor<12x16xf32>
}
"""

DYNAMIC = """\
func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c = linalg.add ins(%a, %b : tensor<?xf32>, tensor<?xf32>) outs(%a : tensor<?xf32>) -> tensor<?xf32>
  return %c : tensor<?xf32>
}
"""

TEXT = """\
param rows = 4 in [2, 4]
matmul = match("linalg.matmul")
loops = tile(matmul, sizes=[rows, 8])
fuse_producer(match("linalg.fill"), into=loops[-1])
deallocate()
vectorize(matmul)
"""

YAML = """\
version: 1
params:
  rows: {default: 4, choices: [2, 4]}
steps:
  - {match: linalg.matmul, as: matmul}
  - tile: {target: matmul, sizes: [rows, 8]}
    as: loops
  - fuse_producer: {target: {match: linalg.fill}, into: "loops[-1]"}
  - deallocate
  - vectorize: matmul
"""

FILES = {"p.mlir": PAYLOAD, "dynamic.mlir": DYNAMIC, "s.tfs": TEXT, "s.yaml": YAML}


def write(name, contents):
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name
