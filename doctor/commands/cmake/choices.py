"""What CMake chose, as gpudoctor-config.cmake wrote it down."""

import os
from pathlib import Path

from gpudoctor.plan.cmake_rules import COMPILER_IDS
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.quoting import split

_OPTIMISED_TYPES = ("release", "relwithdebinfo", "minsizerel")


def help_of_our_type(build_type: str) -> str:
    """The cache entry's help, by which a later run knows that nobody asked for the type. -D replaces it."""
    return f"gpudoctor_check() chose {build_type}"


class Choices:
    """CMake's variables. One that is not set is empty."""

    def __init__(self, folder: Path) -> None:
        self._values = {file.name: os.fsdecode(file.read_bytes()) for file in folder.iterdir()}

    def __getitem__(self, name: str) -> str:
        return self._values.get(name, "").strip()

    @property
    def is_multi_config(self) -> bool:
        """Whether the build type is chosen only when building."""
        return self["IS_MULTI_CONFIG"] == "1"

    @property
    def has_our_type(self) -> bool:
        """Whether the build type is the one that an earlier check set."""
        return self["BUILD_TYPE_HELP"] == help_of_our_type(self["CMAKE_BUILD_TYPE"])

    @property
    def build_type(self) -> str:
        """The type that the user or the project asks for; nothing if that is left open."""
        if not self.is_multi_config:
            return "" if self.has_our_type else self["CMAKE_BUILD_TYPE"]
        types = self["CMAKE_CONFIGURATION_TYPES"].split(";")
        return self["CMAKE_DEFAULT_BUILD_TYPE"] or ("" if "Debug" in types else types[0])

    @property
    def asks_for_release(self) -> bool:
        """Whether that is one of CMake's optimised types."""
        return self.build_type.lower() in _OPTIMISED_TYPES

    def is_enabled(self, language: str) -> bool:
        """Whether CMake has settled on a compiler for it."""
        return bool(self[f"CMAKE_{language}_COMPILER_ID"])

    def compiler(self, language: str) -> str:
        """Its path, without the arguments that a list may hold."""
        path = self[f"CMAKE_{language}_COMPILER"].partition(";")[0]
        return "" if path.endswith("NOTFOUND") else path

    def family(self, language: str) -> str | None:
        """gcc, clang or nvcc; None for a compiler that gpudoctor does not know."""
        families = {identifier: family for family, identifier in COMPILER_IDS.items()}
        return families.get(self[f"CMAKE_{language}_COMPILER_ID"])

    def compiler_name(self, language: str) -> str:
        """Such as "gcc 12.2.0", as `Host.name` has it."""
        family = self.family(language) or self[f"CMAKE_{language}_COMPILER_ID"]
        return f"{family} {self[f'CMAKE_{language}_COMPILER_VERSION']}"

    @property
    def uses_find_cuda(self) -> bool:
        """Whether CUDA comes through the old find_package(CUDA), and is no language."""
        return os.path.isfile(self["CUDA_NVCC_EXECUTABLE"]) and not self.is_enabled("CUDA")

    def flags(self, language: str) -> Flags:
        """Those for every source of the language, under the build type."""
        if language == "CUDA" and self.uses_find_cuda:
            return split(self["CUDA_NVCC_FLAGS"].replace(";", " "), "CUDA_NVCC_FLAGS")
        flags = split(self[f"{language}_FLAGS"], f"CMAKE_{language}_FLAGS")
        if self["CMAKE_SYSROOT"] and language != "CUDA":
            flags += (f"--sysroot={self['CMAKE_SYSROOT']}",)
        return flags

    @property
    def architectures(self) -> str:
        """CMAKE_CUDA_ARCHITECTURES; nothing if CMake is told to pass none."""
        return self["CMAKE_CUDA_ARCHITECTURES"] if _is_true(self["CMAKE_CUDA_ARCHITECTURES"]) else ""

    @property
    def cuda_standard(self) -> str:
        """The standard that nvcc will be asked for. CMake lowers one that it lacks, unless it is required."""
        wanted = self["CMAKE_CUDA_STANDARD"]
        is_known = f"cuda_std_{wanted}" in self["CMAKE_CUDA_COMPILE_FEATURES"].split(";")
        return wanted if is_known or _is_true(self["CMAKE_CUDA_STANDARD_REQUIRED"]) else ""


def _is_true(value: str) -> bool:
    return value.upper() not in ("", "0", "OFF", "NO", "FALSE", "N", "IGNORE") and not value.endswith("NOTFOUND")
