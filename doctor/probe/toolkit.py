"""nvcc and its toolkit. Limits are read from the installed files, so a new toolkit needs no change here."""

import glob
import os
import re
from dataclasses import replace
from typing import Literal, NamedTuple

from gpudoctor.model.facts import Toolkit
from gpudoctor.model.options import SourcedValue
from gpudoctor.probe.failure import failure
from gpudoctor.probe.find_compilers import compilers_on_path
from gpudoctor.probe.find_nvcc import choose_nvcc, parse_nvcc_version, selectors
from gpudoctor.probe.fingerprint import fingerprint
from gpudoctor.system.files import read_if_present
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import is_plain, refuse_shell_path
from gpudoctor.toolchain.versions import numbers

_STEPS = ("cicc", "ptxas", "cudafe++", "fatbinary", "nvlink")


class DryRun(NamedTuple):
    """What nvcc says it would do."""

    variables: dict[str, str]
    commands: list[list[str]]

    @property
    def host(self) -> str:
        """The host compiler, which is the program that preprocesses."""
        return next((command[0] for command in self.commands if "-E" in command), "")

    def folders(self, variable: str, option: str) -> list[str]:
        """The folders that one of nvcc's variables names with -I or -L."""
        flags = CompilerCall.of_flags("gcc", _words(self.variables.get(variable, "")))
        return [os.path.normpath(folder) for folder in flags.values(option)]


def probe_toolkit(named: SourcedValue | None, host: str | None, workspace: Workspace) -> tuple[Toolkit, DryRun]:
    """The toolkit of the nvcc that a build would use, and its dry run with this host compiler."""
    nothing = DryRun({}, [])
    chosen = choose_nvcc(named, workspace)
    if chosen is None:
        detail = "no nvcc in CUDACXX, on PATH, under CUDA_HOME, CUDA_PATH or /usr/local/cuda, or in NVIDIA's wheels"
        return Toolkit("absent", detail, selectors=selectors("", "", workspace)), nothing
    path = chosen.value
    toolkit = Toolkit(path=path, found_by=chosen.source)
    if not workspace.which(path):
        problem = "is not a program" if os.path.exists(path) else "does not exist"
        return replace(toolkit, state="absent", detail=f"{chosen.source} names '{path}', which {problem}"), nothing
    refuse_shell_path(path, "nvcc")
    # A dry run reads no source. If it fails, --version, the host probe or a trial says why.
    ccbin = ["-ccbin", host] if host else []
    tried = workspace.run([path, *ccbin, "--dryrun", "-c", "probe.cu"])
    dry_run = parse_dry_run(tried.output)
    if tried.ended == "exited" and not dry_run.variables:
        dry_run = _layout_with_another_host(path, workspace)
    identity = _identity(path, dry_run, workspace)
    # What nvcc says of itself can be remembered only once the dry run has shown the programs behind it.
    proof = identity if tried.ok and dry_run.commands else None
    result = workspace.run_cached(
        [path, "--version"], proof, min(workspace.timeout, 10) if tried.ended == "timeout" else None
    )
    version = parse_nvcc_version(result.output)
    if not (result.ok and version):
        state, detail = failure(path, result)
        return replace(toolkit, state=state, detail=detail), nothing
    toolkit = replace(toolkit, state="ok", version=version, fingerprint=identity)
    return _describe(toolkit, dry_run, proof, workspace), dry_run


def _layout_with_another_host(path: str, workspace: Workspace) -> DryRun:
    """nvcc tells nothing of its folders until some host compiler answers, and a remedy will need them."""
    for host in filter(is_plain, compilers_on_path(workspace)):
        tried = workspace.run([path, "-ccbin", host, "--dryrun", "-c", "probe.cu"])
        if tried.ok or "host compiler" not in tried.output:
            return DryRun(parse_dry_run(tried.output).variables, [])
    return DryRun({}, [])


def _bin_folder(path: str, dry_run: DryRun) -> str:
    return os.path.normpath(dry_run.variables.get("_HERE_") or os.path.dirname(path))


def _step(name: str, path: str, dry_run: DryRun, workspace: Workspace) -> str | None:
    folders = (dry_run.variables.get(variable, _bin_folder(path, dry_run)) for variable in ("CICC_PATH", "PATH"))
    return workspace.which(name, os.pathsep.join(folders))


def _identity(path: str, dry_run: DryRun, workspace: Workspace) -> str:
    here = _bin_folder(path, dry_run)
    programs = [path, os.path.join(here, "nvcc"), os.path.join(here, "nvcc.profile")]
    programs += filter(None, (_step(name, path, dry_run, workspace) for name in _STEPS))
    programs += glob.glob(os.path.join(glob.escape(dry_run.variables.get("NVVMIR_LIBRARY_DIR", here)), "*.bc"))
    settings = [f"{name}={value}" for name, value in dry_run.variables.items() if name != "PATH"]
    commands = [word for command in dry_run.commands for word in command if "tmpxft_" not in word]
    return fingerprint(workspace, [*settings, *commands], programs)


