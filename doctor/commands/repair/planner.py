"""From a report to the next change that is worth trying, the cheapest first."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpudoctor.checks import repairs, tables
from gpudoctor.commands.repair.miscompiles import also_replacing
from gpudoctor.commands.repair.result import DeadEndError
from gpudoctor.engine.lock import TOOL_VALUE, UNFIT_FOR_A_LOCK
from gpudoctor.model.facts import Facts, Request
from gpudoctor.model.lock import LOCK_NAME, Lock, Wanted
from gpudoctor.model.options import Options
from gpudoctor.model.project import FailedStep
from gpudoctor.model.report import Finding, Report, failing
from gpudoctor.model.rule import Fault, Part, RuleBook
from gpudoctor.probe.find_nvcc import installed_nvccs, nvcc_version
from gpudoctor.probe.host import other_compilers
from gpudoctor.project.cures import joined
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.projects import project_faults
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.versions import major, short, within

# These may only follow from another fault, so they do not keep that one from being repaired.
_OF_UNKNOWN_CAUSE = ("source-does-not-compile", "project-not-configured", "call-needs-other-flags")


class Proposal(NamedTuple):
    """A lock to check next. With choices, it gets the packages of the first that can be had."""

    lock: Lock
    choices: Sequence[Wanted] = ()


def faults_in(report: Report, options: Options) -> list[Finding]:
    """What fails the check, or keeps it from Release."""
    grave = failing(report.findings, options.fail_on)
    return [finding for finding in report.findings if finding in grave or finding.forbids_release]


class Planner:
    """It remembers what earlier rounds have shown and tried, so that it comes to an end."""

    def __init__(self, start: Lock, options: Options, book: RuleBook, workspace: Workspace) -> None:
        self._start, self._options, self._book, self._workspace = start, options, book, workspace
        self._limits: dict[str, str] = {}
        self._tried: set[tuple[str, Part, int]] = set()
        self._refused_toolkits: set[str] = set()
        self._refused_gccs: set[str] = set()
        # The only architecture for which the project's source still compiles.
        self._old_arch = ""

    def next(self, report: Report, lock: Lock) -> Proposal | None:
        """None if all is well. May raise DeadEndError."""
        facts, faults = report.facts, faults_in(report, self._options)
        if not faults:
            # --fix would choose anew on each machine.
            chosen = [fix.attempt.host.name for fix in facts.fixes if fix.attempt.host]
            if chosen and lock.fix:
                return Proposal(replace(lock, host_compiler=chosen[-1]))
            return self._replacing_miscompilers(facts, lock)
        # A project may enforce the rule of such a bug.
        if any(self._book.rules[f.id].pattern for f in faults) and (cure := self._replacing_miscompilers(facts, lock)):
            return cure
        fired = self._fired(facts, faults)
        self._limits |= self._limits_in(facts, fired)
        self._old_arch = next(
            (match.values["kept_for"] for _, match in fired if "kept_for" in match.values), self._old_arch
        )
        edited = self._edited(lock, faults, facts)
        parts = {fault.id: self._part_for(fault, facts) for fault in faults}
        is_replacing_nvcc = edited.nvcc == lock.nvcc and any(
            parts[f.id] == "toolkit" and not _has_edit(f, facts) for f in faults
        )
        if edited != lock and not (is_replacing_nvcc or self._is_arch_beyond_toolkit(faults, facts)):
            return Proposal(edited)
        # An edit costs less than what these would be given, and can wait for the new toolkit.
        parts = {
            f.id: parts[f.id] for f in faults if edited == lock or not _has_edit(f, facts) or parts[f.id] == "toolkit"
        }
        if edited != lock:
            parts = {
                name: part
                for name, part in parts.items()
                if part or not self._book.rules[name].repair or name == "dependency-missing"
            }
        if stuck := [name for name, part in parts.items() if part is None and name not in _OF_UNKNOWN_CAUSE]:
            raise DeadEndError(self._why_not(stuck, faults))
        if not any(parts.values()) and repairs.FOR_OLD_SOURCES not in self._limits and self._is_source_old(lock):
            self._limits[repairs.FOR_OLD_SOURCES] = repairs.THE_SOURCE
            parts = dict.fromkeys(parts, "toolkit")
        if not any(parts.values()):
            raise DeadEndError(f"no change of the toolchain is known to fix {', '.join(parts)}")
        # One library or tool may uncover the need for another.
        final = {name: part for name, part in parts.items() if part != "library" and name != "dependency-missing"}
        self._tried |= {(name, part, len(self._limits)) for name, part in final.items() if part}
        return self._replacing({part for part in parts.values() if part}, lock, faults, facts)

    def _replacing_miscompilers(self, facts: Facts, lock: Lock) -> Proposal | None:
        """Only where a wrong result was seen on the GPU."""
        wrong = repairs.miscompiling(facts, self._book) - ({"nvcc"} if self._options.nvcc else set())
        return Proposal(lock, [wanted]) if (wanted := also_replacing(wrong, lock.install)) else None

    def _is_source_old(self, lock: Lock) -> bool:
        """Whether it has needed an older toolkit already, so that an error of no known cause may be of that kind."""
        return repairs.THE_SOURCE in self._limits.values() and not within(lock.install.cuda, repairs.FOR_OLD_SOURCES)

    def _fired(self, facts: Facts, faults: Sequence[Finding]) -> list[Fault]:
        """Each reason for them, with the values that their words were filled from."""
        fired = list(evaluate_rules(facts, self._options, self._book).items())
        fired += project_faults(facts.project, facts, self._book) if facts.project else ()
        ids = {fault.id for fault in faults}
        return [each for each in fired if each[0] in ids]

    def _limits_in(self, facts: Facts, fired: Sequence[Fault]) -> dict[str, str]:
        limits = repairs.toolkit_limits(facts, fired)
        for name in self._targets(facts):
            limits.setdefault(tables.toolkits_needed_for(name), f"sm_{name}")
        return limits

    def _targets(self, facts: Facts) -> list[str]:
        """The architectures that no edit may drop. Where no GPU is known, a project's own tell what it is for."""
        given = [arch.partition("-")[0] for arch in facts.request.archs if facts.request.archs_chosen]
        own = [arch.partition("-")[0] for arch in facts.project.archs] if facts.project else []
        if own and not (given or facts.gpus) and set(own).isdisjoint(facts.toolkit.archs):
            spans = {name: tables.toolkits_with(name) or "<0" for name in own}
            return [name for name, span in spans.items() if repairs.toolkits_within({span: ""}, facts)]
        return [name for name in (*given, *(str(gpu.capability) for gpu in facts.gpus)) if name[0].isdigit()]

    def _is_arch_beyond_toolkit(self, faults: Sequence[Finding], facts: Facts) -> bool:
        is_about_archs = any("arch" in self._book.rules[fault.id].repair for fault in faults)
        return is_about_archs and not set(self._targets(facts)) <= set(facts.toolkit.archs)

    def _part_for(self, fault: Finding, facts: Facts) -> Part | None:
        """The first that its rule names, and that has not been replaced for it under these limits."""
        parts = self._book.rules[fault.id].repair
        if "arch" in parts:
            parts = ("toolkit",) if self._is_arch_beyond_toolkit([fault], facts) else ()
        if fault.id == "dependency-missing" and not _missing_tools(facts):
            return None
        # It is the project that names one which is not there.
        if {"nvcc-missing": facts.toolkit.state, "host-compiler-missing": facts.host.state}.get(fault.id) == "ok":
            return None
        if fault.id == "source-predates-toolkit" and repairs.allows(self._limits, facts.toolkit.version):
            # It was gcc that changed, or a library.
            parts = ("host",) if fault.repairable else ()
        parts = tuple(p for p in parts if p not in ("call", "search") and (p != "library" or fault.libraries))
        return next((part for part in parts if (fault.id, part, len(self._limits)) not in self._tried), None)

    def _edited(self, lock: Lock, faults: Sequence[Finding], facts: Facts) -> Lock:
        """With every edit that `run` could make for these faults."""
        ids, parts = {fault.id for fault in faults}, {p for f in faults for p in self._book.rules[f.id].repair}
        traces = [trace for trace in facts.project.traces if trace.rule in ids] if facts.project else []
        portable = (each.run_options for each in traces if not re.search(UNFIT_FOR_A_LOCK, " ".join(each.run_options)))
        options = joined([[f"--flags={lock.flags}"] if lock.flags else [], *portable])
        flags = next((word.removeprefix("--flags=") for word in options if word.startswith("--flags=")), "")
        std = next((value for name, value in itertools.pairwise(options) if name == "--std"), lock.std)
        # torch builds for the GPUs that it sees, and under `run` it will not see an assumed one.
        is_for_torch = facts.project and facts.project.system == "setup.py" and facts.python.torch
        gpus = [
            str(gpu.capability) for gpu in facts.gpus if "arch" in parts or (is_for_torch and "gpu" in facts.assumed)
        ]
        reachable = [name for fault in faults for name in fault.libraries if _is_reachable(name, facts)]
        has_cure = any(attempt.rule in ids for attempt in facts.attempts) and any(
            remedy.verified for fault in faults for remedy in fault.remedies
        )
        lacks_own_host = "host-compiler-missing" in ids and facts.host.state == "ok" and not lock.install.gcc
        old_arch = self._old_arch if self._old_arch in facts.toolkit.archs else ""
        links_another = "toolkit-mixed" in ids and any(f.step == "link" for f in _failures(facts))
        misses_toolkit = any(f.step == "configure" and "CUDA" in f.output for f in _failures(facts))
        misses_toolkit &= "project-not-configured" in ids and facts.toolkit.state == "ok"
        new_flags = [
            cure.added for f in _failures(facts) if (cure := f.cure) and not (cure.run_options or cure.removed)
        ]
        cxx_flags = dict.fromkeys(
            [
                tuple(shlex.split(lock.cxx_flags)),
                *(each for each in new_flags if shlex.join(each) not in lock.cxx_flags and "/" not in "".join(each)),
            ]
        )
        tools = {"{toolkit}": facts.toolkit.root, "{cxx}": facts.host.cxx, "{cc}": facts.host.path}
        return replace(
            lock,
            fix=lock.fix or has_cure or bool(reachable) or ("arch" in parts and not gpus),
            arch=old_arch or " ".join(dict.fromkeys([*lock.arch.split(), *gpus])),
            cxx_flags=shlex.join(word for flags in cxx_flags for word in flags) or lock.cxx_flags,
            nvcc=facts.toolkit.version if (links_another or misses_toolkit) and not lock.install.nvcc else lock.nvcc,
            std=std,
            flags=flags if not set(shlex.split(flags)) <= set(shlex.split(lock.flags)) else lock.flags,
            requires=" ".join(dict.fromkeys([*lock.requires.split(), *reachable])),
            # Named, it takes the place of one that the project names and that is not there.
            host_compiler=facts.host.name if lacks_own_host else lock.host_compiler,
            search_toolkit=lock.search_toolkit or "search" in parts,
            make_variables=lock.make_variables | _naming_tools([trace.make_variables for trace in traces], tools),
            variables=lock.variables | _naming_tools([trace.variables for trace in traces], tools),
        )

    def _replacing(self, parts: set[Part], lock: Lock, faults: Sequence[Finding], facts: Facts) -> Proposal:
        wanted = lock.install
        releases = [wanted.cuda] if wanted.nvcc else repairs.releases_of_libraries(short(facts.toolkit.version))
        if "toolkit" in parts:
            self._refuse_if_named("nvcc")
            self._refused_toolkits.add(short(facts.toolkit.version) if lock.install.nvcc or lock.nvcc else "")
            # The edits were for the faults of the toolkit that goes.
            lock = replace(lock, std=self._start.std, flags=self._start.flags, requires=self._start.requires, nvcc="")
            if not wanted.nvcc and (found := self._installed_nvcc(facts)):
                return Proposal(replace(lock, nvcc=found))
            wanted, releases = replace(wanted, nvcc=True), self._toolkits(facts, faults)
        if "host" in parts:
            self._refuse_if_named("host_compiler")
            self._refused_gccs.add(wanted.gcc)
            if any(fault.id == "source-predates-toolkit" for fault in faults):
                self._refused_gccs |= {str(gcc) for gcc in range(major(facts.host.libstdcxx), 99)}
        missing = [
            name for fault in faults for name in fault.libraries if wanted.nvcc or not _is_reachable(name, facts)
        ]
        # A new toolkit brings none of the libraries that the project found in the old one.
        missing += facts.project.libraries if facts.project and "toolkit" in parts else ()
        libraries = {*wanted.libraries, *missing} - set(repairs.WITH_NVCC if wanted.nvcc else ())
        wanted = replace(
            wanted, libraries=tuple(sorted(libraries)), tools=_with_tools(wanted.tools, parts, faults, facts)
        )
        choices = [
            replace(wanted, cuda=cuda if wanted.nvcc or wanted.libraries else "", gcc=gcc)
            for cuda in releases
            for gcc in self._gccs(cuda, wanted, "host" in parts, facts)[:1]
        ]
        if not choices or lock.install in choices:
            raise DeadEndError(f"nothing is left to try for {', '.join(fault.id for fault in faults)}")
        return Proposal(replace(lock, host_compiler="") if choices[0].gcc else lock, choices)

    def _refuse_if_named(self, setting: str) -> None:
        if (named := getattr(self._options, setting)) and named.source != LOCK_NAME:
            raise DeadEndError(
                f"{named.source} names {named.value}, which is at fault and would beat the lock; take that out"
            )

    def _installed_nvcc(self, facts: Facts) -> str:
        """The version of another one on this machine that is within the limits."""
        paths = dict.fromkeys(os.path.realpath(each.value) for each in installed_nvccs(self._workspace))
        for version in filter(None, (nvcc_version(path, self._workspace) for path in paths)):
            is_new = version != facts.toolkit.version and short(version) not in self._refused_toolkits
            if is_new and repairs.allows(self._limits, version):
                return version
        return ""

    def _toolkits(self, facts: Facts, faults: Sequence[Finding]) -> list[str]:
        releases = repairs.toolkits_within(self._limits, facts)
        # One that is missing or broken may be had again in the same release.
        same = short(facts.toolkit.version) if any(f.subject != "toolkit" for f in faults) else ""
        if left := [each for each in releases if each not in self._refused_toolkits and each != same]:
            return left
        reasons = "; ".join(f"{why} needs {span}" for span, why in self._limits.items())
        if not any(repairs.allows(self._limits, each) for each in tables.releases()):
            raise DeadEndError(f"no release of CUDA suits: {reasons}")
        if releases:
            raise DeadEndError(f"each release of CUDA that suits has failed: {reasons}")
        raise DeadEndError(
            f"it takes a CUDA before {repairs.OLDEST_TOOLKIT} ({reasons}), and only NVIDIA's installer, its images "
            "and the system's packages have those"
        )

    def _gccs(self, cuda: str, wanted: Wanted, is_at_fault: bool, facts: Facts) -> list[str]:
        """Nothing in place of a version, where a compiler that is here will do."""
        offered = [gcc for gcc in repairs.gccs_for(cuda) if gcc not in self._refused_gccs]
        if is_at_fault or wanted.gcc:
            return [wanted.gcc] if wanted.gcc in offered else offered
        hosts = [facts.host, *other_compilers(facts.host, None, Request(), self._workspace)] if wanted.nvcc else []
        has_one = any(major(host.version) <= (tables.host_ceiling(cuda, host.family) or 999) for host in hosts)
        return [""] if has_one or not hosts or self._options.host_compiler else offered

    def _why_not(self, stuck: Sequence[str], faults: Sequence[Finding]) -> str:
        names = ", ".join(stuck)
        if any(self._book.rules[name].repair for name in stuck if name != "dependency-missing"):
            has_target = "arch-undetectable" not in stuck
            return f"nothing is left to try for {names}" if has_target else "name the GPU, as in --assume gpu=8.6"
        if all(fault.subject == "gpu" for fault in faults if fault.id in stuck):
            return f"{names} takes root, or other hardware"
        return f"no toolchain fixes {names}; follow the fix above, which may take root, and then repair again"


