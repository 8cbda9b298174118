"""Each step's result is run against the payload's, and its loops are pinned, so that doing nothing fails."""

import re

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.interfaces.loops import Loop, is_loop
from tests.support.nests import nest
from tests.support.scheduling import check, count, refusal, scheduled
from tests.support.upstream import MLIR_OPT, as_mlir_prints


def shape(op):
    """The loops and guards in an op, as in "i(j if(k))"."""
    parts = []
    for inner in (inner for region in op.regions for block in region.blocks for inner in block):
        name = ",".join(counter.name for counter in Loop(inner).counters) if is_loop(inner) else inner.name[-2:]
        if is_loop(inner) or name == "if":
            name += "*" * (is_loop(inner) and Loop(inner).is_parallel)
            parts.append(f"{name}({shape(inner)})".removesuffix("()"))
        elif inner.regions:
            parts.append(shape(inner))
    return " ".join(filter(None, parts))


def with_handles(payload, steps):
    counters = dict.fromkeys(re.findall(r"\.for %(\w+) =", payload))
    return "".join(f'{name} = match_loop("{name}")\n' for name in counters) + steps


def square(body):
    return nest(body, a="12x12", b="12x12", c="12x12", n="")


def arrays(n=9):
    return [*np.random.default_rng(0).integers(1, 9, (3, 12, 12), np.int32), n]


PRODUCT = square("""
for i in range(n):
    for j in range(7):
        c[i, j] = 0
        for k in range(1, n):
            c[i, j] += a[i, k] * b[k, j]""")
TRIANGLE = square("""
for i in range(n):
    for j in range(i + 1):
        a[i, j] = a[i, j] * 3 + b[j, i]""")
STRIDED = square("""
for i in range(1, n, 3):
    for j in range(i, 11, 2):
        a[i, j] = a[i, j] * 3 + j""")
DIAGONAL = square("""
for i in range(1, n):
    for j in range(9):
        a[i, j] = a[i, j] * 3 + a[i - 1, j + 2]""")
STAGES = square("""
for i in range(n):
    b[0, i] = a[0, i] * 3
for j in range(n - 1):
    c[0, j] = b[0, j] - b[0, j + 1]""")
STEPPED = square("""
for i in range(0, n, 2):
    b[0, i] = a[0, i] * 3
c[1, 1] = b[0, 0]
for j in range(1, 11, 3):
    c[0, j] = a[1, j] - j""")
CYCLE = square("""
for i in range(1, n):
    c[0, i] = b[0, i - 1]
    a[0, i] = b[0, i - 1] + 1
    b[0, i] = a[0, i] * 3""")
SOLVE = square("""
for j in range(n):
    for k in range(j):
        a[0, j] -= a[0, k] * b[k, j]
    a[0, j] *= b[j, j]""")
HOISTED = """
func.func @main(%a: memref<12x12xi32>, %b: memref<12x12xi32>, %c: memref<12x12xi32>, %n: index) {
  affine.for %i = 0 to 11 {
    %x = affine.load %b[%i, 0] : memref<12x12xi32>
    affine.for %j = affine_map<(d) -> (d floordiv 2)>(%i) to %n {
      affine.store %x, %a[%j, %i] : memref<12x12xi32>
    }
  }
  return
}"""


def carrying(update, inner_init="%x"):
    return f"""
    func.func @main(%a: memref<12x12xi32>, %b: memref<12x12xi32>, %c: memref<12x12xi32>, %n: index) -> i32 {{
      %one = arith.constant 1 : i32
      %r = affine.for %i = 0 to %n iter_args(%x = %one) -> i32 {{
        %row = affine.for %j = affine_map<(d) -> (d)>(%i) to 10 iter_args(%y = {inner_init}) -> i32 {{
          %v = affine.load %a[%i, %j] : memref<12x12xi32>
          %z = {update} : i32
          affine.yield %z : i32
        }}
        {"affine.yield %row" if inner_init == "%x" else "%h = arith.subi %row, %x : i32 affine.yield %h"} : i32
      }}
      return %r : i32
    }}"""


SUM, HASH = carrying("arith.addi %y, %v overflow<nsw>"), carrying("arith.subi %v, %y")
ROWS = carrying("arith.subi %v, %y", inner_init="%one")

