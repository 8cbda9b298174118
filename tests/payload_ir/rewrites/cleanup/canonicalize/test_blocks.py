import pytest

from tests.support.cleaning import body_text, canonical, ops, outline

ARMS = "\n^left: return %a : index\n^right: return %b : index"
STORE = "memref.store %x, %m[%c0] : M8"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("cf.cond_br %true, ^left, ^right" + ARMS, ["return %a : index"]),
        ("cf.cond_br %false, ^left, ^right" + ARMS, ["return %b : index"]),
        ("%k = arith.constant 255 : i8\ncf.switch %k : i8, [default: ^left, -1: ^right]" + ARMS, ["return %b : index"]),
        (
            "%k = arith.constant 255 : i8\ncf.switch %k : i8, [default: ^left, 255: ^right]" + ARMS,
            ["return %b : index"],
        ),
        ("%k = arith.constant 2 : i8\ncf.switch %k : i8, [default: ^left, 1: ^right]" + ARMS, ["return %a : index"]),
        ("cf.switch %true : i1, [default: ^left, 1: ^right]" + ARMS, ["return %b : index"]),
        (
            "%k = arith.index_cast %n : index to i8\ncf.switch %k : i8, [default: ^left, 1: ^left]" + ARMS,
            ["return %a : index"],
        ),
        (
            'cf.assert %true, "holds"\ncf.br ^next(%a : index)\n^next(%r: index): return %r : index',
            ["return %a : index"],
        ),
    ],
)
def test_a_branch_with_no_choice_goes(body, expected):
    assert body_text(canonical(body)) == expected


def test_a_diamond_of_lone_jumps_is_a_select():
    body = "cf.cond_br %p, ^left, ^right\n^left: cf.br ^end(%a : index)\n^right: cf.br ^end(%b : index)\n^end(%r: index): return %r : index"
    assert outline(canonical(body)) == "select"


def test_arguments_that_are_unused_or_always_the_same_go():
    module = canonical(f"""cf.cond_br %p, ^write, ^end(%a, %a, %a : index, index, index)
    ^write: {STORE}
    cf.br ^end(%a, %b, %b : index, index, index)
    ^end(%same: index, %unused: index, %r: index): return %same, %r : index, index""")
    assert body_text(module)[-2:] == ["^bb2(%r: index):", "return %a, %r : index, index"]


def test_a_cycle_of_lone_jumps_is_kept():
    body = "cf.cond_br %p, ^spin, ^end\n^spin: cf.br ^again\n^again: cf.br ^spin\n^end: return %a : index"
    assert outline(canonical(body, p=False)) == "cond_br br"


def countdown(name, start):
    return f"""%{name} = scf.execute_region -> index {{
      cf.br ^head({start} : index)
    ^head(%k: index):
      %less = arith.subi %k, %c2 : index
      %more = arith.cmpi sgt, %less, %c0 : index
      cf.cond_br %more, ^head(%less : index), ^end
    ^end:
      scf.yield %less : index
    }}\n"""


def test_blocks_spill_into_the_function():
    module = canonical(countdown("u", "%b") + countdown("v", "%u") + "return %u, %v : index, index")
    assert outline(module).count("cond_br") == 2 and not ops(module, "scf.execute_region")


def test_blocks_do_not_spill_into_a_region_of_one_block():
    body = f"%r = scf.if %p -> index {{ {countdown('u', '%b')} scf.yield %u : index }} else {{ scf.yield %a : index }}\nreturn %r : index"
    assert outline(canonical(body)).startswith("if{execute_region{")
