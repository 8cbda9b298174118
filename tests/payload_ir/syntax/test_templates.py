"""A line that repeats an earlier one is read and printed just as if it were the first."""

import pytest

import payload_ir


def function(*lines):
    return "\n".join(
        ["func.func @f(%a: i32, %b: i32, %wide: i64) {", *lines, "%end = arith.constant 0 : i1", "return", "}"]
    )


def subtractions(*lines):
    return [op for op in payload_ir.parse(function(*lines)).walk() if op.name == "arith.subi"]


def test_each_repeat_has_its_own_operands_place_and_attributes():
    first, second = subtractions("%x = arith.subi %a, %a : i32", "%y = arith.subi %b, %x : i32")
    assert [value.name for value in second.operands] == ["b", "x"]
    assert second.location.line == 3
    assert second.attributes is not first.attributes


def test_a_repeat_may_go_on_in_the_next_line():
    lines = ["%v = arith.constant 1", "%w = arith.constant 1", ": i8"]
    constants = [op for op in payload_ir.parse(function(*lines)).walk() if op.name == "arith.constant"]
    assert [str(op.result.type) for op in constants] == ["i64", "i8", "i1"]


@pytest.mark.parametrize(("operand", "message"), [("%wide", "is used as `i32`"), ("%none", "is not defined")])
def test_a_repeat_is_checked(operand, message):
    with pytest.raises(payload_ir.Error, match=f"3:21: error: `{operand}` {message}"):
        subtractions("%x = arith.subi %a, %b : i32", f"%y = arith.subi %a, {operand} : i32")


def test_repeats_are_printed_with_their_own_names():
    lines = [
        f'%{r} = arith.subi {operands} {{note = "%a {{0}}"}} : i32'
        for r, operands in [("x", "%a, %b"), ("y", "%b, %x")]
    ]
    lines += ["%u = arith.subi %a, %a : i32", "%v = arith.subi %a, %b : i32", "%w = arith.subi %v, %a : i32"]
    assert [line.strip() for line in str(payload_ir.parse(function(*lines))).splitlines()[2:7]] == lines
