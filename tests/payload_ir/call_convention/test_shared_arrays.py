"""Arrays that share memory, or that cannot be written, passed to both engines and to a built object."""

import ctypes
import functools
import shutil
import subprocess

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.native.runtime.objects import build_object
from tests.support.cleaning import main
from tests.support.scheduling import scheduled

ADD = main("linalg.add ins(%m, %o : M8, M8) outs(%z : M8)", "%z: M8")
READ_AFTER_WRITE = main(
    """%zero = arith.constant 0.0 : f32
    linalg.fill ins(%zero : f32) outs(%m : M8)
    %v = tensor.extract %t[%c3] : T8
    return %v : f32""",
    "%t: T8",
)


@pytest.fixture(scope="module", params=[evaluate.prepare, payload_ir.compile])
def kernel(request):
    return functools.cache(lambda text, schedule="": request.param(scheduled(text, schedule)))


def floats(count):
    return np.arange(1, count + 1, dtype=np.float32)


def refuses(kernel, *arrays, match="overlap"):
    before = [array.tolist() for array in arrays]
    with pytest.raises(payload_ir.Error, match=match):
        kernel(*arrays)
    return [array.tolist() for array in arrays] == before


def test_unmarked_buffers_share_memory(kernel):
    x = floats(9)
    kernel(ADD)(x[:8], x[:8], x[1:])
    assert x.tolist() == [2**power for power in range(9)]


def test_marked_buffers_are_refused_but_those_only_read_are_not(kernel):
    x, marked = floats(16), kernel(ADD, "vectorize()")
    assert refuses(marked, x[:8], floats(8), x[7:15])
    marked(x[:8], x[:8], x[8:])
    assert x[8:].tolist() == (2 * floats(8)).tolist()


@pytest.mark.parametrize("size", ["8", "?"])
@pytest.mark.parametrize("steps", ["", 'tile(match("linalg.add"), sizes=[3])'])
def test_an_elementwise_op_still_works_in_place(kernel, steps, size):
    x, add = floats(9), kernel(ADD.replace("<8x", f"<{size}x"), f"{steps}\nvectorize()\ncse()")
    add(x[:8], floats(8), x[:8])
    assert x[:8].tolist() == (2 * floats(8)).tolist()
    assert refuses(add, x[:8], floats(8), x[1:])


@pytest.mark.parametrize(
    "body",
    [
        "linalg.transpose ins(%u : M4x4) outs(%w : M4x4) permutation = [1, 0]",
        """%s = memref.subview %u[0, 0] [3, 4] [1, 1] : M4x4 to memref<3x4xf32, strided<[4, 1]>>
        %t = memref.subview %w[1, 0] [3, 4] [1, 1] : M4x4 to memref<3x4xf32, strided<[4, 1], offset: 4>>
        linalg.copy ins(%s : memref<3x4xf32, strided<[4, 1]>>) outs(%t : memref<3x4xf32, strided<[4, 1], offset: 4>>)""",
    ],
)
def test_one_array_twice_is_refused_if_it_is_not_used_in_step(kernel, body):
    x = floats(16).reshape(4, 4)
    assert refuses(kernel(main(body, "%u: M4x4, %w: M4x4"), "vectorize()"), x, x)


def test_strided_arrays_lose_no_write(kernel):
    x = floats(18)
    kernel(ADD)(x[:16:2], x[:16:2], x[:16:2])
    kernel(ADD)(x[:16:2], x[:16:2], x[1:17:2])
    assert x[:4].tolist() == [2, 4, 6, 12]
    assert refuses(kernel(ADD), x[:16:2], floats(8), x[2::2])
    assert refuses(kernel(ADD), x[:16:2], floats(8), x[:8])
    expected = x[:16:2] + floats(8)
    kernel(ADD, "vectorize()")(x[:16:2], floats(8), x[:16:2])
    assert x[:16:2].tolist() == expected.tolist()
    assert refuses(kernel(ADD), floats(8), floats(8), np.lib.stride_tricks.as_strided(x, [8], [0]))


def test_bf16_arrays_that_are_only_read_stay_as_they_are(kernel):
    add, x, z = kernel(ADD.replace("f32", "bf16")), floats(8) + np.float32(2**-12), floats(8)
    add(x, x, z)
    assert x[0] == 1 + 2**-12 and z.tolist() == (2 * floats(8)).tolist()
    assert refuses(add, x, floats(8), x)


def test_a_buffer_in_another_layout_may_not_overlap(kernel):
    wide = "memref<8xf32, strided<[2]>>"
    x = floats(8)
    assert refuses(kernel(main(f"linalg.add ins(%m, %m : M8, M8) outs(%z : {wide})", f"%z: {wide}")), x, x)


def test_a_read_only_array_is_refused_only_where_it_is_written(kernel):
    fixed, z = floats(8), floats(8)
    fixed.flags.writeable = False
    kernel(ADD)(fixed, fixed, z)
    assert z.tolist() == (2 * fixed).tolist()
    assert refuses(kernel(ADD), z, z, fixed, match="read-only")


def test_a_tensor_does_not_change_with_a_buffer(kernel):
    x = floats(8)
    assert refuses(kernel(READ_AFTER_WRITE, "bufferize()"), x, x)
    assert kernel(READ_AFTER_WRITE)(x, x) == 4 and not x.any()


def test_a_copy_reads_before_it_writes(kernel):
    turned = "memref<3x3xf32, strided<[1, 3]>>"
    body = f"%v = memref.transpose %u (i, j) -> (j, i) : M3x3 to {turned}\nmemref.copy %v, %w : {turned} to M3x3"
    x = floats(9).reshape(3, 3)
    kernel(main(body, "%u: M3x3, %w: M3x3"))(x, x)
    assert x.tolist() == floats(9).reshape(3, 3).T.tolist()


@pytest.mark.parametrize("schedule", ["", "bufferize()"])
def test_buffers_that_restrict_promises_apart_are_checked(kernel, schedule):
    body = """%t = bufferization.to_tensor %m restrict : M8 to T8
    %u = bufferization.to_tensor %o restrict writable : M8 to T8
    %r = linalg.add ins(%t, %t : T8, T8) outs(%u : T8) -> T8
    bufferization.materialize_in_destination %r in writable %o : (T8, M8) -> ()"""
    x = floats(9)
    assert refuses(kernel(main(body), schedule), x[:8], x[1:])
    assert "memref.copy" not in str(scheduled(main(body), "bufferize()"))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a linker")
def test_a_built_object_returns_a_status(tmp_path):
    def built(module, name):
        (tmp_path / "k.o").write_bytes(build_object(module, name, threads=1).object)
        subprocess.run(["cc", "-shared", "k.o", "-o", f"{name}.so", "-lm", "-lpthread"], cwd=tmp_path, check=True)
        function = getattr(ctypes.CDLL(str(tmp_path / f"{name}.so")), name)
        return lambda *arrays: function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))

    x, add, read = (
        floats(24),
        built(scheduled(ADD, "vectorize()"), "add"),
        built(scheduled(READ_AFTER_WRITE, ""), "peek"),
    )
    assert min(add(x, x, x[7:]), add(x[7:], x[16:], x), read(x, x[7:], x[16:]), read(x, x[8:], x[15:])) > 0
    assert x.tolist() == floats(24).tolist()
    assert add(x, x, x[8:]) == 0 and x[8:16].tolist() == (2 * floats(8)).tolist()
    assert add(x, x[8:], x) == 0 and x[:8].tolist() == (3 * floats(8)).tolist()
    x[:8] = floats(8)
    assert read(x, x[8:], x[16:]) == 0 and x[16] == 8
