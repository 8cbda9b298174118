"""Payloads with many layers."""

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.analysis.formulas import Formulas
from payload_ir.support.errors import Refusal
from tests.support.models import stack
from tests.support.scheduling import check, count
from transform_script.language.lint import lint
from transform_script.steps import tiling


def suggested(text):
    return transform_script.suggest(payload_ir.parse(text), cpu="haswell")


def test_equal_layers_share_a_def_that_fits_any_depth():
    schedule = suggested(stack(["dense", "norm", "turn", "wide", "turn"] * 2))
    assert schedule == suggested(deep := stack(["dense", "norm", "turn", "wide", "turn"] * 3)) and not lint(schedule)
    # Small weights, or else the layers would magnify a difference in rounding.
    arguments = [
        np.random.default_rng(0).normal(0, 0.1, size).astype("f") for size in [(12, 32), (32, 32), (32, 48), (48, 32)]
    ]
    assert count(check(deep, str(schedule), *arguments), "scf.forall") == 3  # each of the weights is packed
    check(stack(["wide"]), str(schedule))


def test_each_distinct_layer_is_tried_once(monkeypatch):
    pack, packed = tiling.packing.pack_operand, []
    monkeypatch.setattr(tiling.packing, "pack_operand", lambda *arguments: packed.append(0) or pack(*arguments))
    suggested(stack(["dense"] * 9))
    assert len(packed) == 3  # the first reads an argument, and the last is returned


def test_looking_for_attention_behind_many_norms_takes_no_exponential_time(monkeypatch):
    scalar, calls = Formulas.scalar, []
    monkeypatch.setattr(Formulas, "scalar", lambda *arguments: calls.append(0) or scalar(*arguments))
    suggested(stack(["norm"] * 14 + ["dense"]))
    assert 0 < len(calls) < 2000


def test_sums_down_columns_are_not_walked_one_column_at_a_time():
    text = """func.func @main(%x: tensor<512x96xf32>, %start: tensor<96xf32>) -> tensor<96xf32> {
      %sums = linalg.reduce { arith.addf } ins(%x : tensor<512x96xf32>) outs(%start : tensor<96xf32>) dimensions = [0]
      %y = linalg.tanh ins(%sums : tensor<96xf32>) outs(%start : tensor<96xf32>) -> tensor<96xf32>
      return %y : tensor<96xf32>
    }"""
    schedule = str(suggested(text))
    assert "a few rows of terms at a time" in schedule
    check(text, schedule)


def test_a_chain_keeps_its_product_from_a_shorter_one():
    text = stack(["dense", "dense", "norm", "turn", "dense"])
    schedule = suggested(text)
    assert "skip=all_chain" in str(schedule)
    check(text, str(schedule))


def test_the_last_layer_before_a_norm_is_of_the_same_kind_as_the_others():
    torch = pytest.importorskip("torch")

    class Residual(torch.nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    layers = [Residual(torch.nn.LayerNorm(320), torch.nn.Linear(320, 320)) for _ in range(3)]
    model = torch.nn.Sequential(*layers, torch.nn.LayerNorm(320)).eval().requires_grad_(False)
    module = payload_ir.from_torch(model, x := torch.randn(1, 12, 320))
    schedule = transform_script.suggest(module, cpu="haswell")
    assert str(schedule).count("def schedule_product") == 1 and 'match("linalg.generic")' not in str(schedule)
    torch.testing.assert_close(payload_ir.compile(transform_script.apply(module, schedule))(x), model(x))


@pytest.mark.parametrize(("named", "written"), [(True, 'source="block.*.dense"'), (False, "[0:2]")])
def test_layers_that_only_their_weights_tell_apart(named, written):
    text = stack(["dense", "learnt", "dense", "learnt"], rows=64, named=named)
    schedule = suggested(text)
    assert written in str(schedule)
    assert count(check(text, str(schedule)), "scf.forall") >= 4


def test_a_refused_layer_becomes_a_comment(monkeypatch):
    def refuse(rewriter, op, *_):
        raise Refusal("it will not", op.location)

    monkeypatch.setattr(tiling.packing, "pack_operand", refuse)
    text = stack(["dense", "dense"])
    schedule = suggested(text)
    assert "Left alone: it will not" in str(schedule)
    check(text, str(schedule))
