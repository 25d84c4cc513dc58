"""Errors have few shapes. These take the name out of each; the catalogue knows what the name means."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from gpudoctor.logs.harmless import is_harmless
from gpudoctor.logs.phrases import squeeze
from gpudoctor.model.text import printable, shorten

# A mention is a word of a project's own error message, which means something only if the catalogue has it.
BuildKind = Literal["header", "library", "program", "package", "module", "cmake-target", "symbol", "mention"]
# What a program lacks when it runs. It may go on without a tried library. An extension is a module that may be a
# compiled one, and a status is the number of one of CUDA's errors.
LoadKind = Literal["shared-library", "tried-library", "loaded-symbol", "extension", "windows-extension", "status"]
# A finding is the id of a rule, where gpudoctor itself stopped the build.
Kind = BuildKind | LoadKind | Literal["finding"]


class Shape(NamedTuple):
    """A form of error. The pattern's group is the name."""

    kind: Kind
    # Squeezed text that any match contains.
    literal: bytes
    pattern: str


_Q = "['\"`‘’“”«»]"
_OWN_ERROR = r"(?:CMake Error at [^\n]*\(message\):\s|: \*\*\* |ERROR: Problem encountered: |RuntimeError: |ERROR: )"
_CMAKE = r"CMake Error at [^\n]*\n\s*"
_FILE = r"(?<![\w.+-])([\w+-][\w.+-]{0,80}\.(?:so(?:\.[0-9]+)*|dll))"
_PATH = rf"{_Q}?(?:[^\n'\"]{{0,300}}[/\\])?{_FILE}"
SHAPES = (
    *(Shape("finding", end, r"\berror\[([a-z0-9-]+)\]: ") for end in (b"notusable", b"isrefusedby", b"willnotrun")),
    Shape("header", b"fatalerror", r"fatal error: ([\w./+-]+) ?[:：] ?No such file"),
    # In other languages, only the form is the same.
    Shape(
        "header",
        b"include",
        r"(?m):[0-9]+: [^\n:]{3,24}[:：] ?([\w./+-]+\.(?:h|hpp|cuh)) ?[:：][^\n]*\n[^\n]*# *include",
    ),
    Shape("header", b"fatalerror", rf"fatal error: {_Q}([\w./+-]+){_Q} file not found"),
    Shape("header", b"cannotopensource", r'cannot open source file "([\w./+-]+)"'),
    Shape("header", b"errorc1083", rf"error C1083: [^\n'\"]{{0,60}}{_Q}([\w./+-]+){_Q}"),
    Shape("header", b"mesonbuild", rf"ERROR: C(?:\+\+)? header {_Q}([\w./+-]+){_Q} not (?:found|usable)"),
    # CMake passes on a target that it lacks as -lCUDA::cublas, having said so itself.
    Shape("library", b"cannotfindl", r"cannot find -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"unabletofindlibrary", r"unable to find library -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"librarynotfound", r"library not found:? -l:?([\w.+-]+)(?![\w.+-]|::)"),
    Shape("library", b"errorlnk1", rf"error LNK1(?:104|181): [^\n'\"]{{0,60}}{_Q}(?:[^\n'\"]*\\)?([\w+-]+)\.lib"),
    Shape("library", b"noruletomaketarget", rf"No rule to make target {_Q}/[^\n'`]*/lib([\w+-]+)\.(?:so|a)\b"),
    Shape("library", b"mesonbuild", rf"ERROR: (?:C\+\+|C|Cuda) (?:shared or static )?library {_Q}([\w.+-]+){_Q} not f"),
    Shape("library", b"mesonbuild", r"ERROR: [^\n]{0,200}?Couldn't find requested CUDA module '(\w+)'"),
    Shape("library", b"linkedbytarget", r"\bCUDA_(\w+)_LIBRARY(?: \(ADVANCED\))?\s+linked by target"),
    Shape(
        "cmake-target",
        b"thetargetwasnot",
        r'links\s+to(?::|\s+target)\s+"?(\w+::\w+)"?\s+but\s+the\s+target\s+was\s+not\s+found',
    ),
    Shape("package", b"cmakeerror", rf"{_CMAKE}Could NOT find (\w+)"),
    Shape("package", b"cmakeerror", rf'{_CMAKE}By not providing "Find(\w+)\.cmake"'),
    Shape("package", b"cmakeerror", rf'{_CMAKE}Could not find a package configuration file provided by\s+"(\w+)"'),
    Shape("package", b"cmakeerror", rf"{_CMAKE}Could not find (\w+?)(?:_LIBRARY|_LIB|_INCLUDE_DIR)? using the follow"),
    Shape(
        "package",
        b"cmakeerror",
        r"(?m)^\s*([A-Za-z0-9]+)_(?:LIBRARY|LIBRARIES|LIB|INCLUDE_DIR)(?: \(ADVANCED\))?\s+(?:linked by|used as)",
    ),
    Shape("package", b"mesonbuild", rf"ERROR: Dependency {_Q}([\w.+-]+){_Q} not found"),
    Shape("package", b"mesonbuild", r"ERROR: Dependency lookup for ([\w.+-]+) with method"),
    Shape("program", b"mesonbuild", rf"ERROR: Program {_Q}([\w.+-]+){_Q} not found"),
    Shape("program", b"nosuchfileordirectory", rf"No such file or directory: {_Q}(cmake|ninja|make|swig|cargo){_Q}"),
    Shape("program", b"notfound", r"\b(cmake|ninja|swig|cargo): (?:command )?not found"),
    Shape("module", b"nomodulenamed", rf"ModuleNotFoundError: No module named {_Q}(\w+)"),
    # Markdown takes the opening quotation mark for its own.
    Shape("symbol", b"undefinedreference", rf"undefined reference to {_Q}?(\w+)"),
    Shape("symbol", b"rfrenceindfinie", rf"référence indéfinie vers {_Q}\s*(\w+)"),
    Shape("symbol", b"nichtdefinierterverweis", rf"Nicht definierter Verweis auf {_Q}(\w+)"),
    Shape("symbol", b"unresolvedexternal", r"error LNK20(?:01|19): unresolved external symbol (\w+)"),
    *(
        Shape("mention", f"{verb}{act}".replace(" ", "").replace("'", "").encode(), pattern)
        for verb in ("could not", "couldn't", "cannot", "unable to", "failed to")
        for act in ("find", "locate")
        for pattern in [rf"(?i){_OWN_ERROR}\s*{verb} {act} (?:the )?(\w+)"]
    ),
    Shape("mention", b"notfound", rf"(?i){_OWN_ERROR}\s*(\w+)(?: library| headers?)? (?:was |is )?not found"),
    Shape("mention", b"notbefound", rf"(?i){_OWN_ERROR}\s*(\w+)(?: library| headers?)? could not be found"),
    Shape("shared-library", b"cannotopenshared", rf"{_FILE}: cannot open shared object"),
    Shape("shared-library", b"unabletoloadanyof", rf"Unable to load any of \{{{_FILE}"),
    Shape("shared-library", b"couldnotloadlibrary", rf"Could not load library {_FILE}(?![\w.]* Error: )"),
    Shape("shared-library", b"couldnotlocate", rf"Could not locate {_FILE}"),
    Shape("shared-library", b"isnotfoundor", rf"Library {_FILE} is not found or"),
    Shape("shared-library", b"notfoundtryusingrpath", rf"warning: {_FILE}, needed by \S+, not found"),
    Shape("shared-library", b"couldnotfindmodule", rf"Could not find module {_PATH}"),
    Shape("shared-library", b"couldnotfind", rf"(?:Error|Exception): Could not find:? {_PATH}"),
    Shape("shared-library", b"oroneofitsdependencies", rf"Error loading {_PATH}{_Q} or one of its"),
    Shape("shared-library", b"whichismissing", rf"depends on {_Q}{_FILE}{_Q} which is missing"),
    Shape("shared-library", b"dllwasnotfound", rf"because {_FILE} was not found"),
    Shape("shared-library", b"notfoundinthesystempath", r"(lib\w+\.so)\S* not found in the system path"),
    Shape("shared-library", b"failurefinding", rf"Failure finding {_Q}(\w+(?:\.so|\*?\.dll))"),
    Shape("shared-library", b"thirdpartydynamiclibrary", rf"third-party dynamic library \({_FILE}"),
    *(
        Shape("tried-library", verb.replace(" ", "").encode(), rf"(?i){verb} (?:dynamic |shared )?(?:library )?{_PATH}")
        for verb in (
            "could not load",
            "could not open",
            "could not dlopen",
            "failed to load",
            "unable to load",
            "cannot load",
        )
    ),
    Shape("tried-library", b"notfound", rf"{_FILE}{_Q}? (?:lib |library |was |is )?not found"),
    Shape("loaded-symbol", b"symbolnotfound", r"Symbol not found: _(\w+)"),
    Shape("loaded-symbol", b"undefinedsymbol", r"(?:\.so[.0-9]*|lookup error: \S+): undefined symbol: (\w+)"),
    Shape("loaded-symbol", b"notdefinedinfile", r"symbol (\w+),? version \S+ not defined in file"),
    Shape("loaded-symbol", b"couldnotloadsymbol", r"Could not load symbol (\w+)"),
    Shape("extension", b"nomodulenamed", rf"(?i)Error(?::|\({_Q}) ?No module named {_Q}?([\w.]+)"),
    Shape("extension", b"cannotimportname", rf"ImportError: cannot import name {_Q}(?!_[a-z]+_)(\w+)"),
    Shape("extension", b"nameerrorname", rf"NameError: name {_Q}(?!_[a-z])(\w+){_Q} is not defined"),
    Shape("windows-extension", b"dllloadfailed", r"DLL load failed while importing (\w+)"),
    Shape("windows-extension", b"couldnotfindmodule", r"Could not find module [^\n]{0,300}\\(\w+)\.pyd"),
    Shape("status", b"cudaerror", r"(?i)\bcuda error(?: code)?(?: ?[:=(#] ?| )([0-9]{2,3})\b"),
    Shape("status", b"cudaruntimeerror", r"(?i)\bcuda runtime error \(?([0-9]{2,3})\b"),
    Shape("status", b"cudafailure", r"(?i)\bcuda failure:? ([0-9]{2,3})\b"),
    Shape("status", b"cudasuccess", r"== cudaSuccess \(([0-9]{2,3}) vs"),
    Shape("status", b"cudagetdevicecount", r"cudaGetDeviceCount\S* (?:returned|failed)\D{0,20}([0-9]{2,3})\b"),
    Shape("status", b"cuinit", r"cuInit\S* (?:returned|failed|err)\D{0,20}([0-9]{2,3})\b"),
    Shape("status", b"errorwhilecallingcuda", r"Error while calling cuda[^\n]{0,400} code: ([0-9]{2,3}), reason"),
)
# Squeezed text, one of which stands in any diagnostic that has a name worth looking up.
DIAGNOSTIC_LITERALS = (
    *(b"hasnomember", b"isundefined", b"isnotatemplate", b"notdeclared", b"undeclared", b"notamember", b"argumentsin"),
    *(b"toofewarguments", b"nosuitableconstructor", b"isincompatiblewith", b"couldnotconvert", b"doesnotnameat"),
    *(b"toomanyarguments", b"identifiernotfound", b"implicitdeclaration", b"cannotconvert", b"invalidconversion"),
)
# gcc and clang write file:line:column; nvcc's front end and MSVC write file(line).
_DIAGNOSTIC = (
    r"(?m)^ *(?P<file>(?:[A-Za-z]:(?=[/\\]))?[^\s:(][^\n:(]*)"
    r"(?:\((?P<edg>[0-9]+)(?:,[0-9]+)?\)|:(?P<gcc>[0-9]+)(?::[0-9]+)?): (?:\w+ )?error\b(?: C[0-9]+)?"
)
_MOST_FOLLOWING_LINES = 2
_MOST_BEFORE = 150


