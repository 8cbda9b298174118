import pytest

from tests.support.cleaning import body_text, canonical, computed, lines, ops, outline

STORE = "memref.store %x, %m[%c0] : M8"


def test_carried_values_that_are_fixed_equal_or_dead_go():
    module = canonical("""
    %r, %twin, %fixed, %dead = scf.for %i = %c0 to %n step %c1 iter_args(%s = %a, %t = %a, %u = %b, %v = %c0) -> (index, index, index, index) {
      %sum = arith.addi %t, %u : index
      %count = arith.addi %v, %i : index
      scf.yield %sum, %sum, %u, %count : index, index, index, index
    }
    return %r, %twin, %fixed : index, index, index""")
    assert computed(module) == lines("""
    %r = scf.for %i = 0 to %n step 1 iter_args(%s = %a) -> (index) {
      %sum = arith.addi %s, %b : index
      scf.yield %sum : index
    }""")
    assert body_text(module)[-1] == "return %r, %r, %b : index, index, index"


@pytest.mark.parametrize(("second", "carried"), [("%a", 0), ("%b", 2)])
def test_values_that_change_places(second, carried):
    module = canonical(f"""
    %r, %other = scf.for %i = %c0 to %b step %c1 iter_args(%s = %a, %t = {second}) -> (index, index) {{
      {STORE}
      scf.yield %t, %s : index, index
    }}
    return %r : index""")
    assert len(ops(module, "scf.for")[0].results) == carried


def test_a_while_is_followed_edge_by_edge_and_not_by_position():
    module = canonical("""
    %r, %last = scf.while (%i = %c0, %s = %a) : (index, index) -> (index, index) {
      %more = arith.cmpi slt, %i, %n : index
      scf.condition(%more) %s, %i : index, index
    } do {
    ^bb0(%t: index, %j: index):
      %next = arith.addi %j, %c1 : index
      scf.yield %next, %t : index, index
    }
    return %r, %last : index, index""")
    assert body_text(module)[-1] == "return %a, %last : index, index" and len(ops(module, "scf.while")[0].operands) == 1


def test_the_one_value_must_be_defined_before_the_op():
    body = "%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%s = %a) -> index { %t = arith.muli %i, %b : index scf.yield %t : index }"
    assert outline(canonical(body + "\nreturn %r : index")) == "for{muli}"


def test_results_of_a_switch_that_are_fixed_or_unused_go():
    module = canonical(f"""%r, %unused = scf.index_switch %n -> index, index
    case 4 {{ {STORE} scf.yield %a, %a : index, index }} default {{ scf.yield %a, %b : index, index }}
    return %r : index""")
    assert ops(module, "scf.index_switch")[0].results == ()


@pytest.mark.parametrize(
    "op",
    [
        "scf.execute_region -> index { ONCE scf.yield %v : index }",
        "scf.if %false -> index { scf.yield %a : index } else { ONCE scf.yield %v : index }",
        "scf.index_switch %c2 -> index case 2 { ONCE scf.yield %v : index } default { scf.yield %a : index }",
        "scf.index_switch %c3 -> index case 2 { scf.yield %a : index } default { ONCE scf.yield %v : index }",
        "scf.for %i = %c0 to %c1 step %c1 iter_args(%s = %a) -> index { ONCE scf.yield %v : index }",
        "scf.while () : () -> index { ONCE scf.condition(%false) %v : index } do { ^bb0(%t: index): scf.yield }",
    ],
)
def test_a_region_that_runs_once_is_inlined(op):
    once = f"%v = arith.muli %a, %b : index\n{STORE}\n"
    assert outline(canonical(f"%r = {op.replace('ONCE', once)}\nreturn %r : index")) == "muli store"


def test_no_inline_keeps_it():
    assert outline(canonical(f"scf.execute_region no_inline {{ {STORE} scf.yield }}")) == "execute_region{store}"
