"""Upstream's ops and passes on loops, buffers and functions, on payloads that run."""

import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.cleaning import checked, main, ops, outline
from tests.support.scheduling import count, refusal, scheduled
from tests.support.scripts import UNARY, embedded, find
from transform_script.interpreter.apply import embedded_schedule
from transform_script.language.text_writer import write_text

STORE = "%v = memref.load %m[%i] : M8\n%w = arith.addf %v, %v : f32\nmemref.store %w, %o[%i] : M8"
FUNCTION = find("f", "func.func")
OUTER = f"%loops = transform.structured.match attributes {{outer}} in %root {UNARY}\n"
GRID = main(
    """affine.for %i = 0 to 4 { affine.for %j = 0 to 6 {
  %v = affine.load %g[%i, %j] : M4x6
  %w = arith.addf %v, %v : f32
  affine.store %w, %g[%i, %j] : M4x6
} } {outer}""",
    "%g: M4x6",
)


def schedule_of(body):
    """By way of its text, which shows that our own language can say it."""
    return transform_script.parse(write_text(embedded_schedule(embedded(body, payload=""))))


def run(payload, body):
    return checked(payload, schedule_of(body))


def refused(payload, body):
    return refusal(payload, schedule_of(body))


def loop(body, upper="%c8", name="i"):
    return f"scf.for %{name} = %c0 to {upper} step %c1 {{\n{body}\n}} {{outer}}"


def a_pass(name, options=""):
    return f'transform.apply_registered_pass "{name}" with options = {{{options}}} to %root {UNARY}\n'


# Loops


def test_coalesce_takes_the_band_below_a_loop_that_it_cannot_take():
    inner = "scf.for %j = %c0 to %c2 step %c1 { scf.for %k = %c0 to %n step %c1 {\n" + STORE + "\n} }"
    after = run(main(loop(f"memref.store %x, %o[%i] : M8\n{inner}")), f"{OUTER}transform.loop.coalesce %loops {UNARY}")
    assert count(after, "scf.for") == 2
    assert "no serial loop" in refused(main(loop(STORE)), f"{OUTER}transform.loop.coalesce %loops {UNARY}")


def test_a_coalesced_body_still_sees_what_the_outer_trip_started_from():
    payload = main("""%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %x) -> (f32) {
      %s = scf.for %j = %c1 to %n step %c1 iter_args(%v = %u) -> (f32) {
        %w = arith.addf %v, %u : f32
        scf.yield %w : f32
      }
      scf.yield %s : f32
    } {outer}
    return %r : f32""")
    assert count(run(payload, f"{OUTER}transform.loop.coalesce %loops {UNARY}"), "scf.for") == 1


def test_siblings_are_fused_unless_one_reads_ahead_of_the_other():
    fuse = f"""{OUTER}%p, %q = transform.split_handle %loops : (!op) -> (!op, !op)
    transform.loop.fuse_sibling %q into %p : (!op, !op) -> !op"""
    second = "%u = memref.load %o[AT] : M8\nmemref.store %u, %m[%i] : M8"
    assert count(run(main(loop(STORE) + "\n" + loop(second.replace("AT", "%i"))), fuse), "scf.for") == 1
    assert "cannot be fused" in refused(main(loop(STORE) + "\n" + loop(second.replace("AT", "%c7"))), fuse)


def test_unroll_and_jam_and_unroll_take_affine_loops():
    after = run(GRID, f"{OUTER}transform.loop.unroll_and_jam %loops {{factor = 2}} : !op")
    assert (count(after, "affine.for"), count(after, "arith.addf")) == (2, 2)
    assert count(run(GRID, f"{OUTER}transform.loop.unroll %loops {{factor = 2}} : !op"), "affine.for") == 3


