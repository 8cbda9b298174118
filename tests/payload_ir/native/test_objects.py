import shutil
import subprocess

import pytest

import payload_ir
from payload_ir.native.runtime.objects import build_object, c_name
from tests.support.native import PARALLEL

SCALE = """
func.func @"class */ #error ??/"(%x: tensor<2x3xf32>, %s: f32, %flip: i1) -> (tensor<2x3xf32>, f64) {
  %w = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %all = tensor.splat %s : tensor<2x3xf32>
  %p = arith.mulf %x, %w : tensor<2x3xf32>
  %r = arith.addf %p, %all : tensor<2x3xf32>
  cf.assert %flip, "*/ not \\0A code /*"
  %c = math.cos %s : f32
  %d = arith.extf %c : f32 to f64
  return %r, %d : tensor<2x3xf32>, f64
}"""
WRITES_ITS_ARGUMENT = """
func.func @main(%m: memref<2xi32> {payload.copy_on_entry}) -> memref<2xi32> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 9 : i32
  memref.store %k, %m[%c0] : memref<2xi32>
  return %m : memref<2xi32>
}"""
MAIN = r"""
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "divide.h"
#include "again.h"
#include "exp.h"
#include "my-copy.h"
#include "my-copy.h"

static int32_t x[8 * 600], y[8 * 600];

int main(void) {
  const float in[6] = {1, 1, 1, 2, 2, 2};
  const int32_t pair[2] = {1, 2};
  float out[6];
  int32_t copy[2];
  double cosine;
  int status = exp_kernel(in, 0.5f, 1, out, &cosine);
  printf("%d %g %g %.3f\n", status, out[0], out[5], cosine);
  printf("%d\n", exp_kernel(in, 0.5f, 0, out, &cosine) > 0);
  status = my_copy(pair, copy);
  printf("%d %d %d %d\n", status, pair[0], copy[0], copy[1]);
  for (int i = 0; i < 8 * 600; i++) x[i] = i % 300 + 1;
  status = divide(x, 8, y, 8) + again(x, 8, y, 8);
  printf("%d %d %d\n", status, y[0], y[8 * 600 - 1]);
  printf("%d %d\n", divide(x, 8, y, 7) > 0, divide(x, -1, y, -1) > 0);
  fflush(stdout);
  if (fork() == 0) _exit(divide(x, 8, y, 8));
  wait(&status);
  return status;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    for name, text in {"divide": PARALLEL, "again": PARALLEL, "exp": SCALE, "my-copy": WRITES_ITS_ARGUMENT}.items():
        built = build_object(payload_ir.parse(text), name, threads=2)
        (folder / f"{name}.o").write_bytes(built.object)
        (folder / f"{name}.h").write_text(built.header)
    return folder


@pytest.mark.parametrize(("compiler", "source"), [("cc", "main.c"), ("c++", "main.cc")])
def test_objects_link_into_one_program(folder, compiler, source):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (folder / source).write_text(MAIN)
    command = [compiler, "-Wall", "-Werror", "-Wl,--fatal-warnings", source, *folder.glob("*.o"), "-lm", "-lpthread"]
    subprocess.run(command, cwd=folder, check=True)
    output = subprocess.run([folder / "a.out"], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["0 1.5 12.5 0.878", "1", "0 1 9 2", "0 3 1000", "1 1"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_objects_are_position_independent(folder):
    subprocess.run(["cc", "-shared", "-Wl,-z,text", *folder.glob("*.o"), "-o", "all.so"], cwd=folder, check=True)


def test_the_header_declares_the_entry(folder):
    assert (
        "int divide(const int32_t *arg0, int64_t arg0_size0, int32_t *result0, int64_t result0_size0);"
        in (folder / "divide.h").read_text()
    )


def test_objects_for_another_architecture():
    assert (
        build_object(payload_ir.parse(PARALLEL), "f", threads=2, cpu="neoverse-n1").object[18] == 183
    )  # ELF's AArch64


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("ffn", "ffn"),
        ("a b.c", "a_b_c"),
        ("3x3", "kernel_3x3"),
        ("main", "main_kernel"),
        ("free", "free_kernel"),
        ("é", "kernel"),
        ("int32_t", "int32_t_kernel"),
    ],
)
def test_names_become_identifiers(name, symbol):
    assert c_name(name) == symbol
