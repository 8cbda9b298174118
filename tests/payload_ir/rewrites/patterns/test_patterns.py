"""Each set of patterns changes the payload as it says and keeps the results, or leaves alone what it must."""

import re

import pytest

from payload_ir.core.definition import DEFINITIONS
from payload_ir.rewrites.patterns import SETS
from tests.support.scheduling import check, count, refusal, scheduled
from tests.support.scripts import UNARY, applied
from transform_script.language.upstream import passes, patterns


def main(arguments, result, body):
    """`f[2x3]` is a tensor, `m[2x3]` a buffer and `v[2x3]` a vector, all of f32. The body computes `%r`."""
    text = f"""func.func @main({arguments}) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      {body}
      return %r : {result}
    }}"""
    kinds = {"f": "tensor", "m": "memref", "v": "vector"}
    return re.sub(r"(?<![\w%])([fmv])\[([\d?x]+)\]", lambda found: f"{kinds[found[1]]}<{found[2]}xf32>", text)


def unit_sum(kind):
    generic = f"""linalg.generic {{indexing_maps = [affine_map<(a, b, c, d) -> (a, b, c)>, affine_map<(a, b, c, d) -> (d)>, affine_map<(a, b, c, d) -> (b, a)>],
        iterator_types = ["parallel", "parallel", "reduction", "reduction"]}} ins(%x, %w : {kind}[1x?x3], {kind}[1]) outs(%y : {kind}[?x1]) {{
      ^bb0(%e: f32, %k: f32, %sum: f32):
        %a = linalg.index 0 : index
        %c = linalg.index 2 : index
        %at = arith.addi %a, %c : index
        %i = arith.index_cast %at : index to i32
        %f = arith.sitofp %i : i32 to f32
        %p = arith.mulf %e, %f : f32
        %q = arith.mulf %p, %k : f32
        %s = arith.addf %sum, %q : f32
        linalg.yield %s : f32
      }}"""
    arguments = f"%x: {kind}[1x?x3], %w: {kind}[1], %y: {kind}[?x1]"
    if kind == "m":
        return main(arguments, "f32", f"{generic}\n%r = arith.constant 1.0 : f32")
    return main(arguments, "f[?x1]", f"%r = {generic} -> f[?x1]")


def product_plus(start="%zero", type="f32"):
    return main("%a: f[4x4], %c: f[4x4]", "f[4x4]", f"""%one = arith.constant 1.0 : f32
      %z = linalg.fill ins({start} : f32) outs(%c : f[4x4]) -> f[4x4]
      %p = linalg.matmul ins(%a, %a : f[4x4], f[4x4]) outs(%z : f[4x4]) -> f[4x4]
      %r = linalg.add ins(%c, %p : f[4x4], f[4x4]) outs(%c : f[4x4]) -> f[4x4]""").replace("f32", type)  # fmt: skip


def loaded(index):
    return main("%x: m[4x6], %i: index", "f32", f"""%s = memref.subview %x[1, 0] [2, 6] [1, 1] : m[4x6] to memref<2x6xf32, strided<[6, 1], offset: 6>>
      %e = memref.expand_shape %s [[0], [1, 2]] output_shape [2, 2, 3] : memref<2x6xf32, strided<[6, 1], offset: 6>> into memref<2x2x3xf32, strided<[6, 3, 1], offset: 6>>
      %r = memref.load %e[{index}, %c1, %c1] : memref<2x2x3xf32, strided<[6, 3, 1], offset: 6>>""")  # fmt: skip


def padded(high, then, result, arguments=""):
    return main(f"%x: f[3x6]{arguments}", result, f"""%one = arith.constant 1.0 : f32
      %p = tensor.pad %x low[0, 0] high[{high}, 0] {{
      ^bb0(%i: index, %j: index):
        tensor.yield %one : f32
      }} : f[3x6] to f[{3 + high}x6]
      {then}""")  # fmt: skip


def packed_pad(high):
    type = f"f[{(3 + high) // 2}x6x2]"
    return padded(
        high,
        f"%r = linalg.pack %p inner_dims_pos = [0] inner_tiles = [2] into %y : f[{3 + high}x6] -> {type}",
        type,
        f", %y: {type}",
    )


