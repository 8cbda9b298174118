import pytest

from tests.support.cleaning import canonical, computed, lines, outline

STORE, COPY = "memref.store %x, %m[%c0] : M8", "memref.copy %m, %o : M8 to M8"
NOT_P = "%not = arith.xori %p, %true : i1\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"scf.if %p {{ {COPY} scf.if %p {{ {STORE} }} }} else {{ scf.if %p {{ {STORE} }} }}", "if{copy store}"),
        ("%r = scf.if %p -> index { scf.yield %a : index } else { scf.yield %b : index }\nreturn %r : index", "select"),
        (f"scf.if %p {{ {STORE} }} else {{ }}", "if{store}"),
        (f"{NOT_P}scf.if %not {{ {STORE} }} else {{ {COPY} }}", "if{copy}{store}"),
        (
            f"{NOT_P}scf.if %not {{ {STORE} }} else {{ {COPY} }} {{region_weights = array<i32: 9, 1>}}",
            "xori if{store}{copy}",
        ),
        (f"scf.if %p {{ {STORE} }} scf.if %p {{ {COPY} }}", "if{store copy}"),
        (f"{NOT_P}scf.if %p {{ {STORE} }} scf.if %not {{ {COPY} }}", "if{store}{copy}"),
        (f"scf.if %p {{ {STORE} }} scf.if %q {{ {COPY} }}", "if{store} if{copy}"),
        (f"scf.if %p {{ scf.if %q {{ {STORE} }} }}", "andi if{store}"),
        (f"scf.if %p {{ scf.if %q {{ {STORE} }} else {{ {COPY} }} }}", "if{if{store}{copy}}"),
        (
            f"%u = arith.shli %a, %b : index\n%t = arith.cmpi ne, %u, %n : index\nscf.if %p {{ scf.if %t {{ {STORE} }} }}",
            "shli cmpi select if{store}",
        ),
    ],
)
def test_ifs(body, expected):
    assert outline(canonical(body)) == expected


@pytest.mark.parametrize("length", [2, 40])
def test_a_joined_if_sees_what_its_own_arm_yielded(length):
    link = "%v{1} = scf.if %p -> f32 {{ %t = arith.addf %v{0}, %y : f32 scf.yield %t : f32 }} else {{ scf.yield %v{0} : f32 }}\n"
    body = "%v0 = math.exp %x : f32\n" + "".join(link.format(n, n + 1) for n in range(length))
    assert outline(canonical(f"{body}return %v{length} : f32")) == f"exp if{{{' '.join(['addf'] * length)}}}{{}}"


def counting(before, passed, after):
    return f"""%r = scf.while (%i = %c0) : (index) -> index {{
      %more = arith.cmpi slt, %i, %n : index
      {before}
      scf.condition(%more) {passed} : index
    }} do {{
    ^bb0(%j: index):
      {after}
      %next = arith.addi %j, %stride : index
      scf.yield %next : index
    }}
    return %r : index"""


@pytest.mark.parametrize(("predicate", "stride"), [("slt", 1), ("sge", 2)])
def test_a_while_body_knows_that_the_condition_held(predicate, stride):
    after = f"%again = arith.cmpi {predicate}, %j, %n : index\n%stride = arith.select %again, %c1, %c2 : index"
    assert computed(canonical(counting("", "%i", after)))[-3:] == lines(
        f"%next = arith.addi %j, {stride} : index\nscf.yield %next : index\n}}"
    )


def test_a_guarded_tail_moves_into_the_body():
    tail = f"%k = scf.if %more -> index {{ {STORE}\n%t = arith.muli %i, %a : index scf.yield %t : index }} else {{ scf.yield %i : index }}"
    assert (
        outline(canonical(counting(tail, "%k", "%stride = arith.constant 1 : index"))) == "while{cmpi}{store muli addi}"
    )
