"""A faulty step costs the trials that use it, and no more."""

import faulthandler
import os
import signal
import subprocess
import threading
import time

import pytest

import payload_ir
import transform_script
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.rewriter import Rewriter
from transform_script.steps import all_steps
from transform_script.steps.declaration import STEPS, Count, Name, Op
from transform_script.tuning.hosts import Station, _alone_on_host
from transform_script.tuning.measuring import Bench
from transform_script.tuning.workers import ForkedWorker, Limits, Lost

ENDLESS = 1 << 55
PAYLOAD = """
func.func @main(%x: memref<4xf32>) {
  %at = arith.constant 2 : index
  %trips = arith.constant 3 : index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %trips step %c1 {
    %old = memref.load %x[%at] : memref<4xf32>
    %new = math.cos %old : f32
    memref.store %new, %x[%at] : memref<4xf32>
  }
  return
}
"""


@pytest.fixture
def faulty_steps():
    known = set(all_steps())

    @transform_script.step
    def overwrite(rewriter: Rewriter, target: Op, value: Count) -> None:
        """Change a constant."""
        rewriter.set_attribute(target, "value", IntegerAttr(value, target.results[0].type))

    @transform_script.step
    def misbehave(rewriter: Rewriter, how: Name) -> None:
        """Never finish."""
        faults = {"exit": lambda: os._exit(3), "hang": lambda: time.sleep(600), "raise": lambda: [][0]}
        faults.get(how, lambda: bytearray(8 << 30))()

    yield
    for name in STEPS.keys() - known:
        del STEPS[name]


def reasons(branches, **options):
    text = f'c = match("arith.constant")\nchoose {{}} or {" or ".join(f"{{ {b} }}" for b in branches)} or {{ dce() }} or {{ unroll(match("scf.for"), factor=3) }}'
    result = transform_script.tune(payload_ir.parse(PAYLOAD), transform_script.parse(text), objective="ops", **options)
    assert result.best_trial == len(branches) + 2
    return [f"{row.status}: {row.reason}" for row in result.trials[1:-2]]


def test_native_code_that_is_wrong_crashes_or_hangs(faulty_steps, monkeypatch):
    processes, popen, measure = [], subprocess.Popen, Station.measure

    def measure_or_crash(self, program, best):
        if str(ENDLESS + 1) in program.text:  # native code checks its accesses, so the fault is sent from outside
            threading.Timer(0.5, processes[-1].send_signal, [signal.SIGSEGV]).start()
        return measure(self, program, best)

    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1])
    monkeypatch.setattr(Station, "measure", measure_or_crash)
    changes = [(1, 1), (0, 99), (1, ENDLESS + 1), (1, ENDLESS)]
    wrong, *failed = reasons([f"overwrite(c[{at}], {value})" for at, value in changes], trial_timeout=3)
    assert wrong.startswith("wrong: result0[2] is ")
    assert failed[0].startswith("failed: ") and "out of bounds" in failed[0]
    assert failed[1].startswith("failed: it crashed: Segmentation fault")
    assert failed[2] == "failed: it passed the time limit of 3 s"
    assert [process.returncode for process in processes] == [-signal.SIGSEGV, -signal.SIGALRM, -signal.SIGKILL]


def test_steps_that_crash_hang_or_take_all_memory(faulty_steps):
    found = reasons(
        [f'misbehave("{how}")' for how in ("exit", "hang", "raise", "grow")], trial_timeout=3, trial_memory=4096
    )
    assert [reason.removeprefix("failed: while its steps were applied, it ") for reason in found] == [
        "crashed with exit status 3",
        "passed the time limit of 3 s",
        "crashed: IndexError: list index out of range",
        "passed the memory limit of 4,096 MiB",
    ]


class _Aborting:
    def abort(self):
        faulthandler.disable()
        os.abort()


def test_an_abort_under_a_memory_limit_names_the_limit():
    with pytest.raises(Lost, match="probably at the memory limit of 4,096 MiB"):
        ForkedWorker(_Aborting(), Limits(30, 4096 << 20)).call("abort")


def test_a_timing_waits_for_the_host():
    station, called = Station(Bench("time", "main", 1, None, [], [], 0), Limits(1, None)), threading.Event()
    station.worker.call = lambda *_: called.set()
    thread = threading.Thread(target=station.measure, args=("", 1))
    with _alone_on_host():
        thread.start()
        assert not called.wait(0.3)
    thread.join()
    assert called.is_set()
