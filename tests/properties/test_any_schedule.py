"""Any sequence of steps keeps any payload's results on both engines, and a step that is refused changes nothing.

`PROPERTY_CASES` sets how many cases there are in all. They are the same on every run.
"""

import os

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.call_convention import compare, tolerance_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.tiling import tiler_of
from tests.support.fusing import random_graph
from tests.support.scalar_programs import random_scalar_program
from tests.support.tensor_programs import random_program
from transform_script.interpreter.statements import Interpreter

CASES = int(os.environ.get("PROPERTY_CASES", 240))
SHARDS = 4  # so that several processes can share them
SETTINGS = hypothesis.settings(
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
    phases=[hypothesis.Phase.generate],  # a smaller seed is no simpler a case
)
CLEAN_UP = ["canonicalize()", "cse()", "dce()", "licm()", "fold_loop_ranges()", "hoist_subsets()"]
LATE = ["bufferize()", "vectorize()", "fuse_elementwise()", "eliminate_empty_tensors()", "inline()"]


def tensor_program(seed):
    text = random_program(seed)
    *tensors, _ = evaluate.prepare(payload_ir.parse(text), entry="main").signature.parameters
    numbers = np.random.default_rng(seed)
    return text, [*(numbers.integers(-9, 9, tensor.shape, np.int32) for tensor in tensors), seed % 4]


def handle(op, module):
    return f'match("{op.name}")[{[other for other in module.walk() if other.name == op.name].index(op)}]'


def steps_for(module, choose):
    """Steps that have a fair chance to apply to the module as it is."""
    steps = list(CLEAN_UP)
    if loops := [op for op in module.walk() if is_loop(op)]:
        loop = handle(choose.choice(loops), module)
        steps += [f"unroll({loop}, {choose.randint(2, 4)})", f"peel({loop}, front={choose.choice(['true', 'false'])})"]
        steps += [choose.choice([f"forall_to_for({loop})", f"promote_if_one_iteration({loop})"])]
    ops = [
        op for op in module.walk() if (is_structured(op) or op.name in ("tensor.pad", "linalg.pack")) and tiler_of(op)
    ]
    if not ops:
        return steps
    op = choose.choice([ops[-1], choose.choice(ops)])
    target, rank = handle(op, module), len(tiler_of(op).domain())
    sizes, order = [choose.choice([0, 0, 1, 2, 3, 4, 9]) for _ in range(rank)], choose.sample(range(rank), rank)
    flag = choose.choice(["false", "false", "true"])
    steps += [*LATE, f"generalize({target})", f"interchange({target}, {order})", f"to_loops({target})"]
    steps += [f"{name}({target}, {sizes}, {order}, parallel={flag})" for name in ("tile", "tile_and_fuse") * 3]
    steps += [
        f"tile_and_fuse({target}, {sizes}, innermost=true)",
        f"tile_reduction({target}, {sizes}, parallel={flag})",
    ]
    steps += [f"pad({target}, {sizes})", f"pack({target}, {sizes})", f"split({target}, {next(iter(order), 0)}, [2])"]
    steps += [
        f"vectorize({target}, whole={flag})",
        f"decompose({target})",
        f"pack_operand({target}, {choose.randint(0, 1)})",
    ]
    if loops:
        steps += [
            f"fuse_producer({target}, into={loop}, innermost={flag})",
            f"fuse_consumer({target}, into={loop})",
        ] * 2
    return steps


def changes_made(payloads, seed, length, choose, note):
    """Runs one case. For each step, whether it changed the payload."""
    text, arguments = payloads(seed)
    original, interpreter = payload_ir.parse(text), Interpreter(payload_ir.parse(text), log=lambda message: None)
    changes = []
    for _ in range(length):
        step, before = choose.choice(steps_for(interpreter.module, choose)), str(interpreter.module)
        note(step)
        try:
            interpreter.run(transform_script.parse(step).body)
        except payload_ir.Error:
            assert str(interpreter.module) == before
        changes.append(str(interpreter.module) != before)
    reference, scheduled = evaluate.prepare(original), payload_ir.parse(str(interpreter.module))
    expected = reference.signature.observe(reference, arguments)
    for kernel in (evaluate.prepare(scheduled), payload_ir.compile(scheduled, threads=2)):
        difference = compare(reference.signature.observe(kernel, arguments), expected, tolerance_of(original))
        assert difference is None, difference
    return changes


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(
    ("payloads", "share"), [(random_graph, 0.5), (random_scalar_program, 0.3), (tensor_program, 0.2)]
)
def test_results_stay(payloads, share, shard):
    changes = []

    @hypothesis.seed(shard)
    @hypothesis.settings(SETTINGS, max_examples=round(CASES * share / SHARDS))
    @hypothesis.given(st.integers(0, 1 << 32), st.integers(1, 6), st.randoms(use_true_random=True))
    def check(seed, length, choose):
        changes.extend(changes_made(payloads, seed * SHARDS + shard, length, choose, hypothesis.note))

    check()
    assert sum(changes) > len(changes) / 5, "refusing everything is no solution"
