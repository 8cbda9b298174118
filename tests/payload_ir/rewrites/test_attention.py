from pathlib import Path

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.support.scheduling import check, count, refusal, scheduled

ROOT = Path(__file__).parents[3]
MIX = 'mix = match("linalg.batch_matmul")[1]\n'
BLOCKS = MIX + "canonicalize()\nfuse_elementwise()\n" * 2 + "tile_and_fuse(mix, sizes=[1, 4])\nskip_masked(mix)"


def causal(length=10, predicate="sle", shift=0):
    text = (ROOT / "workloads/causal_attention.mlir").read_text().replace("2048", str(length))
    text = text.replace("%true =", f"%shift = arith.constant {shift} : i64\n%true =")
    return text.replace("sle, %in, %c0_i64", f"{predicate}, %in, %shift")


def decode(length=5):
    return (ROOT / "workloads/decode_attention.mlir").read_text().replace("4000", str(length))


@pytest.mark.parametrize("predicate, shift", [("sle", 0), ("slt", -5), ("sgt", 5), ("sge", -1)])
def test_hidden_keys_are_not_read(predicate, shift):
    payload = causal(10, predicate, shift)
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 4, 10, 64), np.float32)
    wanted = evaluate.prepare(payload_ir.parse(payload))(q, k, v)
    kernel = payload_ir.compile(scheduled(payload, BLOCKS))
    np.testing.assert_allclose(kernel(q, k, v), np.reshape(wanted, q.shape), atol=1e-5)
    key, rows = (-1, slice(0, 4)) if predicate.startswith("sl") else (0, slice(8, 10))
    v[:, :, key] = np.nan
    assert np.isfinite(kernel(q, k, v)[:, :, rows]).all()


def test_long_causal_attention_needs_little_memory():
    payload = causal(4096).replace("x4x", "x8x").replace("<4x", "<8x").replace("[1, 4,", "[1, 8,")
    module = scheduled(payload, transform_script.load(ROOT / "schedules/causal_attention.tfs"))
    kernel = payload_ir.compile(module, threads=2)
    assert kernel.arena_bytes < 32e6
    assert "call ptr @ts.allocate" not in kernel.llvm


def test_repeats_are_not_stored():
    module = check(decode(), 'fold_repeats(match("linalg.batch_matmul"))')
    assert count(module, "linalg.batch_matmul") == 2
    assert "32x5x64" not in str(module) and "8x4x5x64" not in str(module)


def test_the_decoding_schedule_gives_the_same_results():
    payload = decode(70)
    check(payload, transform_script.load(ROOT / "schedules/decode_attention.tfs"))


def test_refusals():
    assert "repeated along the batch" in refusal(causal(), MIX + "fold_repeats(mix)")
    assert "no index arithmetic" in refusal(causal(predicate="ne"), BLOCKS)
    assert "not a softmax" in refusal(causal().replace("maximumf", "minimumf"), BLOCKS)
    assert "not a product" in refusal(causal(), 'skip_masked(match("linalg.transpose"))')


def test_suggest_uses_both_steps():
    assert "skip_masked(" in str(transform_script.suggest(payload_ir.parse(causal(400))))
    assert "fold_repeats(" in str(transform_script.suggest(payload_ir.parse(decode())))
