import ctypes
import gc
import resource
import shutil
import subprocess

import numpy as np
import pytest

import payload_ir
from payload_ir.native.codegen.storage import Arena
from payload_ir.native.runtime.objects import build_object
from tests.support.native import assert_matches_reference, compiled, function

ROW = "tensor<1000xf32>"
DOUBLE = function(f"%a: {ROW}", f"%r = arith.addf %a, %a : {ROW}", {"%r": ROW})


def test_the_arena_reuses_what_is_given_back():
    arena = Arena()
    first, second = arena.take(100), arena.take(1)
    arena.give_back(first)
    assert (second, arena.take(64), arena.take(65), arena.take(64), arena.peak) == (128, 0, 192, 64, 320)


def test_temporaries_share_places_by_liveness():
    type = "tensor<32x32xf32>"
    lines = [f"%e = tensor.empty() : {type}"]
    lines += [
        f"%t{i + 1} = linalg.transpose ins(%t{i} : {type}) outs(%e : {type}) permutation = [1, 0] %u{i} = math.exp %t{i + 1} : {type}".replace(
            f"ins(%t{i} ", f"ins(%u{i - 1} "
        )
        for i in range(8)
    ]
    text = (
        function(f"%u-1: {type}", "\n".join(lines), {"%u7": type}).replace("%u-1", "%a").replace("math.exp", "math.sin")
    )
    assert_matches_reference(text)
    kernel = compiled(text)
    assert 0 < kernel.arena_bytes <= 3 * 4096
    assert "ts.allocate" not in kernel.llvm
    assert kernel.llvm.count("define internal") <= 4  # equal nests are one function


@pytest.mark.parametrize("skipped", [0, 4, 500, 1023])
def test_a_large_result_starts_just_before_its_argument_within_a_page(skipped):
    x = np.arange(skipped + 100_000, dtype="f4")[skipped:]
    y = compiled(DOUBLE.replace("1000", "100000"))(x)
    np.testing.assert_array_equal(y, 2 * x)
    assert y.ctypes.data % 64 == 0
    assert 512 <= (x.ctypes.data - y.ctypes.data) % 4096 < 576


def test_results_are_aligned_and_computed_in_place():
    kernel = compiled(DOUBLE)
    results = [kernel(np.full(1000, i, "f4")) for i in range(4)]
    assert [(result.ctypes.data % 64, result[-1]) for result in results] == [(0, 0), (0, 2), (0, 4), (0, 6)]
    assert kernel.arena_bytes == 0


def test_out_may_be_strided_or_an_argument():
    kernel, a = compiled(DOUBLE), np.arange(2000, dtype="f4")
    for out in (np.empty(1000, "f4"), np.empty(2000, "f4")[::2], a[1:1001]):
        expected = a[:1000] * 2
        assert kernel(a[:1000], out=out) is out
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("out", [np.empty(999, "f4"), np.empty(1000), (), np.broadcast_to(np.float32(0), 1000), 3])
def test_a_wrong_out_is_refused(out):
    with pytest.raises(payload_ir.Error, match="`out` has"):
        compiled(DOUBLE)(np.zeros(1000, "f4"), out=out)


def test_results_never_alias_arguments_or_each_other():
    kernel = compiled(
        f"func.func @main(%a: {ROW}) -> ({ROW}, {ROW}, {ROW}) {{ %b = math.absf %a : {ROW} return %a, %b, %b : {ROW}, {ROW}, {ROW} }}"
    )
    a = np.full(1000, -1, "f4")
    results = kernel(a)
    assert [result[0] for result in results] == [-1, 1, 1]
    assert not np.shares_memory(a, results[0])
    assert not np.shares_memory(*results[1:])


def test_one_array_may_be_passed_as_two_buffers():
    body = """
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant 63 : index
    scf.for %i = %c0 to %n step %c1 {
      %j = arith.addi %i, %c1 : index
      %x = memref.load %a[%i] : memref<64xi32>
      memref.store %x, %b[%j] : memref<64xi32>
    }"""
    array = np.arange(64, dtype="i4") + 5
    compiled(function("%a: memref<64xi32>, %b: memref<64xi32>", body, {}))(array, array)
    assert (array == 5).all()


