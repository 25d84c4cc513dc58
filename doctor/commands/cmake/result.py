"""What gpudoctor_check() in CMake concludes."""

from dataclasses import dataclass

from gpudoctor.model.report import Finding


@dataclass(frozen=True, slots=True)
class CMakeCheck:
    """The verdict on all the compilers that CMake chose."""

    ok: bool
    findings: tuple[Finding, ...] = ()
    # The names of the compilers that were checked, and a sentence for whatever was not.
    compilers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The build type that CMake was given, or nothing.
    asked_for: str = ""
    # The rules that force Debug, and the flags that are added against faults.
    forced_by: tuple[str, ...] = ()
    cures: tuple[str, ...] = ()
    # A compiler that is a verified remedy, and that CMake can take only in a fresh folder.
    other_compiler: str = ""
