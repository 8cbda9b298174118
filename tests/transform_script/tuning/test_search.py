import math
from types import SimpleNamespace

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.native import targets
from transform_script.tuning import effects, exploring, stopwatch
from transform_script.tuning.hosts import Station
from transform_script.tuning.params import Requirements, open_params
from transform_script.tuning.runners import Lap
from transform_script.tuning.search import search
from transform_script.tuning.settings import Settings
from transform_script.tuning.space import Space
from transform_script.tuning.stopwatch import Stopwatch
from transform_script.tuning.trials import Outcome


def tune(module, text, **options):
    return transform_script.tune(module, transform_script.parse(text), **{"objective": "ops"} | options)


@pytest.fixture
def measured(monkeypatch):
    texts, measure = [], Station.measure
    monkeypatch.setattr(Station, "measure", lambda self, text, best: texts.append(text) or measure(self, text, best))
    return texts


@pytest.fixture
def fake_runner(monkeypatch):
    """Each of its calls moves the stopwatch's clock."""
    spent = []
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))

    class Runner:
        def __init__(self, seconds):
            self.lap, self.calls = Lap(seconds, {0: seconds}), 0

        def run(self):
            self.calls += 1
            spent.append(self.lap.total)

    return Runner


def test_it_finds_the_order_that_lets_ranges_fold(examples, measured):
    module = payload_ir.load(examples / "scale.mlir")
    result = transform_script.tune(module, transform_script.load(examples / "order.tfs"), objective="ops")
    assert str(result.schedule).split()[-1] == "fold_loop_ranges()"
    assert result.written - result.best == 64 * 64 - 64  # an addition for each element, for one for each row
    assert (len(result.trials), len(measured), result.is_exhaustive) == (6, 2, True)
    assert {e.better for e in result.effects} == {f"{step}() before fold_loop_ranges()" for step in ("licm", "cse")}


def test_the_shipped_matmul_space_holds_the_shipped_schedule(examples):
    root, cpu = examples.parents[1], "znver5"
    module, schedule = (
        payload_ir.load(root / "workloads/matmul_1024.mlir"),
        transform_script.load(examples / "matmul.tfs"),
    )
    space, requirements = (
        Space(schedule, open_params(module, schedule, {}, cpu), {}),
        Requirements(module, schedule, cpu),
    )
    assert sum(requirements.hold(space.params(candidate)) for candidate in space) >= 5000
    wanted = {"128", "6", "64", "[0, 1, 2]", "in", "pack_operand(matmul, operand=1, at=panels)"}
    sizes = {"panel": 128, "rows": 6, "columns": 64, "order": [0, 1, 2]}
    point = next(c for c in space if space.params(c) == sizes and set(space.describe(c).values()) == wanted)
    shipped = transform_script.load(root / "schedules/matmul_1024.yaml")
    found, expected = (str(transform_script.apply(module, each, cpu=cpu)) for each in (space.plain(point), shipped))
    assert found == expected


def test_refusals_are_recorded_and_never_compiled(matmul, measured):
    result = tune(
        matmul,
        """param depth = 4 in [0, 2, 4, 8]
        require depth < 8
        loops = tile(match("linalg.matmul"), sizes=[4, 0, depth])
        fuse_producer(match("linalg.fill"), into=loops[-1])""",
    )
    assert [(row.choices["depth"], row.status) for row in result.trials] == [
        ("4", "refused"),
        ("0", "valid"),
        ("2", "refused"),
    ]
    assert (result.written, result.gain, len(measured)) == (None, None, 1)
    (rejection,) = result.rejections
    assert rejection.count == 2 and rejection.reason.startswith("<schedule>:4:9: cannot fuse")


def test_a_nest_of_many_trips_is_not_run_on_the_reference_engine(examples, monkeypatch):
    monkeypatch.delattr(evaluate, "prepare")
    module, schedule = payload_ir.load(examples / "paths.mlir"), transform_script.load(examples / "paths.tfs")
    result = transform_script.tune(
        module, schedule, objective="ops", params={"columns": 64, "depth": 0, "order": [0, 1, 2], "rows": 4}
    )
    assert result.choices == {"lanes": "64"}


def test_the_written_schedule_wins_a_tie(matmul):
    assert tune(matmul, "param n = 2 in [1, 2, 3]").choices == {"n": "2"}


def test_memory_finds_the_fusion_that_needs_no_whole_temporary():
    module = payload_ir.parse("""
    func.func @main(%x: tensor<?x32xf32>, %s: tensor<?xf32>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?x32xf32>
      %empty = tensor.empty(%n) : tensor<?x32xf32>
      %e = linalg.exp ins(%x : tensor<?x32xf32>) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
      %r = linalg.reduce { arith.addf } ins(%e : tensor<?x32xf32>) outs(%s : tensor<?xf32>) dimensions = [1]
      return %r : tensor<?xf32>
    }""")
    text = 'param rows = 64 in [4, 16, 64]\ntile_and_fuse(match("linalg.reduce"), sizes=[rows])'
    result = tune(module, text, objective="memory", arguments=[np.ones((64, 32), "f"), np.ones(64, "f")])
    assert result.choices == {"rows": "4"} and result.written - result.best == 60 * 32 * 4


def test_a_timeout_still_tries_the_written_schedule(matmul):
    result = tune(matmul, "param n = 2 in [1, 2, 3]", timeout=1e-9)
    assert (len(result.trials), result.is_exhaustive) == (1, False)


