"""The settings of one run, after flags and the project's config are merged."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Request
from gpudoctor.toolchain import archs, flags

BuildChoice = Literal["auto", "release", "debug"]
Policy = Literal["evidence", "conservative"]
FailOn = Literal["error", "warning"]
DEFAULT_TIMEOUT = 120.0
# Each is meant for one build tool, unlike architectures given to gpudoctor.
ARCH_VARIABLES = ("CUDAARCHS", "TORCH_CUDA_ARCH_LIST")


@dataclass(frozen=True, slots=True)
class SourcedValue:
    """A setting, with where it came from."""

    value: str
    source: str


@dataclass(frozen=True, slots=True)
class Options:
    build_type: BuildChoice = "auto"
    policy: Policy = "evidence"
    nvcc: SourcedValue | None = None
    host_compiler: SourcedValue | None = None
    python: SourcedValue | None = None
    arch: SourcedValue | None = None
    std: SourcedValue | None = None
    flags: SourcedValue | None = None
    fix: bool = False
    fail_on: FailOn = "error"
    require_gpu: bool = False
    timeout: float = DEFAULT_TIMEOUT
    no_cache: bool = False
    cpu_only: bool = False
    # Whether operator tests are about to use any GPU that is visible.
    runs_operators: bool = False
    # Rule id to the reason for ignoring it.
    waivers: Mapping[str, str] = field(default_factory=dict)
    enforce: tuple[str, ...] = ()
    assume: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (math.isfinite(self.timeout) and self.timeout > 0):
            raise UsageError(f"the timeout must be a positive number of seconds, not {self.timeout}")
        if self.cpu_only and self.require_gpu:
            raise UsageError("--cpu-only builds no GPU code, so it cannot be combined with --require-gpu")


def parse_std(text: str) -> int:
    match = re.fullmatch(r"(?:c\+\+|gnu\+\+|cxx)?([0-9]{1,2})", text.strip().lower())
    if not match:
        raise UsageError(f"'{text}' is not a C++ standard such as 17 or c++20")
    return int(match[1])


def make_request(options: Options, environ: Mapping[str, str]) -> Request:
    def nvcc_flags(text: str, source: str) -> flags.Flags:
        words = flags.split(text, source)
        flags.refuse_shell_flags(words, source)
        flags.host_part(words)
        return words

    def variable(name: str) -> flags.Flags:
        return nvcc_flags(environ.get(name, ""), name)

    given = nvcc_flags(options.flags.value, options.flags.source) if options.flags else ()
    prepend, cudaflags, append = variable("NVCC_PREPEND_FLAGS"), variable("CUDAFLAGS"), variable("NVCC_APPEND_FLAGS")
    arch_choices = [
        options.arch,
        options.flags and SourcedValue(flags.arch_words(given), options.flags.source),
        *(SourcedValue(environ.get(name, ""), name) for name in ARCH_VARIABLES),
        SourcedValue(flags.arch_words(prepend + cudaflags + append), "nvcc flags in the environment"),
    ]
    # CUDAARCHS=OFF tells CMake to pass no architecture at all.
    arch = options.arch or next((c for c in arch_choices if c and c.value.strip().lower() not in ("", "off")), None)
    try:
        arch_list = archs.parse_list(arch.value) if arch else ()
    except UsageError as error:
        raise UsageError(f"{arch.source if arch else ''}: {error}") from error
    standards = flags.values(prepend + cudaflags + given + append, flags.STD)
    std = options.std.value if options.std else standards[-1] if standards else None
    return Request(
        archs=arch_list,
        archs_from=arch.source if arch else "",
        std=None if std is None else parse_std(std),
        flags=given,
        cudaflags=cudaflags,
        nvcc_prepend=prepend,
        nvcc_append=append,
        cxxflags=flags.split(environ.get("CXXFLAGS", ""), "CXXFLAGS"),
    )
