"""One generated case: a payload, some steps, and what must hold of them.

To see a case in full: python -m tests.properties.cases KIND SEED
"""

import itertools
import random
import sys
from contextlib import nullcontext

import numpy as np

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.properties.payloads import KINDS
from tests.properties.steps import SUGGEST, draw_step
from tests.support.bits import assert_same_bits
from transform_script.interpreter.statements import Interpreter

ENGINES = {"reference": evaluate.prepare, "native": lambda module: payload_ir.compile(module, threads=2)}


def run_case(kind, seed, note):
    """For each step, whether it changed the payload."""
    payload, choose = KINDS[kind][0](seed), random.Random(f"steps {seed}")
    original, module, changes = payload_ir.parse(payload.text), payload_ir.parse(payload.text), []
    for _ in range(choose.randint(1, 6)):
        step, before = draw_step(module, choose), str(module)
        note(step)
        module = after_step(module, step, before)
        changes.append(str(module) != before)
    scheduled, buffers = payload_ir.parse(str(module)), evaluate.prepare(original).signature.buffers
    expected = {}
    for name, engine in ENGINES.items():
        note(f"# on the {name} engine")
        expected[name] = outcome(engine(original), payload.arguments(), buffers)
        actual = outcome(engine(scheduled), arguments := payload.arguments(), buffers)
        if not is_fair_refusal(actual, arguments, payload.arguments()):
            assert_same_outcome(actual, expected[name], payload.tolerance)
    if payload.engines_agree:
        note("# between the engines, unscheduled")
        assert_same_outcome(expected["native"], expected["reference"], payload.tolerance)
    return changes


def after_step(module, step, text):
    if step == SUGGEST:  # which is never refused
        return transform_script.apply(module, transform_script.suggest(module))
    body = transform_script.parse(step).body
    try:
        interpreter = Interpreter(module, log=lambda message: None)
        with interpreter.transaction() if body[1:] else nullcontext():
            interpreter.run(body)
    except payload_ir.Error:
        assert str(module) == text, "a step was refused, and changed the payload"
    return module


def outcome(kernel, arguments, buffers):
    """The results and then the buffers, or else the error."""
    try:
        returned = kernel(*arguments)
    except payload_ir.Error as error:
        return error
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    return [*results, *(arguments[position] for position in buffers)]


def is_fair_refusal(actual, arguments, fresh):
    """A step may rely on arguments being apart, if a call in which they overlap is refused before it writes."""
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    overlap = any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
    is_refused = isinstance(actual, payload_ir.Error) and "overlap" in str(actual)
    return overlap and is_refused and all(map(np.array_equal, arguments, fresh))


def assert_same_outcome(actual, expected, tolerance):
    if isinstance(expected, payload_ir.Error):
        assert isinstance(actual, payload_ir.Error), f"this error is lost: {expected}"
        return
    assert not isinstance(actual, payload_ir.Error), f"this error is new: {actual}"
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if number == 0 and tolerance:
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            assert_same_bits(got, wanted)


if __name__ == "__main__":
    print(KINDS[sys.argv[1]][0](int(sys.argv[2])).text)
    run_case(sys.argv[1], int(sys.argv[2]), print)