def test_the_end_of_a_search_is_inside_its_timeout(matmul, monkeypatch):
    calls = []
    clock = SimpleNamespace(monotonic=lambda: float(len(calls)))
    monkeypatch.setattr(exploring, "time", clock)
    monkeypatch.setattr(effects, "time", clock)
    monkeypatch.setattr(Station, "measure", lambda *_: calls.append(0) or Outcome("valid", 1.0))
    monkeypatch.setattr(Station, "race", lambda _, programs: calls.extend(programs) or [[Lap(1.0, {})]] * len(programs))
    schedule = transform_script.parse('param n = 1 in range(1, 17)\ntile(match("linalg.matmul"), sizes=[0, n])')
    result = search(matmul, schedule, Settings(timeout=16, started=0))
    assert len(result.trials) == 8 and len(calls) <= 16


@pytest.mark.parametrize(("again", "winner"), [([3.0, 2.0, 4.0], 2), ([2.0, 4.0, 2.02], 0), (None, 1)])
def test_the_finalists_second_times_pick_the_winner(matmul, monkeypatch, again, winner):
    # The race is in the order of the first times: trials 1, 2 and 0.
    first = iter([1.2, 1.0, 1.1, 9.0])
    monkeypatch.setattr(Station, "measure", lambda *_: Outcome("valid", next(first)))
    monkeypatch.setattr(
        Station,
        "race",
        lambda _, programs: again and [[Lap(each, {})] for each in again] if len(programs) == 3 else None,
    )
    result = tune(matmul, 'param n = 1 in [1, 2, 3, 4]\ntile(match("linalg.matmul"), sizes=[n])', objective="time")
    assert result.best_trial == winner


@pytest.mark.parametrize(("best", "calls"), [(math.inf, 5), (0.09, 5), (0.05, 1), (0.001, 0)])
def test_timing_stops_when_a_candidate_is_clearly_slower(fake_runner, best, calls):
    runner = fake_runner(0.125)
    assert Stopwatch().time(runner, best).total == 0.125 and runner.calls == calls


def test_a_machine_that_slows_down_changes_no_time(fake_runner):
    watch, first, second = Stopwatch(), fake_runner(0.04), fake_runner(0.06)
    assert watch.time(first, math.inf).total == 0.04
    first.lap = Lap(0.08, {0: 0.08})
    assert watch.time(second, 0.04) == Lap(0.03, {0: 0.03})


@pytest.mark.parametrize(("turns", "factors"), [([1.3, 1.4, 1.3], [1.3]), ([1.3, 1.04, 1.3], []), ([], [])])
def test_an_effect_is_beyond_the_noise_in_every_turn(matmul, monkeypatch, turns, factors):
    first = iter([1.0, 9.0])
    monkeypatch.setattr(Station, "measure", lambda *_: Outcome("valid", next(first)))
    monkeypatch.setattr(Station, "race", lambda *_: [[Lap(1.0, {})] * 3, [Lap(turn, {}) for turn in turns]])
    result = tune(matmul, 'param n = 1 in [1, 2]\ntile(match("linalg.matmul"), sizes=[n])', objective="time")
    assert [(effect.better, effect.factor) for effect in result.effects] == [("1", pytest.approx(f)) for f in factors]


ORDERED = """
param label = 0 in [0, 1, 2]
m = match("linalg.matmul")
annotate(m, "label", label)
any_order {
  loops = tile(m, sizes=[6, 8])
  fuse_producer(match("linalg.fill"), into=loops[-1])
  tile(m, sizes=[3, 4])
  vectorize(m)
  cse()
}"""


def test_no_trial_goes_to_known_ir_or_to_a_known_refusal(matmul):
    result = tune(matmul, ORDERED, trials=12)
    assert len(result.trials) == 12 and result.passed_over and all(row.same_as is None for row in result.trials)
    assert all(rejection.count == 1 and "not defined" not in rejection.reason for rejection in result.rejections)


def test_no_order_is_tried_that_uses_a_handle_after_its_op_is_erased(matmul):
    text = 'm = match("linalg.matmul")\nany_order { tile(m, [6]); tile(m, [0, 8]); tile(m, [0, 0, 4]); vectorize(m) }'
    result = tune(matmul, text, trials=6)
    assert [row.status for row in result.trials] == ["valid"] * 6 and not result.passed_over


def test_a_search_ends_when_there_is_no_new_ir(matmul):
    result = tune(matmul, "any_order { cse(); dce(); licm(); canonicalize() }", trials=20)
    assert len(result.trials) + result.passed_over == 24 and len(result.trials) <= 2


def test_a_sequence_repeats_one_step_and_drops_another(matmul):
    text = """m = match("linalg.matmul")
    loops = tile(m, sizes=[1])
    any_order up_to 3 { unroll(loops, 2); tile(m, sizes=[0, 1]) }"""
    result = tune(matmul, text, trials=15)
    assert result.choices == {"any_order": ", ".join(["unroll(loops, 2)"] * 3)} and result.is_exhaustive
    assert str(result.schedule).count("unroll") == 3
    assert (result.effects[0].better, result.effects[0].worse) == ("with unroll(loops, 2) as step 1", "without it")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "speed"}, "no objective 'speed'"),
        ({"trials": 0}, "`trials` must be more than 0"),
        ({"timeout": math.nan}, "`timeout` must be more than 0"),
        ({"seed": -1}, "`seed` must be 0 or more"),
        ({"winners": "w.json"}, "only for the objective `time`"),
        ({"link": {"f": 1}}, "only the paths of libraries"),
        ({"link": "missing.so"}, "cannot load this library"),
        ({"params": {"n": 1}}, "no param `n`"),
        ({"cpu": "haswell" if targets.runs_here(targets.named("apple-m1")) else "apple-m1"}, "cannot run code"),
    ],
)
def test_bad_options(matmul, options, message):
    with pytest.raises(payload_ir.Error, match=message):
        tune(matmul, "cse()", **options)
