"""Payloads with several nests."""

import json
import re

import pytest

import payload_ir
import transform_script
from payload_ir.call_convention import Signature, find_entry, random_arguments
from payload_ir.evaluate.work import predict_work
from payload_ir.native import targets
from tests.support.models import stack
from transform_script.report.tuning import summary
from transform_script.tuning import measuring, search
from transform_script.tuning.estimates import estimate_of
from transform_script.tuning.hosts import Station
from transform_script.tuning.origins import Origins
from transform_script.tuning.programs import in_pieces
from transform_script.tuning.trials import Outcome

SIDE_BY_SIDE = """
param a = 1 in [1, 2, 3, 4]
param b = 4 in [1, 2, 4]
param c = 1 in [1, 2]
param d = 1 in [1, 2]
param idle = 0 in [0, 1]
require c <= d
def cut(op, rows) { tile(op, sizes=[rows]) }
products = match("linalg.matmul")
cut(products[0], a)
rows = 12 / b
cut(products[1], rows)
choose { cut(products[2], 1) } or { cut(products[2], 6 * c) }
for op in products[3] { cut(op, d) }
cse()
"""


def test_choices_that_bear_on_other_nests_are_searched_side_by_side(tmp_path):
    module, schedule = payload_ir.parse(stack(["dense"] * 4)), transform_script.parse(SIDE_BY_SIDE)
    for trials in (2, 9):
        result = transform_script.tune(module, schedule, objective="ops", trials=trials, study=tmp_path / "s.db")
    assert sorted(sorted(part.choices) for part in result.parts) == [["a"], ["b"], ["c", "choose", "d"], ["idle"]]
    assert result.choices == {"a": "4", "b": "1", "c": "2", "d": "2", "idle": "0", "choose": "cut(products[2], 6 * c)"}
    assert [part.share > 0.1 for part in result.parts] == [part.choices != ["idle"] for part in result.parts]
    assert re.search(r"\d%  +4  a: 4\n", summary(result))
    assert {(e.choice, e.worse) for e in result.effects} >= {("a", "1"), ("b", "4")}


def test_only_the_nests_that_changed_are_compiled(monkeypatch):
    compiled, timed = [], measuring.TimedKernel
    monkeypatch.setattr(measuring, "TimedKernel", lambda *arguments: compiled.append(0) or timed(*arguments))
    module = payload_ir.parse(stack(["dense", "turn", "dense", "turn", "learnt"]))
    signature = Signature(find_entry(module, None))
    arguments = [array / 8 for array in random_arguments(signature)]
    bench = measuring.Bench("time", "main", 1, None, arguments, [payload_ir.compile(module)(*arguments)], 1e-4)
    counts = []
    for rows in (2, 3):
        scheduled = transform_script.apply(module, transform_script.parse(f'tile(match("linalg.matmul")[2], [{rows}])'))
        outcome = bench.measure(in_pieces(find_entry(scheduled, None), Origins(scheduled)), 1e-9)
        assert outcome.status == "valid" and len(outcome.costs) == 9
        counts.append(len(compiled))
    assert counts == [6, 7]  # a fill, three products, a tanh and the results; then one product


def test_pieces_pass_numbers_and_share_the_weights(monkeypatch):
    monkeypatch.setattr(search, "LARGE_MODEL", 1)
    sent, measure = [], Station.measure
    monkeypatch.setattr(Station, "measure", lambda self, *job: sent.append(job[0].weights) or measure(self, *job))
    module = payload_ir.parse("""
    func.func @main(%x: tensor<4xf32>, %s: f32) -> (tensor<4xf32>, f32) {
      %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
      %y = linalg.mul ins(%x, %w : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
      %sum = affine.for %i = 0 to 4 iter_args(%before = %s) -> f32 {
        %term = tensor.extract %y[%i] : tensor<4xf32>
        %after = arith.addf %before, %term : f32
        affine.yield %after : f32
      }
      return %y, %sum : tensor<4xf32>, f32
    }""")
    result = transform_script.tune(module, transform_script.parse('optional { tile(match("linalg.mul"), [2]) }'))
    assert [row.status for row in result.trials] == ["valid"] * 2
    assert [list(weights.values()) for weights in sent] == [[0], [0]]


