import math

import pytest

import payload_ir
from payload_ir.analysis.combiners import combiner_of, neutral
from payload_ir.core.types import F32, I1, I8
from payload_ir.interfaces.structured import Structured
from tests.support.linalg import HORNER, MATMUL, first_op, generic, row_reduction


def combiner(text):
    return combiner_of(Structured(first_op(payload_ir.parse(text))), 0)


def test_a_matmul_adds_its_products():
    found = combiner(MATMUL)
    assert (found.kind, found.operand.op.name, found.neutral.value) == ("add", "arith.mulf", 0)


@pytest.mark.parametrize(
    "body",
    [
        "%y = arith.addf %x0, %x0 : f32",
        "%y = arith.addf %acc, %acc : f32",
        "%p = arith.mulf %acc, %x0 : f32\n%y = arith.addf %acc, %p : f32",
        "%y = arith.addf %acc, %x0 : f32\n%seen = arith.negf %y : f32",
    ],
)
def test_the_running_value_must_be_combined_once_and_seen_nowhere_else(body):
    assert combiner(generic("k", [("4", "k"), ("", "")], body)) is None


def test_order_dependent_updates_are_no_combiners():
    assert combiner(row_reduction("subf")) is None and combiner(HORNER) is None


def test_neutral_elements():
    kinds = ("add", "mul", "and", "xor", "minsi", "maxsi", "minui", "maxui")
    assert [neutral(kind, I8).value for kind in kinds] == [0, 1, -1, 0, 127, -128, -1, 0]
    assert [neutral(kind, I1).value for kind in kinds] == [0, 1, 1, 0, 0, 1, 1, 0]
    assert neutral("maximumf", F32).value == -math.inf and math.isnan(neutral("maxnumf", F32).value)
