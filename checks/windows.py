"""All that is special about a log from Windows, besides the messages of the rules. gpudoctor does not run there."""

import re
from dataclasses import replace

from gpudoctor.model.log import QUOTE, Shape
from gpudoctor.model.report import Remedy

SIGNS = r"\b[A-Za-z]:[\\/]+\w|\.(?:dll|exe|vcxproj)\b|WinError|DLL load|\\site-packages\\"
REDISTRIBUTABLE = "install Microsoft's Visual C++ Redistributable, and then the package again"
_OTHER_STEMS = {"nvcuda": "cuda", "nvml": "nvidia-ml"}
_DLL_NAME = r"[\w+-][\w.+-]{0,80}\.dll"
_DLL = rf"(?<![\w.+-])({_DLL_NAME})"
# A path may be cut short with dots.
_PATH = rf"{QUOTE}?(?:[^\n'\"]{{0,300}}[/\\]|\.\.\.)?({_DLL_NAME})"

SHAPES = (
    Shape("header", b"errorc1083", rf"error C1083: [^\n'\"]{{0,60}}{QUOTE}([\w./+-]+){QUOTE}"),
    Shape("library", b"errorlnk1", rf"error LNK1(?:104|181): [^\n'\"]{{0,60}}{QUOTE}(?:[^\n'\"]*\\)?([\w+-]+)\.lib"),
    Shape("symbol", b"unresolvedexternal", r"error LNK20(?:01|19): unresolved external symbol (\w+)"),
    Shape("shared-library", b"couldnotfindmodule", rf"Could not find module {_PATH}"),
    Shape("shared-library", b"whichismissing", rf"depends on {QUOTE}{_DLL}{QUOTE} which is missing"),
    Shape("shared-library", b"dllwasnotfound", rf"because {_DLL} was not found"),
    Shape("unloadable-library", b"oroneofitsdependencies", rf"Error loading {_PATH}{QUOTE} or one of its"),
    Shape("unloadable-extension", b"dllloadfailed", r"DLL load failed while importing (\w+)"),
    Shape("unloadable-extension", b"couldnotfindmodule", r"Could not find module [^\n]{0,300}\\(\w+)\.pyd"),
)


def linux_name(name: str) -> str:
    """libcudart.so.11 for cudart64_110.dll, which has the minor version too. Any other name stays as it is."""
    match = re.fullmatch(r"(?:lib)?(.+?)(?:64)?(?:_([0-9]{1,2})[0-9]*(?:_[0-9]+)*)?\.(?i:dll)", name)
    if not match:
        return name
    return f"lib{_OTHER_STEMS.get(match[1].lower(), match[1])}.so" + (f".{match[2]}" if match[2] else "")


def in_its_terms(remedy: Remedy) -> Remedy:
    """A remedy that was written for Linux."""
    return replace(remedy, text=remedy.text.replace("LD_LIBRARY_PATH", "PATH"))
