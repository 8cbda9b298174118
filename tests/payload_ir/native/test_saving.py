import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import payload_ir
from payload_ir.native import targets
from tests.support.commands import ROOT
from tests.support.native import compiled

RELEASED = ROOT / "tests" / "released"
SAMPLE = (RELEASED / "sample_kernel.mlir").read_text()


@pytest.fixture(scope="module")
def original():
    return compiled(SAMPLE, threads=2)


@pytest.fixture
def path(original, tmp_path):
    original.save(tmp_path / "sample.kernel")
    return tmp_path / "sample.kernel"


def assert_is_the_sample(kernel):
    out = np.zeros(4, "f4")
    for calls in (40, 41):
        quotients, count = kernel(np.int32([7, 8, 9]), np.int32([2, 4, -3]), out, 2)
        assert (quotients.tolist(), count, out.tolist()) == ([3, 2, -3], calls, [1, 4, 9, 16])
    with pytest.raises(payload_ir.Error, match=r":15:\d+: error: .*division by zero\n  15 \|   %q = linalg.div"):
        kernel(np.int32([1]), np.int32([0]), out, 2)
    with pytest.raises(payload_ir.Error, match="dimension 0 of arg1 is 2, but must be 1"):
        kernel(np.int32([1]), np.int32([1, 1]), out, 2)
    kernel.reset()
    assert kernel(np.int32([]), np.int32([]), out, 0)[1] == 40


def test_a_loaded_kernel_runs_from_its_initial_state(original, path):
    original(np.int32([1]), np.int32([1]), np.zeros(4, "f4"), 2)
    original.save(path)
    assert_is_the_sample(payload_ir.load_kernel(path))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the file holds code for those")
def test_the_released_format_still_loads():
    assert_is_the_sample(payload_ir.load_kernel(RELEASED / "kernel-1.kernel"))


@pytest.mark.parametrize(
    "arguments",
    [
        (np.int32([1]), np.int32([0]), np.zeros(4, "f4"), 2),
        (np.int32([1]), np.int32([1, 1]), np.zeros(4, "f4"), 2),
        (np.int32([1]), np.int32([1]), np.zeros(5, "f4"), 2),
        (np.int32([1]), np.int32([1]), np.broadcast_to(np.float32(0), 4), 2),
        (np.int32([1]), np.int32([1]), np.zeros(4, "f4"), 16),
        (),
    ],
)
def test_errors_read_as_they_did(original, path, arguments):
    texts = set()
    for kernel in (original, payload_ir.load_kernel(path)):
        with pytest.raises(payload_ir.Error) as caught:
            kernel(*arguments)
        texts.add(str(caught.value))
    assert len(texts) == 1


def test_a_loaded_kernel_outlives_its_file_and_can_be_saved_over_it(path):
    kernel = payload_ir.load_kernel(path)
    kernel.save(path)
    assert_is_the_sample(payload_ir.load_kernel(path))
    path.unlink()
    assert_is_the_sample(kernel)
    with pytest.raises(payload_ir.Error, match="only machine code"):
        print(kernel.llvm)


def test_loading_imports_no_compiler(path):
    code = f"import sys, payload_ir; payload_ir.load_kernel({str(path)!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"payload_ir.core.ir", "payload_ir.syntax", "payload_ir.dialects", "ml_dtypes", "torch"}.intersection(
        modules
    )


def test_any_damage_is_refused(path):
    whole = path.read_bytes()
    places = [*range(0, 48, 4), *range(48, len(whole), 301), len(whole) - 1]
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    for damaged in [*flipped, *(whole[:i] for i in places), whole + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(payload_ir.Error, match=r"sample.kernel:1:1: error: .*(damaged|not a saved kernel|version)"):
            payload_ir.load_kernel(path)


@pytest.mark.parametrize("name", ["missing", "."])
def test_what_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(payload_ir.Error, match="cannot read this file"):
        payload_ir.load_kernel(tmp_path / name)


def test_code_for_another_processor_is_saved_but_not_loaded(tmp_path, monkeypatch):
    compiled("func.func @main() { return }", cpu="apple-m2").save(tmp_path / "k")
    monkeypatch.setattr(targets, "host", lambda: targets.named("neoverse-n1"))
    with pytest.raises(payload_ir.Error, match="compiled for apple-m2, and this processor lacks bf16, i8mm"):
        payload_ir.load_kernel(tmp_path / "k")


def test_a_failed_save_leaves_the_old_file(original, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(payload_ir.Error, match="cannot write this file: No space"):
        original.save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_pipe_is_not_replaced(original, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(payload_ir.Error, match="a pipe or a device"):
        original.save(tmp_path / "pipe")


def test_a_model_is_saved_with_its_call_its_guards_and_its_state(tmp_path):
    torch = pytest.importorskip("torch")

    class Running(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
            self.register_buffer("total", torch.ones(2))

        def forward(self, x, *, shift):
            self.total += (x * self.scale).sum(0)
            return {"total": self.total + shift}

    model, x, shift = Running(), torch.ones(3, 2), torch.zeros(2)
    sizes = {"x": {0: torch.export.Dim("rows", max=4)}, "shift": None}
    compiled_model = payload_ir.compile(payload_ir.from_torch(model, x, kwargs={"shift": shift}, dynamic_shapes=sizes))
    model.scale.data.zero_()  # the kernel has its own copy
    compiled_model.save(tmp_path / "model.kernel")
    kernel = payload_ir.load_kernel(tmp_path / "model.kernel")
    assert [kernel(x, shift=shift)["total"].tolist() for _ in range(2)] == [[7, 10], [13, 19]]
    with pytest.raises(payload_ir.Error, match="at most 4"):
        kernel(torch.ones(5, 2), shift=shift)