def test_views_layouts_and_globals():
    assert_matches_reference(
        """
        memref.global "private" constant @table : memref<2x3xi16> = dense<[[1, 2, 3], [4, 5, 6]]>
        func.func @main(%a: memref<?x6xi16>, %b: memref<3x2xi16, strided<[1, 5], offset: 2>>, %v: memref<2xvector<3xf32>>)
            -> (memref<?xi16>, memref<6x?xi16, strided<[1, 6]>>, index, i16) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %table = memref.get_global @table : memref<2x3xi16>
          %turned = memref.transpose %table (i, j) -> (j, i) : memref<2x3xi16> to memref<3x2xi16, strided<[1, 3]>>
          memref.copy %turned, %b : memref<3x2xi16, strided<[1, 3]>> to memref<3x2xi16, strided<[1, 5], offset: 2>>
          %flat = memref.collapse_shape %a [[0, 1]] : memref<?x6xi16> into memref<?xi16>
          %t = memref.transpose %a (i, j) -> (j, i) : memref<?x6xi16> to memref<6x?xi16, strided<[1, 6]>>
          %n = memref.dim %flat, %c0 : memref<?xi16>
          %row = memref.load %v[%c1] : memref<2xvector<3xf32>>
          memref.store %row, %v[%c0] : memref<2xvector<3xf32>>
          %seven = arith.constant 7 : i16
          %old = memref.atomic_rmw maxs %seven, %a[%c1, %c1] : (i16, memref<?x6xi16>) -> i16
          return %flat, %t, %n, %old : memref<?xi16>, memref<6x?xi16, strided<[1, 6]>>, index, i16
        }""",
        sizes=[3],
    )


GROWING = """
func.func @main(%n: index, %fail: i1) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  %first = tensor.splat %one[%n] : tensor<?xf32>
  %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%t = %first) -> tensor<?xf32> {
    %u = tensor.concat dim(0) %t, %t : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    cf.assert %fail, "stop"
    scf.yield %u : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}"""


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ["arena", "ordblks", "smblks", "hblks", "mapped", "usmblks", "fsmblks", "used", "free", "top"]
    ]


needs_glibc = pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc")


def bytes_in_use():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    gc.collect()
    return mallinfo().used + mallinfo().mapped


@needs_glibc
def test_nothing_leaks_even_on_failure():
    kernel = compiled(GROWING)
    assert kernel(3, True).tolist() == [1] * 48
    kernel(1 << 16, True)
    before = bytes_in_use()
    for _ in range(20):
        kernel(1 << 16, True)
        with pytest.raises(payload_ir.Error, match="stop"):
            kernel(1 << 16, False)
    assert bytes_in_use() - before < 1 << 18


TEMPORARIES = """
func.func @main(%n: index, %count: index) -> index {
  %total = func.call @nested(%n, %count) : (index, index) -> index
  return %total : index
}
func.func private @nested(%n: index, %count: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %own = memref.alloc(%n) : memref<?xindex>
  linalg.fill ins(%count : index) outs(%own : memref<?xindex>)
  %goes_on = arith.cmpi sgt, %count, %c1 : index
  %inner = scf.if %goes_on -> index {
    %fewer = arith.subi %count, %c1 : index
    %once = func.call @nested(%n, %fewer) : (index, index) -> index
    scf.yield %once : index
  } else {
    scf.yield %c0 : index
  }
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %inner) -> index {
    %x = memref.load %own[%i] : memref<?xindex>
    %next = arith.addi %sum, %x : index
    scf.yield %next : index
  }
  memref.dealloc %own : memref<?xindex>
  return %total : index
}"""
"""`count` buffers of `n` words, all alive at once."""
LONG = 5 << 20  # words: the C library never keeps a block of this size


def test_any_number_of_temporaries_stay_apart():
    kernel = compiled(TEMPORARIES)
    for n, count in [(5, 3), (5, 3), (900, 3), (7, 200), (7, 200), (0, 2), (1000, 70)]:
        assert kernel(n, count) == n * count * (count + 1) // 2


