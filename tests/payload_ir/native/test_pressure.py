"""Sums that share their loads are interleaved, so that the loads need not wait on the stack."""

import re

import pytest

import payload_ir
import transform_script
from payload_ir.native.runtime.compiling import compile_module
from tests.support.stencils import pipeline


def loop_with_the_sums(assembly):
    return max(re.split(r"^\.LBB\w+:", assembly, flags=re.MULTILINE), key=lambda block: block.count("vsubps"))


@pytest.mark.parametrize("rows", [3, 4])
def test_rows_of_a_stencil_share_their_taps_without_spills(rows):
    taps = [(row, column) for row in range(5) for column in range(5)]
    schedule = transform_script.parse(f'vectorize(match("linalg.generic"), sizes=[{rows}, 8])')
    module = transform_script.apply(payload_ir.parse(pipeline([taps], 24, 64)), schedule, cpu="haswell")
    loop = loop_with_the_sums(compile_module(module, cpu="haswell").assembly)
    assert loop.count("vsubps") == 12 * rows
    assert not re.search(r"ymm.*%r[sb]p\)$|Spill", loop, re.MULTILINE)
