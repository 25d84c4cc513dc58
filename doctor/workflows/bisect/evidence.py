"""Evidence on whose fault it is: warnings, sanitizers, and other versions of the compiler."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from gpudoctor.model.results import Side
from gpudoctor.model.text import printable, shorten
from gpudoctor.probe.find_nvcc import installed_nvccs
from gpudoctor.probe.host import other_compilers
from gpudoctor.probe.toolkit import probe_toolkit
from gpudoctor.workflows.bisect.candidates import each
from gpudoctor.workflows.bisect.runner import Trace, VariantRunner
from gpudoctor.workflows.bisect.variant import Variant

_CERTAIN_WARNING = re.compile(
    r".*(\[-W(error[=,](-W)?)?(return-type|uninitialized|aggressive-loop-optimizations|return-local-addr|dangling-pointer"
    r"|return-stack-address|sequence-point|unsequenced)=?\]|missing return statement|is used before its value is set).*"
)
# These have false alarms: they withhold a verdict against the compiler, but convict nobody.
_DOUBTFUL_WARNING = re.compile(
    r".*\[-W(maybe-uninitialized|strict-aliasing|array-bounds|use-after-free|nonnull)\S*\].*"
)
_SANITIZER_REPORT = re.compile(
    r".*(: runtime error: |ERROR: AddressSanitizer: (?!failed)|= Invalid __|= Uninitialized __|Race reported).*"
)
_NO_RETURN = re.compile(r"return-type|missing return statement|end of a value-returning function")
_MOST_COMPILERS = 3


@dataclass(slots=True)
class Evidence:
    lines: list[str] = field(default_factory=list)
    undefined: bool = False
    clean: bool = True
    other_version_passes: bool = False

    @property
    def missing_return(self) -> bool:
        """No flag gives that a meaning; one that seems to help only hides it."""
        return any(map(_NO_RETURN.search, self.lines))

    def note(self, source: str, pattern: re.Pattern[str], trace: Trace) -> bool:
        # Long lines are compiler commands that a build tool echoed.
        short_lines = (line for line in printable(trace.output).splitlines() if len(line) < 1000)
        found = list(dict.fromkeys(line.strip(" =") for line in short_lines if pattern.match(line)))[:2]
        self.lines += [shorten(f"{source}: {line}") for line in found]
        return bool(found)


def examine_program(runner: VariantRunner, debug: Variant, release: Variant, side: Side) -> Evidence:
    evidence = Evidence()
    # compute-sanitizer can hang when two processes attach to it at once.
    with runner.pool() if side == "host" else ThreadPoolExecutor(1) as pool:
        warned = pool.submit(runner.trace, release.plus("host", each(["-Wall", "-Wextra"])))
        if side == "host":
            builds = {"UBSan": "-fsanitize=undefined", "ASan": "-fsanitize=address"}
            checks = {
                n: pool.submit(runner.trace, debug.plus("host", each([f])), slowdown=5) for n, f in builds.items()
            }
        else:
            tool = runner.workspace.which("compute-sanitizer", _tool_path(runner)) if runner.facts.gpus else None
            checks = {
                f"compute-sanitizer {name}": pool.submit(
                    runner.trace, release, prefix=[tool, f"--tool={name}"], slowdown=20
                )
                for name in ("memcheck", "racecheck", "initcheck")
                if tool
            }
    evidence.undefined = evidence.note("warning", _CERTAIN_WARNING, warned.result())
    evidence.clean = not evidence.note("warning", _DOUBTFUL_WARNING, warned.result()) and bool(checks)
    for name, check in checks.items():
        trace = check.result()
        ran = trace.passed or re.search(r"SUMMARY: 0 (errors|hazards)", trace.output) is not None
        if evidence.note(name, _SANITIZER_REPORT, trace):
            evidence.undefined = True
        else:
            evidence.lines.append(f"{name} finds nothing" if ran else f"{name} could not be used")
            evidence.clean &= ran
    if not checks:
        evidence.lines.append("compute-sanitizer is not available")
    return evidence


def compare_compilers(runner: VariantRunner, release: Variant, side: Side, evidence: Evidence) -> None:
    facts, workspace = runner.facts, runner.workspace
    if side == "host":
        toolkit = facts.toolkit if runner.subject.has_device_code else None
        hosts = other_compilers(facts.host, toolkit, facts.request, workspace)
        others = {host.name: replace(facts, host=host) for host in hosts if host.name != facts.host.name}
        family = facts.host.family
    else:
        toolkits = (probe_toolkit(named, [], workspace)[0] for named in installed_nvccs(workspace))
        differing = (t for t in toolkits if t.state == "ok" and t.version != facts.toolkit.version)
        others, family = {f"nvcc {t.version}": replace(facts, toolkit=t) for t in differing}, "nvcc"
    variants = [replace(release, facts=other, tool=name) for name, other in others.items()][:_MOST_COMPILERS]
    with runner.pool() as pool:
        for variant, trace in zip(variants, pool.map(runner.trace, variants), strict=True):
            outcome = "passes" if trace.passed else "fails too" if trace.build.ok else "does not build"
            evidence.lines.append(f"with {variant.tool}, Release {outcome}")
            evidence.other_version_passes |= trace.passed and variant.tool.startswith(family)
    if not any(variant.tool.startswith(family) for variant in variants):
        evidence.lines.append(f"no other version of {family} is installed, and blaming the compiler takes one")


def _tool_path(runner: VariantRunner) -> str:
    return os.pathsep.join([os.path.join(runner.facts.toolkit.root, "bin"), runner.workspace.environ.get("PATH", "")])
