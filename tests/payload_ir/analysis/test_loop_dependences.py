import itertools
import random

import pytest

import payload_ir
from payload_ir.analysis import loop_dependences
from payload_ir.analysis.loop_dependences import Dependences
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop
from tests.support.cleaning import main
from tests.support.nests import nest


def loops_of(payload):
    """By their counters' names."""
    return {Loop(op).counter.name: op for op in payload_ir.parse(payload).walk() if is_loop(op)}


def counter(loop):
    return Linear.atom(Loop(loop).counter)


def carrying(payload, reorder_reductions=False):
    loops = loops_of(payload)
    dependences = Dependences(next(iter(loops.values())))
    return "".join(name for name, op in loops.items() if dependences.carried_by(op, reorder_reductions))


def two_loops(statement, outer="1, 9", inner="1, 9", element="i32"):
    body = f"for i in range({outer}):\n for j in range({inner}):\n  {statement}"
    return nest(body, element, a="?x?", b="?x?", c="?", n="")


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (two_loops("a[i, j] = b[j, i]"), ""),
        (two_loops("a[i, j] = a[i - 1, j + 1]"), "i"),
        (two_loops("a[i, j] = a[i, j - 1]"), "j"),
        (two_loops("a[i, j] = a[i + 8, j]"), ""),
        (two_loops("a[i, j] = a[i + n, j]", outer="n"), ""),
        (two_loops("a[i, j] = a[i + n, j]"), "i"),
        (two_loops("a[i, j] = a[j, i]", inner="i"), ""),
        (two_loops("a[i, j] = a[j, i]"), "i"),
        (two_loops("a[i, j] = a[i, j + 1]", inner="0, n, 2"), ""),
        (two_loops("c[i * 8 + j] = 1"), ""),
        (two_loops("c[i * 7 + j] = 1"), "i"),
        (two_loops("c[j] = 1", outer="0, n, 4", inner="i, min(i + 4, n)"), ""),
        (two_loops("a[i // 2, j % 8] = 1"), "i"),
        (two_loops("a[i, c[j]] = 1"), "j"),
        (two_loops("if i == j: c[i + j] = 1"), ""),
        (two_loops("if j < 5: a[i, j] = 1\n  else: a[i, j + 4] = a[i, j]"), ""),
        (two_loops("if c[j] < 5: a[i, 0] = 1"), "j"),
    ],
    ids=lambda item: item if len(item) < 3 else "",
)
def test_which_loops_carry_a_dependence(payload, expected):
    assert carrying(payload) == expected


@pytest.mark.parametrize(
    ("statement", "element", "expected"),
    [
        ("c[i] += a[i, j]", "f32", ""),
        ("c[i] = c[i] - a[i, j] + b[i, j]", "f32", ""),
        ("c[0] = max(a[i, j], c[0])", "f16", ""),
        ("c[i] += a[i, j]", "f16", "j"),
        ("c[i] = a[i, j] - c[i]", "i32", "j"),
        ("c[i] = c[i] * 3 + a[i, j]", "i32", "j"),
        ("c[i] += c[i]", "i32", "j"),
        ("c[i] += 1; a[i, j] = c[i]", "i32", "j"),
        ("c[i] += 1; c[i] *= 2", "i32", "j"),
    ],
)
def test_which_updates_are_reductions(statement, element, expected):
    payload = two_loops(statement, element=element)
    assert carrying(payload, reorder_reductions=True) == expected
    assert "j" in carrying(payload)


def carried_through_both(update):
    return main(f"""
    %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%outer = %a) -> index {{
      %row = scf.for %j = %c0 to %c4 step %c1 iter_args(%h = %outer) -> index {{
        {update}
        scf.yield %next : index
      }}
      scf.yield %row : index
    }}
    return %r : index""")


