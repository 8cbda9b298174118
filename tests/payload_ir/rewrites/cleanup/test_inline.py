import pytest

from tests.support.cleaning import body_text, checked, is_left_alone, lines, main, ops, outline
from tests.support.scheduling import count, refusal, scheduled

INLINE = "inline()"
HELPERS = """
func.func private @quadruple(%v: index) -> index {
  %twice = call @double(%v) : (index) -> index
  %r = call @double(%twice) : (index) -> index
  return %r : index
}
func.func private @double(%v: index) -> index {
  %sum = arith.addi %v, %v : index
  return %sum : index
}"""


def calling(name, others=HELPERS, before=""):
    return main(f"{before}\n%r = call @{name}(%a) : (index) -> index\nreturn %r : index", others=others)


def functions(module):
    return [op.attributes["sym_name"].value for op in ops(module, "func.func")]


@pytest.mark.parametrize("schedule", [INLINE, 'inline(match("func.call"))'])
def test_calls_are_inlined_to_any_depth_and_private_functions_go(schedule):
    module = checked(calling("quadruple"), schedule)
    assert (outline(module), functions(module)) == ("addi addi", ["main"])


def test_a_public_function_stays():
    module = checked(calling("double", HELPERS.replace("private ", "")), INLINE)
    assert body_text(module) == lines("%sum = arith.addi %a, %a : index\nreturn %sum : index")
    assert functions(module) == ["main", "quadruple", "double"]


def test_a_function_that_is_still_called_or_named_stays():
    module = checked(calling("quadruple"), 'inline(match("func.call")[1])')
    assert (count(module, "func.call"), functions(module)) == (2, ["main", "quadruple", "double"])
    named = calling("quadruple", before="%f = func.constant @double : (index) -> index")
    assert functions(scheduled(named, INLINE)) == ["main", "double"]


def test_several_returns_inside_a_loop():
    smaller = """func.func private @smaller(%u: index, %v: index) -> index {
      %less = arith.cmpi slt, %u, %v : index
      cf.cond_br %less, ^first, ^second
    ^first: return %u : index
    ^second: return %v : index
    }"""
    body = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %b) -> index {
      %t = func.call @smaller(%a, %s) : (index, index) -> index
      scf.yield %t : index
    }
    return %r : index"""
    assert outline(checked(main(body, others=smaller), INLINE)) == "for{execute_region{cmpi cond_br}}"


@pytest.mark.parametrize(
    "callee",
    [
        "func.func private @f(index) -> index",
        "func.func private @f(%v: index) -> index attributes {no_inline} { return %v : index }",
        "func.func private @f(%v: index) -> index { %r = call @f(%v) : (index) -> index return %r : index }",
    ],
    ids=["external", "no_inline", "recursive"],
)
def test_calls_that_stay(callee):
    assert is_left_alone(calling("f", callee), INLINE)


def test_no_inline_on_a_call_keeps_just_that_call():
    module = checked(calling("quadruple", HELPERS.replace("@double(%twice)", "@double(%twice) {no_inline}")), INLINE)
    assert (outline(module), functions(module)) == ("addi call", ["main", "double"])


def test_a_handle_holds_every_copy():
    negate = "func.func private @f(%v: T8) -> T8 { %r = linalg.negf ins(%v : T8) outs(%v : T8) -> T8 return %r : T8 }"
    payload = main("%u = call @f(%t) : (T8) -> T8\n%v = call @f(%u) : (T8) -> T8\nreturn %v : T8", "%t: T8", negate)
    module = checked(payload, 'negate = match("linalg.negf")\ninline()\nfor op in negate { tile(op, sizes=[4]) }')
    assert count(module, "scf.for") == 2


def test_an_explosion_is_refused():
    level = "func.func private @f{0}(%v: index) -> index {{ %u = call @f{1}(%v) : (index) -> index\n%r = call @f{1}(%u) : (index) -> index\nreturn %r : index }}"
    levels = [level.format(n, n + 1) for n in range(30)] + [
        "func.func private @f30(%v: index) -> index { return %v : index }"
    ]
    assert "more than the limit of 200,000 ops" in refusal(calling("f0", "\n".join(levels)), INLINE)
