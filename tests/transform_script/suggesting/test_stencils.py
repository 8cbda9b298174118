"""Pipelines of stencils slide, and keep every bit."""

import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.bits import assert_same_bits
from tests.support.fusing import ops_named
from tests.support.stencils import BOX, COLUMN, pipeline

WIDE = [(row, column) for row in range(3) for column in range(4)]


@pytest.mark.parametrize(
    ("stages", "sizes"),
    [([BOX, COLUMN], (131, 301)), ([BOX, BOX, COLUMN], (20, 37)), ([BOX, WIDE], (50, 700)), ([BOX, BOX], (None, None))],
)
def test_every_stage_but_the_last_slides(stages, sizes):
    before = payload_ir.parse(pipeline(stages, *sizes))
    after = transform_script.apply(before, transform_script.suggest(before))
    assert max(len(op.results) for op in ops_named(after, "scf.if")) == len(stages) - 1
    stored = [op.result.shaped.shape[0] for op in ops_named(after, "tensor.empty")]
    assert sum(rows is None or rows > 6 for rows in stored) == 1
    shape = [size or 45 for size in ops_named(before, "func.func")[0].body.arguments[0].type.shape]
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_same_bits(payload_ir.compile(after, threads=2)(image), payload_ir.compile(before)(image))