def test_a_carried_hash_keeps_its_order_and_a_carried_sum_loses_its_promise():
    loops = loops_of(carried_through_both("%t = arith.muli %h, %c3 : index\n%next = arith.addi %t, %j : index"))
    i, j = map(counter, loops.values())
    assert Dependences(loops["i"]).violated_by(lambda op: [j, i])
    assert not Dependences(loops["i"]).violated_by(lambda op: [i, j // 2])

    loops = loops_of(carried_through_both("%next = arith.addi %h, %j overflow<nsw> : index"))
    dependences = Dependences(loops["i"])
    assert not dependences.violated_by(lambda op: [counter(loops["j"])])
    dependences.rely(Rewriter())
    assert "nsw" not in str(loops["i"])


ROW = "memref<8xf32, strided<[1], offset: ?>>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"%row = memref.subview %w[%i, 0] [1, 8] [1, 1] : M8x8 to {ROW}\nmemref.copy %m, %row : M8 to {ROW}", ""),
        (f"%row = memref.subview %w[%i, 0] [1, 8] [1, 1] : M8x8 to {ROW}\nmemref.copy %row, %m : {ROW} to M8", "i"),
        ("%t = memref.alloca() : M8\nmemref.copy %m, %t : M8 to M8\nmemref.store %x, %t[%c0] : M8", ""),
        ("%v = vector.load %w[%c0, %i] : M8x8, V2\nvector.store %v, %w[%c1, %i] : M8x8, V2", "i"),
        ("%v = vector.load %w[%i, %c0] : M8x8, V2\nvector.store %v, %w[%i, %c1] : M8x8, V2", ""),
        ("%s = arith.select %p, %m, %o : M8\n%v = memref.load %s[%c0] : M8\nmemref.store %v, %m[%i] : M8", "i"),
        ('cf.assert %p, "stop"\nmemref.store %x, %m[%i] : M8', ""),
        ('"some.effect"() : () -> ()', "i"),
    ],
)
def test_views_vectors_and_other_effects(body, expected):
    assert carrying(main(f"scf.for %i = %c0 to %c7 step %c1 {{\n{body}\n}}", "%w: M8x8")) == expected


def test_siblings_can_be_fused_at_a_shift():
    body = "for i in range(n): b[i] = a[i]\nfor j in range(n): a[j] = b[j + 2]"
    first, second = loops_of(nest(body, a="?", b="?", n="")).values()

    def violation(shift):
        time = {first: [counter(first)], second: [counter(second) + shift]}
        return Dependences([first, second]).violated_by(lambda op: time[op.parent])

    assert violation(1).gap(counter(first), counter(second)) == (-2, -2)
    assert violation(2) is None


def test_a_refusal_names_both_accesses_the_distance_and_the_skew():
    loops = loops_of(two_loops("a[i, j] += a[i - 1, j + 2]"))
    violation = Dependences(loops["i"]).violated_by(lambda op: [counter(loops["j"])])
    refusal = violation.refusal("no interchange")
    assert refusal.message == (
        "no interchange: this write of `%a` must come before a read of `%a`, at a distance of (i: 1, j: -2)"
    )
    assert [refusal.location, refusal.notes[0].location] == [violation.source.location, violation.sink.location]
    assert "skew(j, by=i, factor=2)" in violation.skew_advice()


@pytest.mark.parametrize("limit", ["loop_dependences._MAX_PAIRS", "polyhedra._MAX_OPERATIONS"])
def test_giving_up_is_a_dependence(monkeypatch, limit):
    monkeypatch.setattr(f"payload_ir.analysis.{limit}", 0 if "PAIRS" in limit else 30)
    loop = loops_of(two_loops("a[i, j] += 1"))["i"]
    assert "to tell" in loop_dependences.Dependences(loop).carried_by(loop).refusal("no").message


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_counting_every_pair_of_trips(seed):
    pick = random.Random(seed)

    def sum_of(*names):
        return " + ".join([*(f"{name} * {pick.randint(-1, 2)}" for name in names), str(pick.randint(0, 3))])

    written, read, time = ([sum_of("i", "j") for _ in range(2)] for _ in range(3))
    inner = f"{sum_of('i')}, {sum_of('i')} + 5, {pick.randint(1, 2)}"
    time[0] = f"({time[0]}) // {pick.randint(1, 3)}"
    loops = loops_of(two_loops(f"a[{', '.join(written)}] = a[{', '.join(read)}]", "5", inner))

    def at(sums, i, j):
        return [eval(text, {"i": i, "j": j}) for text in sums]

    trips = [(i, j) for i in range(5) for j in eval(f"range({inner})", {"i": i})]
    is_reversed = any(
        at(time, *early) > at(time, *late) and at(ours, *early) == at(theirs, *late)
        for early, late in itertools.combinations(trips, 2)
        for ours, theirs in ((written, read), (read, written), (written, written))
    )
    violation = Dependences(loops["i"]).violated_by(lambda op: at(time, *map(counter, loops.values())))
    assert bool(violation) == is_reversed
