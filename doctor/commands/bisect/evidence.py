"""Evidence on whose fault it is: warnings, sanitizers, and other versions of the compiler."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from gpudoctor.commands.bisect.runner import VariantRunner
from gpudoctor.commands.bisect.subject import Trace
from gpudoctor.commands.bisect.variant import Variant, host_options
from gpudoctor.model.report import Side
from gpudoctor.model.text import printable, shorten
from gpudoctor.probe.find_nvcc import installed_nvccs
from gpudoctor.probe.host import other_compilers
from gpudoctor.probe.toolkit import find_compute_sanitizer, probe_toolkit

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
    """What was learnt, in lines for the report and in facts for the verdict."""

    lines: list[str] = field(default_factory=list)
    undefined: bool = False
    clean: bool = True
    other_version_passes: bool = False
    # No flag gives that a meaning; one that seems to help only hides it.
    missing_return: bool = False

    def note(self, source: str, pattern: re.Pattern[str], trace: Trace) -> bool:
        """Keep the first lines of the output that match, and say whether there were any."""
        # Long lines are compiler commands that a build tool echoed.
        short_lines = (line for line in printable(trace.output).splitlines() if len(line) < 1000)
        found = list(dict.fromkeys(line.strip(" =") for line in short_lines if pattern.match(line)))[:2]
        self.lines += [shorten(f"{source}: {line}") for line in found]
        self.missing_return |= any(map(_NO_RETURN.search, found))
        return bool(found)


def examine_program(runner: VariantRunner, debug: Variant, release: Variant, side: Side) -> Evidence:
    """Look for a fault of the program's own, with warnings and sanitizers."""
    evidence = Evidence()
    # compute-sanitizer can hang when two processes attach to it at once.
    with runner.pool() if side == "host" else ThreadPoolExecutor(1) as pool:
        warned = pool.submit(runner.trace, release.plus("host", host_options("-Wall", "-Wextra")))
        if side == "host":
            builds = {"UBSan": "-fsanitize=undefined", "ASan": "-fsanitize=address"}
            checks = {
                n: pool.submit(runner.trace, debug.plus("host", host_options(f)), slowdown=5) for n, f in builds.items()
            }
        else:
            tool = find_compute_sanitizer(runner.facts.toolkit, runner.workspace) if runner.facts.gpus else None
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
    """Add how Release goes with the other installed compilers."""
    facts, workspace = runner.facts, runner.workspace
    if side == "host":
        toolkit = facts.toolkit if runner.subject.has_device_code else None
        hosts = other_compilers(facts.host, toolkit, facts.request, workspace)
        others = {host.name: replace(facts, host=host) for host in hosts if host.name != facts.host.name}
        family = facts.host.family
    else:
        toolkits = (probe_toolkit(named, None, workspace)[0] for named in installed_nvccs(workspace))
        differing = (t for t in toolkits if t.state == "ok" and t.version != facts.toolkit.version)
        others, family = {f"nvcc {t.version}": replace(facts, toolkit=t) for t in differing}, "nvcc"
    variants = [replace(release, facts=other, tool=name) for name, other in others.items()][:_MOST_COMPILERS]
    same_family = [v for v in variants if side == "device" or (v.facts and v.facts.host.family == family)]
    with runner.pool() as pool:
        for variant, trace in zip(variants, pool.map(runner.trace, variants), strict=True):
            failure = "fails too" if trace.build.ok else "does not build"
            outcome = "passes" if trace.passed else failure
            evidence.lines.append(f"with {variant.tool}, Release {outcome}")
            evidence.other_version_passes |= trace.passed and variant in same_family
    if not same_family:
        evidence.lines.append(f"no other version of {family} is installed, and blaming the compiler takes one")
