import numpy as np
import pytest

from tests.support.scheduling import check, count, refusal

LOOP = 'match("scf.for")'


def hashing(lower="%l", upper="%u", step="%s", type="index", constants=""):
    """A loop whose result depends on each counter value, on their order, and on the size of each tile."""
    size = (
        f"%n = affine.min affine_map<(i)[u, s] -> (s, u - i)>(%i)[{upper}, {step}]"
        if type == "index"
        else f"%n = arith.constant 1 : {type}"
    )
    return f"""
    func.func @main(%l: {type}, %u: {type}, %s: {type}) -> {type} {{
      %three = arith.constant 3 : {type}
      {constants}
      %r = scf.for %i = {lower} to {upper} step {step} iter_args(%h = %three) -> {type} : {type} {{
        {size}
        %m = arith.muli %h, %three : {type}
        %a = arith.addi %m, %i : {type}
        %b = arith.xori %a, %n : {type}
        scf.yield %b : {type}
      }}
      return %r : {type}
    }}"""


def fixed(lower, upper, step, type="index"):
    constants = "\n".join(f"%c{i} = arith.constant {n} : {type}" for i, n in enumerate((lower, upper, step)))
    return hashing("%c0", "%c1", "%c2", type, constants)


RANGES = [(0, 10, 4), (3, 3, 2), (7, 2, 3), (-5, 6, 1), (1, 2, 9), (0, 12, 3)]
STEPS = [f"peel({LOOP})", f"peel({LOOP}, front=true)", f"unroll({LOOP}, 3)", f"promote_if_one_iteration({LOOP})"]


@pytest.mark.parametrize("bounds", RANGES)
@pytest.mark.parametrize("step", STEPS)
def test_the_trips_are_kept(step, bounds):
    check(hashing(), step, *bounds)
    check(fixed(*bounds), step)


@pytest.mark.parametrize("step", STEPS)
def test_narrow_counters_with_constant_bounds(step):
    check(fixed(-100, 120, 7, "i8"), step)


def test_peeling_settles_the_tile_sizes():
    after = check(hashing(step="%four", constants="%four = arith.constant 4 : index"), f"peel({LOOP})", 0, 10, 1)
    assert (count(after, "scf.for"), count(after, "affine.min")) == (2, 0)


def test_handles_hold_every_unrolled_copy_and_the_main_loop():
    schedule = f'loop = {LOOP}\nop = match("arith.muli")\nunroll(loop, 2)\nrequire len(op) == 3 and len(loop) == 1'
    assert count(check(fixed(0, 7, 1), schedule), "scf.for") == 1


@pytest.mark.parametrize(
    ("payload", "schedule", "cause"),
    [
        (hashing(type="i64"), f"peel({LOOP})", "could wrap"),
        (hashing(type="i8"), f"unroll({LOOP}, 2)", "could wrap"),
        (fixed(-120, 120, 50, "i8"), f"unroll({LOOP}, 4)", "cannot hold"),
        (hashing().replace("scf.for", "scf.for unsigned"), f"peel({LOOP})", "top bit"),
        (hashing(), f"unroll({LOOP}, 1000000)", "limit"),
        (hashing(), f"forall_to_for({LOOP})", "not a parallel loop"),
        ("func.func @main() {\n scf.forall (%i) in (4) {}\n return }", 'peel(match("scf.forall"))', "forall_to_for"),
    ],
)
def test_refusals(payload, schedule, cause):
    assert cause in refusal(payload, schedule)


def test_a_serial_iteration_still_sees_the_initial_tensor():
    payload = """
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %r = scf.forall (%i) in (4) shared_outs(%o = %x) -> tensor<4xf32> {
        %own = tensor.extract_slice %o[%i] [1] [1] : tensor<4xf32> to tensor<1xf32>
        %first = tensor.extract_slice %x[0] [1] [1] : tensor<4xf32> to tensor<1xf32>
        %sum = arith.addf %own, %first : tensor<1xf32>
        scf.forall.in_parallel { tensor.parallel_insert_slice %sum into %o[%i] [1] [1] : tensor<1xf32> into tensor<4xf32> }
      }
      return %r : tensor<4xf32>
    }"""
    assert count(check(payload, 'forall_to_for(match("scf.forall"))'), "scf.for") == 1


def accumulating(kind, other="", offset="%at"):
    """Each trip doubles the sum of four elements and their padding."""
    type, on_tensors = f"{kind}<?xf32>", kind == "tensor"
    base = "%t" if on_tensors else "%x"
    return f"""
    func.func @main(%x: {type}, %at: index, %n: index) {f"-> {type}" * on_tensors} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      {"%r =" * on_tensors} scf.for %i = %c0 to %n step %c1 {f"iter_args(%t = %x) -> {type}" * on_tensors} {{
        %v = vector.transfer_read {base}[{offset}], %one : {type}, vector<4xf32>
        %sum = vector.reduction <add>, %v : vector<4xf32> into f32
        %all = vector.broadcast %sum : f32 to vector<4xf32>
        {other}
        {"%w =" * on_tensors} vector.transfer_write %all, {base}[{offset}] : vector<4xf32>, {type}
        {f"scf.yield %w : {type}" * on_tensors}
      }}
      return {f"%r : {type}" * on_tensors}
    }}"""


def transfers_in_loops(module):
    return sum(count(op, "vector.transfer_read") for op in module.walk() if op.name == "scf.for")


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(("at", "trips"), [(0, 3), (4, 3), (-9, 0)])
def test_hoisting_keeps_padding_and_empty_loops(kind, at, trips):
    after = check(accumulating(kind), "hoist_subsets()", np.arange(6, dtype=np.float32), at, trips)
    assert transfers_in_loops(after) == 0


@pytest.mark.parametrize(
    "payload",
    [accumulating("tensor", offset="%i"), accumulating("memref", "memref.store %one, %x[%i] : memref<?xf32>")],
)
def test_a_part_that_moves_or_is_disturbed_stays(payload):
    assert transfers_in_loops(check(payload, "hoist_subsets()", np.arange(6, dtype=np.float32), 0, 3)) == 1


@pytest.mark.parametrize("schedule", [f"peel({LOOP})", f"peel({LOOP}, front=true)", f"unroll({LOOP}, 2)"])
@pytest.mark.parametrize(("lower", "upper"), [(-128, 127), (127, -128), (120, 127), (113, 127), (5, 5), (0, 20)])
def test_a_narrow_loop_with_dynamic_bounds_keeps_its_trips(schedule, lower, upper):
    text = """func.func @main(%lower: i8, %upper: i8) -> i8 {
      %five = arith.constant 5 : i8
      %r = scf.for %i = %lower to %upper step %five iter_args(%hash = %five) -> i8 : i8 {
        %scaled = arith.muli %hash, %five : i8
        %new = arith.addi %scaled, %i : i8
        scf.yield %new : i8
      }
      return %r : i8
    }"""
    assert count(check(text, schedule, lower, upper), "scf.for") == 2
