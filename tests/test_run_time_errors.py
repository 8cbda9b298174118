"""A payload that fails on some arguments fails on them under any schedule, and `index` arithmetic wraps."""

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.support.cleaning import main
from tests.support.scheduling import count, scheduled

LAST = 'match(["linalg.add", "linalg.generic", "linalg.matmul", "linalg.conv_1d"])[-1]'
TILE = f"tile({LAST}, sizes=[4])"
FUSE = f"tile_and_fuse({LAST}, sizes=[4])"
CLEAN = "canonicalize()\ncse()\ndce()"


def engines(payload, schedule):
    module = payload_ir.parse(payload)
    after = scheduled(module, transform_script.suggest(module) if schedule == "suggest" else schedule)
    return evaluate.prepare(after), payload_ir.compile(after, threads=1)


def assert_fails_only_on(bad, good, payload, schedule):
    expected = evaluate.prepare(payload_ir.parse(payload))(*good)
    for kernel in engines(payload, schedule):
        np.testing.assert_array_equal(kernel(*good), expected)
        with pytest.raises(payload_ir.Error):
            kernel(*bad)


def ones(*shapes):
    return [np.ones(shape, np.float32) for shape in shapes]


def dividing(name, size, after="return %q : TYPE"):
    return f"""
    func.func @main(%a: TYPE, %b: TYPE) -> TYPE {{
      %q = linalg.map {{ arith.{name} }} ins(%a, %b : TYPE, TYPE) outs(%a : TYPE)
      {after}
    }}""".replace("TYPE", f"tensor<{size}xi32>")


def divisors_with_a_zero(size, position):
    a, b = np.full(size, 7, np.int32), np.full(size, 2, np.int32)
    return [a, np.where(np.arange(size) == position, 0, b).astype(np.int32)], [a, b]


@pytest.mark.parametrize(("name", "size"), [("remsi", "?"), ("divui", "?"), ("floordivsi", 37)])
@pytest.mark.parametrize("schedule", ["suggest", "vectorize()"])
def test_a_zero_divisor_in_the_last_lane(name, size, schedule):
    assert_fails_only_on(*divisors_with_a_zero(37, 36), dividing(name, size), schedule)


@pytest.mark.parametrize("schedule", ["", CLEAN, "bufferize()", "suggest"])
def test_a_quotient_that_nothing_uses(schedule):
    assert_fails_only_on(*divisors_with_a_zero(8, 3), dividing("divsi", 8, "return %a : TYPE"), schedule)


@pytest.mark.parametrize("schedule", ["canonicalize()", "dce()"])
@pytest.mark.parametrize("unused", ["arith.remui %k, %k : i8", "tensor.extract %u[%at] : T?"])
def test_an_unused_scalar_leaves_only_its_check(unused, schedule):
    body = f"%less = arith.index_cast %k : i8 to index\n%at = arith.subi %less, %c1 : index\n%unused = {unused}"
    payload = main(f"{body}\nreturn %u : T?", "%u: T?, %k: i8")
    assert count(scheduled(payload, schedule), unused.split()[0]) == 0
    assert_fails_only_on([*ones(4), 0], [*ones(4), 4], payload, schedule)


def test_a_fused_quotient_is_computed_once_if_its_tiles_cover_it():
    payload = dividing(
        "divsi", 12, "%r = linalg.add ins(%q, %a : TYPE, TYPE) outs(%a : TYPE) -> TYPE\nreturn %r : TYPE"
    )
    assert count(scheduled(payload, FUSE), "arith.divsi") == 1
    assert_fails_only_on(*divisors_with_a_zero(12, 11), payload, FUSE)


@pytest.mark.parametrize("schedule", [FUSE, "fuse_elementwise()", "suggest"])
def test_a_quotient_of_which_only_a_part_is_used(schedule):
    first = """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (0)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%q : TYPE) outs(%a : TYPE) { ^bb0(%x: i32, %o: i32): linalg.yield %x : i32 } -> TYPE
      return %r : TYPE"""
    assert_fails_only_on(*divisors_with_a_zero(12, 5), dividing("divsi", 12, first), schedule)


@pytest.mark.parametrize("schedule", ["vectorize()", "suggest"])
def test_a_row_that_is_shorter_than_its_lookup(schedule):
    body = """
    %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%out : T?) {
    ^bb0(%old: f32):
      %i = linalg.index 0 : index
      %v = tensor.extract %table[%c1, %i] : T2x?
      linalg.yield %v : f32
    } -> T?
    return %r : T?"""
    assert_fails_only_on(ones((2, 4), 5), ones((2, 6), 5), main(body, "%table: T2x?, %out: T?"), schedule)


