"""All that can be wrong with a binary, a wheel or an installed package."""

from gpudoctor.checks.faults.gpu_code import code_faults
from gpudoctor.checks.faults.loading import LoadJudge
from gpudoctor.checks.faults.platform import platform_faults
from gpudoctor.model.binaries import Environment, Subject
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import Fault, RuleMatch

DAMAGED = "binary-damaged"
_MISSING = ("cuda-library-missing", "cudart-missing", "nvrtc-missing")


def faults_of(subject: Subject, facts: Facts, around: Environment) -> list[Fault]:
    """On the machine that the facts describe."""
    faults = [
        *platform_faults(subject, facts),
        *LoadJudge(subject, facts, around).faults(),
        *code_faults(subject, facts, around),
    ]
    if subject.damaged:
        faults.insert(0, (DAMAGED, RuleMatch(subject.damaged, title=f"{subject.title} has a file that cannot be read")))
    needs_driver = any(rule == "driver-too-old" for rule, _ in faults)
    # A package that has to be replaced needs none of the libraries that it lacks.
    moot = ("ptx-newer-than-driver", *(_MISSING if subject.site else ())) if needs_driver else ()
    return [(rule, match) for rule, match in faults if rule not in moot]
