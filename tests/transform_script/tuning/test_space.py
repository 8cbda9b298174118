import random

import pytest

import payload_ir
import transform_script
from payload_ir.core.clone import clone
from transform_script.tuning.choices import key_of
from transform_script.tuning.params import open_params
from transform_script.tuning.prefix import PrefixRunner
from transform_script.tuning.programs import digest_of
from transform_script.tuning.space import Space


def space_of(module, text, pinned=()):
    schedule = transform_script.parse(text)
    return Space(schedule, open_params(module, schedule, dict(pinned), None), dict(pinned))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("cse()", 1),
        ("any_order {}", 1),
        ("param n = 2 in range(1, 5)", 4),
        ("param n = 9 in [1, 2]", 3),
        ("param order = [0, 1, 2] in permutations([0, 1, 2])", 6),
        ('param n = 1 in range(1, extent(match("linalg.matmul"), 0))', 11),
        ("choose { cse() } or { param n = 1 in [1, 2, 3] } or {}", 5),
        ("any_order {\n cse()\n optional { dce() }\n any_order {\n licm()\n canonicalize()\n }\n}", 24),
        ("any_order up_to 3 { cse(); dce() }", 15),
        ("any_order up_to 1 { cse(); dce() }", 4),
        ("repeat 2 { optional { cse() } }", 2),
    ],
)
def test_every_candidate_comes_once_and_is_plain(matmul, text, size):
    space = space_of(matmul, text)
    candidates = list(space)
    assert space.size == len(candidates) == len(set(map(key_of, candidates))) == size
    assert space.written in candidates
    assert {space_of(matmul, str(space.plain(candidate))).size for candidate in candidates} == {1}


def test_a_pinned_param_is_not_searched(matmul):
    space = space_of(matmul, "param n = 1 in [1, 2]", {"n": 7})
    assert (space.size, str(space.plain(space.written))) == (1, "param n = 7\n")


@pytest.mark.parametrize("choices", ["4", "[]", '[match("linalg.fill")]'])
def test_choices_must_be_a_list_of_values(matmul, choices):
    with pytest.raises(payload_ir.Error, match=r":1:16: error: the choices of `n` must be a list"):
        space_of(matmul, f"param n = 1 in {choices}")


def test_a_statement_stays_after_the_one_whose_name_it_uses(matmul):
    space = space_of(matmul, "a = 1\nany_order { b = a; a = 2; def f() { cse() }; c = b; f() }")
    orders = [candidate["any_order"] for candidate in space if space.allows(candidate)]
    assert len(orders) == 30 and all(o.index(0) < o.index(3) and o.index(2) < o.index(4) for o in orders)


def test_too_many_steps_to_order(matmul):
    with pytest.raises(payload_ir.Error, match="limit of 32 statements"):
        space_of(matmul, "any_order {\n" + "cse()\n" * 33 + "}")


def test_included_choices_are_made_in_the_result(matmul, folder):
    (folder / "outer.tfs").write_text('include "lib/gemm.tfs"\ninclude "tiles.tfs"')
    schedule = transform_script.load("outer.tfs")
    space = Space(schedule, open_params(matmul, schedule, {}, None), {})
    assert str(space.plain({"rows": 2, "columns": 4})).split("\n")[0] == 'include "lib/gemm.tfs"'
    assert "param rows = 3\nparam columns = 5\n" in str(space.plain({"rows": 2, "columns": 4}))


def test_a_shared_prefix_is_applied_once(matmul):
    text = 'param n = 2 in [2, 3, 4]\nm = match("linalg.matmul")\ntile(m, sizes=[6])\ntile(m, sizes=[0, n])'
    space, runner, applied = space_of(matmul, text), PrefixRunner(clone(matmul)), []
    runner.interpreter.observer = lambda _, step: applied.append(step.call.location.line)
    for candidate in space:
        runner.apply(space.plain(candidate))
    assert applied == [3, 4, 4, 4]


def test_undoing_steps_gives_what_a_fresh_run_gives(matmul):
    space = space_of(
        matmul,
        """
        param rows = 2 in [2, 5]
        param depth = 0 in [0, 4]
        twice = rows * 2
        def cut(op) { return tile(op, sizes=[0, twice, depth]) }
        m = match("linalg.matmul")
        fill = match("linalg.fill")
        loops = tile(m, sizes=[rows])
        optional { loops = cut(m) }
        any_order {
          optional { fuse_producer(fill, into=loops[-1]) }
          choose { unroll(loops[0], factor=2) } or { vectorize(m) }
          cse()
        }
        """,
    )

    def outcome(apply, schedule):
        try:
            return digest_of(str(apply(schedule)))
        except payload_ir.Error as error:
            return error.message

    runner, candidates = PrefixRunner(clone(matmul)), list(space)
    schedules = [space.plain(each) for each in candidates[:30] + random.Random(0).sample(candidates, 40)]
    fresh = [outcome(lambda schedule: transform_script.apply(matmul, schedule), each) for each in schedules]
    assert [outcome(runner.apply, each) for each in schedules] == fresh
    assert len(set(fresh)) > 15 and any("cannot fuse" in each for each in fresh)


def test_a_digest_ignores_the_names_of_values_only():
    assert digest_of("%a = f %b, %b") == digest_of("%0 = f %1, %1") != digest_of("%0 = f %1, %0")
    assert digest_of('f "%a"') != digest_of('f "%b"')
