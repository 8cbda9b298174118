"""Apply a schedule, and demand the payload's results from both engines."""

import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.call_convention import compare, random_arguments, tolerance_of


def scheduled(payload, schedule, cpu=None):
    """The result goes through text, which verifies what the printer wrote."""
    module = payload_ir.parse(payload) if isinstance(payload, str) else payload
    schedule = transform_script.parse(schedule) if isinstance(schedule, str) else schedule
    return payload_ir.parse(str(transform_script.apply(module, schedule, cpu=cpu)))


def check(payload, schedule, *arguments, sizes=(13,), cpu=None):
    """Returns the scheduled module. With no arguments, they are random and `sizes` fill the dynamic dimensions."""
    module = payload_ir.parse(payload) if isinstance(payload, str) else payload
    after, before = scheduled(module, schedule, cpu), evaluate.prepare(module)
    arguments = arguments or random_arguments(before.signature, 0, sizes=list(sizes))
    expected = before.signature.observe(before, arguments)
    for kernel in (evaluate.prepare(after), payload_ir.compile(after, threads=2)):
        assert compare(before.signature.observe(kernel, arguments), expected, tolerance_of(module)) is None, after
    return after


def refusal(payload, schedule):
    with pytest.raises(payload_ir.Error) as raised:
        scheduled(payload, schedule)
    return str(raised.value)


def count(module, name):
    return sum(op.name == name for op in module.walk())
