"""x86-64."""

from __future__ import annotations

from payload_ir.core.types import BF16, F32, F64, I8, I16, I32, UI8, Type, VectorType
from payload_ir.native.targets.architecture import Architecture, Family, Flag, Registers
from payload_ir.target import Accuracy, DotProduct, Intrinsic, Meaning

# llvmlite assembles only for its own machine, so CPUID comes as bytes:
#   mov r8, rdx; mov eax, edi; mov ecx, esi; push rbx; cpuid
#   mov [r8], eax; mov [r8+4], ebx; mov [r8+8], ecx; mov [r8+12], edx; pop rbx; ret
_PROBE = r"""
define internal void @ts.cpuid(i32 %leaf, i32 %subleaf, ptr %registers) naked optnone noinline nounwind
    prologue [27 x i8] c"\49\89\D0\89\F8\89\F1\53\0F\A2\41\89\00\41\89\58\04\41\89\48\08\41\89\50\0C\5B\C3" {
  ret void
}

define internal i32 @ts.saved_state() noinline nounwind "target-features"="+xsave" {
  %state = call i64 @llvm.x86.xgetbv(i32 0)
  %low = trunc i64 %state to i32
  ret i32 %low
}

; One of the four registers of a CPUID leaf or, for leaf 0, the kinds of registers that the system saves.
define internal i32 @ts.probe(i32 %leaf, i32 %subleaf, i32 %register) #2 {
  %registers = alloca [4 x i32]
  %is.state = icmp eq i32 %leaf, 0
  br i1 %is.state, label %state, label %identify
state:
  %saved = call i32 @ts.saved_state()
  ret i32 %saved
identify:
  call void @ts.cpuid(i32 %leaf, i32 %subleaf, ptr %registers)
  %at = getelementptr i32, ptr %registers, i32 %register
  %word = load i32, ptr %at
  ret i32 %word
}
"""
_SAVED, _1_ECX, _1_EDX, _EXTENDED_ECX = (0, 0, 0), (1, 0, 2), (1, 0, 3), (0x80000001, 0, 2)
_7_EBX, _7_ECX, _7_EDX, _7_1_EAX, _7_1_EDX = (7, 0, 1), (7, 0, 2), (7, 0, 3), (7, 1, 0), (7, 1, 3)

_FEATURES = {
    "sse2": [Flag(_1_EDX, 26)],
    "sse3": [Flag(_1_ECX, 0)],
    "ssse3": [Flag(_1_ECX, 9)],
    "sse4.1": [Flag(_1_ECX, 19)],
    "sse4.2": [Flag(_1_ECX, 20)],
    "popcnt": [Flag(_1_ECX, 23)],
    "movbe": [Flag(_1_ECX, 22)],
    "avx": [Flag(_1_ECX, 28), Flag(_1_ECX, 27), Flag(_SAVED, 1), Flag(_SAVED, 2)],  # bit 27: XGETBV is allowed
    "fma": [Flag(_1_ECX, 12)],
    "f16c": [Flag(_1_ECX, 29)],
    "lzcnt": [Flag(_EXTENDED_ECX, 5)],
    "prfchw": [Flag(_EXTENDED_ECX, 8)],
    "bmi": [Flag(_7_EBX, 3)],
    "bmi2": [Flag(_7_EBX, 8)],
    "avx2": [Flag(_7_EBX, 5)],
    "gfni": [Flag(_7_ECX, 8)],
    "avxvnni": [Flag(_7_1_EAX, 4)],
    "avxifma": [Flag(_7_1_EAX, 23)],
    "avxvnniint8": [Flag(_7_1_EDX, 4)],
    "avxneconvert": [Flag(_7_1_EDX, 5)],
    "avx512f": [Flag(_7_EBX, 16), Flag(_SAVED, 5), Flag(_SAVED, 6), Flag(_SAVED, 7)],
    "avx512dq": [Flag(_7_EBX, 17)],
    "avx512cd": [Flag(_7_EBX, 28)],
    "avx512bw": [Flag(_7_EBX, 30)],
    "avx512vl": [Flag(_7_EBX, 31)],
    "avx512ifma": [Flag(_7_EBX, 21)],
    "avx512vbmi": [Flag(_7_ECX, 1)],
    "avx512vbmi2": [Flag(_7_ECX, 6)],
    "avx512vnni": [Flag(_7_ECX, 11)],
    "avx512bitalg": [Flag(_7_ECX, 12)],
    "avx512vpopcntdq": [Flag(_7_ECX, 14)],
    "avx512bf16": [Flag(_7_1_EAX, 5)],
    "avx512fp16": [Flag(_7_EDX, 23)],
}

_V2 = "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 fma f16c bmi bmi2 lzcnt movbe"
_V4 = f"{_V3} avx512f avx512dq avx512cd avx512bw avx512vl"
_ALDER_LAKE = f"{_V3} prfchw gfni avxvnni"
_ICE_LAKE = f"{_V4} prfchw gfni avx512vnni avx512ifma avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcntdq"

