import math
from pathlib import Path

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.analysis.bounds import upper_bound
from payload_ir.interfaces.boxes import whole_box
from tests.support.attention import GUARDS, MASKS, Attention
from tests.support.scheduling import check, count, refusal, scheduled

ROOT = Path(__file__).parents[3]
MIX = 'mix = match("linalg.batch_matmul")[1]\n'
SKIPPING = MIX + "tile_and_fuse(mix, sizes=[1, 4])\nskip_masked(mix)"
RUNNING = MIX + "tile(mix, sizes=[1, 8])\nrunning_softmax(mix, size=3)"
FEW_ROWS = MIX + "tile(mix, sizes=[1, 4])\nrunning_softmax(mix, size=3)"
EITHER = pytest.mark.parametrize("schedule", [SKIPPING, RUNNING], ids=["skip_masked", "running_softmax"])


def causal(length=10):
    return (ROOT / "workloads/causal_attention.mlir").read_text().replace("2048", str(length))


def decode(length=5):
    return (ROOT / "workloads/decode_attention.mlir").read_text().replace("4000", str(length))


def same_results(case, schedule, *calls, text=None, engine=evaluate.prepare):
    """Returns the scheduled module. NaN and infinities must be in the same places."""
    text = text or case.text()
    module = scheduled(text, schedule)
    before, after = evaluate.prepare(payload_ir.parse(text)), engine(module)
    for arguments in calls or (case.arguments(0), case.arguments(1)):
        np.testing.assert_allclose(after(*arguments), before(*arguments), rtol=case.tolerance, atol=case.tolerance)
    return module


CASES = [
    *(Attention(mask=mask) for mask in MASKS),
    *(Attention(shift=-9, guard=guard) for guard in GUARDS),
    Attention(mask="window", shift=9, guard="all", is_dynamic=True),
    Attention(mask="added", guard="maximum", heads=4, group=2, is_dynamic=True),
    Attention(shift=-3, hidden="-1.0e9"),
    Attention(shift=-3, hidden="0xFF7FFFFF", guard="maximum"),
    Attention(total="f64"),
    Attention(rows=1, keys=2),
    Attention(keys=4, rounded="bf16", guard="maximum", shift=-2),
]


@pytest.mark.parametrize("case", CASES)
def test_one_pass_gives_the_same_results(case):
    assert count(same_results(case, RUNNING), "linalg.batch_matmul") == 0


def test_a_product_need_not_be_tiled():
    same_results(Attention(mask="window", is_dynamic=True), MIX + "running_softmax(mix, size=4)")


def test_a_dynamic_tile_of_few_rows_is_not_filled_up():
    case = Attention(is_dynamic=True, shift=3)
    calls = (case._replace(rows=rows).arguments(1) for rows in (1, 5, 18))
    module = same_results(case, RUNNING.replace("[1, 8]", "[1, 16]"), *calls)
    assert "tensor<4x16xf32>" in str(module) and "tensor<4xf32>" in str(module), "the queries of a tile, and of a row"


def test_a_maximum_may_pass_over_nan_unless_it_finds_empty_rows():
    case = Attention(guard="all")
    same_results(case, RUNNING, text=case.text().replace("maximumf", "maxnumf"))
    assert "is a softmax" in refusal(Attention(guard="maximum").text().replace("maximumf", "maxnumf"), RUNNING)


def test_few_rows_in_vectors():
    case = Attention(mask="window", guard="maximum", is_dynamic=True)
    calls = (case._replace(rows=rows, keys=keys).arguments(1) for rows, keys in ((11, 10), (1, 30), (3, 0)))
    same_results(case, FEW_ROWS + "\nvectorize()", *calls, engine=payload_ir.compile)


def test_suggest_takes_a_mask_that_is_an_argument():
    case = Attention(rows=13, mask="boolean", guard="none counts")
    schedule = transform_script.suggest(payload_ir.parse(case.text()))
    assert "running_softmax(" in str(schedule)
    same_results(case, schedule, engine=payload_ir.compile)


def test_an_infinite_value_whose_weight_ends_as_zero_gives_nan():
    case = Attention(mask="added")
    q, k, v, given = case.arguments()
    v[:, 0, 0], given[:] = np.inf, np.arange(10) * 15
    assert np.isnan(evaluate.prepare(same_results(case, RUNNING, [q, k, v, given]))(q, k, v, given)[..., 0]).all()


def test_large_values_do_not_overflow_before_they_are_divided():
    case = Attention(mask=None)
    q, k, v, given = case.arguments()
    same_results(case, RUNNING, [q * 0, k, np.full_like(v, 3e38), given])


def test_an_infinite_score_gives_nan():
    case = Attention(mask="added", guard="maximum")
    q, k, v, given = case.arguments()
    given[2, 7] = np.inf
    same_results(case, RUNNING, [q, k, v, given])


