"""Splitting users' text into words, and keeping from nvcc's shell what it would execute."""

import os
import re
import shlex

from gpudoctor.model.errors import UsageError
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.option_tables import NVCC_PASTED


def split(text: str, source: str) -> Flags:
    """The words of `text` as a shell reads them. `source` names it in an error."""
    try:
        if "\0" in text:
            raise ValueError("a NUL character")
        return tuple(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"cannot split {source} into flags: {error}") from error


def is_plain(word: str) -> bool:
    """Whether a word survives NVCC_APPEND_FLAGS and make's variables, which have no quoting."""
    return re.fullmatch(r"[\w@%+=:,./-]+", word) is not None


def refuse_shell_flags(call: CompilerCall, source: str) -> None:
    """Raise UsageError for flags that nvcc would run as code, since it runs its steps through a shell."""
    for option in call.own_options():
        text = " ".join(option.words)
        # -D values and paths are put in double quotes, and only -D has its own quotes escaped.
        quoted = option.name == "-D" or (option.name not in NVCC_PASTED and '"' not in text)
        if re.search(r"\$\(|`|\n|\\\"", text) or (not quoted and re.search(r"[;&|<>]", text)):
            raise UsageError(f"{source} holds {text!r}, which nvcc would run as shell code; put it in a header")
        if option.name == "-Xcompiler" and option.inner is None and not option.incomplete:
            raise UsageError(f"cannot split {source} into flags: {text!r} has an unclosed quotation mark")


def is_safe_folder(folder: str) -> bool:
    """Whether the name stays text inside the double quotes that nvcc puts around it."""
    return re.search(r'[$`"\\\n]', folder) is None


def refuse_shell_path(path: str, role: str) -> None:
    """Raise UsageError for a path that nvcc's shell would not take as text."""
    folder, name = os.path.split(path)
    if not re.fullmatch(r"[A-Za-z0-9_.+-]*", name):
        problem = "its file name has characters outside A-Z a-z 0-9 _ . + -"
    elif not is_safe_folder(folder):
        problem = "its folder holds $, a backtick, a backslash or a double quote"
    else:
        return
    raise UsageError(f"cannot use {role} {path!r}: {problem}, and nvcc passes paths through a shell; rename it")