@needs_glibc
def test_dynamic_temporaries_are_kept_while_they_are_needed():
    kernel = compiled(TEMPORARIES)
    kernel(1, 1)  # which gets its stack
    before = bytes_in_use()
    for n in (LONG, LONG + 1):
        kernel(n, 1)
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    kernel(LONG + 2, 1)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - faults < 10
    assert 8 * LONG < bytes_in_use() - before < 13 * LONG
    for _ in range(64):
        kernel(10, 1)
    assert bytes_in_use() - before < LONG
    kernel(LONG, 1)
    del kernel
    assert bytes_in_use() - before < LONG


@needs_glibc
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_built_object_keeps_its_temporaries_until_it_is_unloaded(tmp_path):
    code, _ = build_object(payload_ir.parse(TEMPORARIES), "nested")
    (tmp_path / "nested.o").write_bytes(code)
    subprocess.run(["cc", "-shared", "nested.o", "-o", "nested.so"], cwd=tmp_path, check=True)
    library, total, before = ctypes.CDLL(tmp_path / "nested.so"), ctypes.c_int64(), bytes_in_use()
    for _ in range(2):
        assert library.nested(ctypes.c_int64(LONG), ctypes.c_int64(1), ctypes.byref(total)) == 0
        assert total.value == LONG
    assert 8 * LONG < bytes_in_use() - before < 13 * LONG
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))
    assert bytes_in_use() - before < LONG


def test_static_sizes_past_the_limit_are_refused_at_compile_time():
    type = "tensor<100000x100000xf32>"
    with pytest.raises(payload_ir.Error, match="limit of 4 GiB"):
        compiled(function("%x: f32", f"%r = tensor.splat %x : {type}", {"%r": type}))


def weights_times(preparation):
    numbers = np.arange(24, dtype="f4").reshape(4, 6)
    body = f"""
    %w = arith.constant dense<{numbers.tolist()}> : tensor<4x6xf32>
    {preparation}
    %r = arith.mulf %x, %t : TYPE"""
    type = preparation.rpartition("outs(%e : ")[2].partition(")")[0]
    return function(f"%x: {type}", body.replace("TYPE", type), {"%r": type})


def test_work_on_constants_is_done_at_compile_time():
    text = weights_times("""
    %s = math.sin %w : tensor<4x6xf32>
    %e = tensor.empty() : tensor<6x4xf32>
    %t = linalg.transpose ins(%s : tensor<4x6xf32>) outs(%e : tensor<6x4xf32>) permutation = [1, 0]""")
    assert_matches_reference(text)
    assert "sinf" not in compiled(text).llvm


def test_constants_are_not_expanded_at_compile_time():
    text = weights_times("""
    %e = tensor.empty() : tensor<500x4x6xf32>
    %t = linalg.broadcast ins(%w : tensor<4x6xf32>) outs(%e : tensor<500x4x6xf32>) dimensions = [0]""")
    assert_matches_reference(text)
    assert [data.size for data in compiled(text)._needs.data] == [96]


def test_a_small_temporary_written_backwards_and_read_whole():
    parts = [
        f"%p{i} = vector.load %a[%c{i}] : memref<8xi32>, vector<2xi32>\nvector.store %p{i}, %t[%c{6 - i}] : memref<8xi32>, vector<2xi32>"
        for i in (0, 2, 4, 6)
    ]
    body = [
        *(f"%c{i} = arith.constant {i} : index" for i in (0, 2, 4, 6)),
        "%t = memref.alloca() : memref<8xi32>",
        *parts,
    ]
    body += ["%r = vector.load %t[%c0] : memref<8xi32>, vector<8xi32>"]
    kernel = compiled(function("%a: memref<8xi32>", "\n".join(body), {"%r": "vector<8xi32>"}))
    assert kernel(np.arange(8, dtype=np.int32)).tolist() == [6, 7, 4, 5, 2, 3, 0, 1]
