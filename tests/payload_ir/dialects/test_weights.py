"""`branch_weights` and `region_weights` are verified, kept, and reach LLVM."""

import re

import pytest

import payload_ir
from tests.support.native import function

ONE, OTHER = "memref.store %x, %a[] : memref<f32>", "memref.store %y, %b[%i] : memref<?xi64>"
PARAMETERS = "%c: i1, %n: i32, %i: index, %x: f32, %y: i64, %a: memref<f32>, %b: memref<?xi64>"
BLOCKS = f"\n^one: {ONE}\nreturn\n^other: {OTHER}"
CHOICES = {
    "cond_br": "cf.cond_br %c weights([WEIGHTS]), ^one, ^other" + BLOCKS,
    "switch": "cf.switch %n : i32, [default: ^one, 3: ^other] {branch_weights = array<i32: WEIGHTS>}" + BLOCKS,
    "if": f"scf.if %c {{ {ONE} }} else {{ {OTHER} }} {{region_weights = array<i32: WEIGHTS>}}",
    "index_switch": f"""scf.index_switch %i {{region_weights = array<i32: WEIGHTS>}}
        case 3 {{ {OTHER} scf.yield }} default {{ {ONE} scf.yield }}""",
}


def weighted(choice, weights):
    return function(PARAMETERS, CHOICES[choice].replace("WEIGHTS", weights), {})


@pytest.mark.parametrize("choice", CHOICES)
def test_weights_are_printed_and_reach_llvm(choice):
    module = payload_ir.parse(str(payload_ir.parse(weighted(choice, "4321, 17"))))
    profiles = re.findall(r'"branch_weights", i32 (\d+), i32 (\d+)', payload_ir.compile(module).llvm)
    assert {"4321", "17"} in map(set, profiles)


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize(("weights", "message"), [("1", "has 2 .*, but 1"), ("1, 2, 3", "but 3"), ("0, 0", "all zero")])
def test_weights_that_do_not_fit_are_refused(choice, weights, message):
    with pytest.raises(payload_ir.Error, match=message):
        payload_ir.parse(weighted(choice, weights))


@pytest.mark.parametrize("attribute", ["array<f32: 1.0, 2.0>", "[1, 2]"])
def test_weights_are_32_bit_integers(attribute):
    with pytest.raises(payload_ir.Error, match="needs an `array<i32>`"):
        payload_ir.parse(weighted("if", "1, 2").replace("array<i32: 1, 2>", attribute))
