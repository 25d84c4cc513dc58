"""The libraries that dlopen refuses because they ask for an executable stack."""

from collections.abc import Iterator

from gpudoctor.model.binaries import Load, Subject
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Remedy, Severity
from gpudoctor.model.rule import Fault, RuleMatch
from gpudoctor.toolchain.versions import numbers

_FIRST_GLIBC = (2, 41)
# Each program then starts with an executable stack.
_TUNABLE = "glibc.rtld.execstack=2"


def stack_faults(load: Load, subject: Subject, facts: Facts) -> Iterator[Fault]:
    """A library that a program is linked with may still have one, so only Python's are errors."""
    glibc, asking = facts.assumed.get("glibc", facts.system.glibc), load.lacking_executable_stack
    if "glibc" in facts.assumed:
        # The system's libraries stay on this machine.
        asking = tuple(binary for binary in asking if binary is load.root or binary in subject.binaries)
    is_allowed = _TUNABLE in facts.environment.get("GLIBC_TUNABLES", "").split(":")
    if numbers(glibc) < _FIRST_GLIBC or is_allowed:
        return
    severity: Severity = "error" if load.is_opened_by_python else "warning"
    for binary in asking:
        clear = Remedy.running(
            "unless it runs code on its stack, clear the flag with patchelf 0.18 or later",
            ["patchelf", "--clear-execstack", binary.path],
        )
        remedies: tuple[str | Remedy, ...] = (
            # A wheel's files are unpacked only while they are read.
            *([] if subject.kind == "wheel" else [clear]),
            "take a later release of it, or link it with `-Wl,-z,noexecstack`",
            f"if it does need one, start the program with GLIBC_TUNABLES={_TUNABLE}",
        )
        evidence = f"{binary.path} asks for one, so dlopen refuses it under glibc {glibc}"
        yield "executable-stack", RuleMatch((evidence,), severity, remedies=remedies)