def _failures(facts: Facts) -> tuple[FailedStep, ...]:
    return facts.project.failures if facts.project else ()


def _is_reachable(library: str, facts: Facts) -> bool:
    return bool((found := (facts.libraries or {}).get(library)) and found.verified)


def _has_edit(fault: Finding, facts: Facts) -> bool:
    traces = [trace for trace in facts.project.traces if trace.rule == fault.id] if facts.project else []
    return any(t.run_options or t.variables or t.make_variables for t in traces) or (
        any(attempt.rule == fault.id for attempt in facts.attempts) and any(each.verified for each in fault.remedies)
    )


def _naming_tools(tables_of: Sequence[Mapping[str, str]], tools: Mapping[str, str]) -> dict[str, str]:
    """Only the variables that hold a tool and nothing else: a copy of a project's flags would hide later edits."""
    found = {}
    for name, value in (item for table in tables_of for item in table.items()):
        value = value.strip("\"'")
        named = (word + value[len(path) :] for word, path in tools.items() if path and value.startswith(path))
        if portable := next((each for each in named if re.fullmatch(TOOL_VALUE, each)), None):
            found[name] = portable
    return found


def _missing_tools(facts: Facts) -> list[str]:
    needs = facts.project.needs if facts.project else ()
    return [need.name for need in needs if need.kind == "program" and need.name in repairs.BUILD_TOOLS]


def _with_tools(tools: Sequence[str], parts: set[Part], faults: Sequence[Finding], facts: Facts) -> tuple[str, ...]:
    specs = {repairs.tool_name(tool): tool for tool in tools}
    specs |= {name: repairs.BUILD_TOOLS[name][0] for name in _missing_tools(facts) if name not in specs}
    if any(fault.id.startswith("cmake-") for fault in faults):
        older, newer = repairs.BUILD_TOOLS["cmake"]
        specs["cmake"] = newer if facts.cmake.version.startswith(older.partition("=")[2]) else older
    return tuple(sorted(specs.values()))
