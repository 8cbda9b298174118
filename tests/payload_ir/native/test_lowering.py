import re
from pathlib import Path

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.interfaces.loops import Loop
from payload_ir.native import targets
from payload_ir.native.lowering.pipeline import PASSES
from payload_ir.native.runtime.compiling import lower_module
from tests.support.bits import assert_same_bits
from tests.support.linalg import function, named, ops
from tests.support.scheduling import count, scheduled


def stages(module, cpu=None):
    """The module after each pass that changes it, read back from its text."""
    found = {}
    lower_module(module, None, cpu, lambda name, stage: found.update({name: payload_ir.parse(str(stage))}))
    return found


def product(depth):
    return scheduled(named("matmul", f"6x{depth}", f"{depth}x16", "6x16"), "vectorize()", "haswell")


def test_each_pass_leaves_a_payload_with_the_same_results():
    a, b, c = (np.random.default_rng(0).integers(-4, 5, shape).astype("f4") for shape in ((6, 9), (9, 16), (6, 16)))
    found = stages(product("?"), "haswell")
    assert {"bufferize", "unroll"} <= found.keys()
    for stage in found.values():
        assert_same_bits(evaluate.prepare(stage)(a, b, c.copy()), a @ b + c)


@pytest.mark.parametrize(("depth", "steps", "contractions"), [(64, [4], 4), (9, [3], 3), (3, [], 3), ("?", [2, 1], 3)])
def test_a_small_loop_that_carries_vectors_is_unrolled(depth, steps, contractions):
    unrolled = stages(product(depth), "haswell")["unroll"]
    assert [Loop(loop).span.step for loop in ops(unrolled, "scf.for")] == steps
    assert count(unrolled, "vector.contract") == contractions


CONSTANT_WORK = function(
    ["tensor<3xf32>"],
    """%w = arith.constant dense<[0.3, 0.7, 1.9]> : tensor<3xf32>
    %e = linalg.exp ins(%w : tensor<3xf32>) outs(%w : tensor<3xf32>) -> tensor<3xf32>
    %r = arith.addf %a, %e : tensor<3xf32>""",
)


def test_approximated_functions_are_precomputed_only_by_the_code_that_would_run():
    foreign = "neoverse-n1" if targets.host().architecture == "x86_64" else "haswell"
    assert count(stages(payload_ir.parse(CONSTANT_WORK))["precompute"], "math.exp") == 0
    assert "precompute" not in stages(payload_ir.parse(CONSTANT_WORK), foreign)


def test_the_manual_lists_the_passes_in_order():
    page = (Path(__file__).parents[3] / "docs/native.md").read_text()
    table = page.partition("| Pass | Does |")[2].partition("\n\n")[0]
    assert [name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])] == [*PASSES]
