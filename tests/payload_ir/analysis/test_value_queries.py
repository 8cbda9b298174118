"""The public queries on integers, buffers and effects."""

import pytest

import payload_ir
from payload_ir import analysis
from tests.support.cleaning import main


def named(body):
    module = payload_ir.parse(main(body))
    return {value.name: value for op in module.walk() for value in (*op.results, *op.operands)}


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        ("%v = arith.addi %c3, %c4 : index", 7, 7),
        ("%v = arith.addi %a, %c4 : index", None, None),
        ("%v = arith.maxsi %a, %c1 : index", 1, None),
        ("%v = arith.select %p, %c1, %c4 : index", 1, 4),
        ("%v = affine.apply affine_map<(d) -> (d mod 4)>(%a)", 0, 3),
        ("%v = arith.remsi %a, %c4 : index", None, None),
        ("scf.for %i = %c1 to %c9 step %c3 { %v = arith.muli %i, %c2 : index }", 2, 14),
        ("scf.for %i = %c0 to %n step %c6 { %v = affine.min affine_map<(i, n) -> (6, n - i)>(%i, %n) }", 1, 6),
    ],
)
def test_bounds(body, low, high):
    value = named(body)["v"]
    assert (analysis.lower_bound(value), analysis.upper_bound(value)) == (low, high)
    assert analysis.is_nonnegative(value) == (low is not None)


def test_aliasing():
    buffers = named("""memref.copy %m, %o : M8 to M8
    %u = memref.alloc() : M8
    %v = memref.alloc() : M8
    %w = scf.if %p -> M8 { scf.yield %u : M8 } else { scf.yield %m : M8 }""")
    pairs = {a + b for a in "mouvw" for b in "mouvw" if a != b and analysis.may_alias(buffers[a], buffers[b])}
    assert pairs == {"mo", "om", "mw", "wm", "ow", "wo", "uw", "wu"}


@pytest.mark.parametrize(
    ("op", "pure", "speculatable", "dead"),
    [
        ("arith.divsi %a, %c2 : index", True, True, True),
        ("arith.divsi %a, %b : index", True, False, False),
        ("memref.load %m[%c0] : M8", False, False, True),
        ('"test.unknown"() : () -> f32', False, False, False),
    ],
)
def test_effects(op, pure, speculatable, dead):
    op = named(f"%v = {op}")["v"].op
    assert (analysis.is_pure(op), analysis.is_speculatable(op), analysis.is_dead(op)) == (pure, speculatable, dead)
