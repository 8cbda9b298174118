import numpy as np
import pytest

import payload_ir
from payload_ir.call_convention import Signature, find_entry
from payload_ir.evaluate.work import predict_work, totals_of


def cost(body, n):
    text = f"""func.func @main(%n: index, %m: memref<1xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
      return
    }}"""
    return totals_of(Signature(find_entry(payload_ir.parse(text))), [n, np.array([n])])


def test_trips_are_multiplied_and_not_run():
    nest = "scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %n step %c1 { %s = arith.addi %i, %j : index } }"
    n = 10**6
    assert cost(nest, n).ops == 2 + n * (2 + n * 2)


@pytest.mark.parametrize("bound", ["%b = arith.addi %n, %c0 : index", "%b = memref.load %m[%c0] : memref<1xindex>"])
def test_a_triangle_counts_the_same_whether_predicted_or_run(bound):
    nest = "scf.for %i = %c0 to %b step %c1 { scf.for %j = %c0 to %i step %c1 { %s = arith.addi %i, %j : index } }"
    assert cost(f"{bound}\n{nest}", 5).ops == 3 + 5 * 2 + (0 + 1 + 2 + 3 + 4) * 2


@pytest.mark.parametrize("size", ["%k = arith.addi %n, %c0 : index", "%k = memref.load %m[%c0] : memref<1xindex>"])
@pytest.mark.parametrize(("free", "peak"), [("memref.dealloc %t : memref<?xf32>", 20), ("", 100)])
def test_peak_bytes(size, free, peak):
    assert (
        cost(f"{size}\nscf.for %i = %c0 to %n step %c1 {{ %t = memref.alloc(%k) : memref<?xf32>\n {free} }}", 5).peak
        == peak
    )


NESTS = """
func.func @main(%a: tensor<?x10xf32>, %m: memref<1xindex>, %v: vector<4xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  %loaded = memref.load %m[%c0] : memref<1xindex>
  scf.for %i = %c0 to %c10 step %c4 {
    %n = affine.min affine_map<(i) -> (4, 10 - i)>(%i)
    %tile = tensor.extract_slice %a[0, %i] [3, %n] [1, 1] : tensor<?x10xf32> to tensor<3x?xf32>
    %edge = linalg.exp ins(%tile : tensor<3x?xf32>) outs(%tile : tensor<3x?xf32>) -> tensor<3x?xf32>
    scf.for %j = %c0 to %loaded step %c4 {
      %open = arith.mulf %v, %v : vector<4xf32>
    }
    scf.execute_region {
      %fused = vector.fma %v, %v, %v : vector<4xf32>
      scf.yield
    }
  }
  %whole = arith.negf %a : tensor<?x10xf32>
  return
}"""


@pytest.mark.parametrize(("rows", "negations"), [(None, None), (7, 70)])
def test_what_cannot_be_told_leaves_the_rest_counted(rows, negations):
    function = find_entry(payload_ir.parse(NESTS))
    work = predict_work(function, [np.ones((rows, 10)), np.array([8]), np.ones(4)] if rows else ())
    flops = {op.name: work.flops_of(op) for op in function.walk()}
    assert [flops[name] for name in ("math.exp", "arith.mulf", "vector.fma", "arith.negf")] == [30, None, 24, negations]


def test_a_count_that_would_take_long_is_left_open():
    module = payload_ir.parse(
        """func.func @main() {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 1000000000 : index
      scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %i step %c1 { BODY } }
      scf.for %i = %c0 to %n step %c1 { %other = arith.muli %i, %i : index }
      return
    }""".replace("BODY", "\n".join(f"%s{n} = arith.addi %i, %j : index" for n in range(100)))
    )
    work = predict_work(module)
    runs = {op.name: work.runs_of(op) for op in module.walk()}
    assert (runs["arith.addi"], runs["arith.muli"]) == (None, 10**9)
