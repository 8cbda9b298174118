import random

import pytest

import payload_ir
import transform_script
from payload_ir.core.clone import clone
from transform_script.tuning.applying import digest_of
from transform_script.tuning.params import open_params
from transform_script.tuning.prefix import PrefixRunner
from transform_script.tuning.sampling import Sampler
from transform_script.tuning.space import Space, key_of
from transform_script.tuning.trials import Outcome, Trial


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


def explore(space, cost, count, seed, random_trials=10, is_allowed=lambda candidate: True):
    sampler, tried = Sampler(space, is_allowed, count, seed, random_trials), []
    while len(tried) < count and (candidate := sampler.propose()) is not None:
        sampler.learn(Trial(len(tried), candidate, Outcome("valid", cost(candidate))))
        tried.append(candidate)
    return tried


def test_the_sampler_learns_which_step_goes_before_which(matmul):
    space = space_of(matmul, "any_order {\n" + "cse()\n" * 7 + "}")

    def misplaced(candidate):
        order = candidate["any_order"]
        return sum(order.index(a) < order.index(b) for a, b in [(0, 6), (1, 5), (2, 4), (2, 3)])

    def late_cost(random_trials):
        return sum(
            misplaced(each) for seed in (0, 1) for each in explore(space, misplaced, 40, seed, random_trials)[20:]
        )

    assert late_cost(10) < 0.6 * late_cost(40)


def test_a_seed_fixes_the_search_and_nothing_comes_twice(matmul):
    space = space_of(matmul, "param a = 0 in range(0, 6)\nparam b = 0 in range(0, 6)")

    def run(seed):
        return explore(space, lambda c: abs(c["a"] - 4) + c["b"], 29, seed, is_allowed=lambda c: c["b"] != 3)

    tried = run(0)
    assert tried == run(0) != run(1)
    assert tried[0] == space.written and len(set(map(key_of, tried))) == 29 and all(c["b"] != 3 for c in tried)
