"""Rare miscompiles, each with a pattern that proves it. Nearly every compiler has one, so none forbids Release.

`untried` holds the versions and architectures that are known to be wrong. docs/miscompiles.md has the measurements.
"""

from gpudoctor.checks.examples import failed_trial, machine
from gpudoctor.model.rule import Cure, Pattern, RemedyTemplate, device_exposure, host_exposure

_MIN_OR_MAX, _MINUS = "min|max|relu|minmax3", "neg|sub"
_GCC_BUG = "https://gcc.gnu.org/bugzilla/show_bug.cgi?id="


def _from_cuda(release: str) -> tuple[RemedyTemplate, ...]:
    return (
        RemedyTemplate(f"use CUDA {release} or later, for nvcc and NVRTC; PTX also needs a driver that new"),
        RemedyTemplate("if a file has such code, add -Xptxas -O0 for it, which makes it much slower"),
    )


PTXAS_MINMAX_NEGATION = device_exposure(
    id="ptxas-minmax-negation",
    title="Optimised GPU code loses a minus inside nested min or max",
    cause="ptxas fuses the two into one instruction, which cannot negate its operands.",
    pattern=Pattern(
        "max(max(-a, b), c)",
        {"a": 2, "b": -10, "c": -17},
        wanted=-2,
        operations=(_MIN_OR_MAX, _MIN_OR_MAX, _MINUS),
        ptx=(r"(neg|sub)\.s32", r"(?s)(max|min)\.s32.*(max|min)\.s32"),
    ),
    untried=({"ptxas": ">=12.6,<13.4", "arch": "==90"}, {"ptxas": ">=12.8,<13.4", "arch": "==100"}),
    remedy=_from_cuda("13.4"),
    sources=("https://github.com/pytorch/pytorch/issues/190973",),
    fires_on=(machine("nvcc=13.1 gpu=10.0"), machine("nvcc=12.6.77 gpu=9.0")),
    silent_on=(machine("nvcc=13.1 gpu=8.0"), machine("nvcc=12.4 gpu=9.0")),
)

PTXAS_CLAMP_ABS = device_exposure(
    id="ptxas-clamp-abs",
    title="Optimised GPU code loses an abs inside a clamp",
    cause="It needs a bound that is an argument of the kernel.",
    pattern=Pattern(
        "max(min(abs(a), n), 0)",
        {"a": -19, "n": 100},
        wanted=19,
        operations=("min", "max", "abs"),
        ptx=(r"abs\.s32", r"min\.s32", r"max\.s32"),
    ),
    untried=({"ptxas": ">=12.5,<12.6.85", "arch": "==90"},),
    remedy=_from_cuda("12.6.3"),
    sources=("https://github.com/jax-ml/jax/pull/24438",),
    fires_on=(machine("nvcc=12.6.77 gpu=9.0"),),
    silent_on=(machine("nvcc=12.6.85 gpu=9.0"),),
)

PTXAS_PACKED_ADD = device_exposure(
    id="ptxas-packed-add",
    title="Optimised GPU code loses the constant of a packed 16-bit addition",
    cause="It happens where only the low half of the sum is used.",
    pattern=Pattern(
        "(short)__vadd2(a, 0x00030005)", {"a": 40}, wanted=45, operations=("packed-add",), ptx=(r"add\.[su]16x2|vadd2",)
    ),
    untried=({"ptxas": ">=12,<13.1", "arch": "==90"},),
    remedy=_from_cuda("13.1"),
    sources=("https://github.com/triton-lang/triton/issues/11581",),
    fires_on=(machine("nvcc=13.0 gpu=9.0"),),
    silent_on=(machine("nvcc=13.2 gpu=9.0"),),
)

PTXAS_RELU_COMPARE = device_exposure(
    id="ptxas-relu-compare",
    title="Optimised GPU code gets a comparison with __vimax_s32_relu wrong",
    cause="ptxas fuses the comparison into the instruction, whose flag means something else.",
    pattern=Pattern(
        "__vimax_s32_relu(a, b) != b ? c : 0",
        {"a": 2, "b": -10, "c": 7},
        wanted=7,
        operations=("relu", "compare"),
        ptx=(r"\.relu", "setp"),
    ),
    untried=({"ptxas": ">=12,<13.4", "arch": "==90"}, {"ptxas": ">=12.9,<13.4", "arch": "==103"}),
    remedy=_from_cuda("13.4"),
    sources=("https://github.com/NVIDIA/cccl/pull/11306",),
    fires_on=(machine("nvcc=13.3 gpu=9.0"),),
    silent_on=(machine("nvcc=13.4 gpu=9.0"),),
)

PTXAS_ROTATE_SUB = device_exposure(
    id="ptxas-rotate-sub",
    title="Optimised GPU code takes a difference of two 64-bit shifts for a rotation",
    cause="It ran wrong on sm_90, and the machine code for sm_80, sm_89 and sm_120 reads as wrong too.",
    pattern=Pattern(
        "(w >> 56) - (w << 8)",
        {"w": 0x0700000000000001},
        wanted=-249,
        operations=("shl", "shr", "sub"),
        ptx=(r"shr\.u64", r"shl\.b64", r"sub\.s64"),
    ),
    untried=tuple({"ptxas": ">=12,<13.3", "arch": f"=={arch}"} for arch in (80, 89, 90, 120)),
    remedy=_from_cuda("13.3"),
    sources=("https://github.com/garrick99/openptxas",),
    fires_on=(machine("nvcc=13.2 gpu=8.9"),),
    silent_on=(machine("nvcc=13.3 gpu=9.0"),),
)

