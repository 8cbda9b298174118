"""What all the clean-up steps share."""

import cProfile

import pytest

import payload_ir
import transform_script
from benchmarks import scaling
from tests.support.cleaning import checked, is_left_alone, main
from tests.support.scalar_programs import random_scalar_program
from tests.support.scheduling import check, count

STEPS = ["canonicalize", "cse", "dce", "licm", "fold_loop_ranges", "inline"]
NESTED = main("""
scf.for %i = %c0 to %n step %c1 {
  %dead = scf.for %j = %c0 to %n step %c1 iter_args(%s = %a) -> index {
    %zero = arith.constant 0 : index
    %t = arith.addi %s, %zero : index
    %unused = arith.muli %t, %b : index
    scf.yield %t : index
  }
  memref.store %x, %m[%i] : M8
}""")


@pytest.mark.parametrize("step", ["canonicalize", "cse", "dce"])
def test_a_target_may_lie_in_another_that_erases_it(step):
    assert count(checked(NESTED, f'{step}(match("scf.for"))'), "scf.for") == 1


@pytest.mark.parametrize("step", STEPS)
def test_an_empty_target_changes_nothing(step):
    assert is_left_alone(NESTED, f'{step}(match("scf.while", allow_empty=true))')


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_keep_their_results(seed):
    payload, arguments = random_scalar_program(seed)
    steps = STEPS[seed % len(STEPS) :] + STEPS
    module = check(payload, "\n".join(f"{step}()" for step in [*steps, "canonicalize"]), *arguments)
    assert is_left_alone(str(module), "dce()")


def calls(payload, schedule):
    module, schedule = payload_ir.parse(payload), transform_script.parse(schedule)
    with cProfile.Profile() as profile:
        transform_script.apply(module, schedule)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    ("payload", "schedule"),
    [
        (scaling.branches, "canonicalize()"),
        (scaling.blocks, "canonicalize()"),
        (scaling.nests, "fold_loop_ranges()"),
        (scaling.loads_and_stores, "cse()"),
        (scaling.functions, 'inline(match("func.call"))'),
    ],
)
def test_the_work_is_linear(payload, schedule):
    assert calls(payload(120), schedule) < 4.6 * calls(payload(30), schedule)
