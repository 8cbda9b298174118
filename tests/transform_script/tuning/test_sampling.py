"""The sampler alone, on costs that are made up."""

import random

from transform_script.tuning.choices import Choice, Choices, key_of
from transform_script.tuning.parts import Part
from transform_script.tuning.refusals import Refusals
from transform_script.tuning.sampling import Sampler
from transform_script.tuning.trials import Insight, Outcome


def numbers(name, count):
    return Choice(name, tuple(map(str, range(count))), is_numeric=True)


def explore(space, costs, count, seed=0, bearing=None, is_allowed=lambda candidate: True):
    """`costs` gives each nest's."""
    sampler, tried = Sampler(space, is_allowed, count, seed), []
    while len(tried) < count and (candidate := next(sampler.proposals(), None)) is not None:
        found = dict(enumerate(costs(candidate)))
        sampler.learn(candidate, Insight(bearing or {}), Outcome("valid", sum(found.values()), costs=found))
        tried.append(candidate)
    return sampler, tried


def test_it_learns_which_step_goes_before_which():
    space = Choices([Choice("order", tuple("abcdefg"), tuple(range(7)), is_order=True)])

    def misplaced(candidate):
        order = candidate["order"]
        return [1 + sum(order.index(a) < order.index(b) for a, b in [(0, 6), (1, 5), (2, 4), (2, 3)])]

    late = explore(space, misplaced, 24)[1][12:]
    drawn = [space.random_candidate(random.Random(seed)) for seed in range(12)]
    assert sum(misplaced(each)[0] for each in late) < 0.6 * sum(misplaced(each)[0] for each in drawn)


def test_a_seed_fixes_the_search_and_nothing_comes_twice():
    space = Choices([numbers("a", 4), numbers("b", 4)])

    def run(seed):
        return explore(space, lambda c: [1 + abs(c["a"] - 2) + c["b"]], 11, seed, is_allowed=lambda c: c["b"] != 3)[1]

    tried = run(0)
    assert tried == run(0) != run(1)
    assert tried[0] == space.written and len(set(map(key_of, tried))) == 11 and all(c["b"] != 3 for c in tried)


def test_a_part_with_a_small_share_changes_less_often():
    space = Choices([numbers("large", 50), numbers("small", 50)])
    sampler, tried = explore(space, lambda c: [199, 1], 9, bearing={"large": [0], "small": [1]})
    assert len(sampler.parts) == 2
    assert (len({c["large"] for c in tried}), len({c["small"] for c in tried})) == (9, 3)


def test_a_step_that_is_left_out_does_not_count_as_coming_later():
    refusals = Refusals({"order": 2})
    refusals.learn_hazards([("order", 1, 0)])
    refusals.learn_valid({"order": (1,)})
    assert refusals.rule_out({"order": (1, 0)}) and not refusals.rule_out({"order": (0, 1)})


def test_a_refusal_rules_out_its_cause_until_a_valid_candidate_has_it():
    refusals = Refusals({"order": 4})
    refusals.learn_valid({"order": (0, 1, 2, 3), "n": 0})
    refusals.learn_refused({"order": (1, 3, 2, 0), "n": 1}, [("order", 2), ("order", 3)])
    refusals.learn_refused({"order": (0, 1, 2, 3), "n": 2}, [])
    assert refusals.rule_out({"order": (3, 0, 1, 2), "n": 0}) and refusals.rule_out({"order": (1, 0, 2, 3), "n": 2})
    assert not refusals.rule_out({"order": (1, 2, 3, 0), "n": 1})
    refusals.learn_valid({"order": (3, 2, 1, 0), "n": 0})
    assert not refusals.rule_out({"order": (3, 0, 1, 2), "n": 0})


def test_two_switches_of_the_best_are_tried_though_they_lose_everywhere_else():
    part = Part([numbers("size", 30), Choice("a", ("no", "yes")), Choice("b", ("no", "yes"))], None, lambda _: True)
    for size, a, b in [(15, 0, 0), (14, 0, 0), (16, 0, 0), (15, 1, 0), (15, 0, 1), (3, 1, 1), (27, 1, 1), (13, 1, 1)]:
        cost = 1 + abs(size - 15) / 100 + a + b
        part.learn({"size": size, "a": a, "b": b}, Insight(estimates={0: [100]}), Outcome("valid", cost))
    for candidate in part.unseen(random.Random(0)):
        part.learn(candidate, Insight(estimates={0: [100]}), None)
    assert part.shortlist()[0] == {"size": 15, "a": 1, "b": 1}
