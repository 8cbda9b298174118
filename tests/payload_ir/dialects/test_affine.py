import re

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.scheduling import check, count, scheduled
from tests.support.upstream import MLIR_OPT, as_mlir_prints

# As MLIR prints it, but for the names.
EVERYTHING = """\
module {
  func.func @main(%a: memref<?x16xf32>, %n: index, %m: index, %z: memref<f32>) -> (f32, f32, i32, index) {
    %zero = arith.constant 0.000000e+00 : f32
    %four = arith.constant 4 : index
    %sum = affine.for %i = max affine_map<()[s0] -> (0, s0 - 5)>()[%n] to min affine_map<(d0)[s0] -> (s0, d0 + 3, 8)>(%m)[%n] step 2 iter_args(%x = %zero) -> (f32) {
      %v = affine.load %a[%i, (%i * 3 + symbol(%n)) mod 16] : memref<?x16xf32>
      affine.store %v, %z[] : memref<f32>
      affine.for %j = %m to affine_map<(d0) -> (d0)>(%i) {
        %w = affine.vector_load %a[%j, %i - %j * 2 + %four] : memref<?x16xf32>, vector<2x4xf32>
        affine.vector_store %w, %a[%j floordiv 2, 0] {tag} : memref<?x16xf32>, vector<2x4xf32>
      } {mark = 1 : i64}
      %y = affine.if affine_set<(d0)[s0] : (d0 - 2 >= 0, -d0 + s0 - 1 >= 0, d0 mod 2 == 0)>(%i)[%n] -> f32 {
        %more = arith.addf %v, %x : f32
        affine.yield %more : f32
      } else {
        affine.yield %x : f32
      }
      affine.if affine_set<(d0) : (d0 - 4 == 0)>(%i) {
        affine.store %y, %a[%i, %i] : memref<?x16xf32>
        affine.store %y, %a[%i, %m] : memref<?x16xf32>
      }
      affine.yield %y : f32
    }
    %r:2 = affine.parallel (%p, %q) = (0, max(1, symbol(%n) - 7)) to (min(%n, 4, symbol(%m) + 1), 16) step (1, 2) reduce ("addf", "muli") -> (f32, i32) {
      %e = affine.load %a[%p, %q] : memref<?x16xf32>
      %k = arith.index_cast %q : index to i32
      affine.yield %e, %k : f32, i32
    }
    affine.parallel (%row) = (1) to (%n) {
      affine.store %sum, %a[%row, 15] : memref<?x16xf32>
    }
    %flat = affine.linearize_index disjoint [%n, %m, %four] by (20, 10, 5) : index
    %wide = affine.linearize_index [%flat, %m] by (%four) : index
    %parts:3 = affine.delinearize_index %wide into (%four, 3) : index, index, index
    affine.prefetch %a[%m, 2], read, locality<3>, data : memref<?x16xf32>
    return %sum, %r#0, %r#1, %parts#1 : f32, f32, i32, index
  }
}
"""


def arguments(n, m):
    return np.arange(160, dtype=np.float32).reshape(10, 16), n, m, np.zeros((), np.float32)


def test_it_prints_as_it_was_read():
    assert str(payload_ir.parse(EVERYTHING)) == EVERYTHING


@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt-22")
def test_it_reads_and_prints_as_mlir_does():
    def nameless(text):
        return re.sub(r"%\w+", "%", text).strip()

    assert nameless(as_mlir_prints(EVERYTHING)) == nameless(EVERYTHING)
    generic = as_mlir_prints(EVERYTHING, "--mlir-print-op-generic")
    assert as_mlir_prints(str(payload_ir.parse(generic)), "--mlir-print-op-generic") == generic