def test_a_forall_becomes_a_parallel_and_that_becomes_serial_loops():
    payload = main(f"scf.forall (%i) in (%n) {{\n{STORE}\n}} {{outer}}")
    first = f"{OUTER}%p = transform.loop.forall_to_parallel %loops {UNARY}\n"
    assert count(run(payload, first), "scf.parallel") == 1
    assert count(run(payload, f"{first}transform.loop.parallel_for_to_nested_fors %p {UNARY}"), "scf.for") == 1


@pytest.mark.parametrize(("upper", "distance", "loops"), [("%c8", 1, 1), ("%c8", 3, 1), ("%n", 2, 2), ("%n", 6, 2)])
def test_a_pipelined_loop_stores_what_an_earlier_trip_loaded(upper, distance, loops):
    after = checked(main(loop(STORE, upper)), f'pipeline(match("scf.for"), {distance})')
    first = ops(after, "scf.for")[0]
    assert count(after, "scf.for") == loops and len(first.results) == distance
    assert ops(first, "arith.addf")[0].operands[0] in first.body.arguments


def test_a_load_is_not_pipelined_past_the_store_that_feeds_it():
    body = "%k = arith.addi %i, %c2 : index\n" + STORE.replace("%o[%i]", "%m[%k]")
    payload = main(loop(body, "%c6"))
    assert ops(run(payload, f"{OUTER}transform.loop.pipeline %loops {UNARY}"), "scf.for")[0].results
    assert "can run 2 trips early" in refusal(payload, 'pipeline(match("scf.for"), 2)')
    assert "must follow from the counter" in refusal(
        main(loop("memref.store %x, %o[%i] : M8")), 'pipeline(match("scf.for"))'
    )


def test_bounds_that_a_script_asserts_are_checked():
    payload = main(
        "%s = arith.muli %a, %a : index\n%r = affine.min affine_map<()[s] -> (s, 16)>()[%s]\nreturn %r : index"
    )
    body = f"""{find("r", "affine.min")}{find("s", "arith.muli")}
    transform.affine.simplify_bounded_affine_ops %r with [%s : !op] within [0] and [17] : !op"""
    after = run(payload, body)
    assert count(after, "affine.min") == 0
    with pytest.raises(payload_ir.Error, match="takes this value to be from 0 to 16"):
        payload_ir.compile(after)(5)
    assert count(run(payload, body.replace("17", "18")), "cf.assert") == 0
    assert "is not an `affine.min`" in refused(payload, body.replace("%r with", "%s with"))


def test_a_minimum_that_a_loop_decides_needs_no_check():
    payload = main(loop("%k = affine.min affine_map<(i) -> (i, 7)>(%i)\nmemref.store %x, %o[%k] : M8"))
    after = run(payload, find("k", "affine.min") + "transform.affine.simplify_min_max_affine_ops %k : !op")
    assert count(after, "affine.min") + count(after, "cf.assert") == 0


# Buffers

THROUGH = "memref.store %x, %t[%c0] : TYPE\n%v = memref.load %t[%c0] : TYPE\nmemref.store %v, %o[%i] : M8"
HOIST = FUNCTION + "transform.bufferization.buffer_loop_hoisting %f : !op\n"


def is_in_a_loop(module, name):
    return ops(module, name)[0].parent.name != "func.func"


def test_a_buffer_and_its_release_leave_serial_loops_only():
    body = f"%t = memref.alloc() : M4\n{THROUGH}\nmemref.dealloc %t : M4".replace("TYPE", "M4")
    after = run(main(loop(loop(body), "%n", "j")), HOIST)
    assert not is_in_a_loop(after, "memref.alloc") and not is_in_a_loop(after, "memref.dealloc")
    assert is_in_a_loop(run(main(f"scf.forall (%i) in (8) {{\n{body}\n}}"), HOIST), "memref.alloc")
    guarded = main("scf.if %p {\n" + body.replace("%i", "%c1") + "\n}")
    assert not is_in_a_loop(run(guarded, a_pass("buffer-hoisting")), "memref.alloc")