def test_a_winner_that_was_not_checked_whole_does_not_win(matmul, monkeypatch):
    times = iter([2.0, 1.0])
    monkeypatch.setattr(search, "LARGE_MODEL", 1)
    monkeypatch.setattr(Station, "load", lambda *_: None)
    monkeypatch.setattr(Station, "measure", lambda *_: Outcome("valid", next(times)))
    monkeypatch.setattr(Station, "race", lambda *_: None)
    result = transform_script.tune(matmul, transform_script.parse('optional { tile(match("linalg.matmul"), [2]) }'))
    assert (result.best_trial, result.best) == (0, 2.0)


def test_a_winner_with_no_rival_is_checked_whole_too(matmul, monkeypatch):
    schedule = transform_script.parse('param n = 1 in [1, 2]\nrequire n > 1\ntile(match("linalg.matmul"), [n])')
    monkeypatch.setattr(search, "LARGE_MODEL", 1)
    assert transform_script.tune(matmul, schedule, threads=1).best_trial == 1
    monkeypatch.setattr(Station, "race", lambda *_: [[]])
    with pytest.raises(payload_ir.Error, match="no candidate is valid"):
        transform_script.tune(matmul, schedule, threads=1)


def test_a_large_model_leaves_its_winners_for_another(tune, folder, monkeypatch):
    monkeypatch.setattr(search, "LARGE_MODEL", 1)
    (folder / "a.mlir").write_text(stack(["learnt", "turn", "wide"]))
    (folder / "b.mlir").write_text(stack(["learnt"]))
    line = "a.mlir -s auto -o best.tfs --threads 1 --trials 3 --winners w.json --json"
    done = tune(f"{line} --set product1_rows=1")
    assert [row["status"] for row in json.loads(done.stdout)["trials"]] == ["valid"] * 3
    assert len(json.loads((folder / "w.json").read_text())["winners"]) == 3
    module = payload_ir.load("b.mlir")
    assert "param product_rows = 1 in" in str(transform_script.suggest(module, winners="w.json"))
    assert "param product_rows = 1 in" not in str(transform_script.suggest(module, cpu="apple-m4", winners="w.json"))
    (folder / "w.json").write_text((folder / "w.json").read_text().replace('"rows": 1,', '"rows": 1000,'))
    refused = str(transform_script.suggest(module, winners="w.json"))
    assert "params do not apply" in refused and "param product_rows" in refused and "1000" not in refused


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("notes", "w.json:1:1: error: this is not JSON"),
        ("[1]", "not a file of winners"),
        ('{"version": 2}', "format version 2"),
        (
            '{"version": 1, "winners": [{"processor": "", "ops": [], "operands": [], "params": {"a": "b"}}]}',
            "whole numbers",
        ),
        ('{"version": 1, "winners": []}', "this schedule has none of them"),
    ],
)
def test_what_is_wrong_with_winners_shows_before_the_search(tune, folder, text, message):
    (folder / "w.json").write_text(text)
    done = tune("matmul.mlir -s tiles.tfs -o best.tfs --winners w.json")
    assert done.exit_code == 1 and message in done.stderr and (folder / "w.json").read_text() == text


def test_an_estimate_knows_registers_and_caches(examples):
    module, target = payload_ir.load(examples / "layer.mlir"), targets.named("haswell")

    def estimate(*tiles, then=""):
        steps = "".join(f"tile(m, sizes={sizes})\n" for sizes in tiles)
        text = f'm = match("linalg.matmul")\n{steps}{then}\nvectorize(m, sizes={[*tiles[-1], 1]})'
        entry = find_entry(transform_script.apply(module, transform_script.parse(text), cpu="haswell"), None)
        return estimate_of(entry.body.terminator.operands[0].op, predict_work(entry), target, 1)

    fitting, small, spilling, blocked = (
        estimate([6, 16]),
        estimate([1, 8]),
        estimate([8, 32]),
        estimate([0, 16], [6, 16]),
    )
    packed = estimate([0, 16], [6, 16], then="pack_operand(m, operand=1)")
    assert fitting.issuing == pytest.approx(192 * 1024 * 1024 / 16, rel=0.15)
    assert min(small.issuing, spilling.issuing) > 2 * fitting.issuing
    # The rows of a strip are 4,096 bytes apart, so a cache holds few of them until they are packed.
    assert packed.from_beyond < min(blocked.from_beyond, fitting.from_beyond) / 2
