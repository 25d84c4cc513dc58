"""Compiler flags: splitting, quoting, and moving them between nvcc and the host compiler."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence

from gpudoctor.model.errors import UsageError

Flags = tuple[str, ...]

CCBIN = ("-ccbin", "--compiler-bindir")
XCOMPILER = ("-Xcompiler", "--compiler-options")
STD = ("-std", "--std")
ARCH = ("-arch", "--gpu-architecture")
CODE = ("-code", "--gpu-code")
GENCODE = ("-gencode", "--generate-code")
OPTIMISED = re.compile(r"-O([1-9sz]|fast)")
# nvcc pastes the values of these into a shell command without quoting them.
_FORWARDED = (
    *XCOMPILER,
    *("-Xlinker", "--linker-options", "-Xptxas", "--ptxas-options", "-Xnvlink", "--nvlink-options"),
    *("-Xcicc", "-Xcudafe", "-Xfatbin", "-Xarchive", "--archive-options"),
)
_TAKES_A_VALUE = {
    *(*CCBIN, *STD, *ARCH, *CODE, *GENCODE, *_FORWARDED),
    *("-I", "-D", "-U", "-L", "-l", "-isystem", "-include", "-iquote", "-idirafter", "--sysroot", "--param", "-x"),
    *("--include-path", "--system-include", "--pre-include", "--define-macro", "--undefine-macro", "--library"),
    *("--library-path", "-ftz", "--ftz", "-fmad", "--fmad", "-prec-div", "--prec-div", "-prec-sqrt", "--prec-sqrt"),
    *("-maxrregcount", "--maxrregcount", "-rdc", "--relocatable-device-code", "-cudart", "--cudart", "-t", "--threads"),
    *("--default-stream", "-default-stream", "-diag-suppress", "--diag-suppress", "--optimize", "-Xclang", "-mllvm"),
}


def split(text: str, source: str) -> Flags:
    try:
        if "\0" in text:
            raise ValueError("a NUL character")
        return tuple(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"cannot split {source} into flags: {error}") from error


def options(flags: Sequence[str]) -> list[Flags]:
    """Group each flag with the value that follows it."""
    grouped: list[Flags] = []
    remaining = iter(flags)
    for flag in remaining:
        value = next(remaining, None) if flag in _TAKES_A_VALUE else None
        grouped.append((flag,) if value is None else (flag, value))
    return grouped


def flatten(grouped: Iterable[Flags]) -> Flags:
    return tuple(flag for option in grouped for flag in option)


def name_of(option: Flags) -> str:
    return option[0].partition("=")[0]


def value_of(option: Flags) -> str:
    return option[1] if len(option) == 2 else option[0].partition("=")[2]


def values(flags: Sequence[str], names: Sequence[str]) -> list[str]:
    return [value_of(option) for option in options(flags) if name_of(option) in names]


def without(flags: Sequence[str], names: Sequence[str]) -> Flags:
    return flatten(option for option in options(flags) if name_of(option) not in names)


def append_once(flags: Sequence[str], extra: Sequence[str]) -> Flags:
    """`extra` goes last, where it wins, and leaves no earlier copy of itself."""
    added = list(dict.fromkeys(options(extra)))
    return flatten([*(option for option in options(flags) if option not in added), *added])


def host_part(nvcc_flags: Sequence[str]) -> Flags:
    """The flags that nvcc hands to the host compiler through -Xcompiler."""
    return tuple(
        flag
        for value in values(nvcc_flags, XCOMPILER)
        for flag in split(re.sub(r"(?<!\\),", " ", value).replace("\\,", ","), "an -Xcompiler value")
    )


def behind_xcompiler(host_flags: Iterable[str]) -> Flags:
    return flatten(("-Xcompiler", shlex.quote(flag).replace(",", "\\,")) for flag in host_flags)


def arch_words(nvcc_flags: Sequence[str]) -> str:
    """The architectures that -arch, -code and -gencode ask for, as a list for `archs.parse_list`."""
    codes = values(nvcc_flags, CODE) + [value.partition("code=")[2] for value in values(nvcc_flags, GENCODE)]
    targets = re.findall(r"(sm|compute|lto)_(\w+)", " ".join(codes))
    words = [f"{name}-{'virtual' if kind == 'compute' else 'real'}" for kind, name in targets]
    return " ".join(words + ([] if values(nvcc_flags, CODE) else values(nvcc_flags, ARCH)[-1:]))


def is_plain(word: str) -> bool:
    """Whether a word survives NVCC_APPEND_FLAGS and make's variables, which have no quoting."""
    return re.fullmatch(r"[\w@%+=:,./-]+", word) is not None


def refuse_shell_flags(nvcc_flags: Sequence[str], source: str) -> None:
    """nvcc runs its steps through a shell, which would execute these characters."""
    for option in options(nvcc_flags):
        text = " ".join(option)
        # -D values and paths are put in double quotes, and only -D has its own quotes escaped.
        quoted = text.startswith("-D") or (name_of(option) not in _FORWARDED and '"' not in text)
        if re.search(r"\$\(|`|\n|\\\"", text) or (not quoted and re.search(r"[;&|<>]", text)):
            raise UsageError(f"{source} holds {text!r}, which nvcc would run as shell code; put it in a header")


def is_safe_folder(folder: str) -> bool:
    return re.search(r'[$`"\\\n]', folder) is None


def refuse_shell_path(path: str, role: str) -> None:
    folder, name = os.path.split(path)
    if not re.fullmatch(r"[A-Za-z0-9_.+-]*", name):
        problem = "its file name has characters outside A-Z a-z 0-9 _ . + -"
    elif not is_safe_folder(folder):
        problem = "its folder holds $, a backtick, a backslash or a double quote"
    else:
        return
    raise UsageError(f"cannot use {role} {path!r}: {problem}, and nvcc passes paths through a shell; rename it")
