"""Bufferized programs give the same results, leak nothing and touch no freed memory: the engine checks the last two."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.call_convention import find_entry, random_arguments
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.bufferize import bufferize, insert_deallocations
from tests.support.tensor_programs import random_program

OPTIONS = [{}, {}, {"layout": "identity"}, {"layout": "dynamic"}, {"entry": True}, {"function_boundaries": False}]


def check(seed):
    text = random_program(seed)
    module, options = payload_ir.parse(text), dict(OPTIONS[seed % len(OPTIONS)])
    if "entry" in options:
        options["entry"] = find_entry(module, "main")
    bufferize(Rewriter(), module, **options)
    if "function_boundaries" in options:
        module = payload_ir.parse(str(module))
        bufferize(Rewriter(), module)
    printed = str(module)
    assert "tensor." not in printed
    before, after = (evaluate.prepare(payload_ir.parse(source), "main", check_leaks=True) for source in (text, printed))
    shapes = [argument.shape for argument in random_arguments(before.signature, seed)[:-1]]
    arrays = [np.random.default_rng([seed, i]).integers(0, 100, shape, np.int32) for i, shape in enumerate(shapes)]
    for count in (0, 3):
        np.testing.assert_equal(after(*arrays, count), before(*arrays, count))
    return module


@pytest.mark.parametrize("seed", range(60))
def test_results_are_kept(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_a_second_deallocation_frees_nothing_twice(seed):
    module = check(seed)
    frees = str(module).count("memref.dealloc")
    insert_deallocations(Rewriter(), module)
    assert str(module).count("memref.dealloc") == frees
