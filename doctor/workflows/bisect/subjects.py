"""What is bisected: source files that we build, or the user's own build-and-test command."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from gpudoctor.compile.build import link_flags
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts, Request
from gpudoctor.model.results import Plan
from gpudoctor.plan.configure import archs_in, building_only, configure, with_standard
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import is_plain, refuse_shell_path
from gpudoctor.toolchain.standards import Standard, find_standard
from gpudoctor.watch.variables import holding_variables, plan_variables
from gpudoctor.workflows.bisect.variant import SHARED_WITH_NVCC, UserFlags, Variant

SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c", ".C")
TREE_LIMIT = 2**31
# Runs the program once, within a time limit and behind a prefix such as compute-sanitizer.
Launch = Callable[[float, Sequence[str]], Result]
_SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0:protect_shadow_gap=0", "UBSAN_OPTIONS": "halt_on_error=1"}


class Subject(Protocol):
    """Something that can be built in many ways, and run."""

    has_device_code: bool
    # Whether each run is also a build.
    builds_when_run: bool

    def prepared(
        self, variant: Variant, user: UserFlags, facts: Facts
    ) -> AbstractContextManager[tuple[Result, Launch]]:
        """The build of a variant, and a way to run it."""


def _plan(facts: Facts) -> Plan:
    """The plan's compilers, architectures and standard, without the user's flags."""
    request = Request(
        facts.request.archs, facts.request.archs_from, facts.request.std, archs_chosen=facts.request.archs_chosen
    )
    return configure(replace(facts, request=request), "Release")


def _host_flags(variant: Variant, user: UserFlags, plan: Plan, facts: Facts) -> Flags:
    host = CompilerCall("gcc", user.needed_host)
    if plan.std is not None:
        host = with_standard(host, Standard(plan.std, facts.request.gnu_dialect))
    return host.adding(variant.host_flags).flags


def _nvcc_flags(variant: Variant, user: UserFlags, plan: Plan) -> Flags:
    host = CompilerCall("gcc", user.needed_host).adding(variant.host_flags)
    standard = find_standard(host.standard or "") if plan.std is None else Standard(plan.std)
    options = host.without("-std").options
    direct = words_of(option for option in options if option.name in SHARED_WITH_NVCC)
    # nvcc's own -O would come last and win, so the level goes to the host compiler directly.
    passed_on = behind_xcompiler(words_of(option for option in options if option.name not in SHARED_WITH_NVCC))
    flags = (*direct, *passed_on, *words_of(user.needed_device + variant.device))
    return (standard.nvcc_flag, *flags) if standard else flags


class Files:
    """Source files, which are built into one program."""

    builds_when_run = False

    def __init__(self, names: Sequence[str], workspace: Workspace) -> None:
        self._workspace, self._sources = workspace, [os.path.abspath(name) for name in names]
        self.has_device_code = any(name.endswith(".cu") for name in names)
        for name, source in zip(names, self._sources, strict=True):
            if not os.path.isfile(source) or not source.endswith(SOURCE_SUFFIXES):
                problem = "is not a C++ or CUDA source" if os.path.exists(source) else "does not exist"
                raise UsageError(f"{name} {problem}; to bisect a command, put -- before it")
            if self.has_device_code:
                refuse_shell_path(source, "the source")

    @contextmanager
    def prepared(self, variant: Variant, user: UserFlags, facts: Facts) -> Iterator[tuple[Result, Launch]]:
        """The build of a variant, and a way to run it."""
        folder, plan = self._workspace.new_folder(), _plan(facts)
        program = str(folder / "program")
        if self.has_device_code:
            nvcc = building_only(CompilerCall.of_flags("nvcc", _nvcc_flags(variant, user, plan)), archs_in(plan))
            tools = [facts.toolkit.path, "-ccbin", plan.host_compiler or "", "--keep-dir", str(folder)]
            command = [*tools, *self._sources, *nvcc.flags]
        else:
            command = [plan.cxx or facts.host.path, *self._sources, *_host_flags(variant, user, plan, facts)]
        environment = self._workspace.tool_environment() | _SANITIZERS

        def launch(limit: float, prefix: Sequence[str]) -> Result:
            return self._workspace.processes.run([*prefix, program], limit, environment, str(folder))

        yield self._workspace.run([*command, *link_flags(plan), "-o", program]), launch
        shutil.rmtree(folder, ignore_errors=True)


class Command:
    """Each run gets a fresh copy of the working folder, which keeps the user's untouched and every build clean."""

    builds_when_run = True

    def __init__(self, words: Sequence[str], workspace: Workspace) -> None:
        if not workspace.which(words[0]):
            raise UsageError(f"'{words[0]}' is not a command that can be run")
        self._workspace, self._words, self._tree = workspace, words, Path.cwd()
        size, self.has_device_code = 0, False
        for folder, subfolders, names in os.walk(self._tree):
            subfolders[:] = set(subfolders) - self._left_out(folder, subfolders)
            size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
            self.has_device_code |= any(name.endswith(".cu") for name in names)
            if size > TREE_LIMIT:
                raise UsageError(f"{self._tree} is over 2 GiB, and each build copies it; start from a smaller folder")

    @contextmanager
    def prepared(self, variant: Variant, user: UserFlags, facts: Facts) -> Iterator[tuple[Result, Launch]]:
        """A way to run the command, which builds as it goes."""
        environment = {**self._workspace.environ, **self._variables(variant, user, facts), **_SANITIZERS}

        def launch(limit: float, prefix: Sequence[str]) -> Result:
            folder = self._workspace.new_folder()
            copy = folder / (self._tree.name or "root")
            self._copy_tree(copy)
            words = [re.sub(re.escape(str(self._tree)) + r"(?![\w.-])", lambda _: str(copy), w) for w in self._words]
            private = {"PWD": str(copy), "TMPDIR": str(folder), "TORCH_EXTENSIONS_DIR": str(folder / "torch")}
            result = self._workspace.processes.run(
                [*prefix, *words], limit, environment | private | {"LC_MESSAGES": "C"}, str(copy)
            )
            shutil.rmtree(folder, ignore_errors=True)
            return result

        yield Result("exited", 0, ""), launch

    def _variables(self, variant: Variant, user: UserFlags, facts: Facts) -> dict[str, str]:
        plan, before = _plan(facts), self._workspace.environ
        host, nvcc = _host_flags(variant, user, plan, facts), _nvcc_flags(variant, user, plan)
        level = CompilerCall.of_flags("gcc", host).level or ""
        # Any other CMake build type would add a level of its own after ours.
        release = level == "-O3" and variant.ndebug and "-UNDEBUG" not in host
        appended = [o for o in CompilerCall.of_flags("nvcc", nvcc).options if all(map(is_plain, o.words))]
        sanitizers = [flag for flag in host if flag.startswith("-fsanitize")]
        return {
            **plan_variables(plan, facts, before),
            **holding_variables(variant.host_flags, before),
            "CMAKE_BUILD_TYPE": "Release" if release else "Debug" if level == "-O0" else "None",
            "CXXFLAGS": shlex.join(host),
            "CUDAFLAGS": shlex.join(nvcc),
            "NVCC_PREPEND_FLAGS": "",
            "NVCC_APPEND_FLAGS": " ".join([*words_of(appended), level.replace("fast", "3")]),
            "LDFLAGS": " ".join([before.get("LDFLAGS", ""), *sanitizers]).strip(),
            **({"CXX": plan.cxx} if variant.facts and plan.cxx and is_plain(plan.cxx) else {}),
        }

    def _left_out(self, folder: str, names: Sequence[str]) -> set[str]:
        def is_left_out(path: str) -> bool:
            marks = (
                os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta", "CMakeCache.txt")
            )
            in_source_build = os.path.exists(os.path.join(path, "CMakeLists.txt"))
            return (any(marks) and not in_source_build) or Path(path) == self._workspace.scratch

        return {
            n for n in names if n in (".git", "CMakeCache.txt", "CMakeFiles") or is_left_out(os.path.join(folder, n))
        }

    def _copy_tree(self, copy: Path) -> None:
        def copy_file(source: str, target: str) -> None:
            # Sources are made newer than anything already built, so that make rebuilds it.
            if os.path.isfile(source):
                (shutil.copy if source.endswith(SOURCE_SUFFIXES) else shutil.copy2)(source, target)

        shutil.copytree(self._tree, copy, symlinks=True, ignore=self._left_out, copy_function=copy_file)
        for cache in self._tree.glob("*/CMakeCache.txt"):
            (copy / cache.parent.name).mkdir(exist_ok=True)  # for `cd build && cmake ..`
        # Environments are too large to copy, and the command may name their programs.
        for mark in (*self._tree.glob("*/pyvenv.cfg"), *self._tree.glob("*/conda-meta")):
            if not os.path.lexists(copy / mark.parent.name):
                (copy / mark.parent.name).symlink_to(mark.parent)
