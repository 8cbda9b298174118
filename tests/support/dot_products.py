"""Products of narrow factors, and a way to run the code for another processor's dot-product instructions here."""

import re

import numpy as np
from attrs import evolve
from llvmlite import binding

from payload_ir.core.types import BF16
from payload_ir.native import targets
from payload_ir.native.targets.architecture import Family, Registers
from payload_ir.target import Accuracy, is_unsigned

DTYPES = {"i8": np.int8, "u8": np.uint8, "i16": np.int16, "u16": np.uint16, "bf16": np.float32, "f16": np.float16}  # fmt: skip


def _flushed(name, value, type):
    zero = f"{type} zeroinitializer"
    return f"""
  %{name}.tiny = call {type.replace("float", "i1")} @llvm.is.fpclass({type} {value}, i32 144)
  %{name} = select {type.replace("float", "i1")} %{name}.tiny, {zero}, {type} {value}"""


def meaning_of(instruction):
    """An LLVM function that computes what the declaration says."""
    lanes, terms, is_float = instruction.lanes, instruction.terms, instruction.left == BF16
    scalar = "bfloat" if is_float else f"i{instruction.left.width}"
    factor, total = f"<{lanes * terms} x {scalar}>", f"<{lanes} x {'float' if is_float else 'i32'}>"
    lines = [f"%sum0 = bitcast {total} {'%total' if instruction.accumulates else 'zeroinitializer'} to {total}"]
    for term in range(terms):
        picks = f"<{lanes} x i32> <" + ", ".join(f"i32 {lane * terms + term}" for lane in range(lanes)) + ">"
        for side, element in (("a", instruction.left), ("b", instruction.right)):
            widen = "fpext" if is_float else "zext" if is_unsigned(element) else "sext"
            lines.append(f"%{side}.{term} = shufflevector {factor} %{side}, {factor} poison, {picks}")
            lines.append(f"%{side}{term} = {widen} <{lanes} x {scalar}> %{side}.{term} to {total}")
        if is_float:
            assert instruction.accuracy is not Accuracy.EXACT
            lines += [_flushed(f"{side}{term}.flushed", f"%{side}{term}", total) for side in ("a", "b", "sum")]
            operands = ", ".join(f"{total} %{side}{term}.flushed" for side in ("a", "b", "sum"))
            lines += [
                f"%exact{term} = call {total} @llvm.fma({operands})",
                _flushed(f"sum{term + 1}", f"%exact{term}", total),
            ]
        else:
            lines += [
                f"%p{term} = mul {total} %a{term}, %b{term}",
                f"%sum{term + 1} = add {total} %sum{term}, %p{term}",
            ]
    parameters = f"{total} %total, " * instruction.accumulates + f"{factor} %a, {factor} %b"
    body = "\n".join([*lines, f"ret {total} %sum{terms}"])
    return f"define internal {total} @{instruction.name}({parameters}) alwaysinline {{\n{body}\n}}"


def imitate(monkeypatch, cpu):
    """The name of a processor with this one's features, and that one's registers and dot products, as functions."""
    real, host, name = targets.named(cpu), targets.host(), f"like-{cpu}"
    feature = next(iter(host.features))
    stand_ins = [evolve(each, feature=feature, name=f"meaning.{each.name}") for each in real.dot_products]
    registers = Registers(real.vector_bytes, real.vector_registers, "")
    architecture = targets.ARCHITECTURES[host.architecture]._replace(registers=[registers], dot_products=stand_ins)
    monkeypatch.setitem(targets.PROCESSORS, name, (architecture, Family(name, " ".join(host.features), 32, 1024)))
    parse = binding.parse_assembly

    def parse_with_meanings(text, context=None):
        for each in stand_ins:
            text = re.sub(rf"^declare .* @{re.escape(each.name)}\(.*$", meaning_of(each), text, flags=re.MULTILINE)
        return parse(text.replace(name, host.cpu), context)

    monkeypatch.setattr(binding, "parse_assembly", parse_with_meanings)
    return name


def product(left, right, m, n, k, transposed=False):
    """`c + a @ b`, or `c + a @ b.T`. A type such as `u8` is `i8`, widened with zeros."""
    total, kind = ("f32", "f") if "f" in left else ("i32", "i")
    a, b = (each.replace("u", "i") for each in (left, right))
    widen_a, widen_b = ("extf" if kind == "f" else "extui" if "u" in each else "extsi" for each in (left, right))
    types = (
        f"tensor<{m}x{k}x{a}>",
        f"tensor<{f'{n}x{k}' if transposed else f'{k}x{n}'}x{b}>",
        f"tensor<{m}x{n}x{total}>",
    )
    maps = ", ".join(
        f"affine_map<(i, j, k) -> ({each})>" for each in ("i, k", "j, k" if transposed else "k, j", "i, j")
    )
    return f"""
func.func @main(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) -> {types[2]} {{
  %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) {{
  ^bb0(%x: {a}, %y: {b}, %sum: {total}):
    %wide_x = arith.{widen_a} %x : {a} to {total}
    %wide_y = arith.{widen_b} %y : {b} to {total}
    %term = arith.mul{kind} %wide_x, %wide_y : {total}
    %next = arith.add{kind} %sum, %term : {total}
    linalg.yield %next : {total}
  }} -> {types[2]}
  return %r : {types[2]}
}}"""


def extreme_values(type, *shape):
    """Integers over their whole range, half of them at its ends. Floats are whole, so that their sums are exact."""
    rng, dtype = np.random.default_rng(shape), DTYPES[type]
    if "f" in type:
        return rng.integers(-100, 100, shape).astype(dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = rng.choice([least, most], shape)
    return np.where(rng.random(shape) < 0.5, ends, rng.integers(least, most + 1, shape)).astype(dtype)


def product_case(left, right, m, n, k, transposed=False):
    """The arguments of `product`, and its result."""
    a, b = extreme_values(left, m, k), extreme_values(right, k, n)
    total = np.float32 if "f" in left else np.int32
    c = extreme_values("i8", m, n).astype(total)
    given = [x.view(DTYPES[t.replace("u", "i")]) for x, t in ((a, left), (b.T.copy() if transposed else b, right))]
    return [*given, c], c + a.astype(total) @ b.astype(total)