DOUBLE = "%r = linalg.add ins(%t, %t : {0}, {0}) outs(%t : {0}) -> {0}\nreturn %r : {0}"
MISFITS = {
    "longer operand": ("%u: T?, %v: T?", "%r = linalg.add ins(%u, %v : T?, T?) outs(%u : T?) -> T?\nreturn %r : T?",
                       ones(6, 7), ones(6, 6)),
    "static operand": ("%u: T6, %v: T?", "%r = linalg.add ins(%u, %v : T6, T?) outs(%u : T6) -> T6\nreturn %r : T6",
                       ones(6, 9), ones(6, 6)),
    "inner size": ("%u: T?x?, %v: T?x?, %w: T?x?",
                   "%r = linalg.matmul ins(%u, %v : T?x?, T?x?) outs(%w : T?x?) -> T?x?\nreturn %r : T?x?",
                   ones((5, 3), (4, 6), (5, 6)), ones((5, 3), (3, 6), (5, 6))),
    "window": ("%u: T?, %v: T3, %w: T?", "%r = linalg.conv_1d ins(%u, %v : T?, T3) outs(%w : T?) -> T?\nreturn %r : T?",
               ones(6, 3, 5), ones(8, 3, 5)),
    "cast": ("%u: T?", "%t = tensor.cast %u : T? to T6\n" + DOUBLE.format("T6"), ones(7), ones(6)),
    "cast and back": ("%u: T?", "%s = tensor.cast %u : T? to T6\n%t = tensor.cast %s : T6 to T?\n" + DOUBLE.format("T?"),
                      ones(7), ones(6)),
    "reshape and back": ("%u: T?", "%s = tensor.expand_shape %u [[0, 1]] output_shape [%c3, 2] : T? into T?x2\n"
                         "%t = tensor.collapse_shape %s [[0, 1]] : T?x2 into T?\n" + DOUBLE.format("T?"),
                         ones(7), ones(6)),
    "slice of a fill": ("%u: T?, %k: index", "%one = arith.constant 1.0 : f32\n"
                        "%s = linalg.fill ins(%one : f32) outs(%u : T?) -> T?\n"
                        "%t = tensor.extract_slice %s[%k] [6] [1] : T? to T6\n" + DOUBLE.format("T6"),
                        [*ones(7), 2], [*ones(7), 1]),
}  # fmt: skip


@pytest.mark.parametrize("schedule", ["", f"{FUSE}\nvectorize()\n{CLEAN}\nbufferize()", "suggest"])
@pytest.mark.parametrize("case", MISFITS)
def test_sizes_that_do_not_fit(case, schedule):
    parameters, body, bad, good = MISFITS[case]
    assert_fails_only_on(bad, good, main(body, parameters), schedule)


def test_sizes_that_do_not_fit_in_a_branch_fail_only_if_it_is_taken():
    body = """
    %r = scf.if %on -> T? {
      %s = linalg.add ins(%u, %v : T?, T?) outs(%u : T?) -> T?
      scf.yield %s : T?
    } else { scf.yield %u : T? }
    return %r : T?"""
    assert_fails_only_on([True, *ones(6, 7)], [False, *ones(6, 7)], main(body, "%on: i1, %u: T?, %v: T?"), TILE)


def test_a_scalar_condition_chooses_between_different_sizes():
    payload = main("%r = arith.select %on, %u, %v : T?\nreturn %r : T?", "%on: i1, %u: T?, %v: T?")
    assert [len(kernel(False, *ones(6, 7))) for kernel in engines(payload, CLEAN)] == [7, 7]


def test_a_check_is_written_only_where_an_op_no_longer_makes_it():
    payload = main(MISFITS["inner size"][1], MISFITS["inner size"][0])
    assert count(scheduled(payload, 'generalize(match("linalg.matmul"))'), "cf.assert") == 0
    assert count(scheduled(payload, TILE), "cf.assert") == 3
    body = """scf.for %i = %c0 to %n step %c1 {
      %s = tensor.extract_slice %u[%i] [%n] [1] : T? to T?
      bufferization.materialize_in_destination %s in writable %m : (T?, M8) -> ()
    }"""
    payload = main(body, "%u: T?")
    assert str(scheduled(payload, "")) == str(payload_ir.parse(payload))
    assert "out of bounds" not in str(scheduled(payload, "bufferize()"))


@pytest.mark.parametrize("schedule", ["", CLEAN])
@pytest.mark.parametrize(
    "clamp",
    [
        "%low = arith.maxsi %big, %c0 : index\n%at = arith.minsi %low, %c7 : index",
        "%low = affine.max affine_map<(d) -> (d, 0)>(%big)\n%at = affine.min affine_map<(d) -> (d, 7)>(%low)",
        "%at = affine.apply affine_map<(d) -> ((d floordiv 2305843009213693952) mod 8)>(%big)",
        "%rest = arith.remsi %big, %c7 : index\n%at = arith.maxsi %rest, %c0 : index",
    ],
)
@pytest.mark.parametrize("factor", ["%natural", "%c4611686018427387904"])
def test_a_product_that_wraps_is_clamped_as_it_is(factor, clamp, schedule):
    body = f"""
    %natural = arith.maxsi %k, %c0 : index
    %big = arith.muli %natural, {factor} : index
    {clamp}
    %v = tensor.extract %table[%at] : T8
    return %v : f32"""
    payload, table = main(body, "%table: T8, %k: index"), np.arange(8, dtype=np.float32)
    reference, kernels = evaluate.prepare(payload_ir.parse(payload)), engines(payload, schedule)
    for k in (2, 3, 3037000507):
        assert [kernel(table, k) for kernel in kernels] == [reference(table, k)] * 2


