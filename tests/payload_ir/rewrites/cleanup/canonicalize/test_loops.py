import pytest

from tests.support.cleaning import canonical, computed, ops, outline

STORE = "memref.store %x, %m[%i] : M8"
BYTES = "%low = arith.constant 1 : i8\n%high = arith.constant -1 : i8\n"
ADD = "%u = memref.load %m[%c0] : M8\n%v = arith.addf %u, %x : f32\nmemref.store %v, %m[%c0] : M8"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"scf.for %i = %c4 to %c2 step %c1 {{ {STORE} }}", ""),
        (f"scf.for %i = %c2 to %c5 step %c4 {{ {STORE} }}", "store"),
        (f"%end = arith.addi %a, %c2 : index\nscf.for %i = %a to %end step %c2 {{ {STORE} }}", "store"),
        (f"scf.for %i = %c0 to %n step %c8 {{ {STORE} }}", "for{store}"),
        (f"{BYTES}scf.for %i = %low to %high step %low : i8 {{ {ADD} }}", ""),
        (f"{BYTES}scf.for unsigned %i = %low to %high step %low : i8 {{ {ADD} }}", "for{load addf store}"),
        (f"{BYTES}scf.for unsigned %i = %high to %low step %low : i8 {{ {ADD} }}", ""),
        (f"scf.forall (%i, %j) in (%n, 0) {{ {STORE} }}", ""),
        (f"scf.forall (%i, %j) in (1, 1) {{ {STORE} }}", "store"),
        (f"scf.parallel (%i) = (%c2) to (%c2) step (%c1) {{ {STORE} }}", ""),
        (f"scf.parallel (%i) = (%c2) to (%c3) step (%c1) {{ {STORE} }}", "store"),
    ],
)
def test_loops_that_run_once_or_never(body, expected):
    assert outline(canonical(body)) == expected


def test_a_parallel_loop_loses_counters_with_one_value():
    assert computed(canonical(f"scf.forall (%j, %i) in (%c1, %c4) {{ {STORE} }}"))[0] == "scf.forall (%i) in (4) {"
    module = canonical(f"scf.parallel (%j, %i) = (%c0, %c0) to (%c1, %n) step (%c1, %c1) {{ {STORE} }}")
    assert computed(module)[0] == "scf.parallel (%i) = (0) to (%n) step (1) {"


def test_a_reduction_of_one_trip():
    body = """%r = scf.parallel (%i) = (%c0) to (%c1) step (%c1) init (%x) -> f32 {
      scf.reduce(%y : f32) { ^bb0(%u: f32, %v: f32): %w = arith.addf %u, %v : f32 scf.reduce.return %w : f32 }
    }
    return %r : f32"""
    assert outline(canonical(body)) == "addf"


@pytest.mark.parametrize(("upper", "loops"), [("%c4", 1), ("%i", 2)])
def test_nested_parallel_loops_merge_if_the_inner_range_is_fixed(upper, loops):
    inner = f"scf.parallel (%j) = (%c0) to ({upper}) step (%c1) {{ memref.store %x, %grid[%i, %j] : M4x4 }}"
    module = canonical(f"scf.parallel (%i) = (%c0) to (%n) step (%c1) {{ {inner} }}", "%grid: M4x4")
    assert len(ops(module, "scf.parallel")) == loops


@pytest.mark.parametrize(
    ("update", "carried"),
    [
        ("tensor.insert %x into %s[%i] : T?", "tensor<8xf32>"),
        ("tensor.extract_slice %s[0] [%b] [1] : T? to T?", "tensor<?xf32>"),
    ],
)
def test_a_loop_carries_the_tighter_type_if_no_trip_changes_the_size(update, carried):
    body = f"""%loose = tensor.cast %t : T8 to T?
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %loose) -> T? {{ %new = {update} scf.yield %new : T? }}
    return %r : T?"""
    assert str(ops(canonical(body, "%t: T8"), "scf.for")[0].result.type) == carried


def test_outputs_that_are_unwritten_or_unused_go():
    body = """%r, %same, %unused = scf.forall (%i) in (4) shared_outs(%u = %t, %v = %t, %w = %t) -> (T8, T8, T8) {
      %tile = tensor.from_elements %x : T1
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %tile into %u[%i] [1] [1] : T1 into T8
        tensor.parallel_insert_slice %tile into %w[%i] [1] [1] : T1 into T8
      }
    }
    return %r, %same : T8, T8"""
    assert len(ops(canonical(body, "%t: T8"), "scf.forall")[0].results) == 1
