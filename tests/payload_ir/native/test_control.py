import numpy as np
import pytest

import payload_ir
from tests.support.native import assert_matches_reference, compiled, function

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


def test_structured_control_flow():
    text = function(
        "%n: index, %v: vector<2x9xf32>",
        CONSTANTS
        + """
        %steps, %last = scf.while (%x = %n, %count = %c0) : (index, index) -> (index, index) {
          %more = arith.cmpi sgt, %x, %c1 : index
          scf.condition(%more) %count, %x : index, index
        } do {
        ^bb0(%count: index, %x: index):
          %rest = arith.remui %x, %c2 : index
          %next = scf.index_switch %rest -> index
          case 0 { %half = arith.divui %x, %c2 : index  scf.yield %half : index }
          default { %up = affine.apply affine_map<(x) -> (3 * x + 1)>(%x)  scf.yield %up : index }
          %count1 = arith.addi %count, %c1 : index
          scf.yield %next, %count1 : index, index
        }
        %a, %b = scf.for %i = %c1 to %n step %c3 iter_args(%p = %v, %q = %v) -> (vector<2x9xf32>, vector<2x9xf32>) {
          %sum = arith.addf %p, %q : vector<2x9xf32>
          scf.yield %q, %sum : vector<2x9xf32>, vector<2x9xf32>
        }
        %total = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c4) step (%c2, %c1) init (%c3) -> index {
          %term = affine.apply affine_map<(i, j)[n] -> ((i - 5) floordiv 3 + (j - i) mod 4 + i ceildiv n)>(%i, %j)[%n]
          scf.reduce(%term : index) {
          ^bb0(%x: index, %y: index):
            %z = arith.addi %x, %y : index
            scf.reduce.return %z : index
          }
        }""",
        {"%steps": "index", "%a": "vector<2x9xf32>", "%total": "index"},
    )
    for n in (0, 2, 11, 14):
        assert_matches_reference(text, n, np.arange(18, dtype="f4").reshape(2, 9))


@pytest.mark.parametrize(
    ("flag", "bounds", "trips"), [("", (100, 127, 20), 2), ("unsigned", (100, -6, 50), 3), ("", (5, -5, 1), 0)]
)
def test_narrow_counters_do_not_wrap(flag, bounds, trips):
    body = f"""{CONSTANTS}
    %r = scf.for {flag} %i = %a to %b step %s iter_args(%n = %c0) -> index : i8 {{
      %m = arith.addi %n, %c1 : index
      scf.yield %m : index
    }}"""
    assert compiled(function("%a: i8, %b: i8, %s: i8", body, {"%r": "index"}))(*bounds) == trips


BRANCHES = """
func.func @main(%n: i32, %m: memref<4xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  cf.br ^test(%n, %zero : i32, i32)
^done(%r: i32):
  return %r : i32
^test(%left: i32, %sum: i32):
  %more = arith.cmpi sgt, %left, %zero : i32
  cf.cond_br %more weights([1234, 7]), ^body, ^done(%sum : i32)
^body:
  %next = arith.subi %left, %one : i32
  %total = arith.addi %sum, %left : i32
  memref.store %total, %m[%c0] : memref<4xi32>
  cf.switch %left : i32, [default: ^test(%next, %total : i32, i32), 3: ^test(%next, %sum : i32, i32), 9: ^done(%one : i32)]
}"""


def test_branches():
    for n in (0, 5, 12):
        assert_matches_reference(BRANCHES, n, np.zeros(4, "i4"))


def test_weights_reach_llvm():
    body = "scf.if %c {\n memref.store %x, %m[] : memref<f32>\n} {region_weights = array<i32: 4321, 5>}"
    assert "i32 4321" in compiled(function("%c: i1, %x: f32, %m: memref<f32>", body, {})).llvm
    assert '"branch_weights"' in compiled(BRANCHES).llvm


RECURSION = """
func.func private @sum(%n: index, %t: tensor<?xf32>) -> (index, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.cmpi eq, %n, %c0 : index
  %r:2 = scf.if %end -> (index, tensor<?xf32>) {
    scf.yield %c0, %t : index, tensor<?xf32>
  } else {
    %m = arith.subi %n, %c1 : index
    %s, %u = func.call @sum(%m, %t) : (index, tensor<?xf32>) -> (index, tensor<?xf32>)
    %total = arith.addi %s, %n : index
    %v = arith.addf %u, %t : tensor<?xf32>
    scf.yield %total, %v : index, tensor<?xf32>
  }
  return %r#0, %r#1 : index, tensor<?xf32>
}
func.func @main(%n: index, %t: tensor<?xf32>) -> (index, tensor<?xf32>) {
  %r:2 = call @sum(%n, %t) : (index, tensor<?xf32>) -> (index, tensor<?xf32>)
  return %r#0, %r#1 : index, tensor<?xf32>
}"""


def test_recursion_works_and_has_a_limit():
    kernel = compiled(RECURSION)
    total, scaled = kernel(1000, np.ones(3, "f4"))
    assert (total, scaled.tolist()) == (500500, [1001] * 3)
    with pytest.raises(payload_ir.Error, match="recursion is too deep"):
        kernel(-1, np.ones(3, "f4"))


