"""The host compiler that nvcc will really use, identified by its predefined macros."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpudoctor.checks import FOLDER
from gpudoctor.model.facts import Host, Origin, Request, Selector, Toolkit
from gpudoctor.model.options import SourcedValue
from gpudoctor.probe.failure import failure
from gpudoctor.probe.find_compilers import compilers_on_path
from gpudoctor.probe.fingerprint import fingerprint
from gpudoctor.probe.request import compiler_in
from gpudoctor.probe.toolkit import DryRun
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import words_of
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import refuse_shell_path
from gpudoctor.toolchain.requested import nvcc_flags
from gpudoctor.toolchain.versions import numbers

_DEFAULT = "nvcc's default"
# These decide which headers the compiler finds.
_HEADER_OPTIONS = ("--sysroot", "-isystem", "-I", "-idirafter", "-stdlib", "--gcc-toolchain", "--gcc-install-dir", "-B")


def asked_for(named: SourcedValue | None, request: Request, workspace: Workspace) -> list[SourcedValue]:
    """Every choice of host compiler that reaches nvcc's command line. The last one wins."""

    def ccbin(words: Sequence[str], source: str, origin: Origin = "environment") -> SourcedValue | None:
        compiler = CompilerCall.of_flags("nvcc", words, request.response_files.get).last("-ccbin")
        return SourcedValue(compiler, f"-ccbin in {source}", origin) if compiler else None

    variable = workspace.environ.get("CUDAHOSTCXX", "").strip()
    choices = [
        ccbin(request.nvcc_prepend, "NVCC_PREPEND_FLAGS"),
        ccbin(request.nvcc_arguments, "CUDACXX"),
        ccbin(request.cudaflags, "CUDAFLAGS"),
        SourcedValue(variable, "CUDAHOSTCXX", "environment") if variable else None,
        ccbin(request.flags, "--flags"),
        named,
        ccbin(request.nvcc_append, "NVCC_APPEND_FLAGS", "imposed"),
    ]
    resolved = [replace(choice, value=_locate(choice.value, workspace)) for choice in choices if choice]
    winner = resolved[-1] if resolved else SourcedValue(workspace.environ.get("NVCC_CCBIN", ""), "NVCC_CCBIN")
    refuse_shell_path(_locate(winner.value, workspace), f"the host compiler from {winner.source}")
    return resolved


def probe_host(choices: Sequence[SourcedValue], request: Request, dry_run: DryRun, workspace: Workspace) -> Host:
    """The compiler that wins, with where the other choices, CXX and CC lead."""
    chosen = choices[-1] if choices else _default(dry_run, workspace)
    # nvcc has the last word, as a wrapper around it may add a -ccbin of its own.
    used = dry_run.host and workspace.which(dry_run.host, dry_run.variables.get("PATH"))
    if used and os.path.realpath(used) != os.path.realpath(chosen.value):
        chosen = SourcedValue(used, "nvcc itself", "imposed") if choices else SourcedValue(used, _DEFAULT, "default")
    host = identify(chosen, request, workspace)
    if host.state != "ok":
        return host
    selectors = [_selector(choice, choice.value, host, workspace) for choice in choices if choice != chosen]
    # torch gives CC to nvcc as its host compiler.
    for variable in ("CXX", "CC"):
        if call := compiler_in(variable, workspace):
            choice = SourcedValue(workspace.environ[variable].strip(), variable, "environment")
            selectors.append(_selector(choice, call.program, host, workspace))
    return replace(host, selectors=tuple(selectors))


def identify(compiler: SourcedValue, request: Request, workspace: Workspace) -> Host:
    """What a compiler is, by its own macros, and whether it has a C++ driver beside it."""
    host = Host(path=compiler.value, found_by=compiler.source, origin=compiler.origin)
    if not workspace.which(host.path):
        return replace(host, state="absent", detail=f"'{host.path}' ({compiler.source}) is not a program that exists")
    passed_on = nvcc_flags(request).passed_to_host.own_options()
    header_flags = words_of(option for option in passed_on if option.name in _HEADER_OPTIONS)
    folder, name = os.path.split(host.path)
    sibling = os.path.join(folder, re.sub(r"(?<![a-z])(?:(g)cc|(c)c|(clang))(?![a-z+])", r"\1\2\3++", name))
    drivers = dict.fromkeys(filter(workspace.which, (host.path, sibling)))
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda path: _ask([path, *header_flags], host, workspace), drivers))
    host, twin = answers[0], answers[-1]
    if host.state != "ok" or sibling not in drivers:
        return host
    if twin.name != host.name:
        return host
    return replace(host, cxx=sibling, fingerprint=host.fingerprint + twin.fingerprint)


