import pytest

from tests.support.cleaning import canonical, computed, outline

NOT_P = "%u = arith.xori %p, %true : i1\n"
NARROW = "%u = arith.index_cast %a : index to i8\n"


@pytest.mark.parametrize(
    ("body", "type", "expected"),
    [
        ("%r = arith.muli %c3, %a : index", "index", "arith.muli %a, 3 : index"),
        ("%u = arith.addi %a, %c3 : index\n%r = arith.subi %u, %c1 : index", "index", "arith.addi %a, 2 : index"),
        ("%u = arith.subi %c3, %a : index\n%r = arith.addi %u, %c1 : index", "index", "arith.subi 4, %a : index"),
        ("%u = arith.subi %c3, %a : index\n%r = arith.subi %c1, %u : index", "index", "arith.addi %a, -2 : index"),
        ("%u = arith.muli %a, %c3 : index\n%r = arith.muli %u, %c4 : index", "index", "arith.muli %a, 12 : index"),
        ("%u = arith.andi %a, %c6 : index\n%r = arith.andi %u, %c3 : index", "index", "arith.andi %a, 2 : index"),
        ("%u = arith.cmpi slt, %a, %b : index\n%r = arith.xori %u, %true : i1", "i1", "arith.cmpi sge, %a, %b : index"),
        (NOT_P + "%r = arith.select %u, %a, %b : index", "index", "arith.select %p, %b, %a : index"),
        (
            "%u = arith.select %p, %a, %b : index\n%r = arith.select %p, %u, %n : index",
            "index",
            "arith.select %p, %a, %n : index",
        ),
        ("%r = arith.select %p, %false, %true : i1", "i1", "arith.xori %p, true : i1"),
        (
            "%u = arith.constant 1 : i8\n%v = arith.constant 0 : i8\n%r = arith.select %p, %u, %v : i8",
            "i8",
            "arith.extui %p : i1 to i8",
        ),
    ],
)
def test_one_op_is_left(body, type, expected):
    assert computed(canonical(f"{body}\nreturn %r : {type}")) == [f"%r = {expected}"]


def test_constants_wrap_together_and_lose_their_overflow_flags():
    add = "%big = arith.constant 100 : i8\n%v = arith.addi %u, %big overflow<nsw> : i8\n%r = arith.addi %v, %big overflow<nsw> : i8"
    assert computed(canonical(f"{NARROW}{add}\nreturn %r : i8", a=-120))[-1] == "%r = arith.addi %u, -56 : i8"


@pytest.mark.parametrize(
    ("widen", "expected"), [("extsi", "index_cast index_cast"), ("extui", "index_cast extui index_cast")]
)
def test_a_cast_skips_a_widening_of_its_own_sign(widen, expected):
    body = f"{NARROW}%v = arith.{widen} %u : i8 to i32\n%r = arith.index_cast %v : i32 to index\nreturn %r : index"
    assert outline(canonical(body, a=200)) == expected


def test_floats_are_not_regrouped_and_adding_zero_stays():
    body = "%zero = arith.constant 0.0 : f32\n%one = arith.constant 1.0 : f32\n%u = arith.addf %x, %zero : f32\n%v = arith.addf %u, %one : f32\n%r = arith.addf %v, %one : f32"
    assert outline(canonical(body + "\nreturn %r : f32")) == "addf addf addf"
