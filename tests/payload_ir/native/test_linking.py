"""Code in a process. These cases measure or may abort theirs, so each has its own."""

import subprocess
import sys

START = """
import gc, mmap, numpy as np, payload_ir
def run(n):
    text = f'''func.func @main(%x: tensor<{n}xf32>) -> tensor<{n}xf32> {{
      %w = arith.constant dense<{[float(i) for i in range(n)]}> : tensor<{n}xf32>
      %e = math.exp %x : tensor<{n}xf32>
      %r = math.powf %e, %w : tensor<{n}xf32>
      return %r : tensor<{n}xf32>
    }}'''
    kernel = payload_ir.compile(payload_ir.parse(text))
    assert (kernel(np.zeros(n, "f4")) == 1).all()
    return kernel
"""


def output_of(code):
    return subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True, check=True).stdout


def test_kernels_may_lie_far_apart():
    code = "print(len([(run(8), mmap.mmap(-1, 3 << 30, prot=0)) for _ in range(8)]))"
    assert output_of(code) == "8\n"


def test_a_dropped_kernel_gives_its_memory_back():
    code = """
def resident_after(sizes):
    for n in sizes:
        run(n)
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
print(-resident_after(range(40, 50)) + resident_after(range(50, 70)))"""
    assert int(output_of(code)) < 20 * 30_000
