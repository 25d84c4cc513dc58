"""What gpudoctor_check() says to people, in CMake's terms."""

import shlex
from collections.abc import Iterator

from gpudoctor.model.results.cmake import CMakeCheck
from gpudoctor.report.blocks import Block, Gap, Line
from gpudoctor.report.entries import cost_of_debug, finding_entry


def outline(check: CMakeCheck, verbose: bool) -> Iterator[Block]:
    """What deserves a warning or an error. On a healthy toolchain, that is nothing."""
    shown = [finding for finding in check.findings if verbose or finding.severity != "info"]
    for finding in shown:
        yield from (finding_entry(finding, verbose), Gap())
    errors = [finding for finding in check.findings if finding.severity == "error"]
    refusals = [finding.id for finding in errors if finding.forbids_release]
    if check.forced_by or refusals:
        yield cost_of_debug(check.findings, "Another compiler" if check.other_compiler else "gpudoctor_check(FIX)")
    if check.other_compiler:
        compilers = [f"-DCMAKE_{kind}_COMPILER={check.other_compiler}" for kind in ("CXX", "CUDA_HOST")]
        yield Line(f"CMake cannot change a compiler now. Configure a fresh folder with {shlex.join(compilers)}")
    if shown:
        yield Line("In CMake, options go in GPUDOCTOR_OPTIONS, as in -DGPUDOCTOR_OPTIONS='--ignore ID'.")
    if refusals:
        way_out = "; for a Debug build, configure with -DCMAKE_BUILD_TYPE=Debug"
        yield Line(f"{check.asked_for or 'Release'} is refused, by {', '.join(refusals)}{way_out}", "error")
    elif errors:
        yield Line(f"Not usable: {', '.join(finding.id for finding in errors)}", "error")
    elif not check.ok:
        yield Line("Failed on a warning, as --fail-on asks", "error")


def status(check: CMakeCheck) -> str:
    """One line for CMake's log."""
    changes = [f"Debug, forced by {', '.join(check.forced_by)}"] if check.forced_by else []
    if check.cures:
        changes.append(f"added {shlex.join(check.cures)}")
    return f"checked {', '.join(check.compilers) or 'no compiler'}: {'; '.join(changes) or 'no flag is added'}"
