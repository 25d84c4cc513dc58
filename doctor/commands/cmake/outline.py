"""What gpudoctor_check() says to people, in CMake's terms."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.commands.cmake.result import CMakeCheck
from gpudoctor.model.report import Finding
from gpudoctor.report.blocks import Block, Gap, Line
from gpudoctor.report.entries import finding_entry


def outline(check: CMakeCheck, verbose: bool) -> Iterator[Block]:
    """What deserves a warning or an error. On a healthy toolchain, that is nothing."""
    shown = [finding for finding in check.findings if verbose or finding.severity != "info"]
    for finding in shown:
        yield from (finding_entry(_in_cmakes_terms(finding), verbose), Gap())
    if check.forced_by or _refusals(check):
        yield _cost_of_debug(check)
    if check.other_compiler:
        yield Line(f"CMake cannot change a compiler now: {_in_a_fresh_folder(shlex.quote(check.other_compiler))}")
    if shown:
        yield Line("In CMake, options go in GPUDOCTOR_OPTIONS, as in -DGPUDOCTOR_OPTIONS='--ignore ID'.")
    if not check.ok:
        yield Line(verdict(check), "error")


def verdict(check: CMakeCheck) -> str:
    """Why a check that is not ok stops CMake."""
    if refusals := _refusals(check):
        way_out = "for a Debug build, configure with -DCMAKE_BUILD_TYPE=Debug"
        return f"{check.asked_for or 'Release'} is refused, by {', '.join(refusals)}; {way_out}"
    errors = [finding.id for finding in check.findings if finding.severity == "error"]
    return f"Not usable: {', '.join(errors)}" if errors else "Failed on a warning, as --fail-on asks"


def status(check: CMakeCheck) -> str:
    """One line for CMake's log."""
    changes = [f"Debug, forced by {', '.join(check.forced_by)}"] if check.forced_by else []
    if check.cures:
        changes.append(f"added {shlex.join(check.cures)}")
    return f"checked {', '.join(check.compilers) or 'no compiler'}: {'; '.join(changes) or 'no flag is added'}"


def _cost_of_debug(check: CMakeCheck) -> Line:
    bans = [finding for finding in check.findings if finding.forbids_release]
    can_fix = all(any(remedy.verified for remedy in ban.remedies) for ban in bans)
    fix = "Another compiler" if check.other_compiler else "gpudoctor_check(FIX)"
    way_out = f"{fix} keeps Release" if can_fix else "No fix that keeps Release was verified here"
    return Line(f"Debug can run several times slower. {way_out}.")


def _refusals(check: CMakeCheck) -> list[str]:
    return [finding.id for finding in check.findings if finding.severity == "error" and finding.forbids_release]


def _in_cmakes_terms(finding: Finding) -> Finding:
    """CMake chooses the compilers and the build type, so gpudoctor's options for those would do nothing."""

    def reworded(text: str) -> str:
        text = text.replace("--build-type auto", "-DCMAKE_BUILD_TYPE=Debug")
        return re.sub(r"--host-compiler (['/].*)", lambda found: _in_a_fresh_folder(found[1]), text)

    return replace(finding, remedies=tuple(replace(each, text=reworded(each.text)) for each in finding.remedies))


def _in_a_fresh_folder(compiler: str) -> str:
    return f"configure a fresh folder with -DCMAKE_CXX_COMPILER={compiler} -DCMAKE_CUDA_HOST_COMPILER={compiler}"
