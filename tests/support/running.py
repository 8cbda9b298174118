"""Comparing two payloads on the reference engine."""

from payload_ir import evaluate
from payload_ir.call_convention import compare, random_arguments, tolerance_of


def assert_same_results(before, after, sizes=(13,)):
    """On random arguments, whose dynamic dimensions `sizes` fill."""
    original, changed = evaluate.prepare(before), evaluate.prepare(after)
    arguments = random_arguments(original.signature, 0, sizes)
    expected, actual = (original.signature.observe(kernel, arguments) for kernel in (original, changed))
    difference = compare(actual, expected, tolerance_of(before))
    assert difference is None, f"{difference} in\n{after}"
