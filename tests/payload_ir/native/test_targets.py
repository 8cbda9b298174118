import pytest

import payload_ir
from payload_ir.core.types import F32, F64
from payload_ir.native import targets
from tests.support.native import compiled

ADD = "func.func @main(%a: vector<32xf32>) -> vector<32xf32> { %b = arith.addf %a, %a : vector<32xf32> return %b : vector<32xf32> }"


@pytest.mark.parametrize(("cpu", "lanes", "registers"), [("haswell", 8, 16), ("znver5", 16, 32), ("apple-m1", 4, 32)])
def test_named_processors(cpu, lanes, registers):
    target = targets.named(cpu)
    assert (target.lanes(F32), target.lanes(F64), target.vector_registers) == (lanes, lanes // 2, registers)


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
    for cpu in targets._NAMED:
        assert "ts.run" in compiled(module, cpu=cpu).llvm
    assert capfd.readouterr().err == ""


def test_foreign_code_is_never_run():
    foreign = "neoverse-n1" if targets.machine(None).is_x86 else "haswell"
    with pytest.raises(payload_ir.Error, match=f"cannot run code for {foreign}"):
        compiled("func.func @main() { return }", cpu=foreign)()
