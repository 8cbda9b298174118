"""64-bit Arm, with NEON."""

from __future__ import annotations

from payload_ir.native.targets.architecture import Architecture, Family, Flag, Registers
from payload_ir.target import Intrinsic, Meaning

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

AARCH64 = Architecture(
    name="aarch64",
    baseline="generic",
    features=_FEATURES,
    probe=_PROBE,
    registers=(Registers(16, 32, ""),),
    families=_FAMILIES,
    intrinsics=_INTRINSICS,
    is_detected_fully=False,
)
