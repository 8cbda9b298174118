"""The reference engine fails a run that leaks, frees twice or uses freed memory."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.bufferize import insert_deallocations
from tests.support.bufferizing import Bufferized, payload


def freed(text):
    module = payload(text)
    insert_deallocations(Rewriter(), module)
    return payload_ir.parse(str(module))


def test_a_buffer_is_freed_right_after_its_last_use():
    lines = ["func.func @main(%t0: T4x4) -> T4x4 {", "%e = tensor.empty() : T4x4"]
    lines += [f"%t{n + 1} = linalg.transpose ins(%t{n} : T4x4) outs(%e : T4x4) permutation = [1, 0]" for n in range(3)]
    done = Bufferized("\n".join([*lines, "return %t3 : T4x4 }"]))
    names = [op.name.split(".")[1] for op in done.module.body.first.body]
    assert names == ["alloc", "transpose", *["alloc", "transpose", "dealloc"] * 2, "return"]


def test_it_can_be_left_out():
    text = """func.func @main(%v: f32, %i: index) -> f32 {
      %t = tensor.splat %v : T4
      %x = tensor.extract %t[%i] : T4
      return %x : f32 }"""
    assert [Bufferized(text, runs=flag, deallocate=flag).counts["memref.dealloc"] for flag in (True, False)] == [1, 0]


@pytest.mark.parametrize("condition", [True, False])
def test_a_result_that_may_be_the_argument_still_aliases_it(condition):
    module = freed("""func.func private @either(%m: M2, %c: i1) -> M2 {
      %new = memref.alloc() : M2
      %r = arith.select %c, %m, %new : M2
      return %r : M2 }
    func.func @main(%m: M2, %c: i1) { CONSTANTS
      %r = func.call @either(%m, %c) : (M2, i1) -> M2
      memref.store %one, %r[%c0] : M2
      return }""")
    array = np.zeros(2, np.float32)
    evaluate.prepare(module, "main", check_leaks=True)(array, condition)
    assert array[0] == condition


@pytest.mark.parametrize("condition", [True, False])
def test_a_returned_global_is_not_freed(condition):
    module = freed("""memref.global "private" @g : M2 = dense<1.0>
    func.func private @either(%c: i1) -> M2 { CONSTANTS
      %r = scf.if %c -> M2 {
        %g = memref.get_global @g : M2
        scf.yield %g : M2
      } else {
        %new = memref.alloc() : M2
        memref.store %one, %new[%c0] : M2
        scf.yield %new : M2
      }
      return %r : M2 }
    func.func @main(%c: i1) -> f32 { CONSTANTS
      %r = func.call @either(%c) : (i1) -> M2
      %x = memref.load %r[%c0] : M2
      return %x : f32 }""")
    assert evaluate.prepare(module, "main", check_leaks=True)(condition) == 1


@pytest.mark.parametrize(
    "use",
    ["memref.dealloc %view : M?", "memref.store %view, %slot[] : memref<M?>", '%r = "my.keep"(%view) : (M?) -> M?'],
)
def test_a_buffer_that_the_payload_manages_is_left_alone(use):
    text = f"""func.func @main(%slot: memref<M?>) {{
      %m = memref.alloc() : M2
      %view = memref.cast %m : M2 to M?
      {use}
      return }}"""
    assert str(freed(text)) == str(payload(text))


def test_a_buffer_that_a_callee_frees_is_left_alone():
    module = freed("""func.func private @release(%m: M2) {
      memref.dealloc %m : M2
      return }
    func.func @main() {
      %m = memref.alloc() : M2
      func.call @release(%m) : (M2) -> ()
      return }""")
    assert str(module).count("memref.dealloc") == 1