FAILURES = {
    "assertion failed: is \"2\"": '%c = arith.cmpi ne, %i, %c2 : index\ncf.assert %c, "is \\"2\\""',
    "division by zero": "%d = arith.subi %i, %c2 : index\n%q = arith.divsi %c1, %d : index memref.store %q, %m[%c0] : memref<?xindex>",
    "index is out of bounds": "%d = arith.addi %i, %i : index\nmemref.store %i, %m[%d] : memref<?xindex>",
    "slice is out of bounds": "\n%s = memref.subview %m[%i] [2] [1] : memref<?xindex> to memref<2xindex, strided<[1], offset: ?>> memref.store %i, %s[%c1] : memref<2xindex, strided<[1], offset: ?>>",
    "an index is out": "%v = vector.broadcast %i : index to vector<2xindex>\nvector.transfer_write %v, %m[%i] {in_bounds = [true]} : vector<2xindex>, memref<?xindex>",
    "step is not positive": "%d = arith.subi %c2, %i : index\nscf.for %j = %c0 to %c3 step %d { memref.store %j, %m[%j] : memref<?xindex> }",
    "limit of 4 GiB": "%n = affine.apply affine_map<(i) -> (i floordiv 2 * 4000000000000000000 + 3)>(%i)\n%t = memref.alloc(%n) : memref<?xindex> %s = memref.subview %t[0] [3] [1] : memref<?xindex> to memref<3xindex, strided<[1]>> memref.copy %s, %m : memref<3xindex, strided<[1]>> to memref<?xindex>",
}  # fmt: skip


@pytest.mark.parametrize("message", FAILURES)
def test_failures_are_located_errors(message):
    kernel = compiled(function("%i: index, %m: memref<?xindex>", f"{CONSTANTS}\n{FAILURES[message]}", {}))
    with pytest.raises(payload_ir.Error, match=message) as caught:
        kernel(2, np.zeros(3, "i8"))
    assert caught.value.location.line == 8
    assert kernel(1, np.zeros(3, "i8")).shape == (3,)


def test_the_least_integer_over_minus_one_does_not_crash():
    kernel = compiled(function("%a: i32, %b: i32", "%r = arith.remsi %a, %b : i32", {"%r": "i32"}))
    assert kernel(-(2**31), -1) == 0


def test_poison_lanes_may_divide_by_anything():
    body = f"""{CONSTANTS}
    %pad = ub.poison : i32
    %v = vector.transfer_read %m[%c0], %pad : memref<?xi32>, vector<8xi32>
    %k = arith.constant dense<60> : vector<8xi32>
    %q = arith.divsi %k, %v : vector<8xi32>
    vector.transfer_write %q, %m[%c0] : vector<8xi32>, memref<?xi32>"""
    assert compiled(function("%m: memref<?xi32>", body, {}))(np.array([1, 2, 3], "i4")).tolist() == [60, 30, 20]


def test_sizes_that_disagree_inside_are_refused():
    body = """
    %part = tensor.extract_slice %a[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
    %r = linalg.copy ins(%part : tensor<?xf32>) outs(%b : tensor<?xf32>) -> tensor<?xf32>
    %s = linalg.add ins(%r, %part : tensor<?xf32>, tensor<?xf32>) outs(%b : tensor<?xf32>) -> tensor<?xf32>"""
    kernel = compiled(function("%a: tensor<?xf32>, %b: tensor<?xf32>, %n: index", body, {"%s": "tensor<?xf32>"}))
    assert kernel(np.ones(9, "f4"), np.ones(4, "f4"), 4).tolist() == [2] * 4
    for n in (3, 5):
        with pytest.raises(payload_ir.Error, match="size"):
            kernel(np.ones(9, "f4"), np.ones(4, "f4"), n)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%r = "test.mystery"(%x) : (f32) -> f32', "`test.mystery` is not supported"),
        (
            "%w = arith.extf %x : f32 to f128\n%s = arith.mulf %w, %w : f128\n%r = arith.truncf %s : f128 to f32",
            "`arith.extf`.*f128",
        ),
    ],
)
def test_what_cannot_run_is_named(body, message):
    with pytest.raises(payload_ir.Error, match=message) as caught:
        compiled(function("%x: f32", body, {"%r": "f32"}))
    assert caught.value.location.line == 2


def test_deep_nests_compile():
    opening = "".join(
        f"%r{i} = scf.for %i{i} = %c0 to %n step %c1 iter_args(%a{i + 1} = %a{i}) -> index {{\n" for i in range(200)
    )
    closing = "".join(f"scf.yield %r{i + 1} : index }}\n" for i in reversed(range(200)))
    text = function(
        "%n: index, %a0: index",
        f"{CONSTANTS}\n{opening}%r200 = arith.muli %a200, %c3 : index\n{closing}",
        {"%r0": "index"},
    )
    assert compiled(text)(1, 5) == 15
