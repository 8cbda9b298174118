"""A call that passes one array twice gives what it gave before a schedule, and is refused only if it might not."""

from itertools import product

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.support.scheduling import check, refusal, scheduled

M = "memref<70xf32>"
CHAIN = f"""
  linalg.add ins(%a, %a : {M}, {M}) outs(%t : {M})
  linalg.mul ins(%t, %t : {M}, {M}) outs(%y : {M})"""


def loop(counter, source, target, back=0):
    return f"""affine.for %{counter} = 1 to 70 {{
      %v = affine.load %{source}[%{counter} - {back}] : {M}
      %w = arith.addf %v, %v : f32
      affine.store %w, %{target}[%{counter}] : {M}
    }}"""


LOOPS = loop("i", "a", "t") + loop("j", "t", "y")
ADD, MUL, FIRST, SECOND = 'match("linalg.add")', 'match("linalg.mul")', 'match_loop("i")', 'match_loop("j")'
CALLS = [slots for slots in product(range(3), repeat=3) if slots[0] == 0 and slots[1] < 2 and slots != (0, 0, 2)]


def refused_calls(body, schedule):
    """As the array that each argument gets. Any other call has the right results."""
    module = payload_ir.parse(f"func.func @main(%a: {M}, %t: {M}, %y: {M}) {{ {body}\nreturn }}")
    after = scheduled(module, transform_script.suggest(module) if schedule == "suggest" else schedule)
    assert str(after) != str(module)
    reference, kernel, refused = evaluate.prepare(module), evaluate.prepare(after), []
    for slots in CALLS:
        wanted, got = (np.arange(210, dtype=np.float32).reshape(3, 70) for _ in range(2))
        reference(*(wanted[slot] for slot in slots))
        try:
            kernel(*(got[slot] for slot in slots))
        except payload_ir.Error as error:
            refused.append(slots if "overlaps" in error.message else error)
        else:
            np.testing.assert_array_equal(got, wanted)
    return refused


@pytest.mark.parametrize(
    ("body", "schedule"),
    [
        (CHAIN, "suggest"),
        (CHAIN, f"fuse_producer({ADD}, into=tile({MUL}, sizes=[16]))\nvectorize()"),
        (CHAIN, f"promote({MUL})"),
        (CHAIN, f"pad({ADD}, multiples=[16])"),
        (LOOPS, "suggest"),
        (LOOPS, f"fuse_loops({FIRST}, {SECOND})\nvectorize({FIRST})"),
        (LOOPS, f"distribute(fuse_loops({FIRST}, {SECOND}))"),
        (LOOPS, f"parallelize({FIRST})\nunroll_and_jam({SECOND}, 2)"),
        (LOOPS, "raise_loops()\nvectorize()"),
    ],
)
def test_elementwise_work_stays_callable_in_place(body, schedule):
    assert refused_calls(body, schedule) == []


@pytest.mark.parametrize("schedule", [f"vectorize({FIRST})", f"parallelize({FIRST})", "raise_loops()"])
def test_a_loop_that_would_read_its_own_writes_is_not(schedule):
    assert refused_calls(loop("i", "a", "t", back=1), schedule) == [(0, 0, 0), (0, 0, 1)]


def test_nor_is_a_fused_loop_that_would_overwrite_what_the_first_still_reads():
    body = loop("i", "a", "t", back=1) + loop("j", "t", "y")
    assert refused_calls(body, f"fuse_loops({FIRST}, {SECOND})") == [(0, 0, 0), (0, 1, 0)]


def test_nor_a_producer_whose_consumer_writes_another_tile():
    body = f"""linalg.add ins(%a, %a : {M}, {M}) outs(%t : {M})
    affine.for %i = 0 to 70 {{
      %v = affine.load %t[%i] : {M}
      affine.store %v, %y[69 - %i] : {M}
    }}"""
    assert refused_calls(body, f"fuse_producer({ADD}, into={FIRST})") == [(0, 0, 0), (0, 1, 0), (0, 1, 1)]


@pytest.mark.parametrize("back", [0, 1])
def test_a_function_that_the_payload_calls_in_place(back):
    payload = f"""
    func.func private @f(%a: {M}, %t: {M} {{payload.same_or_apart_from = array<i64: 0>}}) {{
      {loop("i", "a", "t", back)}
      return
    }}
    func.func @main(%a: {M}) {{
      func.call @f(%a, %a) : ({M}, {M}) -> ()
      return
    }}"""
    if back:
        assert "must be apart" in refusal(payload, f"vectorize({FIRST})")
    else:
        assert "vector<" in str(check(payload, f"vectorize({FIRST})"))