PTXAS_SHIFT_RANGE = device_exposure(
    id="ptxas-shift-range",
    title="Optimised GPU code misjudges an unsigned comparison of a shifted negative int",
    cause="ptxas settles the comparison while it compiles, from a wrong range for the shift's result.",
    pattern=Pattern(
        "(unsigned)((int)(a | 0x90000000) >> 3) > 0xfa000000 ? b : c",
        {"a": 0x7FFFFFF0, "b": 1, "c": 2},
        wanted=1,
        operations=("shr", "compare|min|max"),
        ptx=(r"shr\.s32", r"setp\.[gl][te]\.u32"),
    ),
    untried=({"ptxas": ">=12,<13.4", "arch": "==90"},),
    remedy=_from_cuda("13.4"),
    sources=("https://github.com/SemiAnalysisAI/FuzzX",),
    fires_on=(machine("nvcc=12.0 gpu=9.0"),),
    silent_on=(machine("nvcc=13.4 gpu=9.0"),),
)

PTXAS_NEGATED_MULHI = device_exposure(
    id="ptxas-negated-mulhi",
    title="Optimised GPU code is off by one after negating and shifting a value",
    cause="ptxas folds the minus into a shift-and-add instruction. `gpudoctor fuzz` finds it.",
    pattern=Pattern(
        "c + ((int)(0u - high32(a * b)) >> 11)",
        {"a": 0x9E3779B9, "b": 0x7F4A7C15, "c": 5},
        wanted=-644461,
        operations=(_MINUS, "shr", "add|sub"),
        ptx=(r"mul\.(hi|wide)\.u32", r"(neg|sub)\.s32", r"shr\.s32"),
    ),
    untried=({"ptxas": ">=12,<13.4", "arch": "==90"},),
    remedy=_from_cuda("13.4"),
    sources=("`gpudoctor manual miscompiles`",),
    fires_on=(machine("nvcc=13.0.88 gpu=9.0"),),
    silent_on=(machine("nvcc=13.4 gpu=9.0"),),
)

GCC_BIT_FIELD_CALL = host_exposure(
    id="gcc-bit-field-call",
    title="gcc[[ {gcc}]] drops a store to a bit-field before a call that sets its neighbours",
    cause="It takes the call to overwrite the whole byte.",
    pattern=Pattern("a bit-field of fresh heap memory is set, and a function that is not inlined sets its neighbours"),
    untried=({"gcc": ">=12.2,<12.5"}, {"gcc": ">=13.2,<13.4"}),
    cure=(Cure(host_flags=("-fno-ipa-modref",)),),
    remedy=(
        RemedyTemplate(
            "add -fno-ipa-modref (--fix does, if no other flag covers it); or use gcc 13.4, or 14.2 or later"
        ),
    ),
    sources=(f"{_GCC_BUG}111613",),
    fires_on=(machine("gcc=13.3"), failed_trial("gcc-bit-field-call", "gave 0, and 1 is right", "run-failed")),
    silent_on=(machine("gcc=13.4"),),
)

GCC_BY_VALUE_MERGE = host_exposure(
    id="gcc-by-value-merge",
    title="gcc[[ {gcc}]] misses that one turn of a loop over structs depends on the last",
    cause="It needs -O3, and one access through an outer struct with another through an inner one.",
    pattern=Pattern("each struct of an array is passed by value, and ORed word by word with the one before"),
    untried=(
        {"gcc": "==10.4.*"},
        {"gcc": "==11.4.*"},
        {"gcc": ">=12.2,<12.5"},
        {"gcc": ">=13.2,<13.4"},
        {"gcc": "==14.2.*"},
    ),
    cure=(Cure(host_flags=("-fno-strict-aliasing",), is_costly=True),),
    remedy=(
        RemedyTemplate("use gcc 13.4, or 14.3 or later"),
        RemedyTemplate(
            "if a file has such code, add -fno-strict-aliasing for it; that can slow C++, so --fix does not"
        ),
    ),
    sources=(f"{_GCC_BUG}116768",),
    fires_on=(machine("gcc=14.2"),),
    silent_on=(machine("gcc=14.3"),),
)

GCC_EMPTY_COPY = host_exposure(
    id="gcc-empty-copy",
    title="gcc[[ {gcc}]] drops a store before a memcpy that may copy nothing",
    cause="It takes a copy of zero or one byte to copy one.",
    pattern=Pattern("a string is emptied, and memcpy then copies zero or one byte into it"),
    untried=({"gcc": "==10.4.*"}, {"gcc": "==11.4.*"}, {"gcc": ">=12.2,<12.4"}, {"gcc": "==13.2.*"}),
    cure=(Cure(host_flags=("-fno-optimize-strlen",)),),
    remedy=(
        RemedyTemplate(
            "add -fno-optimize-strlen (--fix does, if no other flag covers it); or use gcc 12.4, or 13.3 or later"
        ),
    ),
    sources=(f"{_GCC_BUG}110914",),
    fires_on=(machine("gcc=11.4"),),
    silent_on=(machine("gcc=12.4"),),
)

GCC_TAIL_COPY = host_exposure(
    id="gcc-tail-copy",
    title="gcc[[ {gcc}]] frees a local buffer before a final strncpy has read it",
    cause="It needs a count that is larger than the buffer. It shows when the loader binds strncpy lazily.",
    pattern=Pattern("a local buffer is filled backwards, and a last call copies it with strncpy; 1 if they match"),
    untried=({"gcc": "==12.2.*"},),
    cure=(Cure(host_flags=("-fno-builtin-strncpy",)),),
    remedy=(
        RemedyTemplate("add -fno-builtin-strncpy (--fix does, if no other flag covers it); or use gcc 12.3 or later"),
    ),
    sources=(f"{_GCC_BUG}109609",),
    fires_on=(machine("gcc=12.2"),),
    silent_on=(machine("gcc=12.3"),),
)
