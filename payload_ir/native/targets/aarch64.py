"""64-bit Arm, with NEON."""

from __future__ import annotations

from payload_ir.core.types import BF16, F32, I8, I32, UI8
from payload_ir.native.targets.architecture import Architecture, Family, Flag, Registers
from payload_ir.target import Accuracy, DotProduct, Intrinsic, Meaning

_PROBE = """
declare i64 @getauxval(i64) nounwind

; An entry of Linux's auxiliary vector.
define internal i32 @ts.probe(i32 %entry) #2 {
  %type = zext i32 %entry to i64
  %value = call i64 @getauxval(i64 %type)
  %low = trunc i64 %value to i32
  ret i32 %low
}
"""
_HWCAP, _HWCAP2 = (16,), (26,)
_FEATURES = {
    "neon": [],
    "fullfp16": [Flag(_HWCAP, 10)],
    "dotprod": [Flag(_HWCAP, 20)],
    "i8mm": [Flag(_HWCAP2, 13)],
    "bf16": [Flag(_HWCAP2, 14)],
}

_V8_2 = "neon fullfp16 dotprod"
_V8_6 = f"{_V8_2} i8mm bf16"
_FAMILIES = (
    Family("cortex-a53 cortex-a72", "neon", 32, 512),
    Family("cortex-a55 cortex-a76 cortex-a78", _V8_2, 32, 512),
    Family("neoverse-n1", _V8_2, 64, 1024),
    Family("neoverse-n2 neoverse-v1 neoverse-v2 ampere1", _V8_6, 64, 1024),
    Family("apple-m1", _V8_2, 128, 4096),
    Family("apple-m2 apple-m3 apple-m4", _V8_6, 128, 4096),
)

_INTRINSICS = (Intrinsic(Meaning.PAUSE, "neon", "llvm.aarch64.hint", immediates=(("i32", "1"),)),)

_DOT_PRODUCTS = (
    DotProduct("dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8", 4, I8, I8, I32),
    DotProduct("dotprod", "llvm.aarch64.neon.udot.v4i32.v16i8", 4, UI8, UI8, I32),
    DotProduct("i8mm", "llvm.aarch64.neon.usdot.v4i32.v16i8", 4, UI8, I8, I32),
    DotProduct("bf16", "llvm.aarch64.neon.bfdot.v4f32.v8bf16", 4, BF16, BF16, F32, accuracy=Accuracy.LOOSE),
)

AARCH64 = Architecture(
    name="aarch64",
    baseline="generic",
    features=_FEATURES,
    probe=_PROBE,
    registers=(Registers(16, 32, ""),),
    families=_FAMILIES,
    intrinsics=_INTRINSICS,
    dot_products=_DOT_PRODUCTS,
    is_detected_fully=False,
)
