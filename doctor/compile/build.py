"""Compiling one source under a plan. The cache holds what was built, never how it ran."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gpudoctor.model.facts import Facts
from gpudoctor.model.results import Plan
from gpudoctor.system.process import Result, cores, no_forks
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import flags
from gpudoctor.toolchain.flags import Flags
from gpudoctor.toolchain.versions import release

Product = Literal["syntax", "program", "library"]
_OUTPUT_KEPT = 20_000
# A diagnostic with a file and a line will come again; a full disk or a killed process may not.
_DIAGNOSTIC = re.compile(r"[(:][0-9]+[):].{0,12} error")
_PASSING_TROUBLE = re.compile(r"(?i)no space|killed|signal|out of memory|cannot allocate|no such file|cannot open")


class Built(NamedTuple):
    result: Result
    path: Path


def nvcc_command(plan: Plan, facts: Facts) -> Flags:
    assert plan.nvcc and plan.host_compiler
    threads = len(plan.archs) > 1 and release(facts.toolkit.version) >= (11, 2) and cores() > 1
    return (plan.nvcc, "-ccbin", plan.host_compiler, *plan.cuda_flags, *["--threads=0"] * threads)


def link_flags(plan: Plan) -> Flags:
    # A C driver, which nvcc runs by default, does not link the C++ library by itself.
    libraries = ("-lstdc++", "-lm") if plan.cxx != plan.host_compiler else ()
    return (*[f"-L{plan.library_path}"] * bool(plan.library_path), *libraries)


def build_with_nvcc(
    source: Path, product: Product, plan: Plan, facts: Facts, workspace: Workspace, extra: Sequence[str] = ()
) -> Built:
    flags.refuse_shell_path(str(source), "the source")
    ending = {
        "syntax": ("-c", "-Xcompiler", "-fsyntax-only"),
        "program": (*link_flags(plan), "-Xlinker", "--trace"),
        "library": ("-shared", "-Xcompiler", "-fPIC", *link_flags(plan), "-Xlinker", "--trace"),
    }[product]
    command = (*nvcc_command(plan, facts), "-Xcompiler", "-w", *extra, str(source), *ending)
    # nvcc learnt -MD in 10.2; without a list of headers, nothing can be cached.
    return _build(command, facts, workspace, lists_headers=release(facts.toolkit.version) >= (10, 2), nvcc=True)


def build_with_host(
    source: Path, product: Product, host_flags: Sequence[str], plan: Plan, facts: Facts, workspace: Workspace
) -> Built:
    assert plan.host_compiler
    linking = (*link_flags(plan), "-Wl,--trace")
    ending = {"syntax": ("-fsyntax-only",), "program": linking, "library": ("-shared", "-fPIC", *linking)}[product]
    command = (plan.cxx or plan.host_compiler, *host_flags, "-w", "-x", "c++", str(source), "-x", "none", *ending)
    return _build(command, facts, workspace, lists_headers=True, nvcc=False)


def _build(command: Flags, facts: Facts, workspace: Workspace, *, lists_headers: bool, nvcc: bool) -> Built:
    folder = workspace.new_folder()
    product, headers = folder / "product", folder / "headers.d"
    request = facts.request
    # Builds run in the working folder, since flags and search paths may be relative to it.
    relative = request.nvcc_flags or request.cxxflags or not all(map(os.path.isabs, facts.host.include_path))
    cwd = os.getcwd() if relative else ""
    key = ["build", command, facts.host.fingerprint, facts.toolkit.fingerprint if nvcc else "", cwd]
    if entry := workspace.cache.get(key):
        _write_program(product, entry.blob)
        return Built(Result("exited", *entry.value), product)
    started = time.time_ns()
    listing = ("-MD", "-MF", str(headers)) if lists_headers else ()
    keeping = ("--keep-dir", str(folder)) if nvcc else ()
    result = workspace.run([*command, *listing, *keeping, "-o", str(product)])
    linked, messages = _split_linker_trace(result.output, str(workspace.scratch))
    result = result._replace(output=messages[:_OUTPUT_KEPT])
    lasting = result.ok or (result.code in (1, 2) and _is_diagnostic(messages))
    if lasting and result.ended == "exited" and headers.exists():
        inputs = _inputs(_parse_dependencies(headers.read_text(errors="replace")), linked, command, facts)
        blob = product.read_bytes() if result.ok and product.exists() else b""
        outside = [path for path in inputs if not path.startswith(str(workspace.scratch))]
        workspace.cache.put(key, [result.code, result.output], outside, started, blob)
    return Built(result, product)


def _write_program(path: Path, content: bytes) -> None:
    # A child forked while the file is open for writing would make running it fail with "Text file busy".
    with no_forks:
        path.write_bytes(content)
    path.chmod(0o700)


def _is_diagnostic(output: str) -> bool:
    return bool(_DIAGNOSTIC.search(output)) and not _PASSING_TROUBLE.search(output)


def _split_linker_trace(output: str, scratch: str) -> tuple[list[str], str]:
    linked, messages = [], []
    for line in output.splitlines():
        traced = re.fullmatch(r"(?:-l\S+ \()?\(?(/[^:()]+?\.(?:[ao]|so[.0-9]*))(?:[()].*)?", line)
        if traced:
            linked.append(traced[1])
        elif not line.endswith(": mode elf_x86_64"):
            messages.append(line.replace(scratch, "$TMPDIR"))
    return linked, "\n".join(messages)


def _parse_dependencies(text: str) -> list[str]:
    """The files in a make rule. gcc escapes spaces in names; so does nvcc."""
    names = re.findall(r"(?:\\[ #]|[^\s\\])+", text.partition(":")[2])
    return [re.sub(r"\\([ #])", r"\1", name) for name in names]


def _inputs(headers: list[str], linked: list[str], command: Flags, facts: Facts) -> set[str]:
    """What was read, and the places where a new file would be found ahead of it."""
    files = {os.path.abspath(path) for path in (*headers, *linked)}
    named = [re.sub(r"^(-I|-L|-isystem=?)", "", word) for word in command[1:]]
    searched = [word for flag, word in zip(command[1:], named, strict=True) if flag != word]
    searched += flags.values(command, ("-I", "-L", "-isystem"))
    searched += [*facts.host.include_path, facts.toolkit.include, *facts.environment.get("LIBRARY_PATH", "").split(":")]
    roots = [os.path.abspath(folder) for folder in searched if folder]
    # A header that was found as ROOT/name is shadowed by any other root that gains that name.
    names = {path[len(root) :] for path in files for root in roots if path.startswith(root + "/")}
    folders = {os.path.dirname(name) for name in names}
    return files | {root + folder for root in roots for folder in folders | {"/"}}