def test_a_buffer_that_the_next_trip_still_reads_is_not_hoisted():
    payload = main("""%last = scf.for %i = %c0 to %c8 step %c1 iter_args(%old = %m) -> (M8) {
      %t = memref.alloc() : M8
      memref.store %x, %t[%c0] : M8
      %v = memref.load %old[%c0] : M8
      %w = arith.addf %v, %x : f32
      memref.store %w, %t[%c0] : M8
      memref.store %w, %o[%i] : M8
      scf.yield %t : M8
    }""")
    assert is_in_a_loop(run(payload, HOIST), "memref.alloc")


def test_a_buffer_of_varying_size_is_hoisted_once_it_is_bounded():
    body = f"%s = affine.apply affine_map<(i) -> (8 - i)>(%i)\n%t = memref.alloca(%s) : M?\n{THROUGH}"
    payload = main(loop(body.replace("TYPE", "M?")))
    bound = find("t", "memref.alloca") + f"transform.memref.make_loop_independent %t {{num_loops = 1}} {UNARY}\n"
    assert is_in_a_loop(run(payload, HOIST), "memref.alloca")
    after = run(payload, bound + HOIST)
    assert not is_in_a_loop(after, "memref.alloca") and ops(after, "memref.alloca")[0].result.type.shape == (8,)
    assert "is in 1 loops, not 2" in refused(payload, bound.replace("= 1", "= 2"))
    wild = payload.replace("affine.apply affine_map<(i) -> (8 - i)>(%i)", "arith.xori %i, %c8 : index")
    assert "no bound that holds" in refused(wild, bound)


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("tensor.pad", "%u = tensor.pad %t low[%i] high[%s] {\n^bb0(%k: index):\ntensor.yield %x : f32\n} : T4 to T?"),
        ("tensor.empty", "%e = tensor.empty(%s) : T?\n%u = linalg.fill ins(%x : f32) outs(%e : T?) -> T?"),
    ],
)
def test_a_tensor_of_varying_size_becomes_a_slice_of_the_largest(name, made):
    body = f"%s = affine.apply affine_map<(i) -> (10 - i)>(%i)\n{made}\n%v = tensor.extract %u[%c2] : T?"
    payload = main(loop(body + "\nmemref.store %v, %o[%i] : M8"), "%t: T4")
    after = run(payload, find("u", name) + f"transform.tensor.make_loop_independent %u {{num_loops = 1}} {UNARY}")
    assert ops(after, name)[0].result.type.is_static


def test_an_empty_tensor_that_is_to_be_allocated_is():
    payload = main("%e = tensor.empty() : T4\n%r = linalg.fill ins(%x : f32) outs(%e : T4) -> T4\nreturn %r : T4")
    body = find("e", "tensor.empty") + f"transform.bufferization.empty_tensor_to_alloc_tensor %e {UNARY}\n"
    assert (
        count(
            run(payload, body + a_pass("one-shot-bufferize", '"bufferize-function-boundaries" = true')), "memref.alloc"
        )
        == 1
    )


def multibuffer(flag=""):
    return find("t", "memref.alloc") + f"transform.memref.multibuffer %t {{factor = 3{flag}}} {UNARY}"


def test_trips_take_the_copies_of_a_buffer_in_turn():
    body = """memref.copy %m, %t : M8 to M8
    %half = memref.subview %t[4] [4] [1] : M8 to memref<4xf32, strided<[1], offset: 4>>
    %v = memref.load %half[%c1] : memref<4xf32, strided<[1], offset: 4>>
    memref.store %v, %o[%i] : M8"""
    payload = main(f"%t = memref.alloc() : M8\n{loop(body)}\nmemref.dealloc %t : M8")
    assert ops(run(payload, multibuffer()), "memref.alloc")[0].result.type.shape == (3, 8)


