"""Finding gpudoctor.lock, and what it comes to on this machine."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.compile.library_links import search_folders
from gpudoctor.engine.config import folders_above, is_trusted
from gpudoctor.model.errors import NotInstalledError, UsageError
from gpudoctor.model.facts import Request
from gpudoctor.model.lock import LOCK_NAME, LOCK_SCHEMA, Lock, LockInUse, Wanted
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.probe.find_compilers import compilers_on_path
from gpudoctor.probe.find_nvcc import installed_nvccs, nvcc_version
from gpudoctor.probe.host import identify
from gpudoctor.probe.machine import probe_compilers
from gpudoctor.system.files import read_toml
from gpudoctor.system.store import Toolchain
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.quoting import split
from gpudoctor.toolchain.versions import major

TOOL_VALUE = r"\{(toolkit|cc|cxx)\}[\w/]*"
_SHA256 = "[0-9a-f]{64}"
_VERSION = r"[0-9][\w.+!]*"
_RELEASE = r"([0-9]+(\.[0-9]+)?)?"
_TRITONS_PTXAS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_KERNEL_CACHES = (
    "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "VLLM_CACHE_ROOT"
)  # fmt: skip
# The frameworks take the wheel's by its path, unless one of that name is loaded already.
_LIBRARIES = {"nvrtc": "libnvrtc", "nvjitlink": "libnvJitLink"}
# A path of one machine, or an option that names a program or a file of options.
UNFIT_FOR_A_LOCK = (
    r"""(^|[\s=,'"]|-[A-Z])([/~@]|\.\.)|-(ccbin|compiler-bindir|wrapper|fplugin|specs|B|optf|options-file)"""
)


def find_lock(starts: Iterable[Path]) -> Path | None:
    """The nearest, as for a config. Another user's raises UsageError: to go on would use other tools."""
    for start in starts:
        for file in (folder / LOCK_NAME for folder in folders_above(start)):
            if os.path.lexists(file):
                if not is_trusted(file, start):
                    raise UsageError(f"{file} belongs to another user; if you trust it, copy it into your project")
                return file
    return None


def under_lock(file: Path, options: Options, workspace: Workspace) -> Options:
    """The options under the lock in a file."""
    lock = read_lock(file)
    options = with_lock(options, lock, file, workspace)
    Toolchain.of(lock, workspace.environ).add_user(file)
    return options


def read_lock(file: Path) -> Lock:
    """One that is damaged, newer or for another processor raises UsageError."""
    try:
        if not file.is_file():
            raise UsageError("it is not a file")
        data = read_toml(file)
        is_newer = isinstance(data.get("schema"), int) and data["schema"] > LOCK_SCHEMA
        lock = None if is_newer else _validated(from_data(Lock, data, "it"))
    except UsageError as error:
        undoing = shlex.join(["gpudoctor", "repair", "--undo", str(file.parent)])
        raise UsageError(f"{file} is damaged ({error}); restore it, or remove it with `{undoing}`") from error
    if lock is None:
        raise UsageError(f"{file} has schema {data['schema']}, so a newer release wrote it; upgrade gpudoctor")
    if lock.machine not in ("", os.uname().machine):
        raise UsageError(
            f"{file} is for the processor {lock.machine}, and this is {os.uname().machine}; "
            "`gpudoctor repair --undo` and then `gpudoctor repair` make one for it"
        )
    return lock


def _validated(lock: Lock) -> Lock:
    """Its words reach the solvers, which would take a URL or an option as readily as a name."""
    wanted = lock.install
    forms = [
        *((f"{n} {text}", rf"\w[\w.-]* {_VERSION} [\w.+]+ {_SHA256}") for n, text in lock.conda.items()),
        *(
            (f"{n} {text}", rf"\w[\w.-]* {_VERSION} {_SHA256}(,{_SHA256})*")
            for n, text in (lock.wheels | lock.replacements).items()
        ),
        *((f"{n}={text}", rf"\w+={TOOL_VALUE}") for n, text in (lock.variables | lock.make_variables).items()),
        *((text, _RELEASE) for text in (wanted.cuda, wanted.gcc, wanted.replaced_from)),
        *((text, r"[a-z]+(>?=[0-9.]+)?") for text in wanted.tools),
        *((text, "|".join(LIBRARIES)) for text in wanted.libraries),
        *((text, rf"(?s)(?!.*?(?:{UNFIT_FOR_A_LOCK})).*") for text in (lock.flags, lock.cxx_flags)),
        (str(lock.schema), str(LOCK_SCHEMA)),
    ]
    for text, form in forms:
        if not re.fullmatch(form, text):
            raise UsageError(f"'{text[:100]}' is not as `repair` writes it")
    if lock.has_packages != (wanted != Wanted()):
        raise UsageError("it has only one of [install] and the packages for that")
    return lock


def with_lock(options: Options, lock: Lock, file: Path, workspace: Workspace) -> Options:
    """The options, with the lock beneath them. If its tools are not here, raises NotInstalledError."""
    toolchain = Toolchain.of(lock, workspace.environ)
    if lock.has_packages and not toolchain.is_installed:
        of_python = ["--python", str(file.parent)] if (file.parent / "bin" / "python").exists() else []
        installing = shlex.join(["gpudoctor", "repair", "--yes", *of_python])
        raise NotInstalledError(f"the packages of {file} are not installed; `{installing}` installs them")

    def locked(value: object) -> SourcedValue | None:
        return SourcedValue(str(value), LOCK_NAME, in_config=True) if value else None

    def added(own: SourcedValue | None, value: str) -> SourcedValue | None:
        return replace(own, value=f"{value} {own.value}") if own and value else own or locked(value)

    nvcc = None if options.nvcc or options.cpu_only else locked(_nvcc_of(lock, toolchain, file, workspace))
    host = None if options.host_compiler else locked(_host_of(lock, toolchain, file, workspace))
    options = replace(
        options,
        nvcc=options.nvcc or nvcc,
        host_compiler=options.host_compiler or host,
        arch=options.arch or locked(lock.arch),
        std=options.std or locked(lock.std),
        flags=added(options.flags, lock.flags),
        requires=options.requires if options.cpu_only else added(options.requires, lock.requires),
        fix=options.fix or (lock.fix and not options.fix_chosen),
    )
    if "nvcc" in lock.install.replaced and not options.cpu_only and (nvcc or not options.nvcc):
        toolkit = probe_compilers(replace(options, flags=None), workspace)[0]
        if toolkit.state == "ok" and major(toolkit.version) == major(lock.install.replaced_from):
            options = replace(options, nvcc=locked(toolchain.with_its_ptxas(Path(toolkit.root)) / "bin" / "nvcc"))
    in_use = replace(_in_use(lock, toolchain, file, options, workspace), cxx_flags=split(lock.cxx_flags, LOCK_NAME))
    in_use = _with_python_cure(in_use, lock, toolchain, workspace.environ)
    return replace(options, lock=_over(in_use, options.lock) if options.lock else in_use)


def _over(upper: LockInUse, lower: LockInUse) -> LockInUse:
    """A project's lock, over that of a Python environment, which holds only a cure."""
    first = {**lower.first, **upper.first}
    return replace(
        upper,
        first=first,
        variables=lower.variables | upper.variables,
        python_cure=upper.python_cure or lower.python_cure,
    )


def _with_python_cure(in_use: LockInUse, lock: Lock, toolchain: Toolchain, environ: Mapping[str, str]) -> LockInUse:
    replaced, cuda = set(lock.install.replaced), lock.install.replaced_from
    if "nvcc" in replaced and in_use.toolkit:
        in_use = replace(in_use, nvcc_cure=cuda)
    if not replaced - {"nvcc"}:
        return in_use
    variables = dict.fromkeys(
        _TRITONS_PTXAS if "triton" in replaced else (), str(toolchain.replacements / "bin" / "ptxas")
    )
    # Kernels that were compiled before the cure would be taken from these.
    home = os.path.join(environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpudoctor-kernels")
    for name in _KERNEL_CACHES:
        variables[name] = os.path.join(environ.get(name) or os.path.join(home, name.lower()), f"cuda-{cuda}")
    files = (file for kind, file in _LIBRARIES.items() if kind in replaced)
    preloaded = tuple(str(toolchain.replacements / "lib" / f"{file}.so.{major(cuda)}") for file in files)
    first = in_use.first | ({"LD_PRELOAD": preloaded} if preloaded else {})
    return replace(in_use, first=first, variables=in_use.variables | variables, python_cure=cuda)


def _nvcc_of(lock: Lock, toolchain: Toolchain, file: Path, workspace: Workspace) -> str:
    if lock.install.nvcc:
        return str(toolchain.cuda / "bin" / "nvcc")
    paths = (each.value for each in installed_nvccs(workspace)) if lock.nvcc else ()
    found = next((path for path in paths if nvcc_version(path, workspace) == lock.nvcc), "")
    if lock.nvcc and not found:
        raise NotInstalledError(f"{file} names nvcc {lock.nvcc}, which is not here; `gpudoctor repair` finds another")
    return found


def _host_of(lock: Lock, toolchain: Toolchain, file: Path, workspace: Workspace) -> str:
    if lock.install.gcc:
        return str(toolchain.programs / "g++")
    paths = compilers_on_path(workspace) if lock.host_compiler else ()
    hosts = (identify(SourcedValue(path, LOCK_NAME), Request(), workspace) for path in paths)
    found = next((host.path for host in hosts if host.name == lock.host_compiler), "")
    if lock.host_compiler and not found:
        raise NotInstalledError(
            f"{file} names {lock.host_compiler}, which is not on PATH; `gpudoctor repair` finds another"
        )
    return found


def _in_use(lock: Lock, toolchain: Toolchain, file: Path, options: Options, workspace: Workspace) -> LockInUse:
    has_nvcc, has_host = (each and each.source == LOCK_NAME for each in (options.nvcc, options.host_compiler))
    variables: dict[str, str] = {}
    first: dict[str, tuple[str, ...]] = {"PATH": (str(toolchain.programs),)} if toolchain.programs.is_dir() else {}
    if options.host_compiler and has_host:
        cxx = options.host_compiler.value
        variables |= {"CXX": cxx, "CUDAHOSTCXX": cxx, "NVCC_CCBIN": cxx}
        variables |= {"CC": cc} if os.path.exists(cc := _c_compiler_beside(cxx)) else {}
    root, includes, libs = "", [], []
    if lock.install.libraries and not lock.install.nvcc:
        includes, libs = [str(toolchain.cuda / "include")], [str(toolchain.cuda / "lib64")]
    if has_nvcc or lock.search_toolkit or lock.variables or lock.make_variables:
        toolkit, host, _ = probe_compilers(replace(options, flags=None), workspace)
        root = toolkit.root
        tools = {"toolkit": root, "cc": _c_compiler_beside(host.path), "cxx": host.cxx or host.path}
        lock = replace(
            lock,
            variables={name: value.format_map(tools) for name, value in lock.variables.items()},
            make_variables={name: value.format_map(tools) for name, value in lock.make_variables.items()},
        )
        if lock.search_toolkit and toolkit.include not in ("", "/usr/include"):
            includes += [toolkit.include, f"{toolkit.include}/cccl"]
            libs += [folder for folder in (*toolkit.library_path, toolkit.unsearched_lib) if "stubs" not in folder]
    if options.nvcc and has_nvcc and root:
        variables |= {"CUDACXX": options.nvcc.value, "CUDA_HOME": root, "CUDA_PATH": root, "CUDAToolkit_ROOT": root}
        first["PATH"] = (*first.get("PATH", ()), os.path.dirname(options.nvcc.value))
        first["LD_RUN_PATH"] = (f"{root}/lib64",)
    last = search_folders({"include": includes, "lib": libs, "stubs": [f"{lib}/stubs" for lib in libs if lib]})
    return LockInUse(str(file), root if has_nvcc else "", first, last, variables | lock.variables, lock.make_variables)


def _c_compiler_beside(cxx: str) -> str:
    folder, name = os.path.split(cxx)
    return os.path.join(folder, name.replace("clang++", "clang").replace("g++", "gcc"))
