"""Code must not depend on the size of its thread's stack. A failure is a crash, so each case has its own process."""

import shutil
import subprocess
import sys

import pytest

import payload_ir
from payload_ir.native.runtime.objects import build_object

# Each of two trips adds up the numbers to n by recursion, which passes through a parallel loop at every level.
SUMS = """
func.func private @sum(%n: index, %out: memref<2xindex>, %at: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%i) in (2) {
    %more = arith.cmpi ne, %n, %c0 : index
    %mine = arith.cmpi eq, %i, %at : index
    %go = arith.andi %more, %mine : i1
    scf.if %go {
      %m = arith.subi %n, %c1 : index
      func.call @sum(%m, %out, %at) : (index, memref<2xindex>, index) -> ()
      %old = memref.load %out[%at] : memref<2xindex>
      %new = arith.addi %old, %n : index
      memref.store %new, %out[%at] : memref<2xindex>
    }
  }
  return
}
func.func @main(%n: index, %out: memref<2xindex>) {
  scf.forall (%i) in (2) {
    func.call @sum(%n, %out, %i) : (index, memref<2xindex>, index) -> ()
  }
  return
}"""
ON_A_SMALL_STACK = """
import sys, threading, numpy as np, payload_ir
kernel = payload_ir.compile(payload_ir.parse(sys.stdin.read()), threads=int(sys.argv[1]))
def run():
    for n in (9000, -1, 10):
        try:
            print(*kernel(n, np.zeros(2, np.int64)))
        except payload_ir.Error as error:
            print(error.message)
threading.stack_size(64 << 10)
threading.Thread(target=run).start()
"""


@pytest.mark.parametrize("threads", ["1", "2"])
def test_recursion_on_a_small_stack(threads):
    command = ["sh", "-c", 'ulimit -s 512; exec "$@"', "sh", sys.executable, "-c", ON_A_SMALL_STACK, threads]
    done = subprocess.run(command, input=SUMS, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["40504500 40504500", "the recursion is too deep", "55 55"], done.stderr


@pytest.mark.parametrize(
    ("cpu", "compiler", "runner"),
    [(None, "cc", []), ("neoverse-n1", "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-cpu", "neoverse-n1"])],
)
def test_recursion_in_a_built_object(tmp_path, cpu, compiler, runner):
    if not all(map(shutil.which, [compiler, *runner[:1]])):
        pytest.skip(f"needs {compiler} and a way to run its code")
    built = build_object(payload_ir.parse(SUMS), "sums", threads=2, cpu=cpu)
    (tmp_path / "sums.o").write_bytes(built.object)
    (tmp_path / "main.c").write_text(f"""{built.header}
    int main(void) {{
      int64_t out[2] = {{0, 0}};
      return sums(9000, out) || out[0] != 40504500 || out[1] != out[0] ? 1 : sums(-1, out) > 0 ? 7 : 2;
    }}""")
    subprocess.run([compiler, "-static", "main.c", "sums.o", "-lpthread"], cwd=tmp_path, check=True)
    command = ["sh", "-c", 'ulimit -s 256; exec "$@"', "sh", *runner, "./a.out"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 7


# Spilled vectors make such frames too, but take LLVM seconds.
LARGE_FRAME = """
import threading, numpy as np, payload_ir
from payload_ir.native.codegen.ops import allocation
allocation._MAX_ON_STACK = 1 << 20
kernel = payload_ir.compile(payload_ir.parse('''
func.func @main(%m: memref<100000xf64>, %i: index) -> f64 {
  %t = memref.alloca() : memref<100000xf64>
  linalg.add ins(%m, %m : memref<100000xf64>, memref<100000xf64>) outs(%t : memref<100000xf64>)
  %r = memref.load %t[%i] : memref<100000xf64>
  return %r : f64
}'''))
threading.stack_size(64 << 10)
threading.Thread(target=lambda: print(kernel.arena_bytes, kernel(np.arange(100000.0), 21))).start()
"""


def test_a_large_frame_on_a_small_stack():
    assert subprocess.run([sys.executable, "-c", LARGE_FRAME], capture_output=True, text=True).stdout == "0 42.0\n"