def sliced_reshape(reshape, source, part, result):
    return main(f"%x: {source}", result, f"%e = tensor.{reshape}\n%r = tensor.extract_slice %e{part} to {result}")


def contraction(factors):
    return f"""%r = vector.contract {{indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
        iterator_types = ["parallel", "reduction"]}} {factors}, %acc : v[2x3], v[2x3] into v[2]"""


EXPAND = "expand_shape %x [[0, 1, 2]] output_shape [2, 3, 4] : f[24] into f[2x3x4]"
COLLAPSE = "collapse_shape %x [[0, 1, 2]] : f[2x3x4] into f[24]"
TILES = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]"
PLAIN, PACKED = "f[8x15]", "f[5x4x3x2]"

# A set, a payload, and how many there are of some ops afterwards. With no counts, nothing may change.
CASES = {
    "arithmetic on tensors": ("decompose_arithmetic", main("%x: f[2x3]", "f[2x3]", "%r = arith.mulf %x, %x : f[2x3]"), {"linalg.generic": 1}),
    "a fused product of broadcasts": ("lane_moves_last", main("%x: f32", "v[4]", "%b = vector.broadcast %x : f32 to v[4]\n%r = vector.fma %b, %b, %b : v[4]"), {"math.fma": 1}),
    "a lane of a fused product": ("single_lanes", main("%x: v[4]", "f32", "%p = vector.fma %x, %x, %x : v[4]\n%r = vector.extract %p[1] : f32 from v[4]"), {"math.fma": 1}),
    "units of tensors": ("unit_dimensions", unit_sum("f"), {"tensor.extract_slice": 3, "tensor.insert_slice": 1, "linalg.index": 1}),
    "units of buffers": ("unit_dimensions_by_reshapes", unit_sum("m"), {"memref.subview": 3}),
    "units by reshapes": ("unit_dimensions_by_reshapes", unit_sum("f"), {"tensor.collapse_shape": 3, "tensor.expand_shape": 1}),
    "a window that stops short": ("unit_dimensions", main("%x: f[3], %w: f[2], %y: f[1]", "f[1]", """%r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i * 2 + j)>,
        affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%x, %w : f[3], f[2]) outs(%y : f[1]) {
      ^bb0(%a: f32, %b: f32, %o: f32):
        %s = arith.addf %o, %a : f32
        linalg.yield %s : f32
      } -> f[1]"""), {}),
    "an input that is the output": ("needless_operands", main("%x: f[4], %y: f[4]", "f[4]", """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>,
        affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%x, %y : f[4], f[4]) outs(%y : f[4]) {
      ^bb0(%a: f32, %b: f32, %o: f32):
        %s = arith.subf %a, %b : f32
        linalg.yield %s : f32
      } -> f[4]"""), {"linalg.generic": 1}),
    "add": ("add_into_products", product_plus(), {"linalg.add": 0, "linalg.fill": 0}),
    "add to a sum from one": ("add_into_products", product_plus("%one"), {}),
    "add to a narrow sum": ("add_into_products", product_plus(type="bf16"), {}),
    "two slices": ("slices", main("%x: f[9x4x12]", "f[3]", """%s = tensor.extract_slice %x[1, 2, 1] [4, 1, 5] [2, 1, 2] : f[9x4x12] to f[4x5]
      %r = tensor.extract_slice %s[2, 0] [1, 3] [1, 2] : f[4x5] to f[3]"""), {"tensor.extract_slice": 1}),
    "two insertions": ("slices", main("%x: f[3], %t: f[1x3], %y: f[4x4]", "f[4x4]", """%s = tensor.insert_slice %x into %t[0, 0] [1, 3] [1, 1] : f[3] into f[1x3]
      %r = tensor.insert_slice %s into %y[2, 1] [1, 3] [1, 1] : f[1x3] into f[4x4]"""), {"tensor.insert_slice": 1}),
    "an insertion that leaves some": ("slices", main("%x: f[2], %t: f[3], %y: f[4]", "f[4]", """%s = tensor.insert_slice %x into %t[0] [2] [1] : f[2] into f[3]
      %r = tensor.insert_slice %s into %y[1] [3] [1] : f[3] into f[4]"""), {}),
    "a load": ("accesses", loaded("%c1"), {"memref.subview": 0, "memref.expand_shape": 0}),
    "a load that may miss its view": ("accesses", loaded("%i"), {}),
    "transfers": ("accesses", main("%x: f[6x3x8], %y: f[6x8]", "f[6x8]", """%s = tensor.extract_slice %x[1, 2, 3] [4, 1, 5] [1, 1, 1] : f[6x3x8] to f[4x5]
      %t = tensor.extract_slice %y[2, 1] [2, 4] [1, 1] : f[6x8] to f[2x4]
      %v = vector.transfer_read %s[%c1, %c1], %zero {in_bounds = [true, true]} : f[4x5], v[2x4]
      %w = vector.transfer_write %v, %t[%c0, %c0] {in_bounds = [true, true]} : v[2x4], f[2x4]
      %r = tensor.insert_slice %w into %y[2, 1] [2, 4] [1, 1] : f[2x4] into f[6x8]"""), {"tensor.extract_slice": 0, "tensor.insert_slice": 0}),
    "a read past its slice": ("accesses", main("%x: f[9]", "v[4]", """%s = tensor.extract_slice %x[1] [3] [1] : f[9] to f[3]
      %r = vector.transfer_read %s[%c0], %zero : f[3], v[4]"""), {}),
    "a read that falsely says in_bounds": ("accesses", main("%x: f[9]", "v[4]", """%s = tensor.extract_slice %x[1] [4] [1] : f[9] to f[4]
      %r = vector.transfer_read %s[%c1], %zero {in_bounds = [true]} : f[4], v[4]"""), {}),
    "a read of a pad": ("reads_of_pads", padded(1, "%r = vector.transfer_read %p[%c0, %c1], %zero {in_bounds = [true, true]} : f[4x6], v[4x2]", "v[4x2]"), {"tensor.pad": 0}),
    "empty": ("empty_tensors", main("%x: f[?]", "f[?]", """%n = tensor.dim %x, %c0 : f[?]
      %e = tensor.empty(%n) : f[?x2]
      %c = tensor.collapse_shape %e [[0, 1]] : f[?x2] into f[?]
      %r = linalg.fill ins(%zero : f32) outs(%c : f[?]) -> f[?]"""), {"tensor.collapse_shape": 0}),
    "sizes": ("sizes", main("%x: f[?x2]", "index", """%c = tensor.collapse_shape %x [[0, 1]] : f[?x2] into f[?]
      %r = tensor.dim %c, %c0 : f[?]"""), {"tensor.collapse_shape": 0}),
    "constants": ("constants", main("", "f[2x3]", """%r = tensor.generate {
      ^bb0(%i: index, %j: index):
        tensor.yield %zero : f32
      } : f[2x3]"""), {"tensor.generate": 0}),
    "unit reshapes": ("reshapes", main("%x: f[5x5]", "f[5x5]", """%s = tensor.extract_slice %x[1, 1] [1, 3] [1, 1] : f[5x5] to f[1x3]
      %c = tensor.collapse_shape %s [[0, 1]] : f[1x3] into f[3]
      %n = arith.negf %c : f[3]
      %e = tensor.expand_shape %n [[0, 1]] output_shape [3, 1] : f[3] into f[3x1]
      %r = tensor.insert_slice %e into %x[0, 4] [3, 1] [1, 1] : f[3x1] into f[5x5]"""), {"tensor.collapse_shape": 0, "tensor.expand_shape": 0}),
    "a run of an expansion": ("slices_before_reshapes", sliced_reshape(EXPAND, "f[24]", "[1, 1, 0] [1, 2, 4] [1, 1, 1] : f[2x3x4]", "f[1x2x4]"), {"tensor.expand_shape": 1}),
    "no run": ("slices_before_reshapes", sliced_reshape(EXPAND, "f[24]", "[1, 1, 0] [1, 2, 3] [1, 1, 1] : f[2x3x4]", "f[1x2x3]"), {}),
    "a box of a collapse": ("slices_before_reshapes", sliced_reshape(COLLAPSE, "f[2x3x4]", "[16] [8] [1] : f[24]", "f[8]"), {"tensor.collapse_shape": 1}),
    "no box": ("slices_before_reshapes", sliced_reshape(COLLAPSE, "f[2x3x4]", "[8] [8] [1] : f[24]", "f[8]"), {}),
    "a pad": ("decompose_pads", padded(2, "%r = arith.negf %p : f[5x6]", "f[5x6]"), {"tensor.pad": 0, "linalg.fill": 1}),
    "a concatenation": ("decompose_concats", main("%x: f[3]", "f[6]", "%r = tensor.concat dim(0) %x, %x : (f[3], f[3]) -> f[6]"), {"tensor.insert_slice": 2}),
    "one tile": ("decompose_packing", main("%x: f[2x3], %y: f[1x1x3x2]", "f[1x1x3x2]", f"%r = linalg.pack %x {TILES} into %y : f[2x3] -> f[1x1x3x2]"), {"linalg.pack": 0}),
    "a pad into a pack": ("packing", packed_pad(1), {"tensor.pad": 0}),
    "a pad of a whole tile": ("packing", packed_pad(3), {}),
    "transposes around a pack": ("packing", main(f"%x: f[15x8], %t: {PLAIN}, %u: {PACKED}, %y: f[4x5x2x3]", "f[4x5x2x3]", f"""
      %a = linalg.transpose ins(%x : f[15x8]) outs(%t : {PLAIN}) permutation = [1, 0]
      %p = linalg.pack %a {TILES} into %u : {PLAIN} -> {PACKED}
      %r = linalg.transpose ins(%p : {PACKED}) outs(%y : f[4x5x2x3]) permutation = [1, 0, 3, 2]"""), {"linalg.transpose": 0}),
    "around an unpack": ("packing", main(f"%x: f[4x5x3x2], %t: {PLAIN}, %u: {PACKED}, %y: f[15x8]", "f[14x7]", f"""
      %a = linalg.transpose ins(%x : f[4x5x3x2]) outs(%u : {PACKED}) permutation = [1, 0, 2, 3]
      %p = linalg.unpack %a {TILES} into %t : {PACKED} -> {PLAIN}
      %b = linalg.transpose ins(%p : {PLAIN}) outs(%y : f[15x8]) permutation = [1, 0]
      %r = tensor.extract_slice %b[0, 0] [14, 7] [1, 1] : f[15x8] to f[14x7]"""), {"linalg.transpose": 0, "tensor.extract_slice": 0}),
    "a sum of products": ("contractions", main("%a: v[3x2], %b: v[3], %acc: v[2]", "v[2]", """%x = vector.transpose %a, [1, 0] : v[3x2] to v[2x3]
      %y = vector.broadcast %b : v[3] to v[2x3]
      %p = arith.mulf %x, %y : v[2x3]
      %r = vector.multi_reduction <add>, %p, %acc [1] : v[2x3] to v[2]"""), {"vector.contract": 1, "vector.transpose": 0, "vector.broadcast": 0}),
    "a maximum of products": ("contractions", main("%x: v[2x3], %acc: v[2]", "v[2]", """%p = arith.mulf %x, %x : v[2x3]
      %r = vector.multi_reduction <maximumf>, %p, %acc [1] : v[2x3] to v[2]"""), {}),
    "widening": ("widening_contractions", main("%a: vector<2x3xf16>, %acc: v[2]", "v[2]", "%x = arith.extf %a : vector<2x3xf16> to v[2x3]\n" + contraction("%x, %x")), {"arith.extf": 0}),
    "outer": ("outer_products", main("%a: v[2], %b: v[3]", "v[2x3]", """%s = vector.broadcast %a : v[2] to v[3x2]
      %x = vector.transpose %s, [1, 0] : v[3x2] to v[2x3]
      %y = vector.broadcast %b : v[3] to v[2x3]
      %r = arith.mulf %y, %x : v[2x3]"""), {"vector.outerproduct": 1}),
    "order": ("transfer_order", main("%x: f[3x4], %y: f[2x5x3]", "f[2x5x3]", """
      %v = vector.transfer_read %x[%c0, %c0], %zero {in_bounds = [false, true, true], permutation_map = affine_map<(a, b) -> (b, 0, a)>} : f[3x4], v[5x2x3]
      %r = vector.transfer_write %v, %y[%c0, %c0, %c0] {permutation_map = affine_map<(a, b, c) -> (b, a, c)>} : v[5x2x3], f[2x5x3]"""), {"vector.broadcast": 1}),
    "unit vectors": ("unit_vectors", main("%x: f[3x4x2]", "f[3x4x2]", """%v = vector.transfer_read %x[%c1, %c0, %c1], %zero {in_bounds = [true, true, true]} : f[3x4x2], v[1x4x1]
      %n = arith.negf %v : v[1x4x1]
      %r = vector.transfer_write %n, %x[%c0, %c0, %c0] {in_bounds = [true, true, true]} : v[1x4x1], f[3x4x2]"""), {"vector.shape_cast": 0}),
    "unit views": ("unit_views", main("%x: m[1x5x1]", "v[4x1]", """%r = vector.transfer_read %x[%c0, %c1, %c0], %zero : m[1x5x1], v[4x1]
      vector.transfer_write %r, %x[%c0, %c0, %c0] : v[4x1], m[1x5x1]"""), {"memref.subview": 2}),
    "broadcast last": ("lane_moves_last", main("%a: f32, %b: f32", "v[4]", """%x = vector.broadcast %a : f32 to v[4]
      %y = vector.broadcast %b : f32 to v[4]
      %r = arith.subf %x, %y : v[4]"""), {"vector.broadcast": 1}),
    "one lane": ("single_lanes", main("%x: m[6]", "f32", """%v = vector.load %x[%c1] : m[6], v[4]
      memref.store %zero, %x[%c1] : m[6]
      %n = arith.negf %v : v[4]
      %r = vector.extract %n[0] : f32 from v[4]"""), {"vector.load": 0, "memref.load": 1}),
    "one lane of a quotient": ("single_lanes", main("%x: vector<4xi32>", "i32", """%n = arith.divsi %x, %x : vector<4xi32>
      %r = vector.extract %n[0] : i32 from vector<4xi32>"""), {}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_a_set(case):
    name, payload, expected = CASES[case]
    step = f'apply_patterns("{name}")'
    after = check(payload, step) if expected else scheduled(payload, step)
    assert {op: count(after, op) for op in expected} == expected
    assert (str(after) != str(scheduled(payload, "apply_patterns([])"))) == bool(expected)


def test_each_set_is_tried_and_an_unknown_one_is_refused():
    assert {case[0] for case in CASES.values()} == SETS.keys()
    assert '"slices" or' in refusal(loaded("%c1"), 'apply_patterns("slice")')


def test_each_of_upstreams_sets_is_read_and_applied():
    names = [*patterns.APPLIED, *patterns.CANONICALIZING, *patterns.LOWERING]
    for name in names:
        after = applied(
            f"transform.apply_patterns to %root {{\n{patterns.PREFIX}{name}\n}} : !op", payload=product_plus()
        )
        assert count(after, "linalg.add") == (name != "linalg.fold_add_into_dest")
    assert sorted(patterns.PREFIX + name for name in names) == sorted(
        name for name in DEFINITIONS if name.startswith(patterns.PREFIX)
    )


def after_pass(name, options=""):
    return applied(f'%r = transform.apply_registered_pass "{name}" {options} to %root {UNARY}', payload=product_plus())


def test_each_pass_runs():
    changed = {name for name in passes.PASSES if count(after_pass(name), "linalg.matmul") == 0}
    assert changed == {
        "convert-linalg-to-loops",
        "convert-linalg-to-affine-loops",
        "convert-linalg-to-parallel-loops",
        "linalg-generalize-named-ops",
    }
    options = 'with options = {"bufferize-function-boundaries" = true, "function-boundary-type-conversion" = "fully-dynamic-layout-map"}'
    assert "tensor<" in str(after_pass("one-shot-bufferize"))
    assert "tensor<" not in (text := str(after_pass("one-shot-bufferize", options))) and "strided<[?, ?]" in text


def test_a_product_is_packed_in_the_blocks_that_the_pass_is_given():
    after = after_pass("linalg-block-pack-matmul", 'with options = {"block-factors" = "2,4,1"}')
    assert count(after, "linalg.pack") == 3 and "tensor<2x1x2x4xf32>" in str(after)
