"""The plan for each compiler that a build calls. One that nobody has checked is checked when it is first seen."""

import os
from dataclasses import replace

from gpudoctor.engine.check import examine, probe
from gpudoctor.intercept.calls import SeenCall
from gpudoctor.intercept.variables import cmake_archs
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Request
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.report import Finding, Plan, Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.plan.configure import OWN_OPTIONS, nvcc_call
from gpudoctor.plan.edits import Edits
from gpudoctor.probe.find_nvcc import nvcc_version
from gpudoctor.probe.host import identify
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, Workspace
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.gencode import TARGET_OPTIONS
from gpudoctor.toolchain.standards import Standard
from gpudoctor.toolchain.versions import release

_BY_THE_BUILD = "called by the build"
# They are meant for the compilers that were checked first.
NOT_FOR_OTHERS = ("CXX", "CC", "CXXFLAGS", "CUDAFLAGS", "CUDAHOSTCXX", "CUDACXX", "NVCC_CCBIN", *NVCC_FLAG_VARIABLES)


class ReleaseRefusedError(Exception):
    """The build calls a compiler for which Release is forbidden, and Release was asked for."""


class Compilers:
    """Gives the edits for a call, and collects what checking further compilers found."""

    def __init__(self, report: Report, options: Options, book: RuleBook, workspace: Workspace) -> None:
        assert report.plan is not None
        self._report, self._plan, self._options, self._book = report, report.plan, options, book
        environ = {name: value for name, value in workspace.environ.items() if name not in NOT_FOR_OTHERS}
        self._workspace = replace(workspace, environ=environ)
        host, toolkit = report.facts.host, report.facts.toolkit
        # A compiler is known by its name and version, so that gcc, cc and a wrapper around g++ are one.
        self._names = {os.path.realpath(path): host.name for path in (host.path, host.cxx) if path}
        own_nvcc = (toolkit.path, os.path.join(toolkit.root, "bin", "nvcc"))
        self._names |= {os.path.realpath(path): toolkit.version for path in own_nvcc}
        self.planned = self._edits_under(report, report.plan)
        # By nvcc's version, or None for a host call, and the host compiler's name. None where Release is refused.
        self._edits: dict[tuple[str | None, str], Edits | None] = {
            (None, host.name): self.planned,
            (toolkit.version, host.name): self.planned,
        }
        self.findings: list[Finding] = []
        self.checked: list[str] = []
        self.unchecked: list[str] = []

    def edits_for(self, seen: SeenCall) -> Edits:
        """The edits for a call. May raise ReleaseRefusedError."""
        if seen.call.family != "nvcc":
            return self._edits_for(None, seen.compiler) if seen.call.sources else self.planned
        if self.planned.toolkit:
            seen = replace(seen, compiler=self._report.facts.toolkit.path)
        version = self._name_of(seen.compiler, is_nvcc=True)
        host = seen.find_host_compiler(reads_ccbin_variable=release(version) >= (12, 6))
        planned = self._report.facts.host
        if host and self._name_of(host, is_nvcc=False) == planned.name:
            return self._edits_for(seen.compiler, host)
        # A call that names no host compiler is meant to get the plan's, and a flag or --fix beats one that does.
        if planned.origin == "named" or not seen.call.has("-ccbin"):
            return replace(self._edits_for(seen.compiler, planned.path), host_compiler=self._plan.host_compiler)
        return self._edits_for(seen.compiler, host) if host else self.planned

    def edits_for_program(self, compiler: str | None) -> Edits:
        """The edits for a host compiler, or for the plan's."""
        path = compiler and self._workspace.which(compiler)
        try:
            return self._edits_for(None, path) if path else self.planned
        except ReleaseRefusedError:
            return replace(self.planned, debug=True)

    def edits_for_recipe(self, call: CompilerCall, directory: str) -> Edits:
        """The edits that a call would get, if it were made."""
        host = call.last("-ccbin") if call.family == "nvcc" else call.program
        edits = self.edits_for_program(host and (os.path.join(directory, host) if "/" in host else host))
        return replace(edits, device_debug=self.planned.device_debug, device_cures=self.planned.device_cures)

    @property
    def must_hold(self) -> Flags:
        """The flags without which the code of some compiler that has been seen may be wrong."""
        known = filter(None, self._edits.values())
        return tuple(dict.fromkeys(flag for edits in known for flag in (*edits.must_hold, *edits.must_hold_on_device)))

    def _name_of(self, path: str, *, is_nvcc: bool) -> str:
        # Behind links to ccache, each name is another compiler.
        real = os.path.realpath(path)
        key = path if "cache" in os.path.basename(real) else real
        if key not in self._names and is_nvcc:
            self._names[key] = nvcc_version(path, self._workspace)
        elif key not in self._names:
            self._names[key] = identify(SourcedValue(path, _BY_THE_BUILD), Request(), self._workspace).name or path
        return self._names[key]

    def _edits_for(self, nvcc: str | None, host: str) -> Edits:
        key = (self._name_of(nvcc, is_nvcc=True) if nvcc else None, self._name_of(host, is_nvcc=False))
        if key not in self._edits:
            self._edits[key] = self._check(nvcc, host, f"nvcc {key[0]} with {key[1]}" if nvcc else key[1])
        edits = self._edits[key]
        if edits is None:
            raise ReleaseRefusedError(f"the build calls {host}, for which Release is forbidden")
        return edits

    def _check(self, nvcc: str | None, host: str, name: str) -> Edits | None:
        options = replace(
            self._options,
            nvcc=SourcedValue(nvcc, _BY_THE_BUILD) if nvcc else None,
            host_compiler=SourcedValue(host, _BY_THE_BUILD),
            flags=self._options.flags if nvcc else None,
            cpu_only=nvcc is None,
            require_gpu=False,
            python=None,
            requires=None,
        )
        without_cures = replace(self.planned, host_cures=(), nvcc_cures=(), device_cures=(), buildable=(), host=None)
        try:
            facts = probe(options, self._book, self._workspace)
            report = examine(facts, options, self._book, self._workspace)
            # The build has chosen its compiler, so another one is no remedy.
            if report.facts.host != facts.host:
                report = examine(facts, replace(options, fix=False), self._book, self._workspace)
        except UsageError as error:
            self.unchecked.append(f"{name}: {error}")
            return without_cures
        bans = [finding for finding in report.findings if finding.forbids_release]
        if report.plan is None and not bans:
            # Such as a compiler for firmware, which cannot link the trials. The build knows how to use it.
            errors = (finding.title for finding in report.findings if finding.severity == "error")
            self.unchecked.append(f"{name}: {next(errors, 'it gives no plan')}")
            return without_cures
        self.checked.append(name)
        fixed = report.plan.fixed if report.plan else ()
        self.findings += [finding for finding in report.findings if finding in bans or finding.id in fixed]
        return self._edits_under(report, report.plan) if report.plan else None

    def _edits_under(self, report: Report, plan: Plan) -> Edits:
        request, options = self._report.facts.request, self._options
        given = CompilerCall.of_flags("nvcc", request.flags, request.response_files.get)
        # Flags in CUDACXX go where the variable did, which now holds the bare path.
        own = CompilerCall.of_flags("nvcc", request.nvcc_arguments + request.flags, request.response_files.get)
        targets = [option for option in nvcc_call(plan, report.facts).own_options() if option.name in TARGET_OPTIONS]
        has_standard = self._plan.std is not None and (options.std or given.standard)
        for_device = [fix.attempt for fix in report.facts.fixes if self._book.rules[fix.attempt.rule].side == "device"]
        # It changes no code. With it, objects that the old ptxas made are known to be stale.
        cure = options.lock.nvcc_cure if options.lock else ""
        with_new_ptxas = (f"-DGPUDOCTOR_PTXAS={cure}",) if cure else ()
        return Edits(
            debug="Debug" in (self._plan.build_type, plan.build_type),
            device_debug=self._plan.device_debug or plan.device_debug,
            release=plan.build_type == "Release" and plan.build_type_chosen,
            host_cures=plan.host_cures,
            device_cures=tuple(flag for attempt in for_device for flag in attempt.nvcc_flags) + with_new_ptxas,
            host=report.facts.host,
            precautions=plan.precautions,
            nvcc_cures=plan.nvcc_cures + with_new_ptxas,
            nvcc_flags=own.without(*OWN_OPTIONS),
            standard=Standard(self._plan.std or 0, request.gnu_dialect) if has_standard else None,
            targets=CompilerCall(
                "nvcc", tuple(targets) if plan.archs_chosen or cmake_archs(plan, report.facts) == "OFF" else ()
            ),
            cxx_flags=options.lock.cxx_flags if options.lock else (),
            toolkit=options.lock.toolkit if options.lock else "",
            buildable=report.facts.toolkit.archs if plan.archs_chosen or options.fix else (),
        )