APPLIED = [
    (PRODUCT, "interchange(i, [1, 0])", "j(i(k))"),
    (PRODUCT, "distribute(j); distribute(i); interchange(i[1], [2, 0, 1])", "i(j) k(i(j))"),
    (PRODUCT, "tile(i, [4, 3], order=[1, 0])", "j_tile(i_tile(i(j(k))))"),
    (PRODUCT, "tile(i, [4, 3], parallel=true)", "i_tile,j_tile*(i(j(k)))"),
    (PRODUCT, "tile(j, [2], counts=true)", "i(j_tile(j(k)))"),
    (PRODUCT, "unroll_and_jam(i, 4)", "i(j(k)) i(j(k))"),
    (PRODUCT, "unroll_and_jam(j, 3); require len(k) == 2", "i(j(k) k)"),
    (PRODUCT, "coalesce(i); require i == j", "i_j(k)"),
    (PRODUCT, "parallelize(i)", "i*(j(k))"),
    (PRODUCT, "sink(j); interchange(j, [1, 0])", "i(k(j(if if)))"),
    (TRIANGLE, "interchange(i, [1, 0]); require parent(i) == j", "j(i)"),
    (TRIANGLE, "tile(i, [4, 4]); tile(i, [2, 0])", "i_tile(j_tile(i_tile_0(i(j))))"),
    (TRIANGLE, "unroll_and_jam(i, 2)", "i(j j) i(j)"),
    (TRIANGLE, "coalesce(i)", "i_j(if)"),
    (STRIDED, "interchange(i, [1, 0])", "j(i(if))"),
    (STRIDED, "tile(i, [2, 2])", "i_tile(j_tile(i(j)))"),
    (STRIDED, "unroll_and_jam(i, 2)", "i(j j) i(j)"),
    (DIAGONAL, "skew(j, by=i, factor=2); tile(i, [3, 4])", "i_tile(j_tile(i(j)))"),
    (DIAGONAL, "skew(j, by=i, factor=3); interchange(i, [1, 0]); parallelize(i)", "j(i*)"),
    (DIAGONAL, "skew(j, by=i, factor=2); unroll_and_jam(i, 2)", "i(j j j) i(j)"),
    (STAGES, "fuse_loops(i, j, shift=1); require i == j", "i(if)"),
    (STAGES, "fuse_loops(j, i, shift=-1); unswitch(i)", "i i"),
    (STEPPED, "fuse_loops(i, j)", "i(if if)"),
    (CYCLE, "first, second = distribute(i)", "i i"),
    (SOLVE, "sink(j); interchange(j, [1, 0]); unswitch(j)", "k(j)"),
    (HOISTED, "interchange(i, [1, 0])", "j(i)"),
    (SUM, "interchange(i, [1, 0])", "j(i)"),
    (SUM, "tile(i, [3, 4])", "i_tile(j_tile(i(j)))"),
    (SUM, "unroll_and_jam(i, 2)", "i(j j) i(j)"),
    (SUM, "parallelize(i)", "i*(j)"),
    (HASH, "coalesce(i)", "i_j(if)"),
    (ROWS, "unroll_and_jam(i, 2)", "i(j j) i(j)"),
]


@pytest.mark.parametrize(("payload", "steps", "loops"), APPLIED, ids=[steps for _, steps, _ in APPLIED])
def test_the_results_stay_and_the_loops_change(payload, steps, loops):
    after = check(payload, with_handles(payload, steps), *arrays())
    assert shape(after) == loops


@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt-22")
def test_mlir_accepts_what_the_steps_leave():
    results = [str(scheduled(payload, with_handles(payload, steps))) for payload, steps, _ in APPLIED]
    assert as_mlir_prints("// -----\n".join(results), "--split-input-file").count("func.func") == len(APPLIED)


def test_an_affine_nest_stays_affine_with_exact_bounds():
    after = str(scheduled(HOISTED, with_handles(HOISTED, "interchange(i, [1, 0])")))
    assert "affine.for %i = 0 to min affine_map<(d0) -> (11, d0 * 2 + 2)>(%j)" in after


def test_a_reordered_sum_loses_its_promise():
    assert "nsw" not in str(scheduled(SUM, with_handles(SUM, "interchange(i, [1, 0])")))


def test_full_tiles_are_set_apart_from_the_edge():
    after = check(TRIANGLE, with_handles(TRIANGLE, "unswitch(tile(i, [4]))\nunroll(i[0], 4)"), *arrays())
    assert shape(after) == "i_tile(j j j j) i_tile(i(j))"


def test_an_unused_load_still_fails_after_distribution():
    payload = CYCLE.replace("}\nreturn", "%unused = memref.load %d[%n, %n] : memref<12x12xi32>\n}\nreturn")
    payload = payload.replace("%n: index", "%n: index, %d: memref<12x12xi32>")
    after = evaluate.prepare(scheduled(payload, with_handles(payload, "distribute(i)")))
    with pytest.raises(payload_ir.Error, match="out of bounds"):
        after(*arrays(12), np.zeros((12, 12), np.int32))