def test_a_buffer_that_trips_hand_on_is_refused_or_carried():
    body = """%later = arith.cmpi sgt, %i, %c0 : index
    scf.if %later {
      %v = memref.load %t[%c0] : M4
      memref.store %v, %o[%i] : M8
    }
    %w = memref.load %m[%i] : M8
    linalg.fill ins(%w : f32) outs(%t : M4)"""
    payload = main(f"%t = memref.alloc() : M4\n{loop(body)}")
    assert "may read what an earlier one left" in refused(payload, multibuffer())
    assert count(run(payload, multibuffer(", skip_analysis")), "memref.copy") == 1


def test_a_buffer_becomes_a_global_unless_threads_would_share_it():
    body = f"%t = memref.alloca() : M4\n{THROUGH}".replace("TYPE", "M4")
    script = find("t", "memref.alloca") + "transform.memref.alloca_to_global %t : (!op) -> (!op, !op)"
    assert count(run(main(loop(body)), script), "memref.global") == 1
    assert "cannot share one global" in refused(main(f"scf.forall (%i) in (8) {{\n{body}\n}}"), script)
    assert "at once" in refused(main(loop(body) + "\ncall @main(%x, %o) : (f32, M8) -> ()"), script)


def test_stores_that_nothing_reads_go_and_their_checks_stay():
    payload = main("""%t = memref.alloc() : M4
    memref.store %x, %t[%a] : M4
    %v = memref.load %t[%a] : M4
    memref.store %y, %o[%c0] : M8
    memref.store %v, %o[%c0] : M8
    memref.dealloc %t : M4""")
    after = run(payload, FUNCTION + "transform.memref.erase_dead_alloc_and_stores %f : (!op) -> ()")
    assert [count(after, f"memref.{name}") for name in ("alloc", "store", "load")] == [0, 1, 0]
    with pytest.raises(payload_ir.Error):
        payload_ir.compile(after)(4, 1.0, 2.0, np.zeros(8, np.float32))


# Functions

TWICE = """func.func private @twice(%t: T?) -> T? {
  %r = linalg.add ins(%t, %t : T?, T?) outs(%t : T?) -> T?
  return %r : T?
}"""
DOUBLING = main("%r = arith.addf %t, %t : T4\nreturn %r : T4", "%t: T4", TWICE)
CALL = f"""%both = transform.structured.match ops{{["arith.addf"]}} in %root {UNARY}
%add, %inner = transform.split_handle %both : (!op) -> (!op, !op)
%in = transform.get_operand %add[0] : (!op) -> !transform.any_value
%out = transform.get_result %add[0] : (!op) -> !transform.any_value
transform.func.cast_and_call @twice(%in) -> %out before %add {{
  transform.type_conversion.tensor.cast_shape_dynamic_dims
}} : (!op, !transform.any_value, !transform.any_value) -> !op
transform.apply_dce to %root : !op"""


def test_outlined_loops_get_numbered_functions():
    script = f'{OUTER}transform.loop.outline %loops {{func_name = "part"}} : (!op) -> (!op, !op)'
    after = run(main(loop(STORE, "%n") + "\n" + loop(STORE)), script)
    assert "call @part(%n, %m, %o)" in str(after) and "call @part_0(%m, %o)" in str(after)
    assert "not a statement of its own" in refusal(DOUBLING, 'outline(match("arith.addf")[1], "part")')


def test_a_call_with_casts_takes_the_place_of_a_value():
    after = run(DOUBLING, CALL)
    assert outline(after).split() == ["cast", "call", "cast"]
    assert "not computed yet" in refused(DOUBLING, CALL.replace("(%in)", "(%out)"))
    assert "cannot become" in refused(DOUBLING.replace("?", "5"), CALL)
    assert "gives 1 values, not 0" in refusal(
        DOUBLING, 'a = match("arith.addf")[0]\ninsert_call(match_function("twice"), a, operands(a, at=[0]))'
    )


