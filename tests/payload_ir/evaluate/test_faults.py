"""The reference engine says what a payload does wrong, and where."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.native import function

CONSTANTS = "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %f = arith.constant 2.0 : f32"
ROW = np.arange(4, dtype="f4")


def prepared(parameters, body, results=None, **options):
    return evaluate.prepare(payload_ir.parse(function(parameters, f"{CONSTANTS}\n{body}", results or {})), **options)


def fault(parameters, body, *arguments, results=None, **options):
    """The message, which must point at the line that ends in `// here`."""
    with pytest.raises(payload_ir.Error) as raised:
        prepared(parameters, body, results, **options)(*arguments)
    location = raised.value.location
    assert location.source.text.splitlines()[location.line - 1].endswith("// here"), raised.value
    return raised.value.message


@pytest.mark.parametrize(
    ("base", "access", "last"),
    [
        ("memref", "memref.load %x[%i] : memref<4xf32>", 3),
        ("memref", "memref.store %f, %x[%i] : memref<4xf32>", 3),
        ("memref", "memref.atomic_rmw addf %f, %x[%i] : (f32, memref<4xf32>) -> f32", 3),
        ("memref", "memref.subview %x[%i] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: ?>>", 2),
        ("memref", "vector.load %x[%i] : memref<4xf32>, vector<2xf32>", 2),
        ("memref", "vector.transfer_read %x[%i], %f {in_bounds = [true]} : memref<4xf32>, vector<3xf32>", 1),
        ("tensor", "tensor.extract %x[%i] : tensor<4xf32>", 3),
        ("tensor", "tensor.insert %f into %x[%i] : tensor<4xf32>", 3),
        ("tensor", "tensor.extract_slice %x[%i] [2] [2] : tensor<4xf32> to tensor<2xf32>", 1),
    ],
)
def test_an_access_out_of_bounds(base, access, last):
    parameters, body = f"%x: {base}<4xf32>, %i: index", f"{access} // here"
    prepared(parameters, body)(ROW.copy(), last)
    for index in (-1, last + 1):
        assert "out of bounds" in fault(parameters, body, ROW.copy(), index)


def test_a_view_has_its_own_bounds():
    body = """
      %half = memref.subview %x[0] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1]>>
      memref.load %half[%i] : memref<2xf32, strided<[1]>> // here"""
    assert "index 2 in dimension 0, whose size is 2" in fault("%x: memref<4xf32>, %i: index", body, ROW, 2)


def test_a_vector_does_not_run_on_into_the_next_row():
    body = "vector.load %x[%c0, %c1] : memref<2x2xf32>, vector<2xf32> // here"
    assert "index 2 in dimension 1" in fault("%x: memref<2x2xf32>", body, ROW.reshape(2, 2))


def test_a_window_that_slides_past_its_input():
    body = "linalg.conv_1d ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%y : memref<?xf32>) // here"
    assert "out of bounds" in fault("%x: memref<?xf32>, %y: memref<?xf32>", body, ROW, ROW.copy())


@pytest.mark.parametrize(
    "use",
    [
        "memref.load %m[%c0] : memref<4xf32>",
        "memref.store %f, %view[%c0] : memref<?xf32>",
        "linalg.fill ins(%f : f32) outs(%view : memref<?xf32>)",
        "memref.copy %m, %x : memref<4xf32> to memref<4xf32>",
    ],
)
def test_a_use_after_free(use):
    body = f"""
      %m = memref.alloc() : memref<4xf32>
      %view = memref.cast %m : memref<4xf32> to memref<?xf32>
      memref.dealloc %m : memref<4xf32>
      {use} // here"""
    assert "after `memref.dealloc` at <payload>:6:7 freed it" in fault("%x: memref<4xf32>", body, ROW.copy())


def test_a_stack_buffer_dies_with_its_scope():
    body = """
      %m = memref.alloca_scope -> memref<f32> {
        %inner = memref.alloca() : memref<f32>
        memref.alloca_scope.return %inner : memref<f32>
      }
      memref.store %f, %m[] : memref<f32> // here"""
    assert "after `memref.alloca_scope`" in fault("", body)


def test_a_double_free():
    body = "%m = memref.alloc() : memref<f32>\nmemref.dealloc %m : memref<f32>\nmemref.dealloc %m : memref<f32> // here"
    assert "twice" in fault("", body)


def test_freeing_an_argument():
    assert "frees argument memory" in fault("%x: memref<4xf32>", "memref.dealloc %x : memref<4xf32> // here", ROW)


def test_a_leak_is_reported_if_asked():
    parameters = "%frees: i1"
    body = """
      %kept = memref.alloc() : memref<f32>
      memref.store %f, %kept[] : memref<f32>
      %m = memref.alloc() : memref<f32> // here
      scf.if %frees { memref.dealloc %m : memref<f32> }"""
    results = {"%kept": "memref<f32>"}
    assert prepared(parameters, body, results, check_leaks=True)(True) == 2
    assert prepared(parameters, body, results)(False) == 2
    assert "leaks" in fault(parameters, body, False, results=results, check_leaks=True)


PARALLEL_LOOPS = pytest.mark.parametrize(
    "loop", ["scf.forall (%i) in (%n)", "scf.parallel (%i) = (%c0) to (%n) step (%c1)"]
)


@PARALLEL_LOOPS
def test_two_iterations_write_one_element_of_a_buffer(loop):
    parameters = "%x: memref<4xf32>, %n: index, %share: index"
    body = f"""{loop} {{
      %at = arith.divui %i, %share : index
      memref.store %f, %x[%at] : memref<4xf32> // here
    }}"""
    assert prepared(parameters, body)(ROW.copy(), 3, 1).tolist() == [2, 2, 2, 3]
    assert "another iteration" in fault(parameters, body, ROW.copy(), 3, 2)


@PARALLEL_LOOPS
def test_iterations_may_share_an_atomic_and_each_have_a_buffer(loop):
    body = f"""{loop} {{
      %own = memref.alloca() : memref<f32>
      memref.store %f, %own[] : memref<f32>
      memref.store %f, %own[] : memref<f32>
      memref.atomic_rmw addf %f, %x[%c1] : (f32, memref<4xf32>) -> f32
    }}"""
    assert prepared("%x: memref<4xf32>, %n: index", body)(ROW.copy(), 3).tolist() == [0, 7, 2, 3]


def test_two_iterations_write_one_element_of_a_tensor():
    parameters, results = "%x: tensor<4xf32>, %step: index", {"%r": "tensor<4xf32>"}
    body = """
      %pair = tensor.splat %f : tensor<2xf32>
      %r = scf.forall (%i) in (2) shared_outs(%out = %x) -> tensor<4xf32> {
        %at = arith.muli %i, %step : index
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %pair into %out[%at] [2] [1] : tensor<2xf32> into tensor<4xf32> // here
        }
      }"""
    assert prepared(parameters, body, results)(ROW, 2).tolist() == [2, 2, 2, 2]
    assert "another iteration" in fault(parameters, body, ROW, 1, results=results)


def test_division_by_zero():
    assert "divides by zero" in fault("%n: i32", "arith.divsi %n, %n : i32 // here", 0)


def test_memory_never_written_reads_as_nan():
    body = "%m = memref.alloca() : memref<f32>\n%r = memref.load %m[] : memref<f32>"
    assert np.isnan(prepared("", body, {"%r": "f32"})())
