"""Calls of functions without a body, which real C code supplies."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.native.runtime.cache import cached_compile
from payload_ir.native.runtime.objects import build_object
from tests.support.cleaning import main
from tests.support.scheduling import count, refusal, scheduled

C = """#include <stdint.h>
#define MATRIX(m) float *m, int64_t m##_rows, int64_t m##_columns, int64_t m##_stride
void product(const MATRIX(a), const MATRIX(b), MATRIX(c)) {
  for (int64_t i = 0; i < c_rows; i++)
    for (int64_t j = 0; j < c_columns; j++)
      for (int64_t k = 0; k < a_columns; k++) c[i * c_stride + j] += a[i * a_stride + k] * b[k * b_stride + j];
}
double scale(float by, float *x, int64_t size, int32_t extra) {
  double sum = extra;
  for (int64_t i = 0; i < size; i++) sum += x[i] *= by;
  return sum;
}
void negate(const float *x, int64_t size, float *y, int64_t same) { while (size--) y[size] = -x[size]; }
"""
MATMUL = 'matmul = match("linalg.matmul")\n'
PRODUCT = main(
    "%r = linalg.matmul ins(%t, %u : T7x7, T7x7) outs(%t : T7x7) -> T7x7\nreturn %r : T7x7", "%t: T7x7, %u: T7x7"
)
APART = PRODUCT.replace("outs(%t", "outs(%v").replace(") -> (", ", %v: tensor<7x7xf32>) -> (")
ON_BUFFERS = main("linalg.matmul ins(%t, %u : M7x7, M7x7) outs(%v : M7x7)", "%t: M7x7, %u: M7x7, %v: M7x7")
STRIDED = "memref<4xf32, strided<[2]>>"
SCALING = main(
    f"""%even = memref.subview %m[0] [4] [2] : M8 to {STRIDED}
    %extra = arith.constant -3 : i32
    %old = memref.load %m[%c2] : M8
    %sum = call @scale(%x, %even, %extra) : (f32, {STRIDED}, i32) -> f64
    %new = memref.load %m[%c2] : M8
    return %sum, %old, %new : f64, f32, f32""",
    others=f"func.func private @scale(f32, {STRIDED}, i32) -> f64",
)
A, B = np.random.default_rng(0).integers(-4, 5, (2, 7, 7)).astype(np.float32)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    folder = tmp_path_factory.mktemp("c")
    (folder / "code.c").write_text(C)
    subprocess.run(["cc", "-shared", "-fPIC", "code.c", "-o", "code.so"], cwd=folder, check=True)
    return folder / "code.so"


@pytest.mark.parametrize(
    "schedule",
    [
        'replace_by_call(matmul, "product")',
        'tile(matmul, sizes=[4, 3], parallel=true)\nreplace_by_call(matmul, "product")',
        'tile(matmul, sizes=[4, 0, 2])\nreplace_by_call(matmul, "product")\nbufferize(layout="identity")',
    ],
)
def test_tiles_go_to_c_even_if_an_input_is_also_the_initial_value(library, schedule):
    a, module = A.copy(), scheduled(PRODUCT, MATMUL + schedule)
    assert count(module, "linalg.matmul") == 0
    np.testing.assert_array_equal(payload_ir.compile(module, 2, link=library)(a, B), A + A @ B)
    np.testing.assert_array_equal(a, A)


def test_an_outlined_loop_goes_to_c(library):
    schedule = 'f, call = outline(tile(matmul, sizes=[0, 0, 2]), "part")\nreplace_by_call(call, "product")'
    kernel = payload_ir.compile(scheduled(APART, MATMUL + schedule), link=library)
    np.testing.assert_array_equal(kernel(A, B, B), B + A @ B)


def test_tiles_are_updated_in_place():
    module = scheduled(
        APART, MATMUL + 'tile(matmul, sizes=[4, 3])\nreplace_by_call(matmul, "f")\nbufferize()\ncanonicalize()'
    )
    assert count(module, "memref.alloc") + count(module, "memref.copy") == 0


def test_buffers_that_are_only_read_may_be_read_only(library):
    module = scheduled(ON_BUFFERS, MATMUL + 'tile(matmul, sizes=[2, 4, 3])\nreplace_by_call(matmul, "product")')
    a, c = A.copy(), np.ones_like(A)
    a.flags.writeable = False
    payload_ir.compile(module, link=[{}, library])(a, B, c)
    np.testing.assert_array_equal(c, 1 + A @ B)


def test_an_outlined_result_without_a_destination_gets_one(library):
    payload = main("%r = arith.negf %t : T5\nreturn %r : T5", "%t: T5")
    module = scheduled(payload, 'f, call = outline(match("arith.negf"), "part")\nreplace_by_call(call, "negate")')
    np.testing.assert_array_equal(payload_ir.compile(module, link=library)(A[0, :5]), -A[0, :5])


def test_a_declared_function_with_a_tensor_result_updates_its_last_array(library):
    payload = main(
        "%r = call @negate(%t, %u) : (T7, T7) -> T7\n%s = arith.addf %r, %u : T7\nreturn %s : T7",
        "%t: T7, %u: T7",
        "func.func private @negate(T7, T7) -> T7",
    )
    np.testing.assert_array_equal(payload_ir.compile(payload_ir.parse(payload), link=library)(A[0], B[0]), B[0] - A[0])


@pytest.mark.parametrize("as_address", [False, True])
def test_scalars_and_strided_rows_pass_both_ways(library, as_address):
    function = ctypes.CDLL(str(library)).scale
    link = {"scale": ctypes.cast(function, ctypes.c_void_p).value if as_address else function}
    m = np.arange(8, dtype=np.float32)
    assert payload_ir.compile(scheduled(SCALING, "cse()"), link=link)(10.0, m) == (117, 2, 20)
    assert m.tolist() == [0, 1, 20, 3, 40, 5, 60, 7]


def test_saved_and_cached_kernels_are_linked_anew(library, tmp_path):
    module, m = payload_ir.parse(SCALING), np.ones(8, np.float32)
    cached_compile(module, 1).linked(library).save(tmp_path / "k")
    assert payload_ir.load_kernel(tmp_path / "k", link=library)(1.0, m)[0] == 1
    assert cached_compile(module, 1).linked(library)(1.0, m)[0] == 1
    for unlinked in (lambda: payload_ir.load_kernel(tmp_path / "k"), lambda: cached_compile(module, 1)(1.0, m)):
        with pytest.raises(payload_ir.Error, match="`@scale`, which has no body"):
            unlinked()


def test_an_object_leaves_the_function_to_the_linker(library):
    folder, built = library.parent, build_object(payload_ir.parse(SCALING), "whole")
    (folder / "whole.o").write_bytes(built.object)
    (folder / "whole.h").write_text(built.header)
    (folder / "main.c").write_text("""#include "whole.h"
    int main(void) { float m[8] = {1, 2, 3}, old, new; double sum; return whole(2, m, &sum, &old, &new) || sum != 5; }""")
    command = ["cc", "-include", "whole.h", "main.c", "code.c", "whole.o", "-lm", "-lpthread"]
    subprocess.run(command, cwd=folder, check=True)
    subprocess.run(["./a.out"], cwd=folder, check=True)
    with pytest.raises(payload_ir.Error, match="that name is taken"):
        build_object(payload_ir.parse(SCALING), "scale")


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ((), "nothing that was linked"),
        ("absent.so", "cannot load"),
        ({"scale": print}, "not machine code"),
        (3, "`int`"),
    ],
)
def test_what_cannot_be_linked_is_named(link, message):
    with pytest.raises(payload_ir.Error, match=message):
        payload_ir.compile(payload_ir.parse(SCALING), link=link)


@pytest.mark.parametrize(
    ("name", "type", "message"),
    [('"a b"', "f32", "its name"), ("f", "V4", "cannot be passed"), ("f", "T4", "cannot return")],
)
def test_what_c_cannot_say_is_refused(name, type, message):
    call = f"%r = call @{name}(%x) : (f32) -> {type}\nreturn %r : {type}"
    with pytest.raises(payload_ir.Error, match=message):
        payload_ir.compile(payload_ir.parse(main(call, others=f"func.func private @{name}(f32) -> {type}")))


def test_only_an_op_with_plain_arguments_is_replaced():
    assert "`outline` this one" in refusal(PRODUCT, MATMUL + 'replace_by_call(tile(matmul, sizes=[2]), "f")')
    assert "not a function that this op could call" in refusal(PRODUCT, MATMUL + 'replace_by_call(matmul, "main")')


@pytest.mark.parametrize(
    "run", [payload_ir.compile, lambda m: build_object(m, "k"), lambda m: evaluate.prepare(m)(1.0)]
)
def test_all_ops_that_cannot_run_are_listed_at_once(run):
    body = """%u = "my.first"(%x) : (f32) -> f32
    %v = "tosa.abs"(%u) : (f32) -> f32
    %w = "my.first"(%v) : (f32) -> f32
    return %w : f32"""
    with pytest.raises(
        payload_ir.Error, match=r"(?s):2:.*`my.first` is not supported \(also on line 4\).*:3:.*to linalg"
    ):
        run(payload_ir.parse(main(body)))