MIXING = main(
    "%r:2 = call @mix(%x, %y, %x) : (f32, f32, f32) -> (f32, f32)\nreturn %r#0, %r#1 : f32, f32",
    others="""func.func private @mix(%u: f32, %v: f32, %w: f32) -> (f32, f32) {
      %d = arith.subf %u, %v : f32
      %e = arith.divf %w, %v : f32
      return %d, %e : f32, f32
    }""",
)


def test_a_signature_changes_with_its_calls():
    ends = "at %root : (!op) -> (!op, !op)"
    reorder = (
        f"transform.func.replace_func_signature @mix args_interchange = [1, 2, 0] results_interchange = [1, 0] {ends}"
    )
    assert "@mix(%y, %x, %x)" in str(run(MIXING, reorder))
    merge = f"transform.func.deduplicate_func_args @mix {ends}"
    assert "@mix(%x, %y)" in str(run(MIXING, merge))
    assert "not an order" in refused(MIXING, reorder.replace("1, 2, 0", "1, 1, 0"))
    assert "relies on how `@main` is called" in refused(MIXING, reorder.replace("@mix", "@main"))
    assert "no two arguments" in refused(
        MIXING.replace("(%x, %y, %x)", "(%x, %y, %y)").replace("%w: f32", "%w: f32 {a.b}"), merge
    )


# Passes


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("lower-affine", "", {"affine.for": 0, "scf.for": 2}),
        ("affine-loop-tile", '"tile-size" = 2', {"affine.for": 4}),
        ("affine-loop-tile", '"tile-sizes" = "2,3"', {"affine.for": 4}),
        ("affine-loop-unroll", '"unroll-factor" = 3', {"affine.for": 2, "arith.addf": 3}),
        ("affine-loop-unroll", '"unroll-factor" = -1', {"affine.for": 1, "arith.addf": 6}),
        ("affine-loop-unroll-jam", '"unroll-jam-factor" = 2', {"affine.for": 2, "arith.addf": 2}),
        ("affine-super-vectorize", '"virtual-vector-size" = 2', {"vector.transfer_write": 1}),
        ("affine-data-copy-generate", "", {"memref.copy": 2}),
        ("affine-loop-coalescing", "", {"affine.for": 1}),
        ("affine-parallelize", "", {"affine.parallel": 2}),
        ("affine-parallelize", '"max-nested" = 1', {"affine.parallel": 1}),
    ],
)
def test_loop_passes_follow_their_options(name, options, counts):
    after = run(GRID, a_pass(name, options))
    assert {op: count(after, op) for op in counts} == counts


def test_an_option_that_is_no_number_is_refused():
    with pytest.raises(payload_ir.Error, match="`tile-size` takes numbers"):
        schedule_of(a_pass("affine-loop-tile", '"tile-size" = "big"'))


def test_passes_fuse_what_linalg_ops_became_and_drop_the_temporary():
    payload = main(
        """%t = memref.alloc() : M4x6
        linalg.exp ins(%g : M4x6) outs(%t : M4x6)
        linalg.negf ins(%t : M4x6) outs(%g : M4x6)""",
        "%g: M4x6",
    )
    after = run(
        payload, "".join(map(a_pass, ["convert-linalg-to-affine-loops", "affine-loop-fusion", "affine-scalrep"]))
    )
    assert (count(after, "scf.for"), count(after, "memref.alloc")) == (2, 0)


def test_only_the_parallel_loops_of_a_linalg_op_become_parallel():
    payload = main("linalg.matvec ins(%g, %m : M8x8, M8) outs(%o : M8)", "%g: M8x8")
    after = run(payload, a_pass("convert-linalg-to-parallel-loops"))
    assert (count(after, "scf.parallel"), count(after, "scf.for")) == (1, 1)


def test_only_symbols_that_nothing_reaches_go():
    unused = "func.func private @lonely() {\ncall @lonely() : () -> ()\nreturn\n}"
    after = str(scheduled(MIXING + unused, schedule_of(a_pass("symbol-dce"))))
    assert "@lonely" not in after and "private @mix" in after
