import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.cleaning import checked, main, ops, spelled_out
from tests.support.scheduling import check, count, refusal, scheduled

FIRST, SECOND = (f'promote(match("scf.for")[{number}])' for number in (0, 1))
PRODUCT = spelled_out("""
func.func @main(%a: M6x10, %b: M10x12, %c: M6x12) {
  affine.for %jj = 0 to 12 step 8 {
    affine.for %i = 0 to 6 {
      affine.for %k = 0 to 10 {
        affine.for %j = affine_map<(j) -> (j)>(%jj) to min affine_map<(j) -> (j + 8, 12)>(%jj) {
          %x = affine.load %a[%i, %k] : M6x10
          %y = affine.load %b[%k, %j] : M10x12
          %z = affine.load %c[%i, %j] : M6x12
          %p = arith.mulf %x, %y : f32
          %s = arith.addf %z, %p : f32
          affine.store %s, %c[%i, %j] : M6x12
  } } } }
  return
}""")
MATMUL = main("linalg.matmul ins(%u, %v : M7x?, M?x5) outs(%w : M7x5)", "%u: M7x?, %v: M?x5, %w: M7x5")
EVERY_OTHER = """linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>],
  iterator_types = ["parallel"]} ins(%t : M4) outs(%m : M8) { ^bb0(%e: f32, %f: f32): linalg.yield %e : f32 }"""


def local_shapes(module):
    return [op.result.type.shape for op in ops(module, "memref.alloc")]


def loop(body, lower="%c0", upper="%n"):
    return f"scf.for %i = {lower} to {upper} step %c1 {{ {body} }}"


def test_a_panel_is_copied_once_for_each_tile():
    module = check(PRODUCT, 'promote(match("affine.for")[1], buffers=["b"])')
    assert local_shapes(module) == [(10, 8)] and count(module, "memref.copy") == 1
    assert count(module, "affine.for") == 4 and "affine.load %b[" not in str(module)
    assert str(module).count("apart_from") == 1


def test_all_buffers_of_a_loop_inside_a_parallel_one():
    rows = PRODUCT.replace("affine.for %i = 0 to 6", "affine.parallel (%i) = (0) to (6)")
    module = check(rows, 'promote(match("affine.for")[1])')
    assert sorted(local_shapes(module)) == [(1, 8), (1, 10), (10, 8)] and count(module, "memref.copy") == 4


def test_what_is_not_written_keeps_its_value():
    body = """%k = arith.muli %i, %c2 : index
    %j = arith.addi %k, %c1 : index
    %v = memref.load %m[%k] : M8
    scf.if %p { memref.store %v, %m[%j] : M8 }"""
    assert count(checked(main(loop(body)), FIRST), "memref.copy") == 2


def test_an_indirect_access_goes_to_the_copy_too():
    body = """%v = memref.load %m[%i] : M8
    %w = arith.addf %v, %v : f32
    memref.store %w, %m[%i] : M8
    %k = memref.load %at[%i] : memref<4xindex>
    memref.store %v, %m[%k] : M8"""
    arguments = np.arange(8, dtype=np.float32), np.array([2, 7, 0, 1])
    text = main(loop(body, upper="%c4"), "%at: memref<4xindex>")
    assert local_shapes(check(text, FIRST[:-1] + ', buffers="m")', *arguments)) == [(8,)]


@pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile])
def test_bounds_fail_just_where_they_did(engine):
    kernel = engine(scheduled(main(loop("memref.store %x, %m[%i] : M8", "%a", "%b")), FIRST))
    for start, end in ((20, 20), (5, -3), (-9, -9), (6, 8)):
        assert kernel(start, end, 1.0, np.zeros(8, np.float32)).sum() == max(end - start, 0)
    for start, end in ((-1, 2), (6, 9), (9, 10)):
        with pytest.raises(payload_ir.Error, match="bounds"):
            kernel(start, end, 1.0, np.zeros(8, np.float32))


def test_transfers_are_cut_off_at_the_same_edge():
    body = "%v = vector.transfer_read %m[%i], %x : M8, V4\n%w = arith.addf %v, %v : V4\n"
    body += "vector.transfer_write %w, %m[%i] : V4, M8"
    assert count(checked(main(loop(body, "%a", "%c7")), FIRST), "memref.copy") == 2


def test_slices_in_the_loop_become_slices_of_the_copy():
    tiles = 'tile(match("linalg.matmul"), sizes=[4, 2, 3])\n'
    assert count(check(MATMUL, tiles + SECOND), "memref.copy") == 4