def test_parallel_loops_on_tensors_are_fused():
    payload = """
    func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
      %p = linalg.add ins(%x, %y : tensor<8xf32>, tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
      %q = linalg.mul ins(%x, %y : tensor<8xf32>, tensor<8xf32>) outs(%y : tensor<8xf32>) -> tensor<8xf32>
      return %p, %q : tensor<8xf32>, tensor<8xf32>
    }"""
    for parallel, name in (("true", "scf.forall"), ("false", "scf.for")):
        schedule = f'a, b = tile(match(["linalg.add", "linalg.mul"]), [3], parallel={parallel})\nfuse_loops(b, a)'
        assert count(check(payload, schedule), name) == 1


BETWEEN = square("""
for i in range(n):
    a[0, i] = 1
b[0, 0] = a[0, 5]
for j in range(n):
    c[0, j] = b[0, 0]""")
RAGGED = square("""
for i in range(12):
    for j in range(b[0, i]):
        a[i, j] = 1""")


@pytest.mark.parametrize(
    ("payload", "steps", "cause"),
    [
        (PRODUCT, 'match_loop("q")', "there are loops over `i`, `j`, `k`"),
        (PRODUCT, "interchange(i, [0, 2, 1])", "`distribute(j)` gives it a loop of its own, and `sink(j)`"),
        (PRODUCT, "interchange(i, [1, 1])", "no order of 2 loops"),
        (PRODUCT, "tile(k, [2, 2])", "no serial loop directly inside"),
        (PRODUCT, "tile(i, [2], counts=true)", "is not a constant"),
        (PRODUCT, "tile(i + j, [2])", "inside another"),
        (PRODUCT, "distribute(j); tile(i, [2, 2])", "2 loops side by side"),
        (PRODUCT, "distribute(i)", "`distribute(j)` first"),
        (PRODUCT, "skew(i, by=j)", "not inside"),
        (PRODUCT, "skew(j, by=i, factor=100000)", "limit"),
        (PRODUCT, "fuse_loops(i, j)", "not side by side"),
        (PRODUCT, "fuse_loops(i, i)", "with itself"),
        (PRODUCT, "parallelize(k)", "`hoist_subsets` makes that a carried sum"),
        (PRODUCT, "parallelize(i); parallelize(i)", "parallel already"),
        (PRODUCT, "parallelize(i); coalesce(i)", "not a serial loop"),
        (PRODUCT, "sink(i)", "perfect already"),
        (PRODUCT, "sink(k)", "0 serial loops"),
        (PRODUCT, "unswitch(i)", "no guard or bound"),
        (DIAGONAL, "interchange(i, [1, 0])", "`skew(j, by=i, factor=2)` first"),
        (DIAGONAL, "tile(i, [2, 2])", "distance of (i: 1, j: -2)"),
        (DIAGONAL, "unroll_and_jam(i, 2)", "`skew(j, by=i, factor=2)` first"),
        (DIAGONAL, "parallelize(i)", "cannot be parallel"),
        (STAGES, "fuse_loops(i, j)", "`shift=1`"),
        (STAGES, "parallelize(i + j); fuse_loops(i, j)", "the same ranges"),
        (BETWEEN, "fuse_loops(i, j)", "must run after the first and before the second"),
        (SOLVE, "distribute(j)", "stay in one loop"),
        (RAGGED, "interchange(i, [1, 0])", "not as a sum of the outer counters"),
        (HASH, "interchange(i, [1, 0])", "must come before a write of `%x`"),
        (HASH, "parallelize(i)", "it carries `%x`"),
        (ROWS, "coalesce(i)", "do not carry just the same values"),
        (ROWS, "sink(i)", "would have to pass"),
    ],
    ids=lambda argument: "" if "func.func" in argument else argument,
)
def test_refusals(payload, steps, cause):
    assert cause in refusal(payload, with_handles(payload, steps))


@pytest.mark.parametrize(
    ("step", "helps"), [("unroll_and_jam(i, 2)", True), ("parallelize(i)", False), ("vectorize(i)", False)]
)
def test_a_skew_is_advised_only_where_it_would_do(step, helps):
    payload = nest("for i in range(1, 8):\n for j in range(7): a[i, j] = a[i - 1, j + 1]", a="8x8")
    assert ("`skew(j, by=i, factor=1)`" in refusal(payload, with_handles(payload, step))) == helps


@pytest.mark.parametrize("bound", ["2 + 2", "i + 1"])
def test_coalesce_checks_an_inner_step_only_if_that_loop_runs(bound):
    body = f"for i in range(n):\n for j in range(0, {bound}, step): a[i, j] += 1"
    payload = nest(body, a="12x12", n="", step="")
    module = check(payload, with_handles(payload, "coalesce(i)"), np.zeros((12, 12), np.int32), 9, 2)
    assert count(module, "scf.for") == 1
    kernel = evaluate.prepare(module)
    kernel(np.zeros((12, 12), np.int32), 0, 0)
    with pytest.raises(payload_ir.Error, match="step is not positive"):
        kernel(np.zeros((12, 12), np.int32), 1, 0)
