import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import payload_ir
from transform_script.cli import main

MATMUL = """
func.func @main(%a: tensor<12x8xf32>, %b: tensor<8x16xf32>) -> tensor<12x16xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<12x16xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<12x16xf32>) -> tensor<12x16xf32>
  %c = linalg.matmul ins(%a, %b : tensor<12x8xf32>, tensor<8x16xf32>) outs(%start : tensor<12x16xf32>) -> tensor<12x16xf32>
  return %c : tensor<12x16xf32>
}
"""
TILES = """
param rows = 1 in range(1, 13)
param columns = 1 in range(1, 17)
tile(match("linalg.matmul"), sizes=[rows, columns])
"""


@pytest.fixture
def matmul():
    return payload_ir.parse(MATMUL)


@pytest.fixture
def examples():
    return Path(__file__).parents[3] / "examples" / "tuning"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current one, with `matmul.mlir` and `tiles.tfs` in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matmul.mlir").write_text(MATMUL)
    (tmp_path / "tiles.tfs").write_text(TILES)
    return tmp_path


@pytest.fixture
def tune(folder):
    return lambda line: CliRunner().invoke(main, ["tune", *line.split()], catch_exceptions=False)


@pytest.fixture
def start():
    """Starts `python -m ...`, and kills it when the test ends."""
    started = []

    def start(line, **options):
        started.append(subprocess.Popen([sys.executable, "-m", *line.split()], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_until