def test_a_subscript_that_wraps_is_checked_as_it_is():
    body = """
    %natural = arith.maxsi %k, %c0 : index
    %at = arith.muli %natural, %c4 : index
    %v = tensor.extract %table[%at] : T8
    return %v : f32"""
    assert_fails_only_on([*ones(8), 3 << 60], [*ones(8), 1], main(body, "%table: T8, %k: index"), "")


UNUSED = {
    "load": ("%v = vector.load %m[%a] : M8, V4\n%w = arith.negf %v : V4", 5),
    "read": ("%v = vector.transfer_read %m[%a], %x {in_bounds = [true]} : M8, V4", 5),
    "clipped read": ("%v = vector.transfer_read %m[%a], %x : M8, V16", -1),
    "forwarded": ("""%e = tensor.splat %x : T8
      %v = vector.broadcast %x : f32 to V4
      %t = vector.transfer_write %v, %e[%a] {in_bounds = [true]} : V4, T8
      %w = vector.transfer_read %t[%a], %x {in_bounds = [true]} : T8, V4
      vector.store %w, %m[%c0] : M8, V4""", 5),
    "masked read": ("%k = vector.create_mask %c3 : vector<4xi1>\n%at = arith.subi %a, %c1 : index\n"
                    "%v = vector.transfer_read %m[%at], %x, %k {in_bounds = [true]} : M8, V4", 0),
    "masked load": ("%k = vector.create_mask %c3 : vector<4xi1>\n%pass = vector.broadcast %x : f32 to V4\n"
                    "%v = vector.maskedload %m[%a], %k, %pass : M8, vector<4xi1>, V4 into V4", -1 << 40),
    "folded use": ("""%v = vector.load %m[%a] : M8, V4
      %pass = vector.broadcast %x : f32 to V4
      %no = arith.constant false
      %w = arith.select %no, %v, %pass : V4
      vector.store %w, %m[%c0] : M8, V4""", 5),
    "filled": ("""%e = tensor.empty() : T8
      %t = linalg.fill ins(%x : f32) outs(%e : T8) -> T8
      %w = vector.transfer_read %t[%a], %x {in_bounds = [true]} : T8, V4
      vector.store %w, %m[%c0] : M8, V4""", 5),
    "filled element": ("""%e = tensor.empty() : T8
      %t = linalg.fill ins(%x : f32) outs(%e : T8) -> T8
      %w = tensor.extract %t[%a] : T8
      memref.store %w, %m[%c0] : M8""", 8),
    "lane of equal ones": ("%v = vector.broadcast %x : f32 to V4\n%w = vector.extract %v[%a] : f32 from V4\n"
                           "memref.store %w, %m[%c0] : M8", 4),
    "lane": ("%v = vector.broadcast %x : f32 to V4\n%w = vector.extract %v[%a] : f32 from V4", 4),
    "dimension": ("%u = memref.alloca() : M2x2\n%d = memref.dim %u, %a : M2x2", 2),
    "step": ("scf.for %i = %c0 to %c4 step %a { }", 0),
    "narrow step": ("%k = arith.index_cast %a : index to i8\nscf.for %i = %k to %k step %k : i8 { }", -3),
    "divisor": ("%d = affine.apply affine_map<()[s] -> (7 floordiv s)>()[%a]", 0),
}  # fmt: skip


@pytest.mark.parametrize("case", UNUSED)
def test_a_position_that_nothing_uses(case):
    body, bad = UNUSED[case]
    payload = main(f"{body}\nmemref.store %x, %m[%c7] : M8")
    for kernel in (payload_ir.compile(payload_ir.parse(payload)), evaluate.prepare(scheduled(payload, CLEAN))):
        assert kernel(1, 2.0, *ones(8))[7] == 2
        with pytest.raises(payload_ir.Error):
            kernel(bad, 2.0, *ones(8))


def test_an_unused_read_whose_lanes_are_all_left_out_does_not_fail():
    body = """%none = vector.create_mask %c0 : vector<4xi1>
      %v = vector.transfer_read %m[%a], %x, %none {in_bounds = [true]} : M8, V4
      %e = tensor.splat %x : T2x8
      %less = arith.subi %c0, %a : index
      %w = vector.transfer_read %e[%less, %a], %x : T2x8, V4
      memref.store %x, %m[%c7] : M8"""
    for kernel in engines(main(body), CLEAN):
        assert kernel(9, 2.0, *ones(8))[7] == 2