def other_compilers(current: Host, toolkit: Toolkit | None, request: Request, workspace: Workspace) -> list[Host]:
    """Working compilers on PATH that differ from `current` and that the toolkit admits, likeliest cure first."""
    own = {os.path.realpath(path) for path in (current.path, current.cxx)}
    found: dict[tuple[str, str], Host] = {}
    for path in compilers_on_path(workspace):
        if os.path.realpath(path) not in own:
            host = identify(SourcedValue(path, "--fix"), request, workspace)
            found.setdefault((host.name, host.libstdcxx), host)
    found.pop((current.name, current.libstdcxx), None)
    ceilings = {"gcc": toolkit.max_gcc, "clang": toolkit.max_clang} if toolkit else {}
    working = [host for host in found.values() if host.state == "ok"]
    admitted = [host for host in working if numbers(host.version)[0] <= (ceilings.get(host.family) or 999)]
    return sorted(admitted, key=lambda host: (host.family == current.family, numbers(host.version)), reverse=True)


def _default(dry_run: DryRun, workspace: Workspace) -> SourcedValue:
    """nvcc runs `gcc`, not `g++`. It reads NVCC_CCBIN from 12.6 on, which its dry run then shows."""
    ccbin = _locate(workspace.environ.get("NVCC_CCBIN", ""), workspace)
    if ccbin and (not dry_run.host or _locate(dry_run.host, workspace) == ccbin):
        return SourcedValue(ccbin, "NVCC_CCBIN", "environment")
    names = ("gcc",) if dry_run.variables else ("gcc", "g++", "c++", "clang++")
    paths = (workspace.which(name, dry_run.variables.get("PATH")) for name in names)
    return SourcedValue(next(filter(None, paths), "gcc"), _DEFAULT, "default")


def _locate(compiler: str, workspace: Workspace) -> str:
    if os.path.isdir(compiler):
        compiler = os.path.join(compiler, "gcc")
    return workspace.which(compiler) or compiler


def _selector(choice: SourcedValue, compiler: str, host: Host, workspace: Workspace) -> Selector:
    program = workspace.which(compiler)
    if program and os.path.realpath(program) in map(os.path.realpath, (host.path, host.cxx)):
        version = host.name
    else:
        version = _ask([program], Host(), workspace).name if program else ""
    return Selector(choice.source, choice.value, version, choice.origin)


def _ask(command: list[str], host: Host, workspace: Workspace) -> Host:
    result = workspace.run([*command, "-v", "-E", "-P", "-x", "c++", str(FOLDER / "trials" / "identify.cpp")])
    answers = dict(re.findall(r'(?m)^"gpudoctor (\w+)"(.*)$', result.output))
    family = next((name for name in ("clang", "gcc") if name in answers), "")
    if not (result.ok and family and numbers(answers[family])):
        state, detail = failure(command[0], result)
        return replace(host, state=state, detail=detail)

    def version(name: str) -> str:
        return ".".join(map(str, numbers(answers.get(name, ""))[:3]))

    # -v names the programs behind any wrapper, the flags it added, and the include folders.
    searched = result.output.partition("search starts here:")[2].partition("End of search list")[0].splitlines()
    verbose = [line for line in result.output.splitlines() if "identify.cpp" in line or line.startswith("COLLECT_GCC")]
    programs = re.findall(r'(?m)^(?:COLLECT_GCC=| "?)(/[^"\n]+?)(?:"? -|(?<=[c+0-9])$)', result.output)
    programs = [path for path in programs if os.path.isfile(path)]
    helper_path = "".join(re.findall(r"(?m)^COMPILER_PATH=(.*)$", result.output)[:1])
    helpers = (workspace.which(name, helper_path) or workspace.which(name) for name in ("as", "ld"))
    # A library that appears in one of these folders can shadow the one that was linked.
    library_path = "".join(re.findall(r"(?m)^LIBRARY_PATH=(.*)$", result.output)[:1]).split(":")
    watched = [command[0], *programs, *filter(None, helpers), *filter(None, library_path)]
    said = [re.sub(r"-f(debug|coverage)-compilation-dir=\S+", "", line) for line in verbose + searched]
    return replace(
        host,
        state="ok",
        family=family,
        version=version(family),
        libstdcxx=version("libstdcxx"),
        glibc=version("glibc"),
        include_path=tuple(os.path.normpath(line.strip()) for line in searched if line.startswith(" ")),
        library_path=tuple(dict.fromkeys(os.path.normpath(folder) for folder in library_path if folder)),
        fingerprint=fingerprint(workspace, [*said, *answers.values()], watched),
    )
