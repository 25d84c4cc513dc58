"""Bisecting source files, which gpudoctor builds into one program."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpudoctor.commands.bisect.subject import SANITIZER_OPTIONS, RunOnce, plan_without_flags
from gpudoctor.commands.bisect.variant import UserFlags, Variant, flags_for
from gpudoctor.compile.build import link_flags
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Plan
from gpudoctor.plan.configure import archs_in, building_only
from gpudoctor.plan.edits import with_standard
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import SOURCE_SUFFIXES, CompilerCall, Family
from gpudoctor.toolchain.quoting import refuse_shell_path
from gpudoctor.toolchain.standards import Standard, find_standard


class Files:
    """A `Subject`."""

    builds_when_run = has_own_fast_math = False
    own_level = "-O3"

    def __init__(self, names: Sequence[str], workspace: Workspace) -> None:
        self._workspace, self._names = workspace, {os.path.abspath(name): name for name in names}
        self.for_user = workspace
        self.sources = list(self._names)
        self.has_device_code = any(name.endswith(".cu") for name in names)
        for source, name in self._names.items():
            if not os.path.isfile(source) or not source.endswith(SOURCE_SUFFIXES):
                problem = "is not a C++ or CUDA source" if os.path.exists(source) else "does not exist"
                raise UsageError(f"{name} {problem}; to bisect a command, put -- before it")
            if self.has_device_code:
                refuse_shell_path(source, "the source")

    def shown_as(self, source: str) -> str:
        """As it was typed."""
        return self._names[source]

    @contextmanager
    def prepared(self, variant: Variant, user: UserFlags, facts: Facts) -> Iterator[RunOnce]:
        """Build the variant. Files that differ from the rest are compiled on their own."""
        workspace, plan = self._workspace, plan_without_flags(facts)
        folder = workspace.new_folder()
        compiler = [plan.cxx or facts.host.path]
        if self.has_device_code:
            compiler = [facts.toolkit.path, "-ccbin", plan.host_compiler or "", "--keep-dir", str(folder)]
        objects = {source: str(folder / f"{number}.o") for number, source in enumerate(variant.files)}
        own_flags = self._flags(variant, user, plan, facts)
        commands = [
            [*compiler, "-c", source, *own_flags.without("", "-l").flags, "-o", path]
            for source, path in objects.items()
        ]
        inputs = [objects.get(source, source) for source in self.sources]
        flags = self._flags(variant.rest or variant, user, plan, facts).flags
        commands.append([*compiler, *inputs, *flags, *link_flags(plan), "-o", str(folder / "program")])
        for command in commands:
            build = workspace.run(command)
            if not build.ok:
                break
        environment = workspace.tool_environment() | SANITIZER_OPTIONS

        def run_once(limit: float, prefix: Sequence[str]) -> tuple[Result, Result | None]:
            program = [*prefix, str(folder / "program")]
            return build, self.for_user.processes.run(program, limit, environment, str(folder)) if build.ok else None

        yield run_once
        shutil.rmtree(folder, ignore_errors=True)

    def _flags(self, variant: Variant, user: UserFlags, plan: Plan, facts: Facts) -> CompilerCall:
        family: Family = "nvcc" if self.has_device_code else "gcc"
        host = CompilerCall("gcc", user.needed_host).adding(variant.host_flags)
        own = find_standard(host.standard or "")
        # nvcc's own -O would come last and win, so the level goes to the host compiler directly.
        options = host.without("-std").options if self.has_device_code else host.options
        call = CompilerCall.of_flags(family, flags_for(family, options, user.needed_device + variant.device))
        if standard := own if plan.std is None else Standard(plan.std, facts.request.gnu_dialect):
            call = with_standard(call, standard)
        return building_only(call, archs_in(plan)) if self.has_device_code else call
