"""Small structured payloads, and a way to try a rewrite on them."""

import pytest

import payload_ir
from payload_ir.core.rewriter import Rewriter
from payload_ir.support.errors import Refusal
from tests.support.running import assert_same_results


def function(types, body, result=None):
    """`@main` of `%a, %b, ...`, returning `%r`, which has the last argument's type unless `result` says."""
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("abcdef", types, strict=False))
    result = result or types[-1]
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def named(name, *shapes, attributes="", element="f32"):
    """One named op on tensors of these shapes, the last being its init."""
    types = [f"tensor<{shape}x{element}>" if shape else f"tensor<{element}>" for shape in shapes]
    *inputs, init = (f"%{letter}" for letter in "abcdef"[: len(types)])
    operands = f"ins({', '.join(inputs)} : {', '.join(types[:-1])}) outs({init} : {types[-1]})"
    return function(types, f"%r = linalg.{name} {attributes} {operands} -> {types[-1]}")


def generic(loops, operands, body, element="f32"):
    """`operands` pairs each shape with its indices, the init last. `body` makes `%y` of `%x0, %x1, ...` and `%acc`."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({indices})>" for _, indices in operands)
    kinds = ", ".join('"parallel"' if loop in operands[-1][1] else '"reduction"' for loop in loops)
    arguments = "".join(f"%x{number}: {element}, " for number in range(len(operands) - 1))
    attributes = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
    text = named("generic", *(shape for shape, _ in operands), attributes=attributes, element=element)
    region = f"{{\n^bb0({arguments}%acc: {element}):\n{body}\nlinalg.yield %y : {element}\n}}"
    head, _, tail = text.rpartition(" -> ")
    return f"{head} {region} -> {tail}"


def row_reduction(combiner, element="f32", shape="3x5"):
    operands = [(shape, "i, k"), (shape.split("x")[0], "i")]
    return generic("ik", operands, f"%y = arith.{combiner} %acc, %x0 : {element}", element)


MATMUL = named("matmul", "5x7", "7x3", "5x3")
DYNAMIC_MATMUL = named("matmul", "?x?", "?x?", "?x?")
STRIDED_CONVOLUTION = named(
    "conv_2d_nhwc_hwcf", "2x10x8x3", "3x2x3x5", "2x4x6x5",
    attributes="{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}",
)  # fmt: skip
POSITION_SUM = generic(
    "ik",
    [("3x5", "i, k"), ("3", "i")],
    """%i = linalg.index 0 : index
    %k = linalg.index 1 : index
    %p = affine.apply affine_map<(i, k) -> (i * 10 + k + 1)>(%i, %k)
    %n = arith.index_cast %p : index to i32
    %t = arith.addi %n, %x0 : i32
    %y = arith.addi %acc, %t : i32""",
    "i32",
)
HORNER = generic("jk", [("3x5", "j, k"), ("", "")], "%s = arith.addf %acc, %acc : f32\n%y = arith.addf %s, %x0 : f32")
"""Its result depends on the order of both loops."""


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


def first_op(module, name=None):
    """The first op of that name or else the last linalg or tensor op directly in the function."""
    if name:
        return ops(module, name)[0]
    return module.body.last.body.terminator.previous


def rewritten(text, rewrite, *arguments, on=None, changes=True, **options):
    """The module after a rewrite, read back from its text and shown to give the same results."""
    module = payload_ir.parse(text)
    before = str(module)
    rewrite(Rewriter(), first_op(module, on), *arguments, **options)
    assert (str(module) != before) == changes
    after = payload_ir.parse(str(module))
    assert_same_results(payload_ir.parse(text), after)
    return after


def assert_refused(cause, text, rewrite, *arguments, on=None, **options):
    module = payload_ir.parse(text)
    with pytest.raises(Refusal, match=cause):
        rewrite(Rewriter(), first_op(module, on), *arguments, **options)
