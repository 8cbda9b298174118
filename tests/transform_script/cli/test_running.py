"""`run`, `bench` and `build`."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import write

A, B = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((12, 8), (8, 16)))


def result(path="out.npz"):
    with np.load(path) as archive:
        assert archive.files == ["result0"]
        return archive["result0"]


@pytest.mark.parametrize("engine", ["native", "reference"])
def test_run(cli, engine):
    np.savez_compressed("in.npz", arg0=np.asfortranarray(A), arg1=B, other=np.zeros(3))
    cli(f"run p.mlir -s s.tfs --input in.npz -o out.npz --engine {engine} --threads 2")
    np.testing.assert_allclose(result(), A @ B, atol=1e-5)


def test_run_prints_seeded_results(cli):
    first = cli("run p.mlir --engine reference").stdout
    assert first.startswith("result0: float32[12, 16]\n")
    assert (
        cli("run p.mlir --engine reference --seed 0").stdout
        == first
        != cli("run p.mlir --engine reference --seed 1").stdout
    )


@pytest.mark.parametrize("shape", ["5", "5,5", "arg1=5"])
def test_shape(cli, shape):
    cli(f"run dynamic.mlir --engine reference --shape {shape} -o out.npz")
    assert result().shape == (5,)


def test_entry(cli, refusal):
    function = "func.func @{}() -> i32 {{\n %c = arith.constant {} : i32\n return %c : i32\n}}\n"
    write("two.mlir", function.format("one", 1) + function.format("two", 2))
    assert cli("run two.mlir --entry two").stdout == "result0: int32[]\n2\n"
    assert "--entry" in refusal("run two.mlir")
    assert "no function `@three`" in refusal("run two.mlir --entry three")


@pytest.mark.parametrize("command", ["run", "bench", "apply --check"])
@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arg0": A}, "has no `arg1`"),
        ({"arg0": A, "arg1": B, "arg2": B}, "takes 2 arguments, but got 3"),
        ({"arr_0": A, "arr_1": B}, "has no `arg0`"),
        ({"arg0": A, "arg2": B}, "has no `arg1`"),
        ({"arg0": B, "arg1": A}, "but got shape (8, 16)"),
        ({"arg0": A.astype(np.float64), "arg1": B}, "but got dtype float64"),
        ({"arg0": np.array([{}], object), "arg1": B}, "not an .npz file of plain arrays"),
    ],
)
def test_wrong_arrays(refusal, command, arrays, message):
    np.savez("in.npz", **arrays)
    assert message in refusal(f"{command} p.mlir --input in.npz")


def test_wrong_array_files(refusal):
    np.save("one.npy", A)
    np.savez("whole.npz", arg0=A, arg1=B)
    whole = Path("whole.npz").read_bytes()
    for name in (
        "one.npy",
        write("empty.npz", b""),
        write("cut.npz", whole[:300]),
        write("bad.npz", whole[:200] + b"x" + whole[201:]),
        "p.mlir",
    ):
        assert refusal(f"run p.mlir --input {name}").startswith(f"{name}:1:1: error: this is not an .npz file")
    assert "No such file" in refusal("run p.mlir --input missing.npz")
    assert "Is a directory" in refusal("run p.mlir --input .")


def test_run_picks_a_dynamic_size_and_says_so(cli):
    assert "`--shape` gives another" in cli("run dynamic.mlir -o out.npz").stderr
    assert 64 in np.load("out.npz")["result0"].shape


def test_wrong_dynamic_sizes(refusal):
    assert "--shape" in refusal("bench dynamic.mlir")
    assert "past the limit" in refusal("run dynamic.mlir --shape 999999999999")
    assert "must be" in refusal("run dynamic.mlir --shape 3,4")
    np.savez("in.npz", arg0=A[0], arg1=B[0])
    assert "must be" in refusal("run dynamic.mlir --input in.npz")


def test_bench_json(cli):
    figures = json.loads(cli("bench p.mlir -s s.tfs --json --seconds 0").stdout)
    assert list(figures) == ["time_ms", "median_ms", "calls", "flops", "gflops", "baseline_ms", "speedup"]
    assert figures["flops"] == 2 * 12 * 8 * 16
    assert figures["gflops"] == pytest.approx(figures["flops"] / figures["time_ms"] / 1e6)
    assert figures["speedup"] == pytest.approx(figures["baseline_ms"] / figures["time_ms"])


def test_bench_text(cli):
    rows = [line.split()[0] for line in cli("bench p.mlir -s s.tfs --seconds 0").stdout.splitlines()]
    assert rows == ["time", "GFLOP/s", "unscheduled", "speed-up"]


def test_bench_counts_dynamic_sizes_and_ragged_tiles(cli):
    write("cut.tfs", 'tile(match("linalg.add"), sizes=[4])')
    cli("apply dynamic.mlir -s cut.tfs -o tiled.mlir")
    for payload in ("dynamic.mlir", "tiled.mlir"):
        figures = json.loads(cli(f"bench {payload} --shape 11 --json --seconds 0 --no-baseline").stdout)
        assert (figures["flops"], figures["speedup"]) == (11, None)


def test_bench_does_not_guess_at_work_that_depends_on_data(cli):
    write("loop.mlir", """func.func @main(%x: f32) -> f32 {
      %limit = arith.constant 9.0 : f32
      %r = scf.while (%v = %x) : (f32) -> f32 {
        %c = arith.cmpf olt, %v, %limit : f32
        scf.condition(%c) %v : f32
      } do {
      ^bb0(%v: f32):
        %n = arith.addf %v, %limit : f32
        scf.yield %n : f32
      }
      return %r : f32
    }""")  # fmt: skip
    assert "GFLOP/s      unknown" in cli("bench loop.mlir --seconds 0 --no-baseline").stdout


def test_bench_refuses_a_wrong_result(refusal, spoil):
    write("wrong.tfs", 'spoil(match("arith.constant"))')
    assert "the schedule changes a result" in refusal("bench p.mlir -s wrong.tfs")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_build(cli):
    cli("build p.mlir -s s.tfs -o gemm.o")
    write("main.c", """#include "gemm.h"
      int main(void) {
        static float a[96], b[128], c[192];
        for (int i = 0; i < 128; i++) a[i % 96] = 2, b[i] = 3;
        return gemm(a, b, c) ? 1 : c[191];
      }""")  # fmt: skip
    subprocess.run(["cc", "main.c", "gemm.o", "-lm", "-lpthread", "-o", "main"], check=True)
    assert subprocess.run(["./main"]).returncode == 2 * 3 * 8


def test_build_writes_both_files_or_neither(refusal):
    write("gemm.o", "old")
    Path("gemm.h").mkdir()
    assert refusal("build p.mlir -o gemm.o").startswith("gemm.h:1:1: error: cannot write")
    assert Path("gemm.o").read_text() == "old"


def test_an_imported_models_unsigned_tensors(cli):
    pixels = '{kind = "tensor", dtype = "uint8"}'
    model = f'arguments = {{kind = "dict", keys = ["x"], items = [{pixels}]}}, positional = ["x"], result = {pixels}'
    write(
        "bright.mlir",
        f"""func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> attributes {{payload.model = {{{model}}}}} {{
          %twice = arith.addi %x, %x : tensor<2xi8>
          return %twice : tensor<2xi8>
        }}""",
    )
    np.savez("pixels.npz", arg0=np.uint8([100, 255]))
    assert cli("run bright.mlir --input pixels.npz").stdout == "result0: uint8[2]\n[200 254]\n"
