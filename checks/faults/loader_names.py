"""From a library, symbol or version that the loader lacks to the rule for it. `inspect` and `explain` share this."""

import re

from gpudoctor.checks import catalogue, frameworks
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING

DRIVER_MISSING, TORCH_MISMATCH = "driver-missing", "extension-torch-mismatch"
# The two spellings of std::string in a mangled name.
_NEW_STRING, _OLD_STRING = r"St7__cxx11|B5cxx11", r"(?<![a-z_])R?K?Ss(?![a-z])|(?<=[A-Z_a-z])RKSs"
_LIBSTDCXX_SYMBOL = r"_Z(T[VIST])?N?K?St|__cxa_"


def rule_for_library(name: str) -> str:
    """For a library that is not found, by its file's name."""
    entry, stem = catalogue.with_file_name(name), catalogue.stem_of_file(name)
    if frameworks.is_torch_library(name):
        return TORCH_MISMATCH
    if stem in catalogue.DRIVER_LIBRARIES or (entry and entry.is_stub):
        return DRIVER_MISSING
    if stem == "nvrtc-builtins":
        return "nvrtc-builtins-missing"
    if entry and entry.id in ("cudart", "nvrtc"):
        return f"{entry.id}-missing"
    return "cuda-library-missing" if catalogue.is_nvidias(name) else DEPENDENCY_MISSING


def rule_for_symbol(name: str) -> str | None:
    """For a symbol that nothing defines; None if its name does not say whose it is."""
    if frameworks.is_torch_symbol(name):
        return TORCH_MISMATCH
    if entry := catalogue.with_symbol(name):
        if entry.is_stub:
            return "driver-too-old"
        # The kernels' own registration, which only a device link defines, looks like the runtime's.
        if name.startswith("__cudaRegisterLinkedBinary"):
            return None
        return "nvjitlink-too-old" if entry.id == "nvjitlink" else "cuda-library-version-mismatch"
    return "libstdcxx-too-old" if re.match(_LIBSTDCXX_SYMBOL, name) else None


def rule_for_version(version: str, library: str) -> str:
    """For a version of symbols, such as GLIBC_2.38, that a library's file lacks."""
    if version.startswith("GLIBC_"):
        return "glibc-too-old"
    if version.startswith(("GLIBCXX_", "CXXABI_", "GCC_")):
        return "libstdcxx-too-old"
    return "cuda-library-version-mismatch" if catalogue.with_file_name(library) else DEPENDENCY_MISSING


def has_cxx11_string(symbol: str) -> bool | None:
    """Which std::string a symbol takes; None if it takes none."""
    if re.search(_NEW_STRING, symbol):
        return True
    return False if re.search(_OLD_STRING, symbol) else None
