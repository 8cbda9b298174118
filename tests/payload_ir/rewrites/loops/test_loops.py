import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.scheduling import check, count, refusal, scheduled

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


def unsigned(payload):
    return payload.replace("scf.for", "scf.for unsigned")


RANGES = [(0, 10, 4), (3, 3, 2), (7, 2, 3), (-5, 6, 1), (1, 2, 9), (0, 12, 3)]
PEEL, PEEL_FRONT, UNROLL = f"peel({LOOP})", f"peel({LOOP}, front=true)", f"unroll({LOOP}, 3)"
BODIES = {PEEL: 2, PEEL_FRONT: 2, UNROLL: 4}  # how many copies each leaves of a loop with run-time bounds


def agree(payload, schedule, calls):
    """Returns the scheduled module. It, and the payload as native code, give the reference's result on each call."""
    after, before = scheduled(payload, schedule), payload_ir.parse(payload)
    kernels = [evaluate.prepare(after), payload_ir.compile(after), payload_ir.compile(before)]
    for arguments in calls:
        expected = evaluate.prepare(before)(*arguments)
        assert [kernel(*arguments) for kernel in kernels] == [expected] * 3, arguments
    return after


@pytest.mark.parametrize("step", BODIES)
def test_the_trips_of_run_time_bounds_are_kept(step):
    assert count(agree(hashing(), step, RANGES), "arith.xori") == BODIES[step]


@pytest.mark.parametrize(
    ("bounds", "step", "loops", "bodies"),
    [
        ((0, 10, 4), PEEL, 2, 2),
        ((0, 12, 3), PEEL, 1, 1),
        ((7, 2, 3), PEEL, 1, 1),
        ((-5, 6, 1), PEEL_FRONT, 2, 2),
        ((1, 2, 9), PEEL_FRONT, 2, 2),
        ((3, 3, 2), PEEL_FRONT, 1, 1),
        ((0, 10, 4), UNROLL, 0, 3),
        ((7, 2, 3), UNROLL, 0, 0),
        ((0, 12, 3), UNROLL, 1, 4),
        ((-5, 6, 1), UNROLL, 2, 4),
        ((0, 12, 2), UNROLL, 1, 3),
        ((1, 2, 9), f"promote_if_one_iteration({LOOP})", 0, 1),
        ((0, 10, 4), f"promote_if_one_iteration({LOOP})", 1, 1),
    ],
)
def test_the_trips_of_constant_bounds_are_kept(bounds, step, loops, bodies):
    after = check(fixed(*bounds), step)
    assert (count(after, "scf.for"), count(after, "arith.xori")) == (loops, bodies)


def near_limits(width, is_unsigned):
    """Short ranges at each end of a type, ranges across all of it, and empty ones. Arguments are given as signed."""
    low, high = (0, (1 << width) - 1) if is_unsigned else (-(1 << width - 1), (1 << width - 1) - 1)
    middle, quarter = (low + high) // 2, 1 << width - 2
    ranges = [(high - 17, high, 5), (high - 7, high, 1), (low, low + 23, 2), (middle - 9, middle + 12, 3)]
    ranges += [(low, high, quarter), (low + 1, high, quarter // 2 - 1), (high - 1, high, quarter)]
    ranges += [(high, low, 3), (middle, middle, 1), (high, high - 1, 2)]
    return [[(number + 2 * quarter) % (4 * quarter) - 2 * quarter for number in bounds] for bounds in ranges]


@pytest.mark.parametrize("step", BODIES)
@pytest.mark.parametrize(
    ("type", "is_unsigned"), [("i8", False), ("i8", True), ("i64", False), ("i64", True), ("index", True)]
)
def test_any_counter_keeps_its_trips_near_the_limits_of_its_type(step, type, is_unsigned):
    payload = hashing(type=type).replace("%a, %n", "%a, %three")
    calls = near_limits(8 if type == "i8" else 64, is_unsigned)
    after = agree(unsigned(payload) if is_unsigned else payload, step, calls)
    assert count(after, "arith.xori") == BODIES[step]


@pytest.mark.parametrize(
    ("payload", "step", "bodies"),
    [
        (fixed(-100, 120, 7, "i8"), PEEL, 2),
        (fixed(-120, 120, 50, "i8"), f"unroll({LOOP}, 4)", 5),
        (unsigned(fixed(100, -6, 50, "i8")), UNROLL, 3),
        (fixed(2**63 - 20, 2**63 - 1, 3, "i64"), UNROLL, 4),
    ],
)
def test_constant_bounds_near_the_limits(payload, step, bodies):
    assert count(agree(payload, step, [(0, 0, 0)]), "arith.xori") == bodies


@pytest.mark.parametrize("type", ["index", "i64"])
@pytest.mark.parametrize("step", BODIES)
def test_a_step_of_zero_is_still_an_error(step, type):
    after = scheduled(hashing(type=type), step)
    for kernel in (evaluate.prepare(after), payload_ir.compile(after)):
        with pytest.raises(payload_ir.Error, match="step"):
            kernel(0, 5, 0)


def test_peeling_settles_the_tile_sizes():
    after = check(hashing(step="%four", constants="%four = arith.constant 4 : index"), f"peel({LOOP})", 0, 10, 1)
    assert (count(after, "scf.for"), count(after, "affine.min")) == (2, 0)


def test_handles_hold_every_unrolled_copy_and_the_main_loop():
    schedule = f'loop = {LOOP}\nop = match("arith.muli")\nunroll(loop, 2)\nrequire len(op) == 3 and len(loop) == 1'
    assert count(check(fixed(0, 7, 1), schedule), "scf.for") == 1


@pytest.mark.parametrize(
    ("payload", "schedule", "cause"),
    [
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