def test_the_reference_engine_gives_the_values_worked_out_by_hand():
    # %i is 2 and 4, and reads a[2, 13] and a[4, 3]. The parallel loop reads the odd columns of rows 0 to 3.
    total, odd, product, middle = evaluate.prepare(payload_ir.parse(EVERYTHING))(*arguments(7, 3))
    assert (total, middle) == (45 + 67, ((7 * 50 + 3 * 5 + 4) * 4 + 3) // 3 % 4)
    assert product == np.prod(np.tile(np.arange(1, 16, 2, dtype=np.int32), 4), dtype=np.int32)
    assert odd == np.arange(1, 64, 2).sum() + 2 * 2 * 34  # the vector lies 34 further on, in 2 x 2 odd columns


@pytest.mark.parametrize(("n", "m"), [(7, 3), (9, 5), (0, 0)])
@pytest.mark.parametrize("schedule", ["canonicalize()", "lower_affine()"])
def test_both_engines_agree(schedule, n, m):
    check(EVERYTHING, schedule, *arguments(n, m))


def test_lowering_leaves_nothing_of_the_dialect_and_keeps_handles_and_marks():
    schedule = 'j = match("affine.for")[-1]\nlower_affine()\nrequire len(select(j, "scf.for", attributes="mark")) == 1'
    assert "affine" not in str(scheduled(EVERYTHING, schedule))


def test_tensors_are_carried_and_chosen():
    payload = """
    func.func @main(%t: tensor<6xf32>, %n: index) -> (tensor<6xf32>, tensor<6xf32>) {
      %r:2 = affine.for %i = 0 to %n iter_args(%x = %t, %y = %t) -> (tensor<6xf32>, tensor<6xf32>) {
        %sum = arith.addf %x, %y : tensor<6xf32>
        %new = affine.if affine_set<(d) : (d mod 2 == 0)>(%i) -> tensor<6xf32> {
          affine.yield %sum : tensor<6xf32>
        } else {
          affine.yield %x : tensor<6xf32>
        }
        affine.yield %y, %new : tensor<6xf32>, tensor<6xf32>
      }
      return %r#0, %r#1 : tensor<6xf32>, tensor<6xf32>
    }"""
    after = check(payload, "bufferize()", np.arange(6, dtype=np.float32), 5)
    assert count(after, "affine.for") == 1
    assert "tensor<" not in str(after)


def test_a_vector_along_a_strided_buffer():
    type = "memref<6xf32, strided<[2]>>"
    payload = f"""
    func.func @main(%a: memref<12xf32>) {{
      %even = memref.subview %a[0] [6] [2] : memref<12xf32> to {type}
      %v = affine.vector_load %even[0] : {type}, vector<3xf32>
      affine.vector_store %v, %even[3] : {type}, vector<3xf32>
      return
    }}"""
    assert count(check(payload, "lower_affine()"), "vector.transfer_write") == 1


def test_what_a_step_leaves_no_longer_affine_is_lowered():
    payload = """
    func.func private @fill(%a: memref<8xindex>, %n: index) {
      affine.for %i = 0 to %n {
        affine.store %n, %a[%i] : memref<8xindex>
      }
      affine.store %n, %a[7] : memref<8xindex>
      return
    }
    func.func @main(%a: memref<8xindex>) {
      scf.forall (%k) in (1) {
        func.call @fill(%a, %k) : (memref<8xindex>, index) -> ()
      }
      return
    }"""
    after = check(payload, 'i = match("affine.for")\ninline()\nrequire len(select(i, "scf.for")) == 1')
    assert [count(after, name) for name in ("scf.for", "memref.store", "affine.store")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("scf.forall (%i) in (4) { affine.store %x, %a[%i] : memref<4xf32> }", "`%i` as a dimension"),
        ("affine.for %i = 0 to 4 { affine.for %j = 0 to %i {} }", "`%i` as a symbol"),
        ("affine.for %i = 0 to 4 { %k = affine.apply affine_map<()[s] -> (s)>()[%i] }", "`%i` as a symbol"),
        ("affine.for %i = 0 to 4 { %k = arith.addi %i, %n : index\naffine.for %j = 0 to affine_map<(d) -> (d)>(%k) {} }", "`%k` as a dimension"),
        ("affine.for %i = 0 to 4 step 0 {}", "positive step"),
        ("affine.for %i = 0 to affine_map<() -> (1, 2)>() {}", "needs `min`"),
        ("%r = affine.for %i = 0 to 4 iter_args(%c = %x) -> f32 {}", "passes () where (f32)"),
        ("affine.store %x, %a[0, 0] : memref<4xf32>", "needs 1 subscripts"),
        ("affine.store %x, %a[%n * %n] : memref<4xf32>", "not affine"),
        ("%v = affine.vector_load %a[0] : memref<4xf32>, vector<4xi32>", "cannot access"),
        ("affine.if affine_set<(d)[s] : (d >= s)>(%n) {}", "one operand for each"),
        ("%r = affine.if affine_set<() : ()>() -> f32 { affine.yield %x : f32 }", "needs a region"),
        ("affine.parallel (%i, %j) = (0) to (4, 4) {}", "miscounts"),
        ('%r = affine.parallel (%i) = (0) to (4) reduce ("addi") -> f32 { affine.yield %x : f32 }', "cannot reduce"),
        ("%k:3 = affine.delinearize_index %n into (4) : index, index, index", "a size for each"),
        ("%k = affine.linearize_index [%n, %n] by (0) : index", "positive sizes"),
    ],
)  # fmt: skip
def test_what_is_refused(body, cause):
    with pytest.raises(payload_ir.Error, match=re.escape(cause)):
        payload_ir.parse(f"func.func @main(%a: memref<4xf32>, %x: f32, %n: index) {{\n{body}\nreturn\n}}")