@pytest.mark.parametrize(("operands", "copies"), [("", 4), (", operands=[1]", 1), (", operands=[2, 2]", 2)])
def test_operands_of_a_tile(operands, copies):
    steps = f'tile(match("linalg.matmul"), sizes=[4, 2], parallel=true)\npromote(match("linalg.matmul"){operands})'
    assert count(check(MATMUL, steps), "memref.copy") == copies


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        ("linalg.fill ins(%x : f32) outs(%m : M8)", 1),
        ("linalg.add ins(%m, %m : M8, M8) outs(%m : M8)", 2),
        (EVERY_OTHER, 3),
    ],
)
def test_an_output_is_copied_in_unless_all_of_it_is_overwritten(body, copies):
    name = body.split()[0]
    assert count(checked(main(body, "%t: M4"), f'promote(match("{name}"))'), "memref.copy") == copies


SHIFTED = "memref<7xf32, strided<[1], offset: 1>>"
INTERLEAVED = loop("%k = affine.apply affine_map<(i, t) -> (2 * i + t)>(%i, %t)\nmemref.store %x, %m[%k] : M8")
WRITER = f"func.func private @write(%n: index, %t: index, %x: f32, %m: M8) {{ %c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n{INTERLEAVED}\nreturn }}"


@pytest.mark.parametrize(
    ("body", "step", "cause"),
    [
        (f"scf.forall (%t) in (2) {{ {INTERLEAVED} }}", FIRST, "another trip of a parallel loop"),
        ("scf.forall (%t) in (2) { func.call @write(%n, %t, %x, %m) : (index, index, f32, M8) -> () }", FIRST, "trip"),
        (
            f"%t = memref.alloca() : M4\nscf.forall (%j) in (1) {{ {EVERY_OTHER} }}",
            'promote(match("linalg.generic"))',
            "trip",
        ),
        (
            f"%h = memref.subview %m[1] [7] [1] : M8 to {SHIFTED}\n"
            + loop(f"%v = memref.load %m[%i] : M8\nmemref.store %v, %h[%i] : {SHIFTED}"),
            FIRST,
            "may overlap it",
        ),
        (loop("func.call @write(%n, %i, %x, %m) : (index, index, f32, M8) -> ()"), FIRST, "does more with it"),
        (loop("memref.store %x, %m[%i] : M8"), FIRST[:-1] + ', buffers=["z"])', "it uses `%m`"),
        (loop("memref.store %x, %m[%i] : M8"), FIRST[:-1] + ", operands=[0])", "give a loop and its `buffers`"),
        (loop(""), FIRST, "uses no buffer"),
        ("linalg.fill ins(%x : f32) outs(%m : M8)", 'promote(match("linalg.fill"), operands=[0])', "choose from [1]"),
    ],
)
def test_refusals(body, step, cause):
    assert cause in refusal(main(body, others=WRITER), step)


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_constant_is_not_copied_back(is_passed):
    stores, fetch = loop("scf.if %p { memref.store %x, %g[%i] : M8 }"), "%g = memref.get_global @table : M8\n"
    others = "memref.global constant @table : M8 = dense<2.0>\n"
    if is_passed:
        others += main(stores, "%g: M8").replace("@main", "private @f")
        stores = "func.call @f(%n, %p, %x, %g) : (index, i1, f32, M8) -> ()"
    assert "may be a constant" in refusal(main(fetch + stores, others=others), FIRST)


@pytest.mark.parametrize("step", ['promote(match("linalg.matmul"))', 'pad(match("linalg.matmul"), multiples=[4])'])
def test_nor_is_the_constant_output_of_a_product_that_may_have_no_terms(step):
    body = "%w = memref.get_global @table : M7x5\nlinalg.matmul ins(%u, %v : M7x?, M?x5) outs(%w : M7x5)"
    payload = main(body, "%u: M7x?, %v: M?x5", others="memref.global constant @table : M7x5 = dense<2.0>\n")
    assert "may be a constant" in refusal(payload, step)


def test_a_box_that_is_always_empty():
    body = "affine.for %i = 0 to 0 { affine.store %x, %u[%a, %i] : M8x8 affine.store %x, %u[%a, %i + 1] : M8x8 }"
    assert count(checked(main(body, "%u: M8x8"), 'promote(match("affine.for"))'), "memref.alloc") == 1
