"""What `run` says once the build has ended."""

import shlex
from collections.abc import Iterator

from gpudoctor.commands.run.result import BuildReport
from gpudoctor.model.facts import FailedCall, WatchedBuild
from gpudoctor.model.text import first_errors
from gpudoctor.report.blocks import Block, Entry, Line
from gpudoctor.report.entries import finding_entry

_MOST_OPTIONS = 6


def outline(report: BuildReport, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    yield from _opening(report)
    for finding in report.findings:
        if finding.severity == "info" and not verbose:
            yield Line(f"info[{finding.id}]: {finding.title}", "quiet")
        else:
            yield finding_entry(finding, verbose)
    yield from _closing(report)


def _opening(report: BuildReport) -> Iterator[Block]:
    """What stopped the build, if anything did."""
    for reason in report.refusals:
        yield Line(f"gpudoctor: refused: {reason}", "error")
    yield from map(_failure, report.build.failures if report.build else ())


def _closing(report: BuildReport) -> Iterator[Block]:
    """What was seen, and what was changed."""
    build = report.build
    if build is None or build.unwatched:
        return
    if build.failures and not any(finding.severity != "info" for finding in report.findings):
        yield Line("No known toolchain fault is in that output.", "quiet")
    if build.checked:
        yield Line(f"Also checked, since the build calls it: {', '.join(build.checked)}", "quiet")
    if build.torch_compiles and build.blind_torch_archs:
        line = f"With no GPU to go by, torch was given the default architecture {build.blind_torch_archs}"
        yield Line(f"{line}; choose one with --arch", "warning")
    if build.debug_folder:
        yield Line(f"{build.debug_folder} is configured for Debug, and stays so; the plan allows Release", "quiet")
    if build.without_level and not build.optimised:
        yield Line("The build is not optimised, though the plan allows it; --build-type release asks for that", "quiet")
    if build.compiles or build.links or build.probes:
        yield Line(f"gpudoctor: saw {_calls(build)}; {_changes(build)}", "good" if report.exit_code == 0 else "plain")


def _failure(failure: FailedCall) -> Entry:
    details = [("seen", line) for line in first_errors(failure.errors, 2)]
    edits = {"added": failure.added, "removed": failure.removed}
    if said := " and ".join(f"{verb} {shlex.join(words)}" for verb, words in edits.items() if words):
        details.append(("note", f"the plan {said} in this call"))
    return Entry("failed", f"the compiler call for {failure.file}", "error", details)


def _calls(build: WatchedBuild) -> str:
    counts = {"compile": build.compiles, "link": build.links, "probe": build.probes}
    return ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in counts.items() if count)


def _changes(build: WatchedBuild) -> str:
    if not build.changed:
        return "changed none"
    parts = []
    for verb, counts in (("added", build.added), ("removed", build.removed)):
        options = sorted(counts, key=lambda option: -counts[option])
        listed = [option if counts[option] == build.changed else f"{option} ({counts[option]})" for option in options]
        if len(listed) > _MOST_OPTIONS:
            listed[_MOST_OPTIONS:] = [f"and {len(listed) - _MOST_OPTIONS} more"]
        if listed:
            parts.append(f"{verb} {' '.join(listed)}")
    return f"changed {build.changed}: {'; '.join(parts)}"
