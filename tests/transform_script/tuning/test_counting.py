import numpy as np
import pytest

import payload_ir
from payload_ir.call_convention import Signature, find_entry
from transform_script.tuning.counting import cost_of


def cost(body, n):
    text = f"""func.func @main(%n: index, %m: memref<1xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
      return
    }}"""
    return cost_of(Signature(find_entry(payload_ir.parse(text))), [n, np.array([n])])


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
