import pytest

from payload_ir.interfaces.loops import Loop
from tests.support.cleaning import checked, computed, is_left_alone, lines, main, ops, outline

FOLD = "fold_loop_ranges()"


def summing(arithmetic, bounds="%c1 to %c7 step %c2", before=""):
    """The result depends on each value of `%v`, and on their order."""
    return main(f"""{before}
    %r = scf.for %i = {bounds} iter_args(%sum = %c0) -> index {{
      {arithmetic}
      %shifted = arith.shli %sum, %c2 : index
      %next = arith.subi %shifted, %v : index
      scf.yield %next : index
    }}
    return %r : index""")


def ranges(module, name="scf.for"):
    return [(span.lower, span.upper, span.step) for op in ops(module, name) for span in Loop(op).ranges]


@pytest.mark.parametrize(
    ("arithmetic", "folded"),
    [
        ("%v = arith.addi %i, %c4 : index", (5, 11, 2)),
        ("%v = arith.addi %cm3, %i : index", (-2, 4, 2)),
        ("%v = arith.muli %i, %c4 : index", (4, 28, 8)),
        ("%v = arith.muli %c4, %i : index", (4, 28, 8)),
        ("%v = arith.addi %i, %i : index", (2, 14, 4)),
        (
            "%w = arith.addi %i, %c1 : index\n%u = arith.muli %w, %c3 : index\n%v = arith.addi %u, %u : index",
            (12, 48, 12),
        ),
    ],
)
def test_the_only_user_moves_into_the_range(arithmetic, folded):
    module = checked(summing(arithmetic), FOLD)
    assert ranges(module) == [folded] and outline(module) == "for{shli subi}"


@pytest.mark.parametrize("bounds", ["%c0 to %n step %c1", "%b to %n step %a"])
def test_ranges_that_are_dynamic_or_empty(bounds):
    assert outline(checked(summing("%v = arith.addi %i, %b overflow<nsw> : index", bounds), FOLD)).endswith(
        "addi for{shli subi}"
    )


@pytest.mark.parametrize("arithmetic", ["arith.addi %i, %b", f"arith.muli %i, %c{5700357409661598741}"])
def test_a_hash_over_an_unknown_range_may_wrap(arithmetic):
    assert is_left_alone(summing(f"%v = {arithmetic} : index", "%c0 to %n step %c1"), FOLD)


def test_a_subscript_is_taken_not_to_wrap():
    payload = main("""scf.for %i = %c0 to %n step %c1 {
      %at = arith.addi %i, %c1 : index
      memref.store %x, %m[%at] : M8
    }""")
    assert outline(checked(payload, FOLD)) == "addi for{store}"


def test_a_factor_that_is_proved_positive():
    payload = summing(
        "%v = arith.muli %i, %factor overflow<nsw> : index", before="%factor = arith.maxsi %n, %c1 : index"
    )
    assert outline(checked(payload, FOLD)) == "maxsi muli muli for{shli subi}"


@pytest.mark.parametrize(
    "arithmetic",
    [
        pytest.param("%v = arith.muli %i, %c0 : index", id="zero factor"),
        pytest.param("%v = arith.muli %i, %cm1 : index", id="negative factor"),
        pytest.param("%v = arith.muli %i, %n : index", id="unknown factor"),
        pytest.param("%v = arith.muli %i, %i : index", id="square"),
        pytest.param("%v = arith.subi %i, %c1 : index", id="another op"),
        pytest.param("%v = arith.addi %i, %sum : index", id="operand from inside"),
        pytest.param("%w = arith.addi %i, %c1 : index\n%v = arith.xori %w, %i : index", id="two users"),
        pytest.param(f"%v = arith.addi %i, %c{2**63 - 4} : index", id="a sum that wraps"),
        pytest.param(f"%v = arith.muli %i, %c{2**62} : index", id="a product that wraps"),
    ],
)
def test_what_does_not_fold(arithmetic):
    assert is_left_alone(summing(arithmetic), FOLD)


def narrow(name, amount, lower, upper, step, sign=""):
    numbers = {"amount": amount, "lower": lower, "upper": upper, "step": step}
    constants = "\n".join(f"%{key} = arith.constant {number} : i8" for key, number in numbers.items())
    return main(f"""{constants}
    %r = scf.for {sign} %i = %lower to %upper step %step iter_args(%sum = %c0) -> index : i8 {{
      %v = arith.{name} %i, %amount : i8
      %wide = arith.index_cast %v : i8 to index
      %next = arith.subi %wide, %sum : index
      scf.yield %next : index
    }}
    return %r : index""")


@pytest.mark.parametrize(
    ("loop", "folds"),
    [
        (("addi", 27, 0, 100, 1), True),
        (("addi", 28, 0, 100, 1), False),
        (("addi", 27, 0, 100, 7), False),  # only the step past the end wraps
        (("addi", -29, -100, 0, 1), False),
        (("muli", 12, 0, 10, 1), True),
        (("muli", 13, 0, 10, 1), False),
        (("addi", 5, 1, 10, 1, "unsigned"), True),
        (("addi", -5, 1, 10, 1, "unsigned"), False),
        (("addi", 5, -3, 10, 1, "unsigned"), False),
    ],
)
def test_a_narrow_counter_must_not_wrap(loop, folds):
    assert (not ops(checked(narrow(*loop), FOLD), f"arith.{loop[0]}")) == folds


NEST = main("""
scf.for %i = %c0 to %c2 step %c1 {
  scf.for %j = %c0 to %c4 step %c1 {
    %row = arith.muli %i, %c4 : index
    %at = arith.addi %j, %row : index
    memref.store %x, %m[%at] : M8
  }
}""")


def test_one_call_reaches_the_fixed_point():
    module = checked(NEST, FOLD)
    assert computed(module) == lines("""
    scf.for %i = 0 to 8 step 4 {
      %3 = arith.addi 4, %i : index
      scf.for %j = %i to %3 step 1 {
        memref.store %x, %m[%j] : M8
      }
    }""")
    assert is_left_alone(str(module), FOLD)


def test_a_target_keeps_the_loops_around_it_as_they_are():
    assert is_left_alone(NEST, 'fold_loop_ranges(match("scf.for")[1])')
    assert ranges(checked(NEST, 'fold_loop_ranges(match("scf.for")[0])'))[0] == (0, 8, 4)


def test_a_loop_keeps_its_handle():
    module = checked(NEST, f'outer, inner = match("scf.for")\n{FOLD}\nunroll(outer, factor=2)')
    assert len(ops(module, "memref.store")) == 2


def test_each_counter_of_a_parallel_loop():
    payload = main(
        """scf.forall (%i, %j) in (2, 3) {
          %row = arith.muli %i, %c2 : index
          %column = arith.addi %j, %c1 : index
          memref.store %x, %grid[%row, %column] : M4x4
        }""",
        "%grid: M4x4",
    )
    assert ranges(checked(payload, FOLD), "scf.forall") == [(0, 4, 2), (1, 4, 1)]
