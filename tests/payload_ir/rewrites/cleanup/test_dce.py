import pytest

from tests.support.cleaning import body_text, checked, is_left_alone, main, outline
from tests.support.scheduling import scheduled


def test_dead_ops_go_with_all_that_only_they_used():
    payload = main("""
    %unused = memref.alloc() : M8
    %u = memref.load %m[%c0] : M8
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> f32 {
      %t = arith.addf %s, %u : f32
      scf.yield %t : f32
    }
    %e = math.exp %r : f32
    return %x : f32""")
    assert body_text(checked(payload, "dce()")) == ["return %x : f32"]


@pytest.mark.parametrize(
    "body",
    [
        "memref.store %x, %m[%c0] : M8",
        "scf.if %p { memref.store %x, %m[%c0] : M8 }",
        "%own = memref.alloc() : M8\nmemref.dealloc %own : M8",
        'cf.assert %p, "holds"',
        "%r = func.call @elsewhere() : () -> f32",
        '%r = "test.unknown"() : () -> f32',
    ],
)
def test_what_may_change_something_stays(body):
    assert is_left_alone(main(body, others="func.func private @elsewhere() -> f32"), "dce()")


def test_a_chain_dies_across_blocks_in_any_order():
    payload = main("""cf.br ^first
    ^second: %v = arith.addi %u, %u : index
    return %a : index
    ^first: %u = arith.muli %a, %a : index
    cf.br ^second""")
    assert outline(checked(payload, "dce()")) == "br br"


def test_a_target_limits_it():
    payload = main("%u = math.exp %x : f32\nscf.if %p { %v = math.sin %u : f32\nmemref.store %x, %m[%c0] : M8 }")
    assert outline(scheduled(payload, 'dce(match("scf.if"))')) == "exp if{store}"