class MissingName(NamedTuple):
    """A name that a tool did not find, and the line in which it says so."""

    kind: Kind
    name: str
    line: str
    position: int


class Diagnostic(NamedTuple):
    """A compiler's error at a place in a source."""

    file: str
    line: int
    message: str
    # The source line that the compiler shows beneath it.
    excerpt: str
    position: int


def missing_names(output: str, shapes: Iterable[Shape] | None = None) -> list[MissingName]:
    """Each name that the output says is missing, once. `shapes` are those that are worth searching for."""
    if shapes is None:
        squeezed = squeeze(output.encode(errors="replace"))
        shapes = (shape for shape in SHAPES if shape.literal in squeezed)
    found: dict[tuple[Kind, str], MissingName] = {}
    for kind, _, pattern in shapes:
        for match in re.finditer(pattern, output):
            start = max(output.rfind("\n", 0, match.start()) + 1, match.start() - _MOST_BEFORE)
            text = output[start : match.end()] + output[match.end() : match.end() + 200].partition("\n")[0]
            if (kind, match[1]) not in found and (kind == "tried-library" or not is_harmless(text)):
                line = shorten(" ".join(printable(text).split()))
                found[kind, match[1]] = MissingName(kind, match[1], line, match.start())
    return sorted(found.values(), key=lambda missing: missing.position)


def diagnostics(output: str) -> Iterator[Diagnostic]:
    """The errors that name a file and a line."""
    for match in re.finditer(_DIAGNOSTIC, output):
        message, *following = output[match.end() : match.end() + 2000].split("\n")[: 1 + _MOST_FOLLOWING_LINES]
        excerpt = " ".join(line for line in following if line.startswith(" "))
        line = int(match["edg"] or match["gcc"])
        yield Diagnostic(match["file"], line, message.lstrip(": "), excerpt, match.start())
