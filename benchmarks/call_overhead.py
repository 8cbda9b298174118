"""The time of a call that does next to nothing, and what a parallel loop adds to it."""

from __future__ import annotations

import timeit
from collections.abc import Callable

import numpy as np

import payload_ir

ADD = """
func.func @main(%a: tensor<16xf32>, %b: tensor<16xf32>) -> tensor<16xf32> {
  %sum = arith.addf %a, %b : tensor<16xf32>
  return %sum : tensor<16xf32>
}"""
LOOPS = 1000
DISPATCH = f"""
func.func @main(%m: memref<2x32xindex>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant {LOOPS} : index
  scf.for %i = %c0 to %n step %c1 {{
    scf.forall (%j) in (2) {{
      memref.store %i, %m[%j, %c0] : memref<2x32xindex>
    }}
  }}
  return
}}"""


def microseconds(call: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(call, number=number, repeat=7)) / number * 1e6


def main() -> None:
    add, a, out = payload_ir.compile(payload_ir.parse(ADD)), np.ones(16, np.float32), np.empty(16, np.float32)
    dispatch, memory = payload_ir.compile(payload_ir.parse(DISPATCH), threads=2), np.zeros((2, 32), np.int64)
    print(f"call with two arguments and a new result: {microseconds(lambda: add(a, a), 10_000):.2f} us")
    print(f"the same with out=: {microseconds(lambda: add(a, a, out=out), 10_000):.2f} us")
    print(f"parallel loop on two threads: {microseconds(lambda: dispatch(memory), 20) / LOOPS:.2f} us")


if __name__ == "__main__":
    main()
