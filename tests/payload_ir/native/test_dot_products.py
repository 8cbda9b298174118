"""Each dot-product instruction computes what its declaration says, and is what a product compiles to."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import payload_ir
from payload_ir.core.types import BF16
from payload_ir.native.runtime.compiling import compile_module
from payload_ir.native.runtime.objects import build_object
from payload_ir.native.targets import ARCHITECTURES, named, runs_here
from payload_ir.target import is_unsigned
from tests.support.dot_products import imitate, product, product_case
from tests.support.scheduling import scheduled

SCHEDULE = 'op = match("linalg.generic")\ngroup_terms(op)\nvectorize()'
# A processor, the factors, and the instruction that sums their products.
CASES = [
    ("x86-64", "i16", "i16", "pmaddwd"),
    ("haswell", "i16", "i16", "vpmaddwd"),
    ("skylake-avx512", "i16", "i16", "vpmaddwd"),
    ("alderlake", "u8", "i8", "vpdpbusd"),
    ("alderlake", "i16", "i16", "vpdpwssd"),
    ("cascadelake", "u8", "i8", "vpdpbusd"),
    ("cascadelake", "i16", "i16", "vpdpwssd"),
    ("znver4", "bf16", "bf16", "vdpbf16ps"),
    ("neoverse-v1", "i8", "i8", "sdot"),
    ("neoverse-v1", "u8", "u8", "udot"),
    ("neoverse-v1", "u8", "i8", "usdot"),
    ("neoverse-v1", "bf16", "bf16", "bfdot"),
]
SIZES = 8, 19, 12


def grouped(cpu, left, right, mnemonic):
    return scheduled(product(left, right, *SIZES), "fast_math()\n" * (mnemonic == "bfdot") + SCHEDULE, cpu)


def test_the_cases_cover_every_instruction():
    def factors(each):
        return ["bf16" if t == BF16 else f"{'u' if is_unsigned(t) else 'i'}{t.width}" for t in (each.left, each.right)]

    chosen = {next(each for each in named(cpu).dot_products if factors(each) == types) for cpu, *types, _ in CASES}
    assert chosen == {each for architecture in ARCHITECTURES.values() for each in architecture.dot_products}


@pytest.mark.parametrize(("cpu", "left", "right", "mnemonic"), CASES)
def test_an_instruction_is_selected_and_right(monkeypatch, cpu, left, right, mnemonic):
    module = grouped(cpu, left, right, mnemonic)
    kernel = compile_module(module, cpu=cpu, threads=1)
    assert f"\t{mnemonic}\t" in kernel.assembly
    if not runs_here(named(cpu)):
        kernel = compile_module(module, cpu=imitate(monkeypatch, cpu), threads=1)
    arguments, expected = product_case(left, right, *SIZES)
    np.testing.assert_array_equal(kernel(*arguments), expected)


@pytest.mark.skipif(not all(map(shutil.which, ["aarch64-linux-gnu-gcc", "qemu-aarch64"])), reason="needs gcc and qemu")
@pytest.mark.parametrize("case", [case for case in CASES if case[0] == "neoverse-v1"], ids=lambda case: case[-1])
def test_arm_instructions_under_emulation(tmp_path, case):
    built = build_object(grouped(*case), "product", threads=1, cpu=case[0])
    arguments, expected = product_case(*case[1:3], *SIZES)
    if case[1] == "bf16":
        arguments[:2] = [array.astype(ml_dtypes.bfloat16) for array in arguments[:2]]
    arrays = "".join(
        f"_Alignas(64) unsigned char x{i}[] = {{{', '.join(map(str, array.tobytes()))}}};\n"
        for i, array in enumerate([*arguments, np.zeros_like(expected)])
    )
    main = "int main(void) { return product((void *)x0, (void *)x1, (void *)x2, (void *)x3) || !fwrite(x3, sizeof x3, 1, stdout); }"  # fmt: skip
    (tmp_path / "product.o").write_bytes(built.object)
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\n{built.header}{arrays}{main}")
    subprocess.run(["aarch64-linux-gnu-gcc", "-static", "main.c", "product.o"], cwd=tmp_path, check=True)
    run = subprocess.run(["qemu-aarch64", "-cpu", "max", "./a.out"], cwd=tmp_path, check=True, capture_output=True)
    assert run.stdout == expected.tobytes()


def test_an_instruction_that_rounds_otherwise_needs_fast_math():
    payload = product("bf16", "bf16", *SIZES)
    for scheduled_for in ("neoverse-v1", "znver4"):
        assert "bfdot" not in compile_module(scheduled(payload, SCHEDULE, scheduled_for), cpu="neoverse-v1").assembly


@pytest.mark.parametrize(("a", "b", "c"), [(2.0**-130, 2.0**20, 0), (2.0**-70, -(2.0**-70), 0), (0, 1, 2.0**-140)])
def test_denormal_factors_products_and_first_values_are_kept(monkeypatch, a, b, c):
    cpu = "znver4" if runs_here(named("znver4")) else imitate(monkeypatch, "znver4")
    kernel = payload_ir.compile(scheduled(product("bf16", "bf16", 8, 8, 4), SCHEDULE, cpu), cpu=cpu)
    arguments = [np.zeros_like(each) for each in product_case("bf16", "bf16", 8, 8, 4)[0]]
    for array, number in zip(arguments, (a, b, c), strict=True):
        array[-1, -1] = number
    assert kernel(*arguments)[-1, -1] == np.float32(a * b + c) != 0
