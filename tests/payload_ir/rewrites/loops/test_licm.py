import pytest

from tests.support.cleaning import body_text, checked, is_left_alone, lines, main, outline

LICM = "licm()"
NEST = main("""
scf.for %i = %c0 to %n step %c1 {
  scf.for %j = %c0 to %c2 step %c1 {
    %square = arith.mulf %x, %x : f32
    %cube = arith.mulf %square, %x : f32
    %row = arith.muli %i, %c2 : index
    %at = arith.addi %row, %j : index
    memref.store %cube, %m[%at] : M8
  }
}""")


def test_each_op_goes_as_far_out_as_its_operands_allow():
    assert body_text(checked(NEST, LICM))[3:] == lines("""
    %square = arith.mulf %x, %x : f32
    %cube = arith.mulf %square, %x : f32
    scf.for %i = %c0 to %n step %c1 {
      %row = arith.muli %i, %c2 : index
      scf.for %j = %c0 to %c2 step %c1 {
        %at = arith.addi %row, %j : index
        memref.store %cube, %m[%at] : M8
      }
    }
    return""")


def test_a_target_limits_it():
    assert outline(checked(NEST, 'licm(match("scf.for")[1])')) == "for{mulf mulf muli for{addi store}}"


DIVIDE = "%at = arith.divui %c3, %n : index\nmemref.store %x, %m[%at] : M8"
UNSIGNED = "%lower = arith.constant -1 : i8\n%upper = arith.constant 5 : i8\n%step = arith.constant 1 : i8\n"


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(f"scf.for %i = %c0 to %n step %c1 {{ {DIVIDE} }}", id="for"),
        pytest.param(f"scf.forall (%i) in (%n) {{ {DIVIDE} }}", id="forall"),
        pytest.param(f"scf.parallel (%i) = (%c0) to (%n) step (%c1) {{ {DIVIDE} }}", id="parallel"),
        pytest.param(f"{UNSIGNED}scf.for unsigned %i = %lower to %upper step %step : i8 {{ {DIVIDE} }}", id="unsigned"),
        pytest.param(f"scf.while : () -> () {{ scf.condition(%p) }} do {{ {DIVIDE} scf.yield }}", id="while"),
        pytest.param(f"scf.for %i = %c0 to %c2 step %c1 {{ scf.if %p {{ {DIVIDE} }} }}", id="under an if"),
        pytest.param(
            f'scf.for %i = %c0 to %c2 step %c1 {{ cf.assert %p, "not 0"\n{DIVIDE} }}', id="after an assertion"
        ),
        pytest.param(
            "scf.for %i = %c0 to %c2 step %c1 { %own = memref.alloc() : M8\nmemref.copy %m, %own : M8 to M8 }",
            id="alloc",
        ),
    ],
)
def test_what_may_trap_and_may_not_run_stays(body):
    assert is_left_alone(main(body), LICM)


def test_a_trap_that_is_certain_to_be_reached_moves():
    payload = main(f"scf.for %i = %c0 to %c2 step %c1 {{ {DIVIDE} }}")
    assert outline(checked(payload, LICM, n=2)) == "divui for{store}"
    payload = main(f"scf.while : () -> () {{ {DIVIDE} scf.condition(%p) }} do {{ scf.yield }}")
    assert outline(checked(payload, LICM, n=2, p=False)) == "divui while{store}{}"


@pytest.mark.parametrize(
    ("source", "upper", "moves"),
    [("%own", "%c4", True), ("%own", "%n", False), ("%m", "%c4", False), ("%o", "%c4", False)],
)
def test_a_read_moves_if_the_loop_runs_and_cannot_write_it(source, upper, moves):
    payload = main(f"""
    %own = memref.alloca() : M8
    memref.copy %o, %own : M8 to M8
    scf.for %i = %c0 to {upper} step %c1 {{
      %v = memref.load {source}[%c1] : M8
      %twice = arith.addf %v, %v : f32
      memref.store %twice, %m[%i] : M8
    }}""")
    assert outline(checked(payload, LICM)).endswith("load addf for{store}" if moves else "for{load addf store}")


@pytest.mark.parametrize(("used", "expected"), [("%a", "if{}{} for{addi}"), ("%i", "for{if{}{} addi}")])
def test_an_op_with_regions_moves_whole(used, expected):
    payload = main(f"""
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %a) -> index {{
      %v = scf.if %p -> index {{ scf.yield {used} : index }} else {{ scf.yield %b : index }}
      %t = arith.addi %s, %v : index
      scf.yield %t : index
    }}
    return %r : index""")
    assert outline(checked(payload, LICM)) == expected