_FAMILIES = (
    Family("x86-64", "sse2", 32, 256),
    Family("x86-64-v2 nehalem westmere", _V2, 32, 256),
    Family("x86-64-v3 haswell", _V3, 32, 256),
    Family("broadwell skylake", f"{_V3} prfchw", 32, 256),
    Family("alderlake raptorlake meteorlake", _ALDER_LAKE, 48, 1280),
    Family("arrowlake lunarlake", f"{_ALDER_LAKE} avxifma avxvnniint8 avxneconvert", 48, 1280),
    Family("znver1 znver2 znver3", f"{_V3} prfchw", 32, 512),
    Family("x86-64-v4", _V4, 32, 1024),
    Family("skylake-avx512", f"{_V4} prfchw", 32, 1024, streams_slowly=True),
    Family("cascadelake", f"{_V4} prfchw avx512vnni", 32, 1024, streams_slowly=True),
    Family("cooperlake", f"{_V4} prfchw avx512vnni avx512bf16", 32, 1024, streams_slowly=True),
    Family("icelake-client rocketlake", _ICE_LAKE, 48, 512),
    Family("icelake-server tigerlake", _ICE_LAKE, 48, 1280),
    Family("sapphirerapids emeraldrapids graniterapids", f"{_ICE_LAKE} avx512bf16 avx512fp16 avxvnni", 48, 2048),
    Family("znver4", f"{_ICE_LAKE} avx512bf16", 32, 1024),
    Family("znver5", f"{_ICE_LAKE} avx512bf16 avxvnni", 48, 1024),
)

_CURRENT_ROUNDING = ("i32", "4")


def _binary(
    meaning: Meaning, feature: str, name: str, lanes: int, element: Type, *immediates: tuple[str, str]
) -> Intrinsic:
    type = VectorType((lanes,), element)
    return Intrinsic(meaning, feature, f"llvm.x86.{name}", (type, type), type, immediates)


def _extremes(meaning: Meaning, word: str) -> list[Intrinsic]:
    return [
        _binary(meaning, "sse2", f"sse.{word}.ps", 4, F32),
        _binary(meaning, "sse2", f"sse2.{word}.pd", 2, F64),
        _binary(meaning, "avx", f"avx.{word}.ps.256", 8, F32),
        _binary(meaning, "avx", f"avx.{word}.pd.256", 4, F64),
        _binary(meaning, "avx512f", f"avx512.{word}.ps.512", 16, F32, _CURRENT_ROUNDING),
        _binary(meaning, "avx512f", f"avx512.{word}.pd.512", 8, F64, _CURRENT_ROUNDING),
    ]


_UNMASKED = ("<16 x float>", "poison"), ("i16", "-1")
_INTRINSICS = (
    *_extremes(Meaning.LESSER, "min"),
    *_extremes(Meaning.GREATER, "max"),
    _binary(Meaning.SCALE, "avx512f", "avx512.mask.scalef.ps.512", 16, F32, *_UNMASKED, _CURRENT_ROUNDING),
    Intrinsic(Meaning.STORE_FENCE, "sse2", "llvm.x86.sse.sfence"),
    Intrinsic(Meaning.PAUSE, "sse2", "llvm.x86.sse2.pause"),
)

# `vpmaddubsw` is left out, since it saturates. LLVM names AVX-VNNI's instructions after their AVX-512 twins.
_DOT_PRODUCTS = (
    DotProduct("avx512vnni", "llvm.x86.avx512.vpdpbusd.512", 16, UI8, I8, I32),
    DotProduct("avx512vnni", "llvm.x86.avx512.vpdpwssd.512", 16, I16, I16, I32),
    DotProduct("avxvnni", "llvm.x86.avx512.vpdpbusd.256", 8, UI8, I8, I32),
    DotProduct("avxvnni", "llvm.x86.avx512.vpdpwssd.256", 8, I16, I16, I32),
    DotProduct("avx512bw", "llvm.x86.avx512.pmaddw.d.512", 16, I16, I16, I32, accumulates=False),
    DotProduct("avx2", "llvm.x86.avx2.pmadd.wd", 8, I16, I16, I32, accumulates=False),
    DotProduct("sse2", "llvm.x86.sse2.pmadd.wd", 4, I16, I16, I32, accumulates=False),
    DotProduct("avx512bf16", "llvm.x86.avx512bf16.dpbf16ps.512", 16, BF16, BF16, F32, accuracy=Accuracy.FLUSHES),
)

X86_64 = Architecture(
    name="x86_64",
    baseline="x86-64",
    features=_FEATURES,
    probe=_PROBE,
    registers=(Registers(16, 16, "sse2"), Registers(32, 16, _V3), Registers(64, 32, _V4)),
    families=_FAMILIES,
    intrinsics=_INTRINSICS,
    dot_products=_DOT_PRODUCTS,
    is_detected_fully=True,
)
