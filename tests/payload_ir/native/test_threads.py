import multiprocessing
import os
import pathlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import payload_ir
from payload_ir.native import targets
from payload_ir.native.lowering.pipeline import lower
from tests.support.native import PARALLEL, compiled, parallel_result


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_trip_runs_once(threads):
    kernel = compiled(PARALLEL, threads=threads)
    for rows in (0, 1, 2, 37):
        x = np.random.default_rng(rows).integers(1, 99, (rows, 600), "i4")
        np.testing.assert_array_equal(kernel(x), parallel_result(x))
    assert ("ts.parallel" in kernel.llvm) == (threads > 1)


def test_a_failure_on_any_thread_is_reported():
    kernel, x = compiled(PARALLEL, threads=3), np.ones((40, 600), "i4")
    for row in (0, 20, 39):
        x[row, 7] = 0
        with pytest.raises(payload_ir.Error, match="division by zero"):
            kernel(x)
        x[row, 7] = 1
    assert (kernel(x) == 1000).all()


def test_python_threads_may_share_a_kernel():
    kernel = compiled(PARALLEL, threads=2)

    def call(seed):
        x = np.random.default_rng(seed).integers(1, 99, (16, 600), "i4")
        return all(np.array_equal(kernel(x), parallel_result(x)) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_its_own_workers():
    kernel, x = compiled(PARALLEL, threads=2), np.full((16, 600), 3, "i4")
    kernel(x)

    def child():
        assert (kernel(x) == 333).all()
        assert len(os.listdir("/proc/self/task")) >= 2

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_idle_workers_fall_asleep():
    compiled(PARALLEL, threads=2)(np.ones((16, 600), "i4"))

    def others_running():
        tasks = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        return any(
            pathlib.Path(f"/proc/self/task/{task}/stat").read_text().rpartition(")")[2].split()[0] == "R"
            for task in tasks
        )

    for _ in range(1000):
        if not others_running():
            break
        time.sleep(0.01)
    assert not others_running()


@pytest.mark.parametrize("threads", [0, -1, 10**6, 1.5])
def test_a_senseless_thread_count_is_refused(threads):
    with pytest.raises(payload_ir.Error, match="threads"):
        compiled(PARALLEL, threads=threads)


SHARED_TOTALS = """
func.func @main(%a: memref<?xf32>, %n: index) -> (f32, i32) {
  %r:2 = affine.parallel (%i, %j) = (3, 0) to (%n, 2) step (2, 1) reduce ("addf", "maxs") -> (f32, i32) {
    %v = affine.load %a[%i + %j] : memref<?xf32>
    %k = arith.index_cast %i : index to i32
    affine.yield %v, %k : f32, i32
  }
  return %r#0, %r#1 : f32, i32
}"""


def test_reductions_are_shared_out_alike_on_any_number_of_threads():
    module, terms = payload_ir.parse(SHARED_TOTALS), np.random.default_rng(0).random(1001, np.float32)
    assert "scf.forall" in str(lower(module.body.first, targets.host(), None))
    one, three = (payload_ir.compile(module, threads=threads) for threads in (1, 3))
    for n, last in ((1000, 999), (10, 9), (0, -(1 << 31))):
        assert one(terms, n) == three(terms, n) == (pytest.approx(terms[3 : n + 1].sum(), rel=1e-5), last)