def _describe(toolkit: Toolkit, dry_run: DryRun, proof: str | None, workspace: Workspace) -> Toolkit:
    usage = workspace.run_cached([toolkit.path, "--help"], proof).output
    ptxas = _step("ptxas", toolkit.path, dry_run, workspace)
    root = os.path.dirname(_bin_folder(toolkit.path, dry_run))
    # Debian's nvcc names no include folder: its headers are the system's.
    folders = [*dry_run.folders("INCLUDES", "-I"), os.path.join(root, "include")]
    folders += [*glob.glob(os.path.join(glob.escape(root), "targets/*/include")), "/usr/include"]
    include = next((folder for folder in folders if os.path.exists(os.path.join(folder, "cuda_runtime.h"))), "")
    max_gcc, max_clang = parse_host_limits(read_if_present(os.path.join(include, "crt", "host_config.h")))
    archs = set(re.findall(r"'sm_([0-9]{2,3}[af]?)'", usage))
    return replace(
        toolkit,
        root=root,
        include=include,
        unsearched_lib=_unsearched_lib(root, dry_run),
        library_path=tuple(dry_run.folders("LIBRARIES", "-L")),
        installer=_installer(root),
        archs=tuple(sorted(archs, key=lambda name: (numbers(name), name))),
        standards=tuple(sorted({int(year) for year in re.findall(r"'c\+\+([0-9]{2})'", usage)})),
        max_gcc=max_gcc,
        max_clang=max_clang,
        parts=_part_versions(root, include, workspace.run_cached([ptxas, "--version"], proof).output if ptxas else ""),
        selectors=selectors(toolkit.path, toolkit.version, workspace),
    )


def parse_dry_run(output: str) -> DryRun:
    """The variables and commands that `nvcc --dryrun` prints."""
    dry_run = DryRun({}, [])
    for line in re.findall(r"(?m)^#\$ (.*)$", output):
        if assignment := re.fullmatch(r"(\w+)=(.*)", line):
            dry_run.variables[assignment[1]] = assignment[2].strip()
        elif words := _words(line):
            dry_run.commands.append(words)
    return dry_run


def parse_host_limits(header: str) -> tuple[int | None, int | None]:
    """The newest gcc and clang. The conditions count, not the messages, and the last one is the general one."""

    def ceiling(macro: str, message: str) -> int | None:
        found = re.findall(rf"#if[^\n]*?{macro}\s*(>=?)\s*([0-9]+)[^\n]*\s+#error -- unsupported {message}", header)
        return int(found[-1][1]) - (found[-1][0] == ">=") if found else None

    return ceiling("__GNUC__", "GNU version"), ceiling("__clang_major__", "clang version")


def _part_versions(root: str, include: str, ptxas_answer: str) -> dict[str, str]:
    parts = {}
    if version := parse_nvcc_version(ptxas_answer):
        parts["ptxas"] = version
    header = read_if_present(os.path.join(include, "cuda_runtime_api.h")) if include else ""
    if match := re.search(r"#define CUDART_VERSION\s+([0-9]+)", header):
        parts["runtime headers"] = f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}"
    if os.path.basename(os.path.dirname(root)) == "nvidia":
        for path in sorted(glob.glob(os.path.join(glob.escape(root), "..", "..", "nvidia_*.dist-info"))):
            if wheel := re.fullmatch(r"(nvidia_(?:nvvm|cuda_crt))-(.*)\.dist-info", os.path.basename(path)):
                parts[wheel[1].replace("_", "-")] = wheel[2]
    return parts


def _installer(root: str) -> Literal["nvidia", "distribution", "conda", "pip"]:
    if os.path.isdir(os.path.join(root, "conda-meta")):
        return "conda"
    if os.path.basename(os.path.dirname(root)) == "nvidia":
        return "pip"
    return "distribution" if root in ("/usr", "/usr/lib/nvidia-cuda-toolkit", "/usr/lib/cuda") else "nvidia"


def _unsearched_lib(root: str, dry_run: DryRun) -> str:
    def has_runtime(folder: str) -> bool:
        return os.path.exists(os.path.join(folder, "libcudadevrt.a"))

    searched, own = dry_run.folders("LIBRARIES", "-L"), os.path.join(root, "lib")
    return own if searched and has_runtime(own) and not any(map(has_runtime, searched)) else ""


def _words(line: str) -> list[str]:
    """Split one of nvcc's shell commands; shlex would take longer than the dry run itself."""
    return [word.replace('"', "") for word in re.findall(r'(?:[^\s"]|"[^"]*")+', line)]


def find_compute_sanitizer(toolkit: Toolkit, workspace: Workspace) -> str | None:
    """The toolkit's own, or else one on PATH."""
    folders = [os.path.join(toolkit.root, name) for name in ("bin", "compute-sanitizer")]
    return workspace.which("compute-sanitizer", os.pathsep.join([*folders, workspace.environ["PATH"]]))
