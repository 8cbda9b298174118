import shutil
import subprocess

import pytest

import payload_ir
from payload_ir.core.types import F32, F64, I8, VectorType
from payload_ir.native import targets
from payload_ir.native.runtime.objects import build_object
from payload_ir.native.targets.x86 import X86_64
from payload_ir.target import Meaning
from tests.support.native import compiled

ADD = "func.func @main(%a: vector<32xf32>) -> vector<32xf32> { %b = arith.addf %a, %a : vector<32xf32> return %b : vector<32xf32> }"


@pytest.mark.parametrize(("cpu", "lanes", "registers"), [("haswell", 8, 16), ("znver5", 16, 32), ("apple-m1", 4, 32)])
def test_named_processors(cpu, lanes, registers):
    target = targets.named(cpu)
    assert [target.lanes(type) for type in (F32, F64, I8)] == [lanes, lanes // 2, 4 * lanes]
    assert target.vector_registers == registers


def test_the_host_is_the_default():
    assert targets.named(None) == targets.named("host") == targets.host()
    assert targets.host().l1_bytes < targets.host().l2_bytes


def test_an_unknown_processor_gets_near_names():
    with pytest.raises(payload_ir.Error, match="did you mean haswell"):
        targets.named("haswel")


@pytest.mark.parametrize(
    ("cpu", "used", "unused"),
    [("haswell", "ymm", "zmm"), ("skylake-avx512", "zmm", "ymm"), ("neoverse-n1", ".4s", "mm0")],
)
def test_code_has_the_named_width_and_not_the_hosts(cpu, used, unused):
    assembly = compiled(ADD, cpu=cpu).assembly
    assert used in assembly
    assert unused not in assembly


def test_llvm_knows_every_name(capfd):
    module = "func.func @main() { return }"
    for cpu in targets.PROCESSORS:
        assert "ts.run" in compiled(module, cpu=cpu).llvm
    assert capfd.readouterr().err == ""


def test_foreign_code_is_never_run():
    foreign = "neoverse-n1" if targets.host().architecture == "x86_64" else "haswell"
    with pytest.raises(payload_ir.Error, match=f"cannot run code for {foreign}"):
        compiled("func.func @main() { return }", cpu=foreign)()


def test_an_unlisted_processor_is_described_by_its_features():
    target = targets.described("unheard-of", X86_64, [*targets.named("x86-64-v4").features, "avx512vnni", "sgx"])
    assert (target.vector_bytes, target.vector_registers) == (64, 32)
    assert target.features - targets.named("x86-64-v4").features == {"avx512vnni"}


def test_intrinsics_are_found_by_meaning_and_types_if_the_features_allow():
    wide = VectorType((16,), F32)
    assert targets.named("znver4").intrinsic(Meaning.GREATER, wide, wide).name == "llvm.x86.avx512.max.ps.512"
    assert targets.named("znver3").intrinsic(Meaning.GREATER, wide, wide) is None


def test_the_tables_name_only_features_that_can_be_checked():
    for architecture in targets.ARCHITECTURES.values():
        lists = [each.features for each in (*architecture.families, *architecture.registers)]
        used = {*" ".join(lists).split(), *(each.feature for each in architecture.intrinsics)}
        assert used == set(architecture.features)


def test_code_is_refused_for_a_feature_and_not_only_for_its_width(monkeypatch):
    monkeypatch.setattr(targets, "host", lambda: targets.named("znver3"))
    with pytest.raises(payload_ir.Error, match="cannot run code for alderlake: it lacks avxvnni, gfni"):
        compiled("func.func @main() { return }", cpu="alderlake")()


@pytest.mark.parametrize(
    ("cpu", "compiler", "emulator", "statuses"),
    [
        ("haswell", "x86_64-linux-gnu-gcc", "qemu-x86_64", {"Haswell": 0, "Nehalem": 2, "Haswell,-fma": 2, "Haswell,-xsave": 2}),
        ("alderlake", "x86_64-linux-gnu-gcc", "qemu-x86_64", {"Broadwell": 2}),
        ("neoverse-n1", "aarch64-linux-gnu-gcc", "qemu-aarch64", {"neoverse-n1": 0, "cortex-a53": 2}),
    ],
)  # fmt: skip
def test_an_object_checks_its_processor(tmp_path, cpu, compiler, emulator, statuses):
    if not (shutil.which(compiler) and shutil.which(emulator)):
        pytest.skip(f"needs {compiler} and {emulator}")
    built = build_object(payload_ir.parse(ADD), "add", cpu=cpu)
    (tmp_path / "add.o").write_bytes(built.object)
    main = "int main(void) { float x[32] = {3}, r[32]; add(x, r); int status = add(x, r); return status ? -status : r[0] != 6; }"
    (tmp_path / "main.c").write_text(built.header + main)
    subprocess.run([compiler, "-static", "main.c", "add.o"], cwd=tmp_path, check=True)
    runs = {name: subprocess.run([emulator, "-cpu", name, "./a.out"], cwd=tmp_path) for name in statuses}
    assert {name: run.returncode for name, run in runs.items()} == statuses
