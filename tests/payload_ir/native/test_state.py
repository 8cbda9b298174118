"""Mutable globals, and alignment."""

import multiprocessing
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.native.runtime.objects import build_object
from tests.support.native import compiled, function

# The loop leaves time between the load and the store, in which another call would lose an update.
COUNTER = """
memref.global "private" @total : memref<i64> = dense<5>
memref.global "private" @seen : memref<64xi64> = dense<0>
func.func @main(%x: i64, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %total = memref.get_global @total : memref<i64>
  %seen = memref.get_global @seen : memref<64xi64>
  %old = memref.load %total[] : memref<i64>
  scf.for %i = %c0 to %n step %c1 {
    %j = arith.remui %i, %c64 : index
    %a = memref.load %seen[%j] : memref<64xi64>
    %b = arith.addi %a, %old : i64
    memref.store %b, %seen[%j] : memref<64xi64>
  }
  %new = arith.addi %old, %x : i64
  memref.store %new, %total[] : memref<i64>
  %first = memref.load %seen[%c1] : memref<64xi64>
  %hidden = arith.muli %first, %x : i64
  %shown = arith.cmpi eq, %n, %c64 : index
  %r = arith.select %shown, %hidden, %new : i64
  return %r : i64
}"""
ENGINES = pytest.mark.parametrize("engine", [payload_ir.compile, evaluate.prepare])


@ENGINES
def test_a_global_keeps_its_value_until_it_is_reset(engine):
    module = payload_ir.parse(COUNTER)
    kernel, other = engine(module), engine(module)
    assert [kernel(2, 0), kernel(3, 0), other(1, 0), kernel(1, 64), kernel(1, 64)] == [7, 10, 6, 10, 21]
    kernel.reset()
    assert [kernel(1, 64), kernel(2, 0)] == [5, 8]
    assert [kernel.signature.observe(kernel, [2, 0]) for _ in range(2)] == [[7], [7]]


@pytest.mark.parametrize(("engine", "trips"), [(payload_ir.compile, 100_000), (evaluate.prepare, 50)])
def test_calls_that_share_a_global_take_turns(engine, trips):
    kernel = engine(payload_ir.parse(COUNTER))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: int(kernel(1, trips)), range(80))) == list(range(6, 86))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_does_not_wait_for_its_parents_turn():
    kernel = compiled(COUNTER)
    process = multiprocessing.get_context("fork").Process(target=kernel, args=(1, 0), daemon=True)
    with kernel._turns:
        process.start()
    process.join(60)
    assert process.exitcode == 0


@ENGINES
def test_a_returned_global_is_a_copy(engine):
    body = """
    %g = memref.get_global @g : memref<3xf32>
    linalg.add ins(%g, %g : memref<3xf32>, memref<3xf32>) outs(%g : memref<3xf32>)
    %r = memref.cast %g : memref<3xf32> to memref<?xf32>"""
    text = "memref.global @g : memref<3xf32> = dense<[1.0, 2.0, 3.0]>\n" + function("", body, {"%r": "memref<?xf32>"})
    kernel = engine(payload_ir.parse(text))
    np.testing.assert_array_equal([kernel(), kernel()], [[2, 4, 6], [4, 8, 12]])


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_calls_of_a_built_object_keep_state_and_take_turns(tmp_path):
    built = build_object(payload_ir.parse(COUNTER), "count")
    (tmp_path / "count.o").write_bytes(built.object)
    (tmp_path / "main.c").write_text(f"""{built.header}
    #include <pthread.h>
    void *work(void *_) {{ int64_t r; for (int i = 0; i < 50; i++) count(1, 100000, &r); return 0; }}
    int main(void) {{
      pthread_t threads[4];
      int64_t r;
      for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
      for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
      return count(0, 0, &r) ? 1 : r;
    }}""")
    subprocess.run(["cc", "main.c", "count.o", "-lpthread"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 205


@ENGINES
@pytest.mark.parametrize("alignment", [128, 1 << 16])
def test_alignment_is_honoured(engine, alignment):
    asked = f"{{alignment = {alignment}}}"
    buffers = {
        f"memref.alloca() {asked}": "memref<3xi8>",
        f"memref.alloc() {asked}": "memref<1000xi8>",
        f"memref.alloc(%n) {asked}": "memref<?xi8>",
        f"memref.realloc %plain {asked}": "memref<5xi8> to memref<70xi8>",
        "memref.get_global @fixed": "memref<2xi8>",
        "memref.get_global @free": "memref<2xi8>",
        f"memref.alloc()  {asked}": "memref<9xi8>",  # which is returned
    }
    lines = ["%plain = memref.alloc() : memref<5xi8>"]
    for i, (op, type) in enumerate(buffers.items()):
        made = type.split()[-1]
        lines += [f"%b{i} = {op} : {type}", f"%p{i} = memref.extract_aligned_pointer_as_index %b{i} : {made} -> index"]
    results = {f"%p{i}": "index" for i in range(len(buffers))} | {f"%b{len(buffers) - 1}": "memref<9xi8>"}
    text = f"""
    memref.global constant @fixed : memref<2xi8> = dense<[1, 2]> {asked}
    memref.global @free : memref<2xi8> = uninitialized {asked}
    {function("%n: index", chr(10).join(lines), results)}"""
    *addresses, _ = engine(payload_ir.parse(text))(77)
    assert [int(address) % alignment for address in addresses] == [0] * len(buffers)