def test_weights_are_rounded_after_they_are_divided():
    case = Attention(mask=None, rounded="bf16")
    before, after = (evaluate.prepare(scheduled(case.text(), each)) for each in ("cse()", RUNNING))
    q, k, v, given = case.arguments()
    arguments = q * 0, k, v * 0 + 1, given
    np.testing.assert_array_equal(after(*arguments), before(*arguments))  # ten times 0.1 in bf16, which is not 1


@EITHER
@pytest.mark.parametrize("mask, shift", [("causal", 0), ("causal", -5), ("future", 5), ("window", 0)])
def test_hidden_keys_are_not_read(schedule, mask, shift):
    case = Attention(mask=mask, shift=shift, guard="all")
    kernel = evaluate.prepare(same_results(case, schedule))
    q, k, v, given = case.arguments()
    key, rows = (0, slice(8, None)) if mask == "future" else (-1, slice(0, 8))
    v[:, key] = np.nan
    assert np.isfinite(kernel(q, k, v, given)[:, rows]).all()


@EITHER
def test_other_users_keep_their_values(schedule):
    same_results(Attention(adds_total=True), schedule)


def test_a_position_that_wraps_is_no_limit():
    case = Attention(shift=2**63 - 5)
    same_results(case, RUNNING)
    assert "no index arithmetic" in refusal(case.text(), SKIPPING)


@EITHER
def test_scores_may_look_up_a_tensor(schedule):
    case = Attention()
    lookup = "%b = tensor.extract %t5[%c0, %c0, %c0] : tensor<2x11x10xf32>\n%s = arith.mulf %x, %b"
    text = case.text().replace("%s = arith.mulf %x, %scale", lookup)
    if schedule is SKIPPING:
        assert "no index arithmetic" in refusal(text, schedule)
    else:
        same_results(case, schedule, text=text)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("is_suggested", [False, True])
def test_long_causal_attention_needs_little_memory(is_dynamic, is_suggested):
    case = Attention(rows=4096, keys=4096, depth=64, heads=8, guard="maximum", is_dynamic=is_dynamic)
    module = payload_ir.parse(case.text())
    shipped = transform_script.load(ROOT / "schedules/causal_attention.tfs")
    module = transform_script.apply(module, transform_script.suggest(module) if is_suggested else shipped)
    result, *others = (op.result for op in module.walk() if op.name == "tensor.empty")
    assert result.shaped.shape == (8, None if is_dynamic else 4096, 64)
    elements = sum(math.prod(upper_bound(span.size) for span in whole_box(each)) for each in others)
    assert 4 * elements < 1e6, "bytes for each thread, at any length"


def test_repeats_are_not_stored():
    module = check(decode(), 'fold_repeats(match("linalg.batch_matmul"))')
    assert count(module, "linalg.batch_matmul") == 2
    assert "32x5x64" not in str(module) and "8x4x5x64" not in str(module)


def test_folded_heads_share_their_keys_and_keep_their_mask():
    case = Attention(rows=3, heads=4, group=2, shift=4)
    module = same_results(case, 'fold_repeats(match("linalg.batch_matmul"))\n' + RUNNING)
    assert "tensor<3x4x6xf32>" not in str(module), "no copy of the keys for each row"


def test_a_fill_is_a_repeat():
    case = Attention(heads=4, group=2, mask=None)
    before, _, after = case.text().partition("%t1 = linalg.generic")
    fill = "%t1 = linalg.fill ins(%scale : f32) outs(%t0 : tensor<2x2x4x10xf32>) ->"
    text = before + fill + after.partition("} ->")[2]
    assert "2x22x10" in str(same_results(case, 'fold_repeats(match("linalg.batch_matmul"))', text=text))


@pytest.mark.parametrize("name, payload", [("decode", decode(70)), ("causal", causal(101))], ids=["decode", "causal"])
def test_the_shipped_schedules_give_the_same_results(name, payload):
    kernel = payload_ir.compile(scheduled(payload, transform_script.load(ROOT / f"schedules/{name}_attention.tfs")))
    reference = evaluate.prepare(payload_ir.parse(payload))
    arguments = [np.random.default_rng(0).standard_normal(p.shape, np.float32) for p in reference.signature.parameters]
    np.testing.assert_allclose(kernel(*arguments), reference(*arguments), atol=1e-5)


def test_refusals():
    assert "repeated along the batch" in refusal(causal(), MIX + "fold_repeats(mix)")
    for hidden in ("-1.0e9", "0xFF7FFFFF"):
        assert "no index arithmetic" in refusal(Attention(hidden=hidden).text(), SKIPPING)
    for schedule in (SKIPPING, RUNNING):
        assert "is a softmax" in refusal(causal().replace("maximumf", "minimumf"), schedule)
    assert "not a product" in refusal(causal(), 'running_softmax(match("linalg.transpose"), size=4)')


def test_suggest_folds_repeats_only_for_few_rows():
    long = Attention(heads=4, group=2).text()
    assert "fold_repeats(" not in str(transform_script.suggest(payload_ir.parse(long)))
    assert "fold_repeats(" in str(transform_script.suggest(payload_ir.parse(decode())))
