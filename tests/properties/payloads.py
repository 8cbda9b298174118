"""The kinds of payload that the property tests draw. To add one, add a line to `KINDS`."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import payload_ir
from payload_ir import evaluate
from tests.properties.buffer_programs import BufferWriter
from tests.properties.loop_nests import random_nests
from tests.properties.number_graphs import DividingWriter, FloatWriter
from tests.support.attention import random_attention
from tests.support.convnets import random_network
from tests.support.fusing import random_graph
from tests.support.scalar_programs import random_scalar_program
from tests.support.tensor_programs import random_program


class Payload(NamedTuple):
    text: str
    arguments: Callable[[], list]
    """Makes them anew for each call."""
    tolerance: float = 0
    """For the first result only, if that is a wide sum whose order shows."""
    engines_agree: bool = True
    """False if it uses a function that each engine approximates in its own way."""


def copied(text, arguments, **options):
    return Payload(text, lambda: copy.deepcopy(arguments), **options)


def tensor_program(seed):
    text = random_program(seed)
    *tensors, _ = evaluate.prepare(payload_ir.parse(text), entry="main").signature.parameters
    numbers = np.random.default_rng(seed)
    return copied(text, [*(numbers.integers(-9, 9, tensor.shape, np.int32) for tensor in tensors), seed % 4])


def integer_graph(seed):
    """Other widths fill a register with other numbers of lanes."""
    (text, arguments), bits = random_graph(seed), (32, 8, 32, 16, 64)[seed % 5]
    narrowed = [each.astype(f"int{bits}") if isinstance(each, np.ndarray) else each for each in arguments]
    return copied(text.replace("i32", f"i{bits}"), narrowed)


def float_graph(seed):
    writer = FloatWriter(seed)
    return copied(*writer.graph(), tolerance=writer.tolerance, engines_agree=not writer.approximates)


def attention(seed):
    case = random_attention(seed)
    return copied(case.text(), case.arguments(seed), tolerance=case.tolerance)


KINDS = {
    # What makes a payload from a seed, and its weight among the cases.
    "integer_graph": (integer_graph, 0.15),
    "float_graph": (float_graph, 0.3),
    "dividing_graph": (lambda seed: copied(*DividingWriter(seed).graph()), 0.1),
    "overlapping_buffers": (lambda seed: Payload(*BufferWriter(seed).program()), 0.2),
    "scalar_program": (lambda seed: copied(*random_scalar_program(seed)), 0.15),
    "loop_nests": (lambda seed: copied(*random_nests(seed)), 0.25),
    "tensor_program": (tensor_program, 0.1),
    "convolutional": (lambda seed: copied(*random_network(seed)), 0.04),
    "attention": (attention, 0.05),
}
